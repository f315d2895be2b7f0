package sched

import (
	"time"

	"gridms/queue/job"
)

// A slot stands for one transfer's load on the shared disk. The transfer of a small file to or from a distant
// FES node mostly waits for the network, so it takes only part of a slot.

const (
	// wholeSlot is a slot in the unit that the planner counts in. Every number up to maxPerSlot divides it.
	wholeSlot = 840

	// NearRoundTrip is the round-trip time from which a FES node is distant. A small file waits for about four
	// round trips, and its time on the disk and in the queue is taken to equal four of this length.
	NearRoundTrip = 5 * time.Millisecond

	smallFile  = 1 << 20 // a file of fewer bytes is small
	maxPerSlot = 8

	// maxSharing is how many transfers of one FES node may take less than a slot. Each has a login on the node.
	maxSharing = 64
)

// slotPart returns how much of a slot one more transfer of size bytes in lane l takes.
func (p *planner) slotPart(l *job.Lane, size int64) int {
	if p.sharing[l.FES] >= maxSharing {
		return wholeSlot
	}
	return p.leastSlotPart(l, size)
}

// leastSlotPart is slotPart for a FES node that is below maxSharing.
func (p *planner) leastSlotPart(l *job.Lane, size int64) int {
	// An attached job's size may be unknown, and its slot serves all the files of its session.
	attached := l.Node != ""
	if attached || size >= smallFile {
		return wholeSlot
	}
	return wholeSlot / int(min(1+p.RoundTrips[l.FES]/NearRoundTrip, maxPerSlot))
}

// takeSlot counts a transfer against the slots, and returns how much of a slot it takes.
func (p *planner) takeSlot(l *job.Lane, size int64) int {
	part := p.slotPart(l, size)
	if part < wholeSlot {
		p.sharing[l.FES]++
	}
	p.free -= part
	p.allTransfers++
	return part
}

// waitForSlot reports whether too little of a slot is free for a transfer whose turn has come. In that case the
// plan starts no other transfer. Otherwise small files would refill each part of the slot as it comes free.
func (p *planner) waitForSlot(l *job.Lane, size int64) bool {
	p.slotAwaited = p.slotPart(l, size) > p.free
	return p.slotAwaited
}

// mayFillSlots reports whether the plan may still start some transfer.
func (p *planner) mayFillSlots() bool { return p.free > 0 && !p.slotAwaited }

// slotsUsed returns how many slots are in use, wholly or in part.
func (p *planner) slotsUsed() int { return (p.Slots*wholeSlot - p.free + wholeSlot - 1) / wholeSlot }
