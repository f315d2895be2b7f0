package queue

import (
	"context"
	"time"

	"gridms/etc"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

const (
	tickInterval = BeatInterval / 2

	// grace is how long a finished job is kept even beyond queue.history_jobs, so that a client
	// that fails over to another DM still finds it.
	grace = time.Minute
)

// keepTime ends backoffs and leases, and trims the history.
func (t *term) keepTime(ctx context.Context) {
	for ctx.Err() == nil {
		if t.keepClock(ctx) {
			if tick := t.due(); tick != nil && t.q.ProposeAsLeader(ctx, tick, nil) == nil {
				continue // there may be another chunk
			}
		}
		etc.Sleep(ctx, etc.UntilTick(tickInterval))
	}
}

func (t *term) due() *ledger.Tick {
	s := t.q.Settings()
	var (
		tick   *ledger.Tick
		active []job.Job
	)
	if t.q.readForScheduler(func(v *ledger.View) {
		active = v.Active("")
		tick = v.Tick(ledger.Timers{
			Now: t.q.Now(), Expiry: t.q.ExpiryTime, Leading: time.Since(t.began),
			History: s.Jobs.History.D(), HistoryJobs: s.Jobs.HistoryJobs, Grace: grace, Finished: t.q.Census().Finished(),
			Fairshare: s.Policy.Horizon(),
		})
	}) != nil {
		return nil
	}
	tick.Lost = t.lapsed(active, s.Lease)
	if tick.Idle() {
		return nil
	}
	return tick
}

// lapsed returns the attempts that no heartbeat has reported for longer than lease. An attempt
// that this leader has not seen before gets a full lease from now.
func (t *term) lapsed(active []job.Job, lease time.Duration) (lost []job.Attempt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	leases := make(map[job.Attempt]time.Time, len(active))
	for _, j := range active {
		last, known := t.leases[j.Attempt()]
		if !known {
			last = time.Now()
		}
		leases[j.Attempt()] = last
		if time.Since(last) > lease {
			t.q.log.Warn("a DM has lost its lease on a job", "node", j.Node, "job", j.ID, "attempt", j.Attempts)
			lost = append(lost, j.Attempt())
		}
	}
	t.leases = leases
	return lost
}
