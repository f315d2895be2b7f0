package ledger

import (
	"time"

	"gridms/queue/job"
)

// Tick applies the timeouts and cleanups that the leader has found to be due.
type Tick struct {
	Lost    []job.Attempt `json:"lost,omitempty"`    // their DMs have been silent for a lease
	Due     []job.ID      `json:"due,omitempty"`     // their backoff is over
	Expired []job.ID      `json:"expired,omitempty"` // their lease has expired, as no client waited or polled
	Forget  []job.ID      `json:"forget,omitempty"`  // they drop out of the history
	Fanout  bool          `json:"fanout,omitempty"`  // dependents remain to be woken
	Paths   bool          `json:"paths,omitempty"`   // the run of new paths is due to be written

	// Cascades lists tree jobs with an action that has yet to reach all their members.
	Cascades []job.ID `json:"cascades,omitempty"`

	// Leading is how long the leader has been in office. Clients may have been unable to renew
	// before that, so no job's lease expires until Leading has reached the lease's length.
	Leading time.Duration `json:"leading,omitempty"`

	// Horizon is the time before which use no longer counts for fairshare.
	Horizon time.Time `json:"horizon,omitzero"`
}

// Idle reports whether the tick has nothing to do.
func (c *Tick) Idle() bool {
	return len(c.Lost)+len(c.Due)+len(c.Expired)+len(c.Forget)+len(c.Cascades) == 0 && !c.Fanout && !c.Paths && c.Horizon.IsZero()
}

func (*Tick) kind() (string, int) { return "tick", 1 }

func (c *Tick) apply(t *tx) any {
	for _, a := range c.Lost {
		if j := t.current(a); j != nil {
			markCheckpointShared(j)
			t.lose(j, "fell silent")
		}
	}
	for _, id := range c.Due {
		if j := t.load(id); j != nil && j.Wait == job.ForBackoff {
			t.advance(j)
			t.save(j)
		}
	}
	for _, id := range c.Expired {
		j := t.load(id)
		if j == nil || !leased(&j.Job) || j.Expires.After(t.now) {
			continue
		}
		if j.Lease > c.Leading {
			j.Expires = t.now.Add(j.Lease - c.Leading)
		} else {
			t.finish(j, job.Cancelled, errorf(job.ErrCancelled, "nobody waited or polled for it within its lease of %v", j.Lease))
		}
		t.save(j)
	}
	for _, id := range c.Forget {
		if j, ok := t.Job(id); ok && forgettable(&j) {
			t.count(&j, -1)
			t.forgetPath(id)
			t.exec("DELETE FROM job WHERE id = ?", int64(id))
			t.exec("DELETE FROM token WHERE job = ?", int64(id))
			if j.Recursive {
				t.startCascade(cascade{Tree: id, Action: forget})
			}
		}
	}
	for _, id := range c.Cascades {
		t.stepCascade(id)
	}
	if c.Fanout {
		t.fanOut()
	}
	if c.Paths {
		t.writePendingPaths()
	}
	if !c.Horizon.IsZero() {
		t.exec("DELETE FROM recent WHERE hour < ?", c.Horizon.Unix())
		t.changes.forgetUse(c.Horizon)
	}
	return nil
}

// Timers are the times and limits from which View.Tick works out what is due.
type Timers struct {
	Now     time.Time
	Leading time.Duration // see Tick.Leading

	// Expiry returns the time to use as now when deleting what is older than keep; see Queue.ExpiryTime.
	Expiry func(keep time.Duration) time.Time

	// Finished jobs are forgotten when they are older than History, or beyond the
	// newest HistoryJobs and older than Grace.
	History, Grace time.Duration
	HistoryJobs    int
	Finished       int // how many jobs the history holds; see Census.Finished

	Fairshare time.Duration
}

// Tick returns a command with up to Chunk jobs of each kind that is due. The caller fills in Lost.
func (v *View) Tick(at Timers) *Tick {
	now, site := stamp(at.Now), v.Site()
	c := &Tick{
		Due:     column[job.ID](v, "SELECT id FROM job WHERE due <= ? ORDER BY due LIMIT ?", now, Chunk),
		Expired: column[job.ID](v, "SELECT id FROM job WHERE expires <= ? ORDER BY expires LIMIT ?", now, Chunk),
		Leading: at.Leading,
		Fanout:  len(site.Fanout) > 0,
		Paths:   site.Run.due(at.Now),

		Cascades: site.cascadingTrees(),
	}
	before := func(keep time.Duration) time.Time { return at.Expiry(keep).Add(-keep) }
	const oldest = "SELECT id FROM job WHERE finished <= ? ORDER BY finished LIMIT ?"
	c.Forget = column[job.ID](v, oldest, stamp(before(at.History)), Chunk)
	if extra := at.Finished - at.HistoryJobs; extra > 0 && len(c.Forget) == 0 {
		c.Forget = column[job.ID](v, oldest, stamp(before(at.Grace)), min(extra, Chunk))
	}
	if horizon := before(at.Fairshare + time.Hour); one[bool](v, "SELECT 1 FROM recent WHERE hour < ? LIMIT 1", horizon.Unix()) {
		c.Horizon = horizon
	}
	return c
}
