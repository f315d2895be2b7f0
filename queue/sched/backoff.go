package sched

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"gridms/etc"
	"gridms/queue/job"
)

// backedOff returns why a FES node that fails or hangs may start no transfer now, or nil. This
// keeps such nodes from filling the slots.
func (p *planner) backedOff(fes string, soft bool) reason {
	if fes == "" {
		return nil
	}
	if silence, hung := p.hung[fes]; hung {
		return because("FES node %s has moved no data for %s", fes, etc.FormatDuration(silence))
	}
	f, b := p.Failing[fes], p.cfg.Backoff
	if f.Count >= b.Failures {
		if left := f.Last.Add(b.pause(f.Count)).Sub(p.now); left > 0 {
			return because("FES node %s has failed %s in a row; the next try is in %s", fes, count(f.Count, "time"), etc.FormatDuration(left))
		}
		if p.running(scope{ofFES, fes}) > 0 {
			return because("FES node %s has failed %s in a row, and gets one job at a time until one succeeds", fes, count(f.Count, "time"))
		}
	}
	if soft && f.Count > 0 && p.troubled >= max(1, p.Slots/4)*wholeSlot {
		return because("the last transfer of FES node %s failed, so other nodes go first", fes)
	}
	return nil
}

func (b Backoff) pause(failures int) time.Duration {
	d := b.First.D()
	for n := b.Failures; n < failures && d < b.Longest.D(); n++ {
		d *= 2
	}
	return min(d, b.Longest.D())
}

// hungNodes returns the FES nodes whose transfers have all been idle for backoff.silence, and for how long.
func (p *Policy) hungNodes(s *Snapshot) map[string]time.Duration {
	hung := map[string]time.Duration{} // at first, the shortest silence of every node
	for i := range s.Running {
		r := &s.Running[i]
		if shortest, ok := hung[r.FES]; !ok || r.Idle < shortest {
			hung[r.FES] = r.Idle
		}
	}
	maps.DeleteFunc(hung, func(fes string, silence time.Duration) bool { return fes == "" || silence < p.cfg.Backoff.Silence.D() })
	return hung
}

// crowds reports whether one more transfer would give l's FES node every slot. If so, l's
// waiting time does not count in the race. Otherwise the node that has waited longest would
// shut out nodes of equal priority until its backlog was gone.
func (p *planner) crowds(l job.Lane) bool {
	return p.free > 0 && p.free <= wholeSlot && p.Slots > 1 && l.Wait == job.ForSlot && l.FES != "" && p.running(scope{ofFES, l.FES}) == p.allTransfers
}

// reclaimSlots takes back from hung FES nodes as many slots as other jobs could use. Each node
// keeps the transfer that has got furthest, which will show whether the node recovers or fails.
func (p *planner) reclaimSlots() {
	if p.free >= wholeSlot || len(p.hung) == 0 {
		return
	}
	var stuck []Running
	for _, r := range p.Running {
		if _, hung := p.hung[r.FES]; hung {
			stuck = append(stuck, r)
		}
	}
	slices.SortFunc(stuck, byProgress)
	kept := map[string]bool{}
	stuck = slices.DeleteFunc(stuck, func(r Running) bool {
		first := !kept[r.FES]
		kept[r.FES] = true
		return first
	})
	first := len(stuck)
	for wanted := p.couldUseSlots(len(stuck))*wholeSlot - max(0, p.free); wanted > 0 && first > 0; {
		first--
		wanted -= p.leastSlotPart(&stuck[first].Lane, stuck[first].Size)
	}
	for _, r := range stuck[first:] {
		p.plan.Yields = append(p.plan.Yields, r.ID)
	}
}

// couldUseSlots counts the transfers that still wait and whose FES nodes are not backed off. It stops at enough.
func (p *planner) couldUseSlots(enough int) (n int) {
	g := &gate{admitsBundle: func(*bundle) bool { return true }, admitsFES: func(fes string) bool { return p.backedOff(fes, false) == nil }}
	for _, b := range p.layout.bundles[transferLanes] {
		for i := g.firstAdmitted(b, 0); i < len(b.lanes); i = g.firstAdmitted(b, i+1) {
			l := p.lane(b.lanes[i])
			if n += l.Jobs - l.read + len(l.ahead); n >= enough {
				return n
			}
		}
	}
	return n
}

func byProgress(a, b Running) int {
	return cmp.Or(cmp.Compare(b.Done, a.Done), cmp.Compare(a.ID, b.ID))
}
