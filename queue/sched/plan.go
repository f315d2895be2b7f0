package sched

import (
	"slices"
	"time"

	"gridms/queue/job"
)

const (
	choresPerNode = 32  // jobs that take no slot, at once on one DM
	maxRecalls    = 500 // in one plan, which is what the ledger takes at a time
	maxRefusals   = 500 // in one plan
)

// A planner builds one plan. It tracks the state of the site with the decisions so far applied.
type planner struct {
	*Policy
	*Snapshot
	layout *layout
	now    time.Time
	plan   Plan
	lanes  map[*entry]*lane // those that the plan has looked at
	opened map[*bundle]bool // the bundles of those lanes

	free         int            // of the slots, in the unit of wholeSlot
	slotAwaited  bool           // the next transfer needs more than is free
	sharing      map[string]int // by FES node, the running transfers that take less than a slot
	allTransfers int

	transfers [sorts]map[string]int // running transfers per FES node, per DM, and per other scope that has limits
	storing   bool                  // some store is filling the disk
	chores    map[string]int
	troubled  int                      // the part of the slots held by FES nodes whose last attempt failed
	hung      map[string]time.Duration // how long each hung FES node has been silent
	recalls   recallBudget
	space     space
	open      []Stretch

	flows       map[flow]int        // the part of the slots that each holds
	startedLast map[Owner]direction // in this plan
}

func (p *Policy) newPlanner(s *Snapshot, now time.Time) *planner {
	pl := &planner{
		Policy: p, Snapshot: s, now: now, free: s.Slots * wholeSlot, sharing: map[string]int{},
		layout: s.Backlog.arrange(p, s, now), lanes: map[*entry]*lane{}, opened: map[*bundle]bool{},
		flows: map[flow]int{}, startedLast: map[Owner]direction{},
		chores: map[string]int{}, hung: p.hungNodes(s),
		recalls: p.newRecallBudget(s),
		space:   space{room: s.Room, Memory: s.Memory},
		open:    s.Memory.Open,
	}
	for i := range sorts {
		if i == ofFES || i == ofNode || !p.limits[i].empty() {
			pl.transfers[i] = map[string]int{}
		}
	}
	for i := range s.Running {
		pl.occupy(&s.Running[i].Lane, s.Running[i].Size, s.Running[i].Node)
	}
	return pl
}

func (p *planner) running(s scope) int { return p.transfers[s.sort][s.name] }

func (p *planner) occupy(l *job.Lane, size int64, node string) {
	if !l.Kind.Transfers() {
		p.chores[node]++
		return
	}
	part := p.takeSlot(l, size)
	p.flows[flowOf(*l)] += part
	for _, s := range scopes(l, node) {
		if counts := p.transfers[s.sort]; counts != nil {
			counts[s.name]++
		}
	}
	p.storing = p.storing || fills(*l)
	if p.Failing[l.FES].Count > 0 {
		p.troubled += part
	}
}

// Plan decides what should happen at time now. It looks at the lanes that have changed, and at those whose
// jobs may go next. If a job may start, it also does a little arithmetic for each bundle and each account.
func (p *Policy) Plan(s Snapshot, now time.Time) Plan {
	pl := p.newPlanner(&s, now)
	pl.refuseHopeless()
	pl.startChores()

	// Stores and recalls compete for disk space. If a store held the last reservation, recalls go
	// first, and otherwise transfers do. So the two take turns at getting the reservation.
	pl.honourReservation()
	if pl.space.Lane.Wait == job.ForSlot {
		pl.startRecalls()
		pl.startTransfers()
	} else {
		pl.startTransfers()
		pl.startRecalls()
	}
	pl.reclaimSlots()

	pl.plan.Short, pl.plan.Memory = pl.short(), pl.space.Memory
	pl.plan.Memory.Open = pl.open
	pl.plan.Transfers, pl.plan.SlotsUsed = pl.allTransfers, pl.slotsUsed()
	return pl.plan
}

// freshBooks prepares the fairshare accounts for a race. So what is charged while
// recalls are picked does not lower the priority of the same owner's transfers.
func (p *planner) freshBooks() books { return p.openBooks(p.Snapshot, p.now) }

func (p *planner) start(l *lane, w Waiting, node string) {
	p.plan.Starts = append(p.plan.Starts, Start{w.ID, node})
	p.occupy(&l.Lane, w.Size, node)
	if l.Kind.Transfers() {
		f := flowOf(l.Lane)
		p.startedLast[f.owner] = f.direction
	}
	l.pop()
}

func (p *planner) startChores() {
	bundles := p.layout.bundles[choreLanes]
	hasRoom := func(n Node) bool { return p.chores[n.Name] < choresPerNode }
	g := &gate{admitsBundle: func(*bundle) bool { return slices.ContainsFunc(p.Nodes, hasRoom) }, admitsFES: func(string) bool { return true }}
	if !g.admitsAny(bundles) {
		return
	}
	p.freshBooks()
	r := p.newRace(bundles, g)
	for l, w := r.next(); l != nil; l, w = r.next() {
		if node := p.choreNode(l.Lane); node != "" {
			l.account.charge(jobCharge)
			p.start(l, w, node)
		} else {
			r.drop()
		}
	}
}

// startTransfers fills the free slots, first within the soft limits and then,
// if slots are left, within the hard ones.
func (p *planner) startTransfers() {
	if !p.mayFillSlots() || !p.slotGate(false).admitsAny(p.layout.bundles[transferLanes]) {
		return
	}
	p.freshBooks()
	p.fillSlots(true)
	if p.mayFillSlots() {
		p.fillSlots(false)
	}
}

// A slotFiller starts transfers, within either the soft limits or the hard ones.
type slotFiller struct {
	*planner
	soft    bool
	gate    *gate
	against map[*bundle]*race // the races of startOpposite, by the winner's bundle
}

func (p *planner) fillSlots(soft bool) {
	f := &slotFiller{p, soft, p.slotGate(soft), map[*bundle]*race{}}
	r := f.newSlotRace(p.layout.bundles[transferLanes])
	for p.mayFillSlots() {
		l, w := r.next()
		if l == nil {
			return
		}
		if !f.startOpposite(l, w) && !f.tryStart(l, w) {
			r.drop()
		}
	}
}

func (f *slotFiller) newSlotRace(bundles []*bundle) *race {
	r := f.newRace(bundles, f.gate)
	r.skip = func(b *bundle, oldest Waiting) bool { return f.noneFits(b, oldest, f.gate) }
	return r
}

// tryStart starts w, the head of l, if a DM and the disk can take it. It returns false if the slot may go
// to another job. If it returns true, w has started or waits for the rest of its slot.
func (f *slotFiller) tryStart(l *lane, w Waiting) bool {
	node := f.place(l.Lane, w.Size, f.soft)
	switch {
	case node == "":
		return false
	case f.lacksSpace(l.Lane, w) == nil && f.waitForSlot(&l.Lane, w.Size):
		return true
	case !f.claimSpace(l, w):
		return false
	}
	l.account.charge(float64(w.Size) + jobCharge)
	f.start(l, w, node)
	return true
}
