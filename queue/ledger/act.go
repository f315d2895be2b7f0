package ledger

import (
	"time"

	"gridms/queue/job"
)

// Act applies a user's action, such as cancel or hold, to jobs. Its reply is an Outcome for each job.
type Act struct {
	Action job.Action `json:"action"`
	By     string     `json:"by"`
	IDs    []job.ID   `json:"ids"`
	Boost  int        `json:"boost,omitempty"`
}

// An Outcome says how an action went. With neither Changed nor Err, the job was already in the requested state.
type Outcome struct {
	ID      job.ID     `json:"id"`
	Changed bool       `json:"changed,omitempty"`
	Err     *job.Error `json:"error,omitempty"`
}

func (*Act) kind() (string, int) { return "act", 1 }

func (c *Act) apply(t *tx) any {
	outcomes := make([]Outcome, len(c.IDs))
	for i, id := range c.IDs {
		if j := t.load(id); j == nil {
			outcomes[i] = Outcome{ID: id, Err: errorf(job.ErrNotFound, "there is no job %d", id)}
		} else {
			outcomes[i] = c.applyTo(t, j)
		}
	}
	return outcomes
}

func (c *Act) applyTo(t *tx, j *row) Outcome {
	outcome := c.Preview(&j.Job)
	if outcome.Changed {
		c.change(t, j)
		t.save(j)
		if j.State == job.Held {
			t.filesToCheck = append(t.filesToCheck, j.Path)
		}
	}
	return outcome
}

// Preview returns the Outcome that the action would have for j as it is now.
func (c *Act) Preview(j *job.Job) Outcome {
	var needless, tooLate bool
	switch c.Action {
	case job.Cancel:
		needless, tooLate = j.State == job.Cancelled, j.Committed || !j.State.CanBecome(job.Cancelled)
	case job.Hold:
		needless, tooLate = j.State == job.Held, j.Committed || j.Active || !j.State.CanBecome(job.Held)
	case job.Resume:
		tooLate = j.State.Finished()
		needless = !tooLate && j.State != job.Held
	case job.Retry:
		if err := refuseRetry(j); err != nil {
			return Outcome{ID: j.ID, Err: err}
		}
		needless, tooLate = !j.State.Finished() && j.Wait != job.ForBackoff, j.State == job.Done
	case job.Boost:
		tooLate = j.State.Finished()
		needless = !tooLate && j.Boost == c.Boost
	default:
		return Outcome{ID: j.ID, Err: errorf(job.ErrUsage, "unknown action %q", c.Action)}
	}
	switch {
	case needless:
		return Outcome{ID: j.ID}
	case tooLate:
		return Outcome{ID: j.ID, Err: errorf(job.ErrFailed, "too late to %s job %d: %s", c.Action, j.ID, whyTooLate(j))}
	}
	return Outcome{ID: j.ID, Changed: true}
}

// refuseRetry returns why a job that is not done cannot be retried, or nil.
func refuseRetry(j *job.Job) *job.Error {
	switch {
	case j.State == job.Done:
	case j.Attached && j.State.Finished():
		return errorf(job.ErrImpossible, "job %d belonged to a client's connection; run that client again", j.ID)
	case holdsSpare(j):
		return errorf(job.ErrUnavailable, "job %d is still putting its file's disk copy back; retry it later", j.ID)
	}
	return nil
}

func whyTooLate(j *job.Job) string {
	switch {
	case !j.Committed || j.State.Finished():
		return "it is " + string(j.State)
	case j.FromTape:
		return "its file's disk copy is released, and must come back first"
	}
	return "its file is delivered or about to be"
}

// change carries out the action on a job that Preview has found it to change.
func (c *Act) change(t *tx, j *row) {
	switch c.Action {
	case job.Cancel:
		t.finish(j, job.Cancelled, errorf(job.ErrCancelled, "cancelled by %s", c.By))
	case job.Hold:
		j.State, j.Wait, j.Vacant = job.Held, "", false
		t.addEvent(j, "held by %s", c.By)
	case job.Resume:
		t.addEvent(j, "resumed by %s", c.By)
		t.noteRequeued(j)
		t.renew(j, 0)
		t.requeue(j)
	case job.Retry:
		t.addEvent(j, "retried by %s", c.By)
		t.revive(j)
	case job.Boost:
		j.Boost = c.Boost
		t.addEvent(j, "boosted to %d by %s", c.Boost, c.By)
	}
}

// revive resets a job's count of retries, and queues it without a backoff.
func (t *tx) revive(j *row) {
	if j.State.Finished() && len(j.TempFiles) == 0 {
		j.Committed, j.Result = false, nil // no attempt is left that could publish
	}
	j.WasOffline = j.WasOffline && !j.State.Finished() // the file may have a new disk copy since
	j.Failures, j.Setbacks, j.Error, j.Told = 0, 0, nil, false
	j.Due, j.Finished = time.Time{}, time.Time{}
	t.noteRequeued(j)
	t.renew(j, 0)
	t.requeue(j)
}

func (t *tx) noteRequeued(j *row) {
	if t.site.Level > BaseLevel {
		j.Requeued = t.now
	}
}

// Renew extends the leases of jobs that a client waits for. The client renews Every times per
// lease, so each job gets one lease plus one such interval from now. Every is 0 when the client
// stops waiting: the job then gets one lease from now.
type Renew struct {
	IDs   []job.ID `json:"ids"`
	Every int      `json:"every,omitempty"`
}

func (*Renew) kind() (string, int) { return "renew", 1 }

func (c *Renew) apply(t *tx) any {
	for _, id := range c.IDs {
		if j := t.load(id); j != nil && j.Lease > 0 && !j.State.Finished() {
			t.renew(j, c.Every)
			t.save(j)
		}
	}
	return nil
}

func (t *tx) renew(j *row, every int) {
	if j.Lease == 0 {
		return
	}
	until := t.now.Add(j.Lease)
	if every > 0 {
		until = until.Add(j.Lease / time.Duration(every))
	}
	if until.After(j.Expires) {
		j.Expires = until
	}
}
