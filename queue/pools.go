package queue

import "gridms/queue/ledger"

type (
	// Scope names the unfinished jobs of a FES node, of one user on it, or of a group.
	Scope = ledger.Scope
	// Backlog sums up the unfinished jobs of a Scope.
	Backlog = ledger.Backlog
	// Load counts unfinished jobs.
	Load = ledger.Load
	// Traffic sums up the finished stores, or restores, of a FES node or a group.
	Traffic = ledger.Traffic
	// TrafficKey names one Traffic.
	TrafficKey = ledger.TrafficKey
)

// FESRates returns the bytes a second that all DMs move for each busy FES node. It returns
// none while this DM knows no live leader.
func (q *Queue) FESRates() map[string]int64 {
	o := q.overview.Load()
	if !o.fresh() {
		return nil
	}
	rates := map[string]int64{}
	for _, n := range o.Nodes {
		for fes, rate := range n.FESRates {
			if n.Up {
				rates[fes] += rate
			}
		}
	}
	return rates
}
