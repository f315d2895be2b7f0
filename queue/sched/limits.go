package sched

import (
	"math"

	"gridms/queue/job"
)

// A scope is a set of jobs that can have Limits: those of one user, say.
type scope struct{ sort, name string }

const (
	ofUser  = "user"
	ofGroup = "group"
	ofClass = "class"
	ofKind  = "kind"
	ofFES   = "FES node"
	ofNode  = "DM"
)

func (s scope) String() string { return s.sort + " " + s.name }

// scopes lists the scopes of a job in lane l on the given DM, which may be "".
func scopes(l job.Lane, node string) []scope {
	all := make([]scope, 0, 6)
	for _, s := range [...]scope{{ofUser, l.User}, {ofGroup, l.Group}, {ofClass, classOf(l)}, {ofKind, string(l.Kind)}, {ofFES, l.FES}, {ofNode, node}} {
		if s.name != "" {
			all = append(all, s)
		}
	}
	return all
}

func (p *Policy) limitsOf(s scope) Limits {
	if l, ok := p.limits[s]; ok {
		return l
	}
	return p.limits[scope{sort: s.sort}]
}

// softRunning returns how many transfers l allows while others want the slots,
// or 0 for any number. A limit on bandwidth implies one: throttled transfers
// would otherwise sit in slots that they cannot fill.
func (p *Policy) softRunning(l Limits) int {
	rate := l.bandwidth(true)
	if l.SoftRunning > 0 || rate == 0 {
		return l.SoftRunning
	}
	return int((rate-1)/p.cfg.ExpectedRate.Of(0) + 1)
}

// bandwidth returns the bytes a second that l allows, or 0 for any number.
func (l Limits) bandwidth(contended bool) int64 {
	hard, soft := l.MaxBandwidth.Of(0), l.SoftBandwidth.Of(0)
	if contended && soft > 0 && (hard == 0 || soft < hard) {
		return soft
	}
	return hard
}

// Admit reports whether the limits on queued jobs allow adding so many jobs to
// each lane, given every unfinished lane. The error is job.ErrUnavailable if
// they will once other jobs have finished, and job.ErrImpossible otherwise.
func (p *Policy) Admit(waiting []Queue, adding map[job.Lane]int) error {
	everyone := scope{"the", "queue"}
	have, add := map[scope]int{}, map[scope]int{}
	for _, q := range waiting {
		for _, s := range append(scopes(q.Lane, q.Node), everyone) {
			have[s] += q.Jobs
		}
	}
	for l, n := range adding {
		for _, s := range append(scopes(l, l.Node), everyone) {
			add[s] += n
		}
	}
	var full error
	for s, n := range add {
		limit := p.limitsOf(s).MaxQueued
		if s == everyone {
			limit = p.cfg.MaxQueued
		}
		switch {
		case limit == 0 || n == 0:
		case n > limit:
			return job.Errorf(job.ErrImpossible, "%s may have %d unfinished jobs (max_queued), so %d at once can never fit; submit fewer", s, limit, n)
		case have[s]+n > limit:
			full = job.Errorf(job.ErrUnavailable, "%s has %d unfinished jobs and may have %d (max_queued); submit these %d when some have finished", s, have[s], limit, n)
		}
	}
	return full
}

// Rates returns the bytes a second allowed to each running transfer that is
// under a limit on bandwidth. A limit is split evenly, and what one transfer
// cannot use because of a tighter limit goes to the others. A soft limit holds
// only while a transfer outside it runs.
func (p *Policy) Rates(s Snapshot) map[job.ID]int64 {
	if !p.throttles {
		return nil
	}
	members, transfers := map[scope][]job.ID{}, 0
	for _, r := range s.Running {
		if r.Kind.Transfers() {
			transfers++
			for _, sc := range scopes(r.Lane, r.Node) {
				members[sc] = append(members[sc], r.ID)
			}
		}
	}
	limits := map[scope]int64{}
	for sc, ids := range members {
		if limit := p.limitsOf(sc).bandwidth(len(ids) < transfers); limit > 0 {
			limits[sc] = limit
		}
	}
	rates := map[job.ID]int64{}
	for {
		var tightest []job.ID
		least := int64(math.MaxInt64)
		for sc, left := range limits {
			var open []job.ID
			for _, id := range members[sc] {
				if left -= rates[id]; rates[id] == 0 {
					open = append(open, id)
				}
			}
			if len(open) == 0 {
				delete(limits, sc)
			} else if each := left / int64(len(open)); each < least {
				tightest, least = open, each
			}
		}
		if tightest == nil {
			return rates
		}
		for _, id := range tightest {
			rates[id] = max(least, 1)
		}
	}
}
