package ledger

import (
	"cmp"
	"slices"

	"gridms/queue/job"
)

// LongestWaits returns up to n sets of waiting jobs, by the age of their oldest job, but held jobs last. The jobs
// of a set have the same step, user and FES node. Each Tally is the lane of the oldest job, with the
// counts of the whole set. If fes is not empty, only that node's jobs count.
func (c *Census) LongestWaits(fes string, n int) []Tally {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var oldest []*countedLane
	for step, lanes := range c.steps {
		if isWaiting(job.Lane{State: step.State}) && (fes == "" || len(lanes.byFES[fes]) > 0) {
			oldest = append(oldest, lanes.oldestOfEachUser(fes, n)...)
		}
	}
	slices.SortFunc(oldest, func(a, b *countedLane) int {
		switch aHeld, bHeld := a.State == job.Held, b.State == job.Held; {
		case aHeld && !bHeld:
			return +1
		case bHeld && !aHeld:
			return -1
		}
		return cmp.Or(a.Head.Since.Compare(b.Head.Since), cmp.Compare(a.Head.ID, b.Head.ID))
	})
	var waits []Tally
	for _, l := range oldest[:min(len(oldest), n)] {
		sum := l.Tally
		for other := range c.steps[stepOf(l.Lane)].byFES[l.FES] {
			if other != l && other.User == l.User {
				sum.Jobs += other.Jobs
				sum.Bytes += other.Bytes
			}
		}
		waits = append(waits, sum)
	}
	return waits
}

// oldestOfEachUser returns the oldest lane of each user on each FES node, or on the node fes alone, up to n lanes.
func (s *stepLanes) oldestOfEachUser(fes string, n int) (lanes []*countedLane) {
	type key struct{ user, fes string }
	seen := map[key]bool{}
	for l := range s.oldest.InOrder() {
		if len(lanes) == n {
			break
		}
		if k := (key{l.User, l.FES}); !seen[k] && (fes == "" || l.FES == fes) {
			seen[k] = true
			lanes = append(lanes, l)
		}
	}
	return lanes
}
