package sched

import (
	"fmt"
	"math"
	"time"

	"gridms/etc"
	"gridms/queue/job"
)

// A factor is one term of a job's priority, with its weight and cap (limit; 0 is none). As in the Maui
// scheduler, a priority is a weighted sum of components, and each component is a weighted sum of factors.
type factor struct{ weight, limit, value float64 }

// points returns the value, clamped to the range from -limit to limit, times the weight.
func (f factor) points() float64 {
	if f.limit > 0 {
		return f.weight * max(-f.limit, min(f.limit, f.value))
	}
	return f.weight * f.value
}

// component returns a factor whose value is the sum of the points of parts.
func component(weight, limit float64, parts ...factor) factor {
	f := factor{weight: weight, limit: limit}
	for _, part := range parts {
		f.value += part.points()
	}
	return f
}

// Each of these holds one component of a priority at index 0, followed by the two or four factors that it sums.
type (
	twoParts  [3]factor
	fourParts [5]factor
)

func (p *Policy) credentials(l job.Lane) fourParts {
	w, c := &p.cfg.Weights, &p.cfg.Caps
	user := factor{w.User, c.User, float64(p.site.Users[l.User].Priority)}
	group := factor{w.Group, c.Group, float64(p.site.Groups[l.Group].Priority)}
	class := factor{w.Class, c.Class, float64(p.site.Classes[classOf(l)].Priority)}
	fes := factor{w.FES, c.FES, float64(p.site.FES[l.FES].Priority)}
	return fourParts{component(w.Credentials, c.Credentials, user, group, class, fes), user, group, class, fes}
}

func (p *Policy) boost(byFES map[string]int, l job.Lane) twoParts {
	own, fes := factor{weight: 1, value: float64(l.Boost)}, factor{weight: 1, value: float64(byFES[l.FES])}
	return twoParts{component(p.cfg.Weights.Boost, p.cfg.Caps.Boost, own, fes), own, fes}
}

func (p *Policy) fairshare(a *account) twoParts {
	w, c := &p.cfg.Weights, &p.cfg.Caps
	group, user := factor{w.GroupShare, c.GroupShare, a.parent.deficit()}, factor{w.UserShare, c.UserShare, a.deficit()}
	return twoParts{component(w.Fairshare, c.Fairshare, group, user), group, user}
}

func (p *Policy) service(l job.Lane, waited time.Duration) twoParts {
	w, c := &p.cfg.Weights, &p.cfg.Caps
	waited = max(0, waited)
	run := max(p.cfg.MinRunTime.D().Seconds(), typicalSize(l)/float64(p.cfg.ExpectedRate.Of(0)))
	queued, expansion := factor{w.Queued, c.Queued, waited.Minutes()}, factor{w.Expansion, c.Expansion, 1 + waited.Seconds()/run}
	return twoParts{component(w.Service, c.Service, queued, expansion), queued, expansion}
}

// waitingCosts reports whether the weights let waiting lower a job's priority.
func (p *Policy) waitingCosts() bool {
	w := &p.cfg.Weights
	return w.Service*w.Queued < 0 || w.Service*w.Expansion < 0
}

func (p *Policy) size(l job.Lane) factor {
	return factor{p.cfg.Weights.Size, p.cfg.Caps.Size, typicalSize(l) / 1e9}
}

// typicalSize is the geometric middle of l's size bucket, in bytes. Priorities use it instead
// of each job's size, so that the lane stays first in, first out.
func typicalSize(l job.Lane) float64 { return math.Floor(math.Ldexp(0.5, 2*l.Bucket)) }

// A Term is one part of a job's priority. The priority is the sum of the terms'
// Points.
type Term struct {
	Component string  `json:"component"`
	Name      string  `json:"name"` // "cap" for what a component's cap takes away
	Value     float64 `json:"value"`
	Weight    float64 `json:"weight"` // the factor's weight times its component's weight
	Points    float64 `json:"points"`
	Detail    string  `json:"detail,omitempty"`
}

// Priority returns the priority of job w of lane l, term by term.
func (p *Policy) Priority(s Snapshot, now time.Time, l job.Lane, w Waiting) []Term {
	var terms []Term
	add := func(name string, factors []factor, labels ...[2]string) {
		whole := factors[0]
		for i, f := range factors[1:] {
			terms = append(terms, Term{name, labels[i][0], f.value, whole.weight * f.weight, whole.weight*f.points() + 0, labels[i][1]})
		}
		if cut := whole.points() - whole.weight*whole.value; whole.limit > 0 && math.Abs(whole.value) > whole.limit {
			terms = append(terms, Term{name, "cap", whole.limit, whole.weight, cut, "caps." + name})
		}
	}
	use := func(a *account, among string) string {
		return fmt.Sprintf("target %.1f%%%s, used %.1f%% %s", a.target, a.share.bound, a.percentUsed(), among)
	}
	l.Bucket = job.Bucket(w.Size)
	a := s.Backlog.account(l.Group, l.User)
	p.openBooks(&s, now, a)
	waited := max(0, now.Sub(w.Since))
	credentials, boost, fairshare, service := p.credentials(l), p.boost(s.Boosts, l), p.fairshare(a), p.service(l, waited)

	type label = [2]string
	add("credentials", credentials[:], label{"user", l.User}, label{"group", l.Group}, label{"class", classOf(l)}, label{"fes", l.FES})
	add("boost", boost[:], label{"job_boost"}, label{"fes_boost", l.FES})
	add("fairshare", fairshare[:], label{"group_share", use(a.parent, "among busy groups")}, label{"user_share", use(a, "within the group")})
	add("service", service[:], label{"queued", "minutes; waiting for " + etc.FormatDuration(waited)}, label{"expansion"})
	add("resources", []factor{{weight: 1}, p.size(l)}, label{"size", "GB, the middle of its size class"})
	return terms
}
