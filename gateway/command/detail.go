package command

import (
	"context"

	"gridms/etc"
	"gridms/gateway/client"
	"gridms/queue/job"
)

// showJobs implements "status ID…". It exits 0 if it can show every job, even failed ones. Scripts
// that need the jobs' outcome use "wait".
func (s *session) showJobs(ctx context.Context, ids []job.ID) error {
	v, err := s.view(ctx)
	if err != nil {
		return err
	}
	describe := describer(ctx, v)
	for i, id := range ids {
		j, err := v.Job(id)
		if err != nil {
			s.refuseJob(id, err)
			continue
		}
		p := describe(j)
		p.History = j.History
		if s.json {
			s.emit(p)
			continue
		}
		if i > 0 {
			s.printf("")
		}
		s.showJob(p)
		if j.Recursive {
			if err := s.showFailures(ctx, j); err != nil {
				return err
			}
		}
	}
	return s.failure
}

func (s *session) showJob(j client.Job) {
	s.printf("job %d %s: %s %s", j.ID, j.State, kindOf(j), route(j))
	if j.Error != nil {
		s.field("error", "%s (%s)", j.Error.Message, j.Error.Code)
	}
	if j.Reason != "" {
		s.field("reason", "%s", j.Reason)
	}
	s.field("user", "%s, group %s, class %s", j.User, j.Group, j.Class)
	if j.From != "" {
		s.field("from", "%s", j.From)
	}
	if j.Key != "" {
		s.field("key", "%s", j.Key)
	}
	if j.Name != "" {
		s.field("name", "%s", j.Name)
	}
	if j.TreeID != 0 {
		s.field("tree", "job %d", j.TreeID)
	}
	if len(j.After) > 0 {
		s.field("after", "%s", join(j.After))
	}
	if j.Boost != 0 {
		s.field("boost", "%d", j.Boost)
	}
	if j.Size != nil {
		s.field("size", "%s (%s)", sizeOf(j), count(int(*j.Size), "byte"))
	}
	if j.Recursive {
		s.field("progress", "%s", treeProgress(j))
	} else if j.State == job.Running && j.BytesDone != nil && j.Size != nil {
		s.field("progress", "%s %s", gauge(*j.BytesDone, *j.Size), etc.FormatBytes(*j.BytesDone))
	}
	if j.Adler32 != nil {
		s.field("adler32", "%s", j.Adler32)
	}
	if j.Attempts > 0 {
		s.field("attempts", "%d, the last on %s", j.Attempts, j.Node)
	}
	label := "history"
	for _, e := range j.History {
		s.field(label, "%s  %s", when(e.At), e.What)
		label = ""
	}
}
