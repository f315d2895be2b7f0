package sched

import (
	"maps"
	"slices"
	"time"

	"gridms/queue/job"
)

// A Backlog holds the lanes that the scheduler looks at, and the recent use. Its owner reports each change,
// and the Backlog keeps the order and the sums that a plan needs. So no plan has to go through the lanes.
// A Backlog is not safe for concurrent use, and that includes the methods of Policy that are given it.
type Backlog struct {
	lanes map[job.Lane]*entry
	root  *account

	// suspects are the lanes that may hold a job that can never run. A lane enters with each change, and
	// leaves when a plan clears it. cleared is the most disk space that a job of a cleared lane may need.
	suspects map[*entry]bool
	cleared  int64

	layout *layout // nil until a plan or an explanation needs it
}

// An entry is a lane in a Backlog.
type entry struct {
	Queue
	account *account

	// The layout sets these.
	rank   float64
	bundle *bundle // nil if the lane does not compete, or is barred
	fes    int     // the number of its FES node in a fesSet
}

// NewBacklog returns a Backlog without lanes or use.
func NewBacklog() *Backlog {
	return &Backlog{lanes: map[job.Lane]*entry{}, root: &account{}, suspects: map[*entry]bool{}}
}

// competes reports whether the jobs of l wait for the scheduler.
func competes(l job.Lane) bool { return l.Wait == job.ForSlot || l.Wait == job.ForRecall }

// upstream reports whether l holds reads that will soon wait for the scheduler.
func upstream(l job.Lane) bool {
	return l.Kind.Reads() && (awaitsProbe(l) || l.State == job.Recalling)
}

// Set replaces what b knows of a lane. A Queue without jobs removes the lane. Set ignores the lanes that
// do not matter to the scheduler.
func (b *Backlog) Set(q Queue) {
	if !competes(q.Lane) && !upstream(q.Lane) {
		return
	}
	if old := b.lanes[q.Lane]; old != nil {
		if old.Wait == job.ForSlot && old.Kind.Transfers() && (q.Jobs == 0 || q.Head.ID > old.Head.ID) {
			old.account.servedLast = directionOf(old.Lane)
		}
		old.account.count(&old.Queue, -1)
		if b.layout != nil {
			b.layout.remove(old)
		}
		delete(b.lanes, q.Lane)
		delete(b.suspects, old)
	}
	if q.Jobs == 0 {
		return
	}
	e := &entry{Queue: q, account: b.account(q.Group, q.User)}
	e.account.count(&q, +1)
	if b.layout != nil {
		b.layout.add(e)
	}
	b.lanes[q.Lane] = e
	if competes(q.Lane) {
		b.suspects[e] = true
	}
}

// SetUse replaces what b knows of one user's use for one group in one hour. A Use without jobs and bytes removes it.
func (b *Backlog) SetUse(u Use) { b.account(u.Group, u.User).past.set(u) }

func (b *Backlog) account(group, user string) *account { return b.root.member(group).member(user) }

// arrange returns the layout of the lanes. It makes a new one only if the terms have changed since the last.
func (b *Backlog) arrange(p *Policy, s *Snapshot, now time.Time) *layout {
	closed := p.closedClasses(now)
	old := b.layout
	if old != nil && old.policy == p && slices.Equal(old.pauses, s.Pauses) && maps.Equal(old.boosts, s.Boosts) && maps.Equal(old.closed, closed) {
		return old
	}
	if old != nil && old.policy != p {
		b.suspectAll()
	}
	b.layout = newLayout(terms{p, slices.Clone(s.Pauses), maps.Clone(s.Boosts), closed})
	for _, e := range b.lanes {
		b.layout.add(e)
	}
	return b.layout
}

func (b *Backlog) suspectAll() {
	b.cleared = 0
	for _, e := range b.lanes {
		if competes(e.Lane) {
			b.suspects[e] = true
		}
	}
}
