package sched

import (
	"slices"

	"gridms/queue/job"
)

// A user's stores and reads share the slots that the user wins. Otherwise a store would wait for all the
// restores that the same login had queued before it, and a pool that stages could not flush.

// A direction says whether transfers write to the archive or read from it.
type direction bool

const (
	reading direction = false
	writing direction = true
)

func directionOf(l job.Lane) direction {
	if l.Kind == job.Store {
		return writing
	}
	return reading
}

// A flow is the transfers of one user for one group, in one direction.
type flow struct {
	owner Owner
	direction
}

func flowOf(l job.Lane) flow { return flow{Owner{l.User, l.Group}, directionOf(l)} }

func (b *bundle) flow() flow { return flowOf(b.shared) }

func (f flow) opposite() flow { return flow{f.owner, !f.direction} }

// isAhead reports whether the flow of l holds more of the slots than the opposite flow. If both hold
// equally much, the flow that started one last is ahead, so that even a single slot is shared.
func (p *planner) isAhead(l *lane) bool {
	f := flowOf(l.Lane)
	if own, other := p.flows[f], p.flows[f.opposite()]; own != other {
		return own > other
	}
	last, started := p.startedLast[f.owner]
	if !started {
		last = l.account.servedLast
	}
	return last == f.direction
}

// startOpposite gives the slot that head, of the lane winner, has won to its owner's best transfer in the opposite
// direction and of no lower rank. It does so only if winner's direction is ahead, and head could have used the slot.
// It reports whether that transfer has got the slot.
func (f *slotFiller) startOpposite(winner *lane, head Waiting) bool {
	opposite := f.layout.byOwner[flowOf(winner.Lane).opposite()]
	if len(opposite) == 0 || !f.isAhead(winner) || f.lacksSpace(winner.Lane, head) != nil || f.place(winner.Lane, head.Size, f.soft) == "" {
		return false
	}
	r := f.against[winner.bundle]
	if r == nil {
		r = f.newSlotRace(slices.DeleteFunc(slices.Clone(opposite), func(b *bundle) bool { return b.rank < winner.rank }))
		f.against[winner.bundle] = r
	}
	for l, w := r.next(); l != nil; l, w = r.next() {
		if f.tryStart(l, w) {
			return true
		}
		r.drop()
	}
	return false
}
