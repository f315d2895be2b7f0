package bench

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"gridms/queue/job"
	"gridms/queue/ledger"
	"gridms/queue/sched"
	"gridms/test/testutil"
)

// A recallQueue is a real ledger and the real scheduler, with restores from tape for 48 pools.
type recallQueue struct {
	*ledger.Ledger
	b       *testing.B
	policy  *sched.Policy
	memory  sched.Memory
	backlog *sched.Backlog
}

// newRecallQueue queues restores that take their volumes in turn.
func newRecallQueue(b *testing.B, restores, volumes int) *recallQueue {
	dir, err := os.MkdirTemp(memory, "gridms")
	testutil.Must(b, err)
	b.Cleanup(func() { _ = os.RemoveAll(dir) })
	l, err := ledger.Open(filepath.Join(dir, "queue.db"), slog.New(slog.DiscardHandler), nil)
	testutil.Must(b, err)
	b.Cleanup(func() { _ = l.Close() })

	cfg := sched.DefaultConfig()
	cfg.Recall.Files = 200 // so that a thousand do not fit either
	policy, err := sched.NewPolicy(cfg, sched.Site{Drives: 8})
	testutil.Must(b, err)

	q := &recallQueue{Ledger: l, b: b, policy: policy, backlog: sched.NewBacklog()}
	const atOnce = 20_000
	for first := 0; first < restores; first += atOnce {
		submit, probe := &ledger.Submit{Token: job.NewToken()}, &ledger.Probe{}
		for i := first; i < min(first+atOnce, restores); i++ {
			path := "/" + inOrder(i)
			submit.Requests = append(submit.Requests, job.Request{Kind: job.Restore, User: "lofar", Path: path, FES: fmt.Sprint("pool", i%997%48), FESPath: path})
			key := job.TapeKey{Volume: fmt.Sprintf("L%05d", i%volumes), Position: int64(1 + i/volumes)}
			probe.Findings = append(probe.Findings, ledger.Finding{ID: job.ID(i + 1), Size: 2 * giB, Offline: true, Tape: key.Storable()})
		}
		q.apply(submit)
		q.apply(probe)
	}
	return q
}

func (q *recallQueue) apply(c ledger.Command) {
	entry, err := ledger.Encode(c, ledger.Level, time.Now())
	testutil.Must(q.b, err)
	_, err = q.Apply([]ledger.Entry{{Index: q.Applied() + 1, Data: entry}})
	testutil.Must(q.b, err)
}

func (q *recallQueue) read(f func(*ledger.View)) { testutil.Must(q.b, q.Read(f)) }

// decide reads a snapshot as the leader does, and plans. It must admit so many recalls.
func (q *recallQueue) decide(want int) sched.Plan {
	s := sched.Snapshot{
		Backlog: q.backlog, Tapes: ledger.NewTapeIndex(q.Read, q.Census()),
		Room: 1 << 50, Capacity: 1 << 50, Memory: q.memory, Recalled: map[string]sched.Recalled{},
	}
	s.Next = func(l job.Lane, after job.ID, n int) (jobs []sched.Waiting) {
		q.read(func(v *ledger.View) { jobs = v.Waiting(l, after, n) })
		return jobs
	}
	for _, l := range q.Census().News().Lanes {
		q.backlog.Set(l)
	}
	for _, f := range q.Census().FES() {
		s.Recalled[f.Name] = sched.Recalled{Files: f.RecalledFiles, Bytes: f.RecalledBytes}
	}
	plan := q.policy.Plan(s, time.Now())
	if len(plan.Recalls) != want {
		q.b.Fatalf("the plan admits %d recalls, want %d", len(plan.Recalls), want)
	}
	return plan
}

// BenchmarkTapeDecision times the scheduler with a thousand restores waiting, and with a million.
func BenchmarkTapeDecision(b *testing.B) {
	const budget, freed = 180, 8 // a tenth of 200 is kept for higher priorities
	thousand, million := newRecallQueue(b, 1000, 25), newRecallQueue(b, 1_000_000, 1000)
	heading(b, "one decision", "1,000 restores on 25 volumes", "1,000,000 on 1,000", "million ÷ thousand")
	compare := func(name string, recalls int) {
		var few, many []time.Duration
		for range 51 {
			few, many = append(few, timed(func() { thousand.decide(recalls) })), append(many, timed(func() { million.decide(recalls) }))
		}
		row(name, median(few).Round(10*time.Microsecond), median(many).Round(10*time.Microsecond), times(median(few), median(many)))
	}
	admit := func(q *recallQueue, want, keep int) {
		plan := q.decide(want)
		q.memory = plan.Memory
		plan.Recalls = plan.Recalls[:keep]
		var basis int64
		q.read(func(v *ledger.View) { basis = v.Site().Plans })
		q.apply(ledger.NewPlan(plan, basis, 0, 1<<50))
	}

	compare("open 8 volumes and fill the budget", budget)
	admit(thousand, budget, budget-freed)
	admit(million, budget, budget-freed)
	compare("admit 8 files", freed)
	admit(thousand, freed, freed)
	admit(million, freed, freed)
	compare("the budget is full", 0)
}
