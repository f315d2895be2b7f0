package sched

import (
	"cmp"
	"math"
	"slices"

	"gridms/etc"
	"gridms/queue/job"
)

// hopeless returns why a job could never run, however long it waited, or nil.
func (p *planner) hopeless(l job.Lane, size int64) reason {
	if peak := footprint(l, size); fills(l) && p.Capacity > 0 && peak > p.Capacity {
		return because("needs %s of disk space, and the most that one job can ever get is %s", etc.FormatBytes(peak), etc.FormatBytes(p.Capacity))
	}
	if p.require == nil || l.Kind == job.Stage || len(p.site.Nodes) == 0 { // no DM runs a stage
		return nil
	}
	if !l.Kind.Transfers() {
		size = 0
	}
	// A DM that is down or busy now may take the job later, so also evaluate require as if each
	// DM were idle. An expression that fails to run is a config error, and must not fail the job.
	might := func(n Node, running int) bool {
		ok, err := p.require.holds(p.facts(l, size, n, running))
		return (ok || err != nil) && (l.Node == "" || l.Node == n.Name)
	}
	for name := range p.site.Nodes {
		if might(Node{Name: name}, 0) {
			return nil
		}
	}
	for _, n := range p.Nodes {
		if might(Node{Name: n.Name}, 0) || might(n, p.running(scope{ofNode, n.Name})) {
			return nil
		}
	}
	return because("no DM can ever meet require = %q", p.cfg.Require)
}

// refuseHopeless refuses the jobs near the front of a lane that can never run, with or without a free
// slot. It checks only the Backlog's suspects, and reads a lane only if its size bucket could hold such a job.
func (p *planner) refuseHopeless() {
	b := p.Backlog
	if p.Capacity > 0 && p.Capacity < b.cleared {
		b.suspectAll()
	}
	if len(b.suspects) == 0 {
		return
	}
	var suspects []*entry
	for e := range b.suspects {
		smallest, largest := bucketRange(e.Bucket)
		largest = min(largest, e.Bytes)
		if p.hopeless(e.Lane, largest) != nil || p.hopeless(e.Lane, smallest) != nil {
			suspects = append(suspects, e)
		} else if fills(e.Lane) {
			b.cleared = max(b.cleared, footprint(e.Lane, largest))
		}
	}
	b.suspects = map[*entry]bool{} // a new map, since a map that was once large stays slow to go through
	slices.SortFunc(suspects, func(x, y *entry) int { return cmp.Compare(x.Head.ID, y.Head.ID) })
	for _, e := range suspects {
		b.suspects[e] = true
		if l := p.lane(e); len(p.plan.Refusals) < maxRefusals {
			l.fetch(maxRefusals)
			l.ahead = slices.DeleteFunc(l.ahead, func(w Waiting) bool { return p.refuse(l, w) })
		}
	}
}

// refuse reports whether w can never run, and if so adds it to the refusals.
func (p *planner) refuse(l *lane, w Waiting) bool {
	why := p.hopeless(l.Lane, w.Size)
	switch {
	case why == nil:
		return false
	case len(p.plan.Refusals) < maxRefusals:
		p.plan.Refusals = append(p.plan.Refusals, Refusal{w.ID, why()})
	}
	if len(p.plan.Refusals) == maxRefusals {
		p.plan.More, l.spent = true, true
	}
	return true
}

// bucketRange is the inverse of job.Bucket.
func bucketRange(bucket int) (smallest, largest int64) {
	switch {
	case bucket <= 0:
		return 0, 0
	case bucket >= 32:
		return 1 << 62, math.MaxInt64
	}
	return 1 << (2*bucket - 2), 1<<(2*bucket) - 1
}
