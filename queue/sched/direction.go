package sched

import "gridms/queue/job"

// A user's stores and reads share the slots that the user wins. Otherwise a store would wait for all the
// restores that the same login had queued before it, and a pool that stages could not flush.

// A direction says whether transfers write to the archive or read from it.
type direction bool

const (
	reading direction = false
	writing direction = true
)

func directionOf(l job.Lane) direction { return l.Kind == job.Store }

// A flow is the transfers of one user for one group, in one direction.
type flow struct {
	owner Owner
	direction
}

func flowOf(l job.Lane) flow { return flow{Owner{l.User, l.Group}, directionOf(l)} }

func (b *bundle) flow() flow { return flowOf(b.shared) }

func (f flow) opposite() flow { return flow{f.owner, !f.direction} }

// isAhead reports whether the flow of l runs more transfers than the opposite flow. If both run
// equally many, the flow that started one last is ahead, so that even a single slot is shared.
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

// startOpposite gives the slot that winner has won to its owner's best transfer in the opposite direction, if
// winner's direction is ahead and does not outrank that transfer. It reports whether a transfer has started.
func (f *slotFiller) startOpposite(winner *lane) bool {
	opposite := flowOf(winner.Lane).opposite()
	if len(f.layout.byOwner[opposite]) == 0 || !f.isAhead(winner) {
		return false
	}
	r := f.byFlow[opposite]
	if r == nil {
		r = f.newSlotRace(f.layout.byOwner[opposite])
		f.byFlow[opposite] = r
	}
	for l, w := r.next(); l != nil && l.rank >= winner.rank; l, w = r.next() {
		if f.tryStart(l, w) {
			return true
		}
		r.drop()
	}
	return false
}
