package sched

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"gridms/etc"
	"gridms/queue/job"
)

// A reason says why a job must wait; nil means that it need not. Plans and
// explanations share the checks that return one, so they cannot disagree, and
// the words are put together only when someone asks.
type reason func() string

func because(format string, args ...any) reason {
	return func() string { return fmt.Sprintf(format, args...) }
}

// barred checks what stops jobs of every kind, and recalls too.
func (p *planner) barred(l job.Lane) reason {
	for _, pause := range p.Pauses {
		if pause.covers(l) {
			return pause.describe
		}
	}
	windows := p.site.Classes[classOf(l)].Windows
	if len(windows) > 0 && !slices.ContainsFunc(windows, func(w Window) bool { return w.holds(p.now.In(p.zone)) }) {
		return because("class %s starts jobs only during %v", classOf(l), windows)
	}
	return nil
}

func (p Pause) describe() string {
	words := []string{"all jobs"}
	if p.Kind != "" {
		words[0] = string(p.Kind) + " jobs"
	}
	if p.Group != "" {
		words = append(words, "of group", p.Group)
	}
	if p.FES != "" {
		words = append(words, "for FES node", p.FES)
	}
	return strings.Join(words, " ") + " are paused; unpause lets them start"
}

// blocked checks all that stops the transfers of a lane whatever their size,
// but for the lack of a slot. Soft limits count if soft is set.
func (p *planner) blocked(l job.Lane, soft bool) reason {
	if why := p.barred(l); why != nil {
		return why
	}
	if why := p.backedOff(l.FES, soft); why != nil {
		return why
	}
	for _, s := range scopes(l, l.Node) {
		if why := p.atLimit(s, soft); why != nil {
			return why
		}
	}
	switch {
	case len(p.Nodes) == 0:
		return because("no DM can take jobs: each is down, drained or without the disk")
	case l.Node != "" && !slices.ContainsFunc(p.Nodes, func(n Node) bool { return n.Name == l.Node }):
		return because("DM %s, which its client is connected to, takes no jobs", l.Node)
	}
	return nil
}

func (p *planner) atLimit(s scope, soft bool) reason {
	limits, n := p.limitsOf(s), p.running[s]
	if limits.MaxRunning > 0 && n >= limits.MaxRunning {
		return because("%s is at its limit of %s (max_running)", s, count(limits.MaxRunning, "running job"))
	}
	if most := p.softRunning(limits); soft && most > 0 && n >= most {
		return because("%s is at its soft limit of %s, so others go first", s, count(most, "running job"))
	}
	return nil
}

// backedOff keeps FES nodes that fail or hang from filling the slots.
func (p *planner) backedOff(fes string, soft bool) reason {
	if fes == "" {
		return nil
	}
	if p.hung(fes) {
		return because("FES node %s has moved no data for %s", fes, etc.FormatDuration(p.silence[fes]))
	}
	f, b := p.Failing[fes], p.cfg.Backoff
	if f.Count >= b.Failures {
		if left := f.Last.Add(b.pause(f.Count)).Sub(p.now); left > 0 {
			return because("FES node %s has failed %s in a row; the next try is in %s", fes, count(f.Count, "time"), etc.FormatDuration(left))
		}
		if p.running[scope{ofFES, fes}] > 0 {
			return because("FES node %s has failed %s in a row, and gets one job at a time until one succeeds", fes, count(f.Count, "time"))
		}
	}
	if soft && f.Count > 0 && p.troubled >= max(1, p.Slots/4) {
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

func (p *planner) hung(fes string) bool { return p.silence[fes] >= p.cfg.Backoff.Silence.D() }

// crowds reports whether one more transfer would give l's FES node every slot.
// Age does not win it that slot: a node that has been waiting longest would
// otherwise shut out its equals until its backlog was gone.
func (p *planner) crowds(l job.Lane) bool {
	return p.free == 1 && p.Slots > 1 && l.Wait == job.ForSlot && l.FES != "" && p.running[scope{ofFES, l.FES}] == p.Slots-1
}

// reclaimSlots takes back from hung FES nodes as many slots as other jobs could
// use. Each node keeps the transfer that has got furthest, which will show
// whether it wakes or fails.
func (p *planner) reclaimSlots(lanes []*lane) {
	if p.free > 0 {
		return
	}
	var stuck []Running
	for _, r := range p.Running {
		if r.Kind.Transfers() && p.hung(r.FES) {
			stuck = append(stuck, r)
		}
	}
	if len(stuck) < 2 {
		return
	}
	slices.SortFunc(stuck, byProgress)
	kept := map[string]bool{}
	stuck = slices.DeleteFunc(stuck, func(r Running) bool {
		first := !kept[r.FES]
		kept[r.FES] = true
		return first
	})
	wanted := 0
	for _, l := range lanes {
		if p.barred(l.Lane) == nil && p.backedOff(l.FES, false) == nil {
			wanted += l.Jobs - l.read + len(l.ahead)
		}
	}
	for _, r := range stuck[max(0, len(stuck)-wanted):] {
		p.plan.Yields = append(p.plan.Yields, r.ID)
	}
}

func byProgress(a, b Running) int {
	return cmp.Or(cmp.Compare(b.Done, a.Done), cmp.Compare(a.ID, b.ID))
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
