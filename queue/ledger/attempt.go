package ledger

import (
	"slices"

	"gridms/queue/job"
)

// current returns the job if a is its active attempt.
func (t *tx) current(a job.Attempt) *row {
	if j := t.load(a.Job); j != nil && j.Active && j.Attempts == a.N {
		return j
	}
	return nil
}

// Checkpoint records how far an attempt has come. Its reply is whether the attempt should continue.
type Checkpoint struct {
	Job        job.ID         `json:"job"`
	Checkpoint job.Checkpoint `json:"checkpoint"`
}

func (*Checkpoint) kind() (string, int) { return "checkpoint", 1 }

func (c *Checkpoint) apply(t *tx) any {
	j := t.current(job.Attempt{Job: c.Job, N: c.Checkpoint.Attempt})
	if j == nil || j.State != job.Running {
		return false
	}
	// A duplicate that comes late must not undo a later checkpoint, or Publish.
	if old := j.Checkpoint; old == nil || old.Attempt != 0 && (old.Attempt != j.Attempts || old.Offset < c.Checkpoint.Offset) {
		j.Checkpoint = &c.Checkpoint
		t.save(j)
	}
	return true
}

// markCheckpointShared notes that the job's latest attempt may still be alive.
func markCheckpointShared(j *row) {
	if j.Checkpoint != nil && j.Checkpoint.Attempt == j.Attempts {
		j.Checkpoint = new(*j.Checkpoint)
		j.Checkpoint.Shared = true
	}
}

// Publish asks for the right to give a file its final name. Its reply is
// whether the attempt has that right.
type Publish struct {
	Attempt job.Attempt `cbor:"1,keyasint,omitzero"`
	Result  job.Result  `cbor:"2,keyasint,omitzero"`

	// Changes are what the attempt will do to the groups' holdings. An entry of BaseLevel drops them.
	Changes []Change `cbor:"3,keyasint,omitempty"`
}

func (*Publish) kind() (string, int) { return "publish", 1 }

func (c *Publish) apply(t *tx) any {
	j := t.current(c.Attempt)
	if j == nil || j.State != job.Running {
		return false
	}
	if !j.Committed && t.cascading(j.Parent, job.Cancel) {
		t.finish(j, job.Cancelled, errorf(job.ErrCancelled, "cancelled by its tree, job %d", j.Parent))
		t.save(j)
		return false
	}
	if len(c.Changes) > 0 && !t.openChanges(c.Attempt, c.Changes) {
		return false
	}
	j.Committed, j.Result = true, &c.Result
	if j.Checkpoint != nil {
		j.Checkpoint = &job.Checkpoint{Offset: j.Saved()}
	}
	t.save(j)
	return true
}

// Report ends an attempt. It succeeded only if it has a Result and no Err.
type Report struct {
	Attempt job.Attempt `cbor:"1,keyasint,omitzero"`
	Result  *job.Result `cbor:"2,keyasint,omitempty"`
	Err     *job.Error  `cbor:"3,keyasint,omitempty"`

	// Offline says that the file must be recalled from tape first. Unreachable says that Err is a
	// failure to reach the FES node.
	Offline     bool `cbor:"4,keyasint,omitempty"`
	Unreachable bool `cbor:"5,keyasint,omitempty"`

	// TempFiles lists the attempts, this or earlier, that may still have a
	// temporary file.
	TempFiles []int `cbor:"6,keyasint,omitempty"`

	// Stuck says that the DM abandoned the attempt while it was blocked, so it may still write.
	Stuck bool  `cbor:"7,keyasint,omitempty"`
	Retry Retry `cbor:"8,keyasint,omitzero"`

	// NoLogin is set if Err is a failure to log in. An entry of BaseLevel drops it.
	NoLogin *NoLogin `cbor:"9,keyasint,omitempty"`
}

func (*Report) kind() (string, int) { return "report", 1 }

func (c *Report) apply(t *tx) any {
	j := t.current(c.Attempt)
	if j == nil {
		return false
	}
	j.Active, j.TempFiles = false, c.TempFiles
	if c.Stuck {
		markCheckpointShared(j)
	}
	if !j.Attached {
		t.noteContact(j.FES, c.Err, c.Unreachable)
	}
	switch {
	case j.State == job.Queued: // cancelled, and retried before the attempt had stopped
		t.advance(j)
	case j.State != job.Running:
	case c.Offline && j.Attached && (j.Committed || t.site.Sessions[j.Client.Session] > 1):
		t.finish(j, job.Failed, cannotWait(j, "is on tape"))
	case c.Offline && j.FromTape:
		t.requeue(j) // a probe must see the file offline, and finds its place on tape
	case c.Offline:
		t.needRecall(j)
	case c.Err != nil:
		t.tryAgain(j, c.Err, c.NoLogin, c.Retry)
	case c.Result == nil || j.Kind != job.Verify && !j.Committed:
		t.setback(j, errorf(job.ErrFailed, "%s reported on %s without publishing it", j.Node, j.Path), c.Retry)
	default:
		j.Result, j.Size, j.TempFiles = c.Result, &c.Result.Size, nil // the attempt removed all earlier temporary files
		t.followDamage(&j.Job)
		t.countSuccess(&j.Job)
		// Do not wait for the tape copy of an empty file: DMF makes none, and there is no data to lose.
		if j.UntilTape && c.Result.Size > 0 {
			j.State, j.Note, j.Due = job.Archiving, "", t.now
			t.addEvent(j, "on disk; waiting for the tape copy")
		} else {
			t.succeed(j)
		}
	}
	t.save(j)
	return true
}

// lose ends an attempt whose DM cannot report. It does not count against the retry limit.
func (t *tx) lose(j *row, why string) {
	j.Active, j.TempFiles = false, append(slices.Clone(j.TempFiles), j.Attempts)
	switch {
	case j.State.Finished():
	case j.Attached:
		t.finish(j, job.Failed, errorf(job.ErrUnavailable, "%s: %s %s", j.Path, j.Node, why))
	default:
		j.Note = j.Node + " " + why
		t.addEvent(j, "attempt %d lost: %s", j.Attempts, j.Note)
		t.requeue(j)
	}
	t.save(j)
}
