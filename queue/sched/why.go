package sched

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"gridms/queue/job"
)

// Why says in plain words what keeps job w of lane l waiting. It reads no job.
func (p *Policy) Why(s Snapshot, now time.Time, l job.Lane, w Waiting) string {
	pl := p.newPlanner(&s, now)
	if why := pl.obstacle(l, w); why != nil {
		return why()
	}
	if l.Wait == job.ForRecall && pl.inTapeOrder(l, w) {
		if pl.beingProbed(l.User, pl.layout.rankOf(l), w) {
			return "the rest of its list is being looked up, so that all of it is recalled in tape order"
		}
		return "recalls go in order of priority, each with its neighbours on tape"
	}
	if e := s.Backlog.lanes[l]; e != nil && e.Head.ID < w.ID {
		if why := pl.obstacle(l, e.Head); why != nil {
			return fmt.Sprintf("behind job %d: %s", e.Head.ID, why())
		}
	}
	if l.Wait == job.ForRecall {
		return "its recall is next, after those of higher priority"
	}
	return "ready to start at the scheduler's next pass"
}

// Unplaceable reports whether some DMs take jobs, but none of them may run job w of lane l now. It
// is false for a lane that a pause or a window keeps from starting.
func (p *Policy) Unplaceable(s Snapshot, now time.Time, l job.Lane, w Waiting) bool {
	pl := p.newPlanner(&s, now)
	switch {
	case len(s.Nodes) == 0 || pl.layout.barred(l) != nil:
		return false
	case l.Kind.Transfers():
		return pl.place(l, w.Size, false) == ""
	}
	return pl.choreNode(l) == ""
}

// WhichVolume says which volume a job waits for, and which open volumes are ahead of it.
func WhichVolume(name string, open []Volume) string {
	const mostNamed = 3
	var others []string
	for _, v := range open {
		if v.Name == name {
			return fmt.Sprintf("waiting for volume %s, which is open, behind %s being recalled from it", name, count(v.Recalling.Files, "file"))
		}
		if !v.Bad {
			others = append(others, v.Name)
		}
	}
	if len(others) == 0 {
		return "waiting for volume " + name
	}
	named := strings.Join(others[:min(len(others), mostNamed)], ", ")
	if len(others) > mostNamed {
		named += ", ..."
	}
	return fmt.Sprintf("waiting for volume %s, behind %s (%s)", name, count(len(others), "open volume"), named)
}

// obstacle returns why w cannot go ahead, or nil. Of several reasons it returns the one likely to last longest.
func (p *planner) obstacle(l job.Lane, w Waiting) reason {
	checks := []func() reason{
		func() reason { return p.hopeless(l, w.Size) },
		func() reason { return p.layout.barred(l) },
	}
	space := func() reason { return p.lacksSpace(l, w) }
	switch {
	case l.Wait == job.ForRecall:
		checks = append(checks, func() reason { return p.recalls.exceeded(l.FES, w.Size, p.inTapeOrder(l, w)) }, space)
	case l.Kind.Transfers():
		checks = append(checks,
			func() reason { return p.blocked(l, false) },
			space,
			func() reason { return p.unplaced(l, w.Size) },
			func() reason { return p.lacksSlot(l, w.Size) })
	case p.choreNode(l) == "":
		checks = append(checks, func() reason {
			if len(p.Nodes) > 0 && !slices.ContainsFunc(p.Nodes, func(n Node) bool { return p.mayRunChore(l, n) }) {
				return because("no DM that takes jobs meets require = %q now", p.cfg.Require)
			}
			return because("no DM is free to take it")
		})
	}
	for _, check := range checks {
		if why := check(); why != nil {
			return why
		}
	}
	return nil
}

// unplaced says why no DM can take a transfer now.
func (p *planner) unplaced(l job.Lane, size int64) reason {
	if p.place(l, size, false) != "" {
		return nil
	}
	for _, n := range p.Nodes {
		dm := scope{ofNode, n.Name}
		switch ok, err := p.require.holds(p.facts(l, size, n, p.running(dm))); {
		case l.Node != "" && l.Node != n.Name:
		case err != nil:
			return because("schedule.require fails for this job: %s", firstLine(err))
		case ok:
			return because("every DM that could run it is full: %s", p.atLimit(dm, false)())
		}
	}
	return because("no DM that takes jobs meets require = %q now", p.cfg.Require)
}

func (p *planner) lacksSlot(l job.Lane, size int64) reason {
	if p.free >= p.slotPart(&l, size) {
		return nil
	}
	return func() string {
		text := fmt.Sprintf("waiting for a slot: %d of %d in use", p.slotsUsed(), p.Slots)
		if why := p.blocked(l, true); why != nil {
			return text + "; " + why()
		}
		if n := p.outranking(l); n > 0 {
			return text + "; " + count(n, "job") + " of higher priority waiting"
		}
		return text
	}
}

// outranking counts the transfers that a higher priority or boost puts before l.
func (p *planner) outranking(l job.Lane) int {
	n, own := 0, p.layout.standingOf(l)
	for _, b := range p.layout.bundles[transferLanes] {
		if b.standing > own {
			n += b.jobs
		}
	}
	return n
}
