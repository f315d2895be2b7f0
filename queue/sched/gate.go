package sched

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"gridms/queue/job"
)

// A reason says why a job must wait; nil means that it need not. Plans and explanations share the checks
// that return one, so they cannot disagree, and the text is formatted only when the reason is called.
type reason func() string

func because(format string, args ...any) reason {
	return func() string { return fmt.Sprintf(format, args...) }
}

// barred returns why a pause or a class's time window stops lane l, or nil. It applies to recalls too.
func (y *layout) barred(l job.Lane) reason {
	if len(y.pauses) > 0 {
		for _, kind := range [2]job.Kind{"", l.Kind} {
			for _, group := range [2]string{"", l.Group} {
				for _, fes := range [2]string{"", l.FES} {
					if pause := (Pause{kind, fes, group}); y.pausedBy[pause] {
						return pause.describe
					}
				}
			}
		}
	}
	class := classOf(l)
	if !y.closed[class] {
		return nil
	}
	return func() string {
		var times []string
		for _, w := range y.policy.site.Classes[class].Windows {
			times = append(times, w.text)
		}
		return fmt.Sprintf("class %s starts jobs only during %s", class, strings.Join(times, " or "))
	}
}

// closedClasses returns the classes that are outside their windows at time now.
func (p *Policy) closedClasses(now time.Time) map[string]bool {
	closed := map[string]bool{}
	for name, c := range p.site.Classes {
		if len(c.Windows) > 0 && !slices.ContainsFunc(c.Windows, func(w Window) bool { return w.holds(now.In(p.zone)) }) {
			closed[name] = true
		}
	}
	return closed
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

// slotGate returns the gate that admits the transfers that are not blocked, and for which some DM has room.
func (p *planner) slotGate(soft bool) *gate {
	return &gate{
		admitsBundle: func(b *bundle) bool {
			return p.blocked(b.shared, soft) == nil && slices.ContainsFunc(p.Nodes, func(n Node) bool { return p.atLimit(scope{ofNode, n.Name}, soft) == nil })
		},
		admitsFES: func(fes string) bool {
			return p.backedOff(fes, soft) == nil && p.atLimit(scope{ofFES, fes}, soft) == nil
		},
	}
}

// blocked returns why a limit or a failure stops all transfers of lane l, or nil. It checks neither
// disk space nor free slots. Soft limits count only if soft is set.
func (p *planner) blocked(l job.Lane, soft bool) reason {
	if why := p.backedOff(l.FES, soft); why != nil {
		return why
	}
	for _, s := range scopes(&l, l.Node) {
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
	if p.limits[s.sort].empty() {
		return nil
	}
	limits, n := p.limitsOf(s), p.running(s)
	if limits.MaxRunning > 0 && n >= limits.MaxRunning {
		return because("%s is at its limit of %s (max_running)", s, count(limits.MaxRunning, "running job"))
	}
	if most := p.softRunning(limits); soft && most > 0 && n >= most {
		return because("%s is at its soft limit of %s, so others go first", s, count(most, "running job"))
	}
	return nil
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
