package queue

import (
	"sync"

	"gridms/queue/job"
	"gridms/queue/ledger"
	"gridms/queue/sched"
)

// A backlog is the scheduler's part of the ledger's Census. Plans and explanations take turns at it.
type backlog struct {
	// An explanation locks explaining before mu. So a plan waits for one explanation, however many clients ask.
	explaining sync.Mutex

	mu       sync.Mutex
	lanes    *sched.Backlog
	recalled map[string]sched.Recalled // these three hold only the FES nodes that have a value
	boosts   map[string]int
	failing  map[string]sched.Failing
}

// consult brings the backlog up to date, completes s from it, and calls f. f must not keep the Snapshot.
// plans is Site.Plans as of the backlog.
func (q *Queue) consult(s sched.Snapshot, f func(sched.Snapshot)) (plans int64) {
	b := &q.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	news := q.Census().News()
	b.update(news)
	s.Backlog, s.Pauses, s.Recalled, s.Boosts, s.Failing = b.lanes, news.Site.Pauses, b.recalled, b.boosts, b.failing
	s.Next, s.Tapes = q.next, ledger.NewTapeIndex(q.readForScheduler, q.Census())
	f(s)
	return news.Site.Plans
}

// consultForClient is consult for an answer to a client. Plans go first.
func (q *Queue) consultForClient(s sched.Snapshot, f func(sched.Snapshot)) {
	q.backlog.explaining.Lock()
	defer q.backlog.explaining.Unlock()
	q.consult(s, f)
}

func (b *backlog) update(news ledger.News) {
	if news.Afresh {
		b.lanes, b.recalled, b.boosts, b.failing = sched.NewBacklog(), map[string]sched.Recalled{}, map[string]int{}, map[string]sched.Failing{}
	}
	for _, l := range news.Lanes {
		b.lanes.Set(l)
	}
	for _, u := range news.Use {
		b.lanes.SetUse(u)
	}
	for _, f := range news.FES {
		setIf(f.RecalledFiles > 0, b.recalled, f.Name, sched.Recalled{Files: f.RecalledFiles, Bytes: f.RecalledBytes})
		setIf(f.Boost != 0, b.boosts, f.Name, f.Boost)
		setIf(f.Failures > 0, b.failing, f.Name, sched.Failing{Count: f.Failures, Last: f.LastFailure})
	}
}

// setIf sets values[name] if ok is true, and deletes it otherwise.
func setIf[T any](ok bool, values map[string]T, name string, value T) {
	if ok {
		values[name] = value
	} else {
		delete(values, name)
	}
}

// next reads a lane's jobs when the scheduler asks for them. They may be newer than the
// backlog, which is safe, as the ledger checks each start.
func (q *Queue) next(lane job.Lane, after job.ID, n int) (jobs []sched.Waiting) {
	if q.readForScheduler(func(v *ledger.View) { jobs = v.Waiting(lane, after, n) }) != nil {
		return nil
	}
	return jobs
}
