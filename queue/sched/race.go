package sched

import (
	"gridms/etc"
	"gridms/queue/job"
)

// A gate says which lanes may compete. Its answers may change only from yes to no.
type gate struct {
	admitsBundle func(*bundle) bool // whatever the FES node
	admitsFES    func(string) bool  // whatever the bundle
	closed       fesSet             // the FES nodes that admitsFES has refused so far
	askedAll     bool               // closeAll has run
}

func (g *gate) admits(e *entry) bool { return g.admitsBundle(e.bundle) && g.admitsNodeOf(e) }

func (g *gate) admitsNodeOf(e *entry) bool {
	if g.closed.has(e.fes) {
		return false
	}
	if !g.admitsFES(e.FES) {
		g.closed.add(e.fes)
		return false
	}
	return true
}

// closeAll puts every FES node that g refuses into g.closed, at its first call.
func (g *gate) closeAll(y *layout) {
	if g.askedAll {
		return
	}
	g.askedAll = true
	for name, number := range y.fes {
		if !g.admitsFES(name) {
			g.closed.add(number)
		}
	}
}

// firstAdmitted returns the index of the first lane of b, from the given one on, that g admits, or len(b.lanes).
func (g *gate) firstAdmitted(b *bundle, from int) int {
	if b.fes.within(g.closed) || !g.admitsBundle(b) {
		return len(b.lanes)
	}
	for from < len(b.lanes) && !g.admitsNodeOf(b.lanes[from]) {
		from++
	}
	return from
}

// admitsAny reports whether g admits some lane of the bundles.
func (g *gate) admitsAny(bundles []*bundle) bool {
	for _, b := range bundles {
		if g.firstAdmitted(b, 0) < len(b.lanes) {
			return true
		}
	}
	return false
}

// A bid is how a job compares with the others.
type bid struct {
	priority float64
	crowding bool
	id       job.ID
}

func (b bid) beats(other bid) bool {
	switch {
	case b.priority != other.priority:
		return b.priority > other.priority
	case b.crowding != other.crowding:
		return other.crowding
	}
	return b.id < other.id
}

// A runner is one lane in a race, or else all the lanes of a bundle that have not entered the race singly.
// Those lanes bid as the oldest of them would, which none of them can beat.
type runner struct {
	*bundle
	lane *lane // nil for the rest of a bundle
	rest int   // the index in the bundle of the first lane that has not entered

	service float64 // the points that the job bid.id has earned by waiting
	bid     bid
}

// A race hands out the heads of some lanes in order of priority. It starts with one runner for each bundle,
// and takes a lane out of its bundle only when that bundle leads.
type race struct {
	*planner
	*gate
	runners *etc.Heap[*runner]
	scored  int // the number of decisions in the plan when the runners made their bids

	// skip, unless nil, reports whether the rest of a bundle, given its oldest head, has nothing to gain from the race.
	skip func(b *bundle, oldest Waiting) bool
}

func (p *planner) newRace(bundles []*bundle, g *gate) *race {
	r := &race{planner: p, gate: g, scored: -1, runners: etc.NewHeap(func(a, b *runner) bool { return a.bid.beats(b.bid) }, nil)}
	runners := make([]*runner, 0, len(bundles))
	for _, b := range bundles {
		switch first := g.firstAdmitted(b, 0); {
		case first == len(b.lanes):
		case p.waitingCosts(): // b has one lane, whose next job may bid more than its head
			runners = append(runners, &runner{bundle: b, lane: p.lane(b.lanes[first])})
		default:
			runners = append(runners, &runner{bundle: b, rest: first})
		}
	}
	r.runners.Reset(runners)
	return r
}

// score sets the bid of a runner. A lane that has been popped keeps its last job's bid until it leads
// again, so that the next job is read only if it may be needed. That job is younger, and cannot bid more.
func (r *race) score(x *runner) {
	head := Waiting{ID: x.bid.id}
	if x.lane == nil {
		head = x.lanes[x.rest].Head
	} else if len(x.lane.ahead) > 0 {
		head = x.lane.ahead[0]
	}
	if head.ID != x.bid.id {
		x.service = r.service(x.shared, r.now.Sub(head.Since))[0].points()
	}
	merit := x.standing + r.fairshare(x.account)[0].points()
	x.bid = bid{merit + x.service, x.lane != nil && r.crowds(x.lane.Lane), head.ID}
	if x.bid.crowding {
		x.bid.priority = merit + min(0, x.service)
	}
}

// next returns the lane whose head has the highest priority, or nil. Before calling next again,
// the caller must take a job, close the gate to the lane, or call drop.
func (r *race) next() (*lane, Waiting) {
	if decisions := len(r.plan.Starts) + len(r.plan.Recalls); decisions != r.scored {
		r.scored = decisions // each decision is charged to an account, which changes everybody's share
		for _, x := range r.runners.Items() {
			if x.lane != nil && r.waitingCosts() {
				x.lane.head() // the next job may bid more than the last
			}
			r.score(x)
		}
		r.runners.Reset(r.runners.Items())
	}
	for len(r.runners.Items()) > 0 {
		x := r.runners.Items()[0]
		if x.lane == nil {
			r.enterNextLane(x)
			continue
		}
		w, ok := Waiting{}, r.admits(x.lane.entry)
		if ok {
			w, ok = r.hopefulHead(x.lane)
		}
		switch {
		case !ok:
			r.drop()
		case w.ID == x.bid.id:
			return x.lane, w
		default:
			r.score(x)
			r.runners.Fix(0)
		}
	}
	return nil, Waiting{}
}

// drop takes the lane that next has just returned out of the race.
func (r *race) drop() { r.runners.Remove(0) }

// enterNextLane lets the oldest lane of the leading runner x, which is the rest of a bundle, run by itself.
func (r *race) enterNextLane(x *runner) {
	x.rest = r.firstAdmitted(x.bundle, x.rest)
	if x.rest == len(x.lanes) || r.skip != nil && r.skip(x.bundle, x.lanes[x.rest].Head) {
		r.drop()
		return
	}
	single := &runner{bundle: x.bundle, lane: r.lane(x.lanes[x.rest])}
	if x.rest++; x.rest == len(x.lanes) {
		r.drop()
	} else {
		r.score(x)
		r.runners.Fix(0)
	}
	if _, ok := single.lane.head(); ok {
		r.score(single)
		r.runners.Push(single)
	}
}

// hopefulHead refuses the jobs at the front of l that can never run, and returns the first other job.
func (p *planner) hopefulHead(l *lane) (Waiting, bool) {
	w, ok := l.head()
	for ; ok && l.cleared != w.ID && p.refuse(l, w); w, ok = l.head() {
		l.pop()
	}
	l.cleared = w.ID
	return w, ok
}
