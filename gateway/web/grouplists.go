package web

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"gridms/gateway/archive"
)

// A groupShare is a group's fair share, and when its oldest unfinished job was submitted.
type groupShare struct {
	archive.Share
	oldest time.Time
}

// Starved reports whether the group waits and has no job running.
func (s groupShare) Starved() bool { return s.Waiting > 0 && s.Running == 0 }

// served returns how much of its target a waiting group has used. A group that wants nothing is fully served.
func (s groupShare) served() float64 {
	if s.Waiting == 0 {
		return math.Inf(1)
	}
	return s.Used / max(s.Target, 0.01)
}

// byNeed puts starved groups first, by the age of their jobs. The other groups that wait follow, those
// furthest below their targets first, and then the rest by their use.
func byNeed(a, b groupShare) int {
	if a.Starved() && b.Starved() {
		return cmp.Or(a.oldest.Compare(b.oldest), cmp.Compare(a.Group, b.Group))
	}
	return cmp.Or(trueFirst(a.Starved(), b.Starved()), cmp.Compare(a.served(), b.served()), cmp.Compare(b.Used, a.Used), cmp.Compare(a.Group, b.Group))
}

func (p *page) addShares(ctx context.Context, limit int) {
	shares, err := p.monitor.Shares(ctx)
	if !p.ok(err) {
		return
	}
	var rows []groupShare
	for _, s := range shares {
		if s.User == "" {
			rows = append(rows, groupShare{s, p.monitor.GroupWorkload(s.Group).Oldest.Head.Since})
		}
	}
	slices.SortFunc(rows, byNeed)
	p.add("shares", cut(rows, limit, "groups"))
}

// A holding is what a group has in the archive.
type holding struct {
	archive.Holding
	Troubled bool // a problem of the site is about its quota
}

// Percent returns how much of its quota the group uses: of files or of bytes, whichever is more.
func (h holding) Percent() float64 {
	of := func(held, limit int64) float64 {
		if limit == 0 {
			return 0
		}
		return 100 * float64(held) / float64(limit)
	}
	return max(of(h.Bytes, h.Quota.Bytes), of(h.Files, h.Quota.Files))
}

// addHoldings lists the groups with a problem first, then the fullest quotas, and then the largest holdings.
func (p *page) addHoldings(limit int) {
	troubled := map[string]bool{}
	for _, problem := range p.Health.Problems {
		if problem.Kind == archive.NearQuota || problem.Kind == archive.QuotaNotCounted {
			troubled[problem.Subject] = true
		}
	}
	var rows []holding
	for _, h := range p.Status.Holdings {
		rows = append(rows, holding{h, h.HasQuota() && troubled[h.Name]})
	}
	slices.SortStableFunc(rows, func(a, b holding) int {
		return cmp.Or(trueFirst(a.Troubled, b.Troubled), cmp.Compare(b.Percent(), a.Percent()), cmp.Compare(b.Bytes, a.Bytes))
	})
	p.add("holdings", cut(rows, limit, "groups"))
}
