package ledger

import (
	"slices"
	"time"

	"gridms/etc"
	"gridms/queue/job"
	"gridms/queue/sched"
)

// An Outage is a time in which logins to a FES node fail. It starts with a job's failed login on any
// one DM, and ends with a job's success or the leader's next good login. The zero Outage stands for none.
type Outage struct {
	Since   time.Time `json:"since"`
	LastTry time.Time `json:"last_try"`

	// Unpaused is when a pause of the node's jobs was last lifted. Their timeout starts again then.
	Unpaused time.Time `json:"unpaused,omitzero"`
}

// Down reports whether the node has an Outage.
func (f FES) Down() bool { return !f.Outage.Since.IsZero() }

// NoLogin goes with an error that is a failure to log in to a job's FES node. That cannot be
// the job's fault, so it spends no retry. The job fails only once it has waited for Timeout.
type NoLogin struct {
	Timeout time.Duration `json:"timeout" cbor:"1,keyasint,omitempty"`
}

// judgeLogin records a failed login for j, if n is not nil. It returns the error with which
// j is set back, or with which it must fail at once if giveUp is true.
func (t *tx) judgeLogin(j *row, err *job.Error, n *NoLogin, policy Retry) (_ *job.Error, giveUp bool) {
	if n == nil {
		return err, false
	}
	wasDown := t.fesRow(j.FES).Down()
	t.changeFES(j.FES, func(f *FES) {
		if !wasDown {
			f.Outage.Since = t.now
		}
		f.Outage.LastTry = t.now
	})
	switch {
	case t.site.Paused(j.Lane()): // an admin wants the job to wait
	case t.hasOutwaited(j, n.Timeout):
		return gaveUp(j.FES, n.Timeout, err.Message), true
	case !wasDown && policy.freeDelays(j.Setbacks-j.Failures) > n.Timeout:
		// If only the job's DM cannot log in, no outage lasts. The job would be tried for ever, so each new one now costs it a retry.
		return err, false
	}
	return &job.Error{Code: job.ErrUnavailable, Message: err.Message}, false
}

// tryAgain handles the failure of a probe or an attempt of j. n is nil unless a login has failed.
func (t *tx) tryAgain(j *row, err *job.Error, n *NoLogin, policy Retry) {
	if err, giveUp := t.judgeLogin(j, err, n, policy); giveUp {
		t.finish(j, job.Failed, err)
	} else {
		t.setback(j, err, policy)
	}
}

// freeDelays returns the sum of the backoffs after n errors that spend no retry.
func (r Retry) freeDelays(n int) (sum time.Duration) {
	for i := range n {
		delay := r.delay(i, maxFreeBackoff)
		if delay >= maxFreeBackoff {
			return sum + time.Duration(n-i)*delay
		}
		sum += delay
	}
	return sum
}

// hasOutwaited reports whether j has been queued for timeout while its FES node was down. A step of the clocks does not count.
func (t *tx) hasOutwaited(j *row, timeout time.Duration) bool {
	now := t.now
	if clock := t.site.Clock; clock.Started() {
		now = clock.WithoutSteps(clock.Last, timeout)
	}
	node := t.fesRow(j.FES)
	over := func(since time.Time) bool { return now.Sub(since) >= timeout }
	return node.Down() && over(node.Outage.Since) && over(node.Outage.Unpaused) && over(j.QueuedAt())
}

// restartTimeouts notes the end of a pause in the outage of each FES node that it covered.
func (t *tx) restartTimeouts(lifted sched.Pause) {
	for _, node := range t.FES() {
		if node.Down() && (lifted.FES == "" || lifted.FES == node.Name) {
			t.changeFES(node.Name, func(f *FES) { f.Outage.Unpaused = t.now })
		}
	}
}

func gaveUp(fes string, timeout time.Duration, why string) *job.Error {
	return errorf(job.ErrFailed, "gave up on %s after %s (queue.pool_timeout): %s", fes, etc.Duration(timeout), why)
}

// TriedLogin records the steward's try to log in to a FES node that is down. Without Err, the outage is over.
type TriedLogin struct {
	FES string `json:"fes"`
	Err string `json:"error,omitempty"`
}

func (*TriedLogin) kind() (string, int) { return "tried-login", 2 }

func (c *TriedLogin) apply(t *tx) any {
	t.changeFES(c.FES, func(f *FES) {
		switch {
		case !f.Down():
		case c.Err == "":
			f.Failures, f.Outage, f.Recovered = 0, Outage{}, t.now
		default:
			// LastFailure stays, so the scheduler still tries a job now and then: another DM may reach the node.
			f.Failures++
			f.Outage.LastTry, f.LastError = t.now, c.Err
		}
	})
	return nil
}

// GiveUp fails those of some jobs that have waited for Timeout for a FES node that is down, and are not paused.
type GiveUp struct {
	IDs     []job.ID      `json:"ids"`
	Timeout time.Duration `json:"timeout"`
}

func (*GiveUp) kind() (string, int) { return "give-up", 2 }

func (c *GiveUp) apply(t *tx) any {
	for _, id := range c.IDs {
		if j := t.load(id); j != nil && NeedsLogin(&j.Job) && !t.site.Paused(j.Lane()) && t.hasOutwaited(j, c.Timeout) {
			t.finish(j, job.Failed, gaveUp(j.FES, c.Timeout, t.fesRow(j.FES).LastError))
			t.save(j)
		}
	}
	return nil
}

// NeedsLogin reports whether j is queued, waits for no other job, and cannot end well without a login to its FES
// node. It leaves out tree jobs, which try the login themselves, and fail only after their members have ended.
func NeedsLogin(j *job.Job) bool {
	waits := []job.Wait{job.ForBackoff, job.ForProbe, job.ForRecall, job.ForSlot}
	return j.Kind.Remote() && !j.Attached && !j.Recursive && j.State == job.Queued && slices.Contains(waits, j.Wait)
}

// OutageOf returns the outage of a FES node, and whether it has one.
func (c *Census) OutageOf(fes string) (Outage, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if i, found := c.findFES(fes); found {
		return c.fes[i].Outage, c.fes[i].Down()
	}
	return Outage{}, false
}
