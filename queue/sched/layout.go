package sched

import (
	"slices"

	"gridms/queue/job"
)

// terms are what decides a lane's place in a layout, apart from the lane itself. They change seldom.
type terms struct {
	policy *Policy
	pauses []Pause
	boosts map[string]int  // by FES node
	closed map[string]bool // the classes that are outside their windows
}

// A section is the lanes that compete for the same thing.
type section int

const (
	choreLanes section = iota
	transferLanes
	recallLanes
	sections
)

func sectionOf(l job.Lane) section {
	switch {
	case l.Wait == job.ForRecall:
		return recallLanes
	case l.Kind.Transfers():
		return transferLanes
	}
	return choreLanes
}

// A layout sorts the lanes of a Backlog into bundles. A lane that a pause or a window bars is in no
// bundle, so no plan comes across it.
type layout struct {
	terms
	pausedBy map[Pause]bool // pauses, as a set

	bundles [sections][]*bundle // in no order
	byKey   map[bundleKey]*bundle
	byOwner map[flow][]*bundle // of transfers
	fes     map[string]int     // numbers the FES nodes for a fesSet
	demand  demand
}

func newLayout(t terms) *layout {
	l := &layout{
		terms: t, pausedBy: map[Pause]bool{},
		byKey: map[bundleKey]*bundle{}, byOwner: map[flow][]*bundle{}, fes: map[string]int{}, demand: newDemand(),
	}
	for _, pause := range t.pauses {
		l.pausedBy[pause] = true
	}
	return l
}

func (l *layout) add(e *entry) {
	e.rank, e.bundle = l.rankOf(e.Lane), nil
	l.demand.count(e, +1)
	if !competes(e.Lane) || l.barred(e.Lane) != nil {
		return
	}
	number, known := l.fes[e.FES]
	if !known {
		number = len(l.fes)
		l.fes[e.FES] = number
	}
	key := l.keyOf(e)
	b := l.byKey[key]
	if b == nil {
		all := &l.bundles[sectionOf(e.Lane)]
		b = &bundle{bundleKey: key, account: e.account, index: len(*all)}
		l.byKey[key], *all = b, append(*all, b)
		if sectionOf(e.Lane) == transferLanes {
			l.byOwner[b.flow()] = append(l.byOwner[b.flow()], b)
		}
	}
	e.bundle, e.fes = b, number
	b.add(e)
}

func (l *layout) remove(e *entry) {
	l.demand.count(e, -1)
	b := e.bundle
	if b == nil {
		return
	}
	if b.remove(e); len(b.lanes) > 0 {
		return
	}
	delete(l.byKey, b.bundleKey)
	all := l.bundles[sectionOf(e.Lane)]
	last := len(all) - 1
	all[b.index], all[last].index = all[last], b.index
	l.bundles[sectionOf(e.Lane)] = slices.Delete(all, last, last+1)

	if rest := slices.DeleteFunc(l.byOwner[b.flow()], func(other *bundle) bool { return other == b }); len(rest) > 0 {
		l.byOwner[b.flow()] = rest
	} else {
		delete(l.byOwner, b.flow())
	}
}

func (l *layout) keyOf(e *entry) bundleKey {
	key := bundleKey{shared: e.Lane, rank: e.rank, standing: l.standingOf(e.Lane)}
	key.located = e.Wait == job.ForRecall && e.Head.At != job.Location{}
	if l.policy.waitingCosts() {
		return key // the oldest lane is not the best then, so each lane gets its own bundle
	}
	key.shared.FES = ""
	if w := &l.policy.cfg.Weights; w.Service*w.Expansion == 0 {
		key.shared.Bucket = 0
	}
	return key
}

// standingOf returns the fixed part of a lane's priority: all but fairshare and waiting time.
func (t *terms) standingOf(l job.Lane) float64 { return t.rankOf(l) + t.policy.size(l).points() }

// rankOf returns a lane's rank: the part of its priority that comes from configured priorities and boosts.
func (t *terms) rankOf(l job.Lane) float64 {
	return t.policy.credentials(l)[0].points() + t.policy.boost(t.boosts, l)[0].points()
}
