package ledger

import (
	"time"

	"gridms/queue/job"
)

// The longest backoffs. An error that does not count against the retry limit, such as an
// unreachable node, gets maxFreeBackoff, so that work resumes soon after the cause is gone.
const (
	maxBackoff     = 10 * time.Minute
	maxFreeBackoff = 30 * time.Second
)

// Retry is the site's retry policy. Each command that can report a failure carries a copy, so
// that all replicas apply the same policy.
type Retry struct {
	Limit   int           `json:"limit" cbor:"1,keyasint,omitempty"`
	Backoff time.Duration `json:"backoff" cbor:"2,keyasint,omitempty"` // the first delay; it doubles with each retry
}

// advance sets j.Wait to what j must wait for next. j is queued or held, and has no active attempt.
func (t *tx) advance(j *row) {
	if err := t.checkParents(j); err != nil {
		t.finish(j, job.Failed, err)
		return
	}
	// A job queues for its path locks only after its parents are done, since they may need the same path.
	var alone bool
	if len(j.Awaits) == 0 && j.Turn == 0 {
		alone = t.takeTurn(j)
	}
	switch {
	case j.State == job.Held:
		j.Wait = ""
	case len(j.Awaits) > 0:
		j.Wait = job.ForJobs
	case !alone && t.blocked(&j.Job):
		j.Wait = job.ForTurn
		t.noteBlocker(&j.Job)
	case t.backsOff(j):
		j.Wait = job.ForBackoff
	case j.Recursive:
		t.advanceTree(j)
	case j.Kind.Reads(), j.Kind == job.Store && !j.Attached && (j.Size == nil || !j.Vacant):
		j.Wait = job.ForProbe
	default:
		j.Wait = job.ForSlot
		return
	}
	j.Vacant = false // a file may appear at its path while it waits
}

// backsOff reports whether j must wait until j.Due. SetClock adjusts Due only for jobs that wait
// ForBackoff, so once the clock has started, a Due left over from an earlier backoff is ignored.
func (t *tx) backsOff(j *row) bool {
	leftOver := j.was.Wait != job.ForBackoff && j.Due.Equal(j.was.Due)
	return j.Due.After(t.now) && (!leftOver || !t.site.Clock.Started())
}

// requeue sends a job back to wait, and to be probed anew.
func (t *tx) requeue(j *row) {
	j.State, j.Wait, j.Vacant = job.Queued, "", false
	if !j.Active {
		t.advance(j)
	}
}

// setback handles a failure of j. If the error is final, the retries are used up or j is a
// running attached job, j fails. Otherwise it is queued again after a backoff. The backoff after an
// error that counts against the retry limit grows only with the earlier errors that counted too.
func (t *tx) setback(j *row, err *job.Error, policy Retry) {
	doublings, longest := j.Setbacks, maxFreeBackoff
	if err.Code != job.ErrUnavailable {
		if t.site.Level > BaseLevel { // level 1 must match the first release, which doubles for every setback
			doublings = j.Failures
		}
		j.Failures++
		longest = maxBackoff
	}
	if err.Code.Final() || j.Failures > policy.Limit || j.Attached && j.State == job.Running {
		t.finish(j, job.Failed, err)
		return
	}
	j.Setbacks++
	j.Due = t.now.Add(policy.delay(doublings, longest))
	j.Note = err.Message
	t.addEvent(j, "will try again: %s", err.Message)
	t.requeue(j)
}

// delay returns r.Backoff, doubled the given number of times. The doubling stops at longest.
func (r Retry) delay(doublings int, longest time.Duration) time.Duration {
	delay := r.Backoff
	for i := 0; i < doublings && delay < longest; i++ {
		delay = min(2*delay, longest)
	}
	return delay
}

// finish ends j as failed or cancelled, with err as the reason.
func (t *tx) finish(j *row, state job.State, err *job.Error) {
	t.dropParents(j)
	if j.Scrub && !j.Committed && err.Code == job.ErrNotFound {
		state = job.Cancelled // the file has moved since the walk saw it, perhaps with a whole directory
	}
	if j.Attached && j.Kind == job.Store && j.WantSize == nil && !j.Active {
		j.Size = nil // it was only a reservation
	}
	j.State, j.Wait, j.Error, j.Note, j.Finished = state, "", err, "", t.now
	t.addEvent(j, "%s: %s", state, err.Message)
}

func (t *tx) succeed(j *row) {
	j.State, j.Wait, j.Note, j.Finished = job.Done, "", "", t.now
	if j.DeleteSource {
		j.Wait = job.ForDeletion
	}
	t.addEvent(j, "done")
	t.noteFileUse(&j.Job)
}
