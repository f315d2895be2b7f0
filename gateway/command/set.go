package command

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/gateway/client"
	"gridms/queue/job"
)

// A summary holds the totals of the jobs that share a --name.
type summary struct {
	Name        string            `json:"name"`
	Total       int               `json:"total"`
	Jobs        map[job.State]int `json:"jobs"`
	Size        int64             `json:"size"` // in bytes, with failed and cancelled jobs
	SizeUnknown int               `json:"size_unknown,omitempty"`
	BytesDone   int64             `json:"bytes_done"`
	BytesFailed int64             `json:"bytes_failed,omitempty"`
	Rate        int64             `json:"bytes_per_second,omitempty"`
	ETA         time.Time         `json:"eta,omitzero"`
	Waiting     *client.Job       `json:"first_waiting,omitempty"`
	Failed      *client.Job       `json:"first_failed,omitempty"`
	Trees       []client.Job      `json:"trees,omitempty"`

	files   client.Tree // the progress of the whole set, in which a job outside any tree is one file
	started time.Time   // when the first job started
}

// showSet implements "status --name N".
func (s *session) showSet(ctx context.Context, name string) error {
	v, err := s.view(ctx)
	if err != nil {
		return err
	}
	sum, err := summarize(ctx, v, name)
	if err != nil {
		return err
	}
	if sum.Total == 0 {
		return cmp.Or(v.Stale(), job.Errorf(job.ErrNotFound, "no job has the name %q", name))
	}
	sum.estimate(time.Now())
	if s.json {
		s.emit(sum)
	} else {
		sum.print(s)
	}
	return nil
}

// summarize totals the jobs of one name. The progress of a tree comes from its tree job, because
// the job of a file may have left the history.
func summarize(ctx context.Context, v *archive.View, name string) (*summary, error) {
	m := &summary{Name: name, Jobs: map[job.State]int{}, files: client.Tree{Listed: true}}
	describe, named := describer(ctx, v), job.Filter{Name: name}
	var trees []job.Job
	isTree := map[job.ID]bool{}
	for j, err := range v.Outermost(ctx, named) {
		switch {
		case err != nil:
			return nil, err
		case j.Recursive:
			trees, isTree[j.ID] = append(trees, j), true
			m.addTree(describe(j))
		default:
			m.addJob(j, describe)
			m.addFile(j, describe)
		}
	}
	if len(trees) > 0 {
		for j, err := range v.Jobs(ctx, named) {
			if err != nil {
				return nil, err
			}
			if isTree[j.Parent] {
				m.addJob(j, describe)
			}
		}
	}
	// The tree jobs come last, so that Waiting and Failed name a file if they can.
	for _, tree := range trees {
		m.addJob(tree, describe)
	}
	m.Size, m.BytesDone, m.BytesFailed = m.files.Bytes, m.files.DoneBytes, m.files.FailedBytes
	return m, nil
}

// addJob counts j by its state.
func (m *summary) addJob(j job.Job, describe func(job.Job) client.Job) {
	m.Total++
	m.Jobs[j.State]++
	if !j.Started.IsZero() && (m.started.IsZero() || j.Started.Before(m.started)) {
		m.started = j.Started
	}
	switch j.State {
	case job.Done, job.Archiving, job.Running:
	case job.Failed, job.Cancelled:
		if m.Failed == nil {
			m.Failed = new(public(j))
		}
	default:
		if m.Waiting == nil {
			m.Waiting = new(describe(j))
		}
	}
}

// addFile adds the progress of j, a job that is in no tree.
func (m *summary) addFile(j job.Job, describe func(job.Job) client.Job) {
	m.files.Files++
	m.files.Bytes += j.Bytes()
	if j.Size == nil && j.State != job.Done {
		m.SizeUnknown++
	}
	switch j.State {
	case job.Failed, job.Cancelled:
		m.files.FailedFiles++
		m.files.FailedBytes += j.Bytes()
	case job.Done:
		m.files.DoneFiles++
		m.files.DoneBytes += j.Bytes()
	case job.Archiving:
		m.files.DoneBytes += j.Bytes()
	case job.Running:
		m.files.DoneBytes += *cmp.Or(describe(j).BytesDone, new(int64))
	default:
	}
}

// addTree adds the progress of the tree job j.
func (m *summary) addTree(j client.Job) {
	m.Trees = append(m.Trees, j)
	m.files.Listed = m.files.Listed && j.Tree.Listed
	m.files.Files += j.Tree.Files
	m.files.Bytes += j.Tree.Bytes
	m.files.DoneFiles += j.Tree.DoneFiles
	m.files.DoneBytes += j.Tree.DoneBytes
	m.files.FailedFiles += j.Tree.FailedFiles
	m.files.FailedBytes += j.Tree.FailedBytes
	m.files.Problems += j.Tree.Problems
}

// estimate sets Rate and ETA from the average speed since the first job started. The ETA counts
// bytes if all sizes are known, and otherwise files. There is no ETA while a tree is being listed.
func (m *summary) estimate(now time.Time) {
	finished := m.Jobs[job.Done] + m.Jobs[job.Failed] + m.Jobs[job.Cancelled]
	spent := now.Sub(m.started).Seconds()
	if finished == m.Total || m.Jobs[job.Held] > 0 || m.started.IsZero() || spent <= 0 {
		return
	}
	m.Rate = int64(float64(m.files.DoneBytes) / spent)
	done, left := float64(m.files.DoneFiles), float64(m.files.Files-m.files.DoneFiles-m.files.FailedFiles)
	if bytesLeft := m.files.Bytes - m.files.DoneBytes - m.files.FailedBytes; m.SizeUnknown == 0 && bytesLeft > 0 {
		done, left = float64(m.files.DoneBytes), float64(bytesLeft)
	}
	if done > 0 && m.files.Listed {
		m.ETA = now.Add(timeFor(left, done/spent))
	}
}

func (m *summary) print(s *session) {
	s.field("name", "%s", m.Name)
	for _, j := range m.Trees {
		s.field("tree", "job %d %s: %s %s", j.ID, j.State, kindOf(j), route(j))
	}
	s.field("jobs", "%d: %s", m.Total, byState(m.Jobs))
	s.field("progress", "%s", m.progress())
	if !m.ETA.IsZero() {
		s.field("ETA", "%s, in %s, at %s", when(m.ETA), etc.FormatDuration(max(time.Until(m.ETA), 0).Round(time.Second)), rate(float64(m.Rate)))
	}
	if j := m.Waiting; j != nil {
		s.field("waiting", "job %d: %s", j.ID, cmp.Or(j.Reason, string(j.State)))
	}
	if j := m.Failed; j != nil {
		s.field(string(j.State), "job %d: %s", j.ID, j.Error.Message)
	}
}

func (m *summary) progress() string {
	done := m.Jobs[job.Done] == m.Total
	if m.SizeUnknown == 0 {
		return treeGauge(m.files, done) + " " + treeCounts(m.files)
	}
	byFiles := m.files
	byFiles.Bytes = 0 // the total is not known
	return fmt.Sprintf("%s %d of %s, %s", treeGauge(byFiles, done), m.files.DoneFiles, count(m.files.Files, "file"), etc.FormatBytes(m.BytesDone))
}

func byState(jobs map[job.State]int) string {
	var parts []string
	for _, state := range job.States() {
		if n := jobs[state]; n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", state))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}
