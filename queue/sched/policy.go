package sched

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/expr-lang/expr"

	"gridms/etc"
	"gridms/queue/job"
)

// A Policy is a checked Config and Site. It never changes, and is safe for
// concurrent use.
type Policy struct {
	cfg           Config
	site          Site
	zone          *time.Location
	limits        [sorts]limitTable
	throttles     bool        // some limit is on bandwidth
	require, rank *expression // nil if not given
}

// NewPolicy returns the Policy for cfg and site, or an error that lists everything wrong with them.
func NewPolicy(cfg Config, site Site) (*Policy, error) {
	p := &Policy{cfg: cfg, site: site}
	var requireErr, rankErr, zoneErr error
	p.require, requireErr = compile("require", cfg.Require, expr.AsBool())
	p.rank, rankErr = compile("rank", cfg.Rank, expr.AsFloat64())
	if p.zone, zoneErr = time.LoadLocation(cfg.Timezone); zoneErr != nil {
		zoneErr = fmt.Errorf("schedule.timezone: %w", zoneErr)
	}
	if err := errors.Join(cfg.check(), requireErr, rankErr, zoneErr, p.gatherLimits(), site.checkClose()); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Policy) gatherLimits() error {
	d := &p.cfg.Limits
	p.limits = [sorts]limitTable{ofUser: {defaults: d.User}, ofGroup: {defaults: d.Group}, ofClass: {defaults: d.Class}, ofFES: {defaults: d.FES}, ofNode: {defaults: d.Node}}
	for i := range p.limits {
		p.limits[i].named = map[string]Limits{}
		p.throttles = p.throttles || p.limits[i].defaults.bandwidth(true) > 0
	}
	var errs []error
	add := func(s scope, l Limits) {
		if t := &p.limits[s.sort]; l != (Limits{}) {
			errs = append(errs, etc.InTable(s.table(), s.name, l.check(s.String())))
			t.named[s.name] = l.or(t.defaults)
			p.throttles = p.throttles || l.bandwidth(true) > 0
		}
	}
	for kind, l := range d.kinds() {
		add(scope{ofKind, string(kind)}, l)
	}
	for name, u := range p.site.Users {
		add(scope{ofUser, name}, u.Limits)
	}
	for name, g := range p.site.Groups {
		add(scope{ofGroup, name}, g.Limits)
	}
	for name, c := range p.site.Classes {
		add(scope{ofClass, name}, c.Limits)
	}
	for name, f := range p.site.FES {
		add(scope{ofFES, name}, f.Limits)
	}
	for name, n := range p.site.Nodes {
		add(scope{ofNode, name}, n.Limits)
	}
	return errors.Join(errs...)
}

func (s Site) checkClose() error {
	for _, name := range slices.Sorted(maps.Keys(s.FES)) {
		for _, dm := range s.FES[name].Close {
			if _, ok := s.Nodes[dm]; !ok {
				return etc.InTable("fes", name, fmt.Errorf("FES node %s: close names %q, which is not a [[node]]", name, dm))
			}
		}
	}
	return nil
}

// Config returns the Config that p was made from.
func (p *Policy) Config() Config { return p.cfg }

// Classes lists the classes by name.
func (p *Policy) Classes() []string {
	names := append(slices.Collect(maps.Keys(p.site.Classes)), DefaultClass)
	slices.Sort(names)
	return slices.Compact(names)
}

// Horizon returns the age beyond which Use does not matter.
func (p *Policy) Horizon() time.Duration {
	return time.Duration(p.cfg.Fairshare.Depth) * p.cfg.Fairshare.Interval.D()
}

func classOf(l job.Lane) string { return cmp.Or(l.Class, DefaultClass) }

// Throttles reports whether any limit is on bandwidth.
func (p *Policy) Throttles() bool { return p.throttles }

// RecallBudgetOfFES returns how much one FES node may have recalled at a time, on a disk of capacity bytes.
func (p *Policy) RecallBudgetOfFES(capacity int64) (files int, bytes int64) {
	c := p.cfg.Recall
	return min(c.Files, c.FESFiles), min(c.Bytes.Of(capacity), c.FESBytes.Of(capacity))
}
