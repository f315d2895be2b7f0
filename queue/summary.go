package queue

import "gridms/queue/ledger"

// A Summary is the part of a Status that is cheap enough to take every second.
type Summary struct {
	// Leader is empty while this DM knows no live leader. Slots and Rate are then zero.
	Leader    string
	Slots     int
	Transfers int   // slots in use
	Rate      int64 // of all DMs, in bytes a second

	// The rest is about this DM.
	Halted  bool   // its replica cannot be read, written or brought up to date
	NoDisk  bool   // it has told the leader that it lacks the shared disk
	Applied uint64 // the last log entry in its replica
	Moved   int64  // bytes since it started, as of its last heartbeat
}

// Summary answers from this DM's replica and its last heartbeat, so it needs no quorum.
func (q *Queue) Summary() Summary {
	o := q.overview.Load()
	self := o.Nodes[q.node]
	g := Summary{NoDisk: self.Disk != "", Applied: q.cluster.Index(), Moved: self.Moved}
	g.Halted = q.Read(func(v *ledger.View) { g.Transfers = o.slotsUsed(v.Site().Transfers) }) != nil || q.cluster.Trouble() != nil
	if o.fresh() && q.cluster.Leader() == o.Leader {
		g.Leader, g.Slots = o.Leader, o.Slots
		for _, n := range o.Nodes {
			if n.Up {
				g.Rate += n.Rate
			}
		}
	}
	return g
}
