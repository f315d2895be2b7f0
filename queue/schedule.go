package queue

import (
	"context"
	"slices"
	"time"

	"gridms/etc"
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
		case <-time.After(etc.UntilTick(BeatInterval)):
		}
	}
}

func (t *term) plan() *ledger.Plan {
	// The sample must be older than the rows, or it could count a job as landed
	// that the rows show as active, and give back its bytes twice.
	sample := t.q.sample.Load()
	r, err := readRows(t.q.readForScheduler)
	if err != nil {
		return nil
	}
	space := sample.space(r.active)
	t.mu.Lock()
	t.members, t.space = r.site.Members, space
	t.mu.Unlock()

	policy := t.q.Settings().Policy
	s := r.snapshot(t.overview())
	var plan sched.Plan
	// The backlog and the rows may be a commit apart. The plan's basis is the older of the two.
	basis := min(r.site.Plans, t.q.consult(s, func(s sched.Snapshot) { plan = policy.Plan(s, t.q.Now()) }))

	var yields []job.Attempt
	for _, j := range r.active {
		if slices.Contains(plan.Yields, j.ID) {
			yields = append(yields, j.Attempt())
		}
	}
	// Short transfers may end before a plan sees them run, so count the starts too. After the
	// slots were reduced, report all running transfers, even those above the new limit.
	unthrottled := max(0, plan.SlotsUsed-len(policy.Rates(s)))
	recalling := 0
	for _, l := range t.q.Census().Totals() {
		if l.State == job.Recalling {
			recalling += l.Jobs
		}
	}
	t.mu.Lock()
	t.running, t.recalling, t.memory = unthrottled, recalling, plan.Memory
	t.yields, t.peak = yields, max(t.peak, unthrottled)
	t.short, t.measured = sample.surely(sample.shortage(plan), r.active), sample.began
	t.slotsUsed = 0
	if plan.Transfers > plan.SlotsUsed {
		t.slotsUsed = plan.SlotsUsed
	}
	t.mu.Unlock()
	return ledger.NewPlan(plan, basis, s.Slots+plan.Transfers-plan.SlotsUsed, space.Ceiling)
}

// rows are what a snapshot reads from the ledger's file. They grow only with the slots.
type rows struct {
	site   ledger.Site
	active []job.Job
}

func readRows(read func(func(*ledger.View)) error) (r rows, err error) {
	err = read(func(v *ledger.View) { r = rows{v.Site(), v.Active("")} })
	return r, err
}

// snapshot builds the scheduler's input from the rows and the leader's overview. Queue.consult adds what waits.
func (r rows) snapshot(o *overview) sched.Snapshot {
	s := sched.Snapshot{
		Slots: o.Slots, Memory: o.Reservation, RoundTrips: o.roundTrips(),
		Room: o.Space.Ceiling - r.site.Promised, Capacity: o.Space.Total - o.Space.KeepFree,
	}
	for _, name := range o.Takers {
		s.Nodes = append(s.Nodes, sched.Node{Name: name, Load: o.Nodes[name].Load})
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
		lane, p := j.Lane(), progress[j.Attempt()]
		lane.Node = j.Client.Node
		s.Running = append(s.Running, sched.Running{Lane: lane, ID: j.ID, Node: j.Node, Size: j.Bytes(), Done: p.Done, Idle: p.Idle})
	}
	return s
}
