package sched

import (
	"errors"
	"math"

	"gridms/queue/job"
)

// A scope is a set of jobs that can have Limits, such as those of one user.
type scope struct {
	sort sort
	name string
}

type sort int

const (
	ofUser sort = iota
	ofGroup
	ofClass
	ofKind
	ofFES
	ofNode
	sorts
)

func (s scope) String() string {
	return [sorts]string{"user", "group", "class", "kind", "FES node", "DM"}[s.sort] + " " + s.name
}

// table returns the key of the config's [[…]] tables for this sort of scope. A kind has none.
func (s scope) table() string {
	return [sorts]string{"user", "group", "class", "", "fes", "node"}[s.sort]
}

// scopes lists the scopes of a job in lane l on the given DM. A scope's name is empty if the
// job has no FES node, or no DM yet.
func scopes(l *job.Lane, node string) [sorts]scope {
	return [sorts]scope{{ofUser, l.User}, {ofGroup, l.Group}, {ofClass, classOf(*l)}, {ofKind, string(l.Kind)}, {ofFES, l.FES}, {ofNode, node}}
}

// A limitTable holds the limits of one sort of scope.
type limitTable struct {
	defaults Limits
	named    map[string]Limits // the scopes that set limits of their own
}

func (t *limitTable) empty() bool { return len(t.named) == 0 && t.defaults == Limits{} }

func (p *Policy) limitsOf(s scope) Limits {
	t := &p.limits[s.sort]
	if l, ok := t.named[s.name]; ok || s.name == "" {
		return l
	}
	return t.defaults
}

// softRunning returns how many transfers l allows while others want the slots, or 0 for any number. A bandwidth
// limit implies such a limit: throttled transfers would otherwise sit in slots that they cannot fill.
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

// Unfinished counts the unfinished jobs of the site, in all and by scope. Its zero value counts none.
type Unfinished struct {
	all     int
	byScope map[scope]int
}

// Add adds n jobs of lane l to the counts. n may be negative.
func (u *Unfinished) Add(l job.Lane, n int) {
	if u.byScope == nil {
		u.byScope = map[scope]int{}
	}
	u.all += n
	for _, s := range scopes(&l, l.Node) {
		addCount(u.byScope, s, n)
	}
}

// ByFES returns the count of each FES node that has unfinished jobs.
func (u *Unfinished) ByFES() map[string]int {
	counts := map[string]int{}
	for s, n := range u.byScope {
		if s.sort == ofFES && s.name != "" {
			counts[s.name] = n
		}
	}
	return counts
}

// Admit reports whether the limits on queued jobs allow the new jobs counted in adding. The error is
// job.ErrUnavailable if the jobs will fit once others have finished, and job.ErrImpossible if they never can.
func (p *Policy) Admit(have *Unfinished, adding map[job.Lane]int) error {
	var add Unfinished
	for l, n := range adding {
		add.Add(l, n)
	}
	worst := admit("the queue", have.all, add.all, p.cfg.MaxQueued)
	for s, n := range add.byScope {
		if err := admit(s.String(), have.byScope[s], n, p.limitsOf(s).MaxQueued); err != nil && !errors.Is(worst, job.ErrImpossible) {
			worst = err
		}
	}
	return worst
}

func admit(who string, have, add, limit int) error {
	switch {
	case limit == 0 || add == 0 || have+add <= limit:
		return nil
	case add > limit:
		return job.Errorf(job.ErrImpossible, "%s may have %s (max_queued), so %d at once can never fit; submit fewer", who, count(limit, "unfinished job"), add)
	}
	return job.Errorf(job.ErrUnavailable, "%s has %s and may have %d (max_queued); submit again when some have finished", who, count(have, "unfinished job"), limit)
}

// Rates returns the bytes a second allowed to each running transfer that is under a limit on
// bandwidth. A limit is split evenly, and what one transfer cannot use because of a tighter limit
// goes to the others. A soft limit applies only while some transfer outside its scope is running.
func (p *Policy) Rates(s Snapshot) map[job.ID]int64 {
	if !p.throttles {
		return nil
	}
	members, transfers := map[scope][]job.ID{}, 0
	for _, r := range s.Running {
		if r.Kind.Transfers() {
			transfers++
			for _, sc := range scopes(&r.Lane, r.Node) {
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
				left -= rates[id]
				if rates[id] == 0 {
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
