package queue

import (
	"context"
	"slices"
	"time"

	"gridms/queue/job"
	"gridms/queue/ledger"
	"gridms/queue/sched"
)

// schedule makes a plan after each change, and every BeatInterval for what changes outside the
// ledger: free space, the DMs, the time of day.
func (t *term) schedule(ctx context.Context) {
	for ctx.Err() == nil {
		changed := t.q.Changed()
		if plan := t.plan(); plan != nil {
			var held bool
			if t.q.ProposeAsLeader(ctx, plan, &held) == nil && held {
				continue
			}
			changed = t.q.Changed() // or the rejected plan's own entry would wake this loop
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-t.poke:
		case <-time.After(BeatInterval):
		}
	}
}

func (t *term) plan() *ledger.Plan {
	// The sample must be older than the rows, or it could count a job as landed
	// that the rows show as active, and give back its bytes twice.
	sample := t.q.sample.Load()
	r, err := t.q.rows()
	if err != nil {
		return nil
	}
	space := sample.space(r.active)
	t.mu.Lock()
	t.members, t.space = r.site.Members, space
	t.mu.Unlock()

	policy := t.q.Settings().Policy
	s := t.q.snapshot(r, t.overview())
	plan := policy.Plan(s, t.q.Now())

	var yields []job.Attempt
	for _, j := range r.active {
		if slices.Contains(plan.Yields, j.ID) {
			yields = append(yields, j.Attempt())
		}
	}
	// Short transfers may end before a plan sees them run, so count the starts too. After the
	// slots were reduced, report all running transfers, even those above the new limit.
	unthrottled := max(r.site.Transfers, min(r.site.Transfers+len(plan.Starts), s.Slots)) - len(policy.Rates(s))
	recalling := 0
	for _, l := range r.lanes {
		if l.State == job.Recalling {
			recalling += l.Jobs
		}
	}
	t.mu.Lock()
	t.running, t.recalling, t.memory = unthrottled, recalling, plan.Memory
	t.yields, t.peak = yields, max(t.peak, unthrottled)
	t.short, t.measured = sample.surely(sample.shortage(plan), r.active), sample.began
	t.mu.Unlock()
	return ledger.NewPlan(plan, r.site.Plans, s.Slots, space.Ceiling)
}

// rows are the ledger's part of a snapshot. They grow with lanes and slots, not
// with jobs.
type rows struct {
	site   ledger.Site
	lanes  []ledger.Tally
	active []job.Job
	fes    []ledger.FES
	use    []sched.Use
}

func (q *Queue) rows() (r rows, err error) {
	err = q.Read(func(v *ledger.View) {
		r = rows{v.Site(), v.LiveLanes(), v.Active(""), v.FES(), v.Recent()}
	})
	return r, err
}

// snapshot builds the scheduler's input from the ledger's rows and the leader's overview.
func (q *Queue) snapshot(r rows, o *overview) sched.Snapshot {
	s := sched.Snapshot{
		Slots: o.Slots, Use: r.use, Pauses: r.site.Pauses, Memory: o.Reservation,
		Room: o.Space.Ceiling - r.site.Promised, Capacity: o.Space.Total - o.Space.KeepFree,
		Tapes:    ledger.NewTapeIndex(q.Read, r.lanes),
		Recalled: map[string]sched.Recalled{}, Boosts: map[string]int{}, Failing: map[string]sched.Failing{},
	}
	for _, name := range o.Takers {
		s.Nodes = append(s.Nodes, sched.Node{Name: name, Load: o.Nodes[name].Load})
	}
	for _, l := range r.lanes {
		if l.Wait == job.ForSlot || l.Wait == job.ForRecall {
			s.Queues = append(s.Queues, sched.Queue{Lane: l.Lane, Jobs: l.Jobs, Bytes: l.Bytes, Next: q.next(l)})
		} else if l.Kind.Reads() && (l.Wait == job.ForProbe || l.Wait == job.ForListing || l.State == job.Recalling) {
			s.Upstream = append(s.Upstream, sched.Queue{Lane: l.Lane, Jobs: l.Jobs, Bytes: l.Bytes, Next: q.next(l)})
		}
	}
	progress := o.progress()
	sessions := map[string]bool{}
	for _, j := range r.active {
		if j.Attached && j.Kind.Transfers() {
			if sessions[j.Client.Session] {
				continue // it shares the slot of a job that is listed
			}
			sessions[j.Client.Session] = true
		}
		p := progress[j.Attempt()]
		s.Running = append(s.Running, sched.Running{Lane: j.Lane(), ID: j.ID, Node: j.Node, Size: j.Bytes(), Done: p.Done, Idle: p.Idle})
	}
	for _, f := range r.fes {
		s.Recalled[f.Name] = sched.Recalled{Files: f.RecalledFiles, Bytes: f.RecalledBytes}
		s.Boosts[f.Name] = f.Boost
		if f.Failures > 0 {
			s.Failing[f.Name] = sched.Failing{Count: f.Failures, Last: f.LastFailure}
		}
	}
	return s
}

// next returns a function that reads a lane's jobs when the scheduler asks for them. They may
// be newer than the snapshot, which is safe, as the ledger checks each start.
func (q *Queue) next(lane ledger.Tally) func(job.ID, int) []sched.Waiting {
	return func(after job.ID, n int) (heads []sched.Waiting) {
		if q.Read(func(v *ledger.View) { heads = v.Waiting(lane, after, n) }) != nil {
			return nil
		}
		return heads
	}
}
