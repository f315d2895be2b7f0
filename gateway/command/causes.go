package command

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gridms/gateway/archive"
	"gridms/queue/job"
)

const (
	// maxCauses is how many causes a summary tells apart. The jobs of any further ones are summed up by their error code.
	maxCauses = 1000

	// mentionedCauses is how many causes follow a list of failed jobs.
	mentionedCauses = 5

	// maxMentionedJobs is how many jobs are read for those causes, so that a short list stays cheap.
	maxMentionedJobs = 1000
)

// A cause sums up the jobs whose errors have the same code, and the same message but for names and numbers.
type cause struct {
	Code  job.Code  `json:"code"`
	Jobs  int       `json:"jobs"`
	FES   []string  `json:"fes,omitempty"` // sorted
	First time.Time `json:"first_at"`
	Last  time.Time `json:"last_at"`

	// The job that ended last, and its message.
	Example job.ID `json:"example_id"`
	Message string `json:"message"`
}

func (c *cause) add(j *job.Job, e *job.Error) {
	c.Jobs++
	if i, known := slices.BinarySearch(c.FES, j.FES); !known && j.FES != "" {
		c.FES = slices.Insert(c.FES, i, j.FES)
	}
	if c.First.IsZero() || j.Finished.Before(c.First) {
		c.First = j.Finished
	}
	if !j.Finished.Before(c.Last) {
		c.Last, c.Example, c.Message = j.Finished, j.ID, e.Message
	}
}

// particulars matches what differs among errors of one cause: a path, a checksum, or a word with a digit and any unit after it.
var particulars = regexp.MustCompile(`/[^\s:,;)]*|\b[0-9a-f]{8}\b|[\w.-]*\d[\w.-]*( ([kMGTP]?B|bytes?|files?)\b)?`)

// pattern returns the message of e, the error of j, with "*" in place of its particulars.
func pattern(j *job.Job, e *job.Error) string {
	var own []string // the job's own names come first, since they may hold any character
	for _, name := range []string{j.Path, j.FESPath, j.To} {
		if name != "" {
			own = append(own, name, "/")
		}
	}
	if j.FES != "" {
		own = append(own, j.FES+":", "0:", " "+j.FES+" ", " 0 ")
	}
	return particulars.ReplaceAllLiteralString(strings.NewReplacer(own...).Replace(e.Message), "*")
}

// findCauses sums up the failed and cancelled jobs that match f, the most frequent cause first.
func findCauses(ctx context.Context, v *archive.View, f job.Filter) ([]*cause, error) {
	causes := map[job.Error]*cause{}
	for j, err := range v.Jobs(ctx, f) {
		if err != nil {
			return nil, err
		}
		e := failure(j)
		key := job.Error{Code: e.Code, Message: pattern(&j, e)}
		if causes[key] == nil && len(causes) >= maxCauses {
			key.Message = ""
		}
		if causes[key] == nil {
			causes[key] = &cause{Code: e.Code}
		}
		causes[key].add(&j, e)
	}
	return slices.SortedFunc(maps.Values(causes), func(a, b *cause) int {
		return cmp.Or(cmp.Compare(b.Jobs, a.Jobs), cmp.Compare(b.Example, a.Example))
	}), nil
}

// showCauses implements "jobs --summary".
func (s *session) showCauses(ctx context.Context, v *archive.View, f job.Filter) error {
	causes, err := findCauses(ctx, v, f)
	if err == nil && len(causes) == 0 {
		err = s.checkNames(f)
	}
	if err != nil {
		return err
	}
	rows := [][]string{{"JOBS", "ERROR", "FES", "FIRST", "LAST", "FOR EXAMPLE"}}
	for _, c := range causes {
		if s.json {
			s.emit(c)
		} else {
			rows = append(rows, []string{strconv.Itoa(c.Jobs), string(c.Code), c.nodes(), archive.Ago(c.First), archive.Ago(c.Last), c.example()})
		}
	}
	if len(rows) > 1 {
		s.columns(rows, 0)
	} else if !s.json {
		s.printf("no failed job matches")
	}
	return nil
}

// mentionCauses ends a list of failed jobs with their main causes. It writes to stderr, so that stdout keeps one line for each job.
func (s *session) mentionCauses(ctx context.Context, v *archive.View, f job.Filter) error {
	capped := f.Limit == 0 || f.Limit > maxMentionedJobs
	if capped {
		f.Limit = maxMentionedJobs
	}
	causes, err := findCauses(ctx, v, f)
	read := 0
	for _, c := range causes {
		read += c.Jobs
	}
	if capped && read == maxMentionedJobs {
		s.warnf("the causes below are of the newest %d jobs; --summary covers all", read)
	}
	for _, c := range causes[:min(len(causes), mentionedCauses)] {
		s.warnf("%s with %s, such as %s", count(c.Jobs, "job"), string(c.Code), c.example())
	}
	if more := len(causes) - mentionedCauses; more > 0 {
		s.warnf("and %s; --summary lists all", count(more, "more cause"))
	}
	return err
}

func (c *cause) nodes() string {
	if len(c.FES) > 2 {
		return count(len(c.FES), "node")
	}
	return cmp.Or(strings.Join(c.FES, ","), "-")
}

func (c *cause) example() string { return "job " + c.Example.String() + ": " + c.Message }
