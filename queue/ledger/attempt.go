package ledger

import (
	"slices"

	"gridms/queue/job"
	"gridms/queue/sched"
)

// Plan starts jobs and admits recalls. The leader made it from a view that may
// be stale by now, so it is checked again. Its reply is whether any of it held.
type Plan struct {
	// Basis is Site.Plans in that view. Only plans use up slots and limits, so
	// with no other plan in between, every limit that the scheduler kept holds.
	Basis int64 `json:"basis"`

	Slots   int   `json:"slots"`
	Ceiling int64 `json:"ceiling"` // what Site.Promised may rise to

	Starts   []Start   `json:"starts,omitempty"`
	Recalls  []job.ID  `json:"recalls,omitempty"`
	Refusals []Refusal `json:"refusals,omitempty"`
}

// A Start gives a job to a DM.
type Start struct {
	ID   job.ID `json:"id"`
	Node string `json:"node"`
}

// A Refusal fails a job that can never run.
type Refusal struct {
	ID     job.ID `json:"id"`
	Reason string `json:"reason"`
}

// NewPlan returns the command for the first chunk of what the scheduler wants,
// or nil if it wants nothing.
func NewPlan(p sched.Plan, basis int64, slots int, ceiling int64) *Plan {
	c := &Plan{Basis: basis, Slots: slots, Ceiling: ceiling, Recalls: chunk(p.Recalls)}
	for _, s := range chunk(p.Starts) {
		c.Starts = append(c.Starts, Start{s.ID, s.Node})
	}
	for _, r := range chunk(p.Refusals) {
		c.Refusals = append(c.Refusals, Refusal{r.ID, r.Reason})
	}
	if len(c.Starts)+len(c.Recalls)+len(c.Refusals) == 0 {
		return nil
	}
	return c
}

func chunk[T any](all []T) []T { return all[:min(len(all), Chunk)] }

func (*Plan) kind() (string, int) { return "plan", 1 }

func (c *Plan) apply(t *tx) any {
	if c.Basis != t.site.Plans {
		return false
	}
	t.site.Plans++
	held := false
	fits := func(space int64) bool { return space == 0 || space <= c.Ceiling-t.site.Promised }
	for _, s := range c.Starts {
		j := t.load(s.ID)
		if j == nil || j.Wait != job.ForSlot || t.site.Members[s.Node].Draining || j.Attached && j.Client.Node != s.Node ||
			j.Kind.Transfers() && t.site.Transfers >= c.Slots || !fits(j.Space()) {
			continue
		}
		t.start(j, s.Node)
		t.save(j)
		held = true
	}
	for _, id := range c.Recalls {
		if j := t.load(id); j != nil && j.Wait == job.ForRecall && fits(j.Bytes()) {
			t.startRecall(&j.Job)
			held = true
		}
	}
	for _, r := range c.Refusals {
		if j := t.load(r.ID); j != nil && (j.Wait == job.ForSlot || j.Wait == job.ForRecall) {
			t.finish(j, job.Failed, errorf(job.ErrImpossible, "%s: %s", j.Path, r.Reason))
			t.save(j)
			held = true
		}
	}
	return held
}

func (t *tx) start(j *row, node string) {
	j.Attempts++
	j.State, j.Wait, j.Node, j.Active, j.Started = job.Running, "", node, true, t.now
	t.tell(j, "attempt %d started on %s", j.Attempts, node)
}

// current returns the job if a is its active attempt.
func (t *tx) current(a job.Attempt) *row {
	if j := t.load(a.Job); j != nil && j.Active && j.Attempts == a.N {
		return j
	}
	return nil
}

// Publish asks for the right to give a file its final name. Its reply is
// whether the attempt has that right.
type Publish struct {
	Attempt job.Attempt `json:"attempt"`
	Result  job.Result  `json:"result"`
}

func (*Publish) kind() (string, int) { return "publish", 1 }

func (c *Publish) apply(t *tx) any {
	j := t.current(c.Attempt)
	if j == nil || j.State != job.Running {
		return false
	}
	j.Committed, j.Result = true, &c.Result
	t.save(j)
	return true
}

// Report ends an attempt. It succeeded only if it has a Result and no Err.
type Report struct {
	Attempt job.Attempt `json:"attempt"`
	Result  *job.Result `json:"result,omitempty"`
	Err     *job.Error  `json:"error,omitempty"`

	// Offline says that the file must come from tape first, and Unreachable that
	// the FES node is to blame for Err.
	Offline     bool `json:"offline,omitempty"`
	Unreachable bool `json:"unreachable,omitempty"`

	// Litter lists the attempts, this or earlier, that may still have a
	// temporary file.
	Litter []int `json:"litter,omitempty"`
	Retry  Retry `json:"retry"`
}

func (*Report) kind() (string, int) { return "report", 1 }

func (c *Report) apply(t *tx) any {
	j := t.current(c.Attempt)
	if j == nil {
		return false
	}
	j.Active, j.Litter = false, c.Litter
	if !j.Attached {
		t.noteContact(j.FES, c.Err, c.Unreachable)
	}
	switch {
	case j.State == job.Queued: // cancelled, and retried before the attempt had stopped
		t.advance(j)
	case j.State != job.Running:
	case c.Offline && j.Attached && (j.Committed || t.site.Sessions[j.Client.Session] > 1):
		t.finish(j, job.Failed, cannotWait(j, "is on tape"))
	case c.Offline:
		t.needRecall(j)
	case c.Err != nil:
		t.setback(j, c.Err, c.Retry)
	case c.Result == nil || j.Kind != job.Verify && !j.Committed:
		t.setback(j, errorf(job.ErrFailed, "%s reported on %s without publishing it", j.Node, j.Path), c.Retry)
	default:
		j.Result, j.Size, j.Litter = c.Result, &c.Result.Size, nil // it began by fencing the others
		// DMF never copies an empty file, and it has no data to lose.
		if j.UntilTape && c.Result.Size > 0 {
			j.State, j.Note, j.Due = job.Archiving, "", t.now
			t.tell(j, "on disk; waiting for the tape copy")
		} else {
			t.succeed(j)
		}
	}
	t.save(j)
	return true
}

// lose ends an attempt whose DM cannot report. That spends no retry.
func (t *tx) lose(j *row, why string) {
	j.Active, j.Litter = false, append(slices.Clone(j.Litter), j.Attempts)
	switch {
	case j.State.Finished():
	case j.Attached:
		t.finish(j, job.Failed, errorf(job.ErrUnavailable, "%s: %s %s", j.Path, j.Node, why))
	default:
		j.Note = j.Node + " " + why
		t.tell(j, "attempt %d lost: %s", j.Attempts, j.Note)
		t.requeue(j)
	}
	t.save(j)
}
