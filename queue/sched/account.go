package sched

import (
	"math"
	"slices"
	"strings"
	"time"

	"gridms/queue/job"
)

// jobCharge is added to each job's bytes, so that empty files also count for fairshare.
const jobCharge = 4096

// An account is the site, a group in the site, or a user in a group.
type account struct {
	parent  *account
	name    string
	members []*account // by name, so that sums round repeatably

	// The Backlog keeps these up to date for a user.
	past        history
	lanes       int
	waiting     int      // jobs that wait for the scheduler
	queuedReads Recalled // reads whose files are on disk, and that wait for a slot
	recalling   Recalled
	servedLast  direction // of the last transfer that left the front of a lane

	policy *Policy // that share is from
	share  Target

	// openBooks sets these for each race.
	busy   bool    // it counts when the targets are set
	target float64 // percent of the parent
	used   float64 // decayed bytes, running jobs included
}

// member returns the named member of a, and adds it if need be.
func (a *account) member(name string) *account {
	i, found := slices.BinarySearchFunc(a.members, name, func(m *account, name string) int { return strings.Compare(m.name, name) })
	if !found {
		a.members = slices.Insert(a.members, i, &account{parent: a, name: name})
	}
	return a.members[i]
}

// count adds a lane to a user's account (sign is 1), or removes it (sign is -1).
func (a *account) count(q *Queue, sign int) {
	a.lanes += sign
	if competes(q.Lane) {
		a.waiting += sign * q.Jobs
	}
	switch {
	case q.State == job.Recalling:
		a.recalling = a.recalling.plus(q.files(sign))
	case q.Wait == job.ForSlot && q.Kind.Reads():
		a.queuedReads = a.queuedReads.plus(q.files(sign))
	}
}

// files returns the jobs and bytes of q, times sign.
func (q *Queue) files(sign int) Recalled { return Recalled{sign * q.Jobs, int64(sign) * q.Bytes} }

func (a *account) charge(bytes float64) {
	for ; a != nil; a = a.parent {
		a.used += bytes
	}
}

func (a *account) percentUsed() float64 {
	if a.parent.used == 0 {
		return 0
	}
	return 100 * a.used / a.parent.used
}

// deficit returns how many percentage points a is below its target.
func (a *account) deficit() float64 {
	d := a.target - a.percentUsed()
	switch a.share.bound {
	case floor:
		return max(d, 0)
	case ceiling:
		return min(d, 0)
	}
	return d
}

// setTargets gives floors and ceilings their percentages, and divides the rest
// among the other busy members in proportion.
func (a *account) setTargets() {
	var bounded, plain float64
	for _, m := range a.members {
		switch {
		case !m.busy:
		case m.share.bound != "":
			bounded += m.share.weight()
		default:
			plain += m.share.weight()
		}
	}
	for _, m := range a.members {
		m.target = 0
		if m.share.bound != "" {
			m.target = m.share.weight()
		} else if plain > 0 {
			m.target = max(0, 100-bounded) * m.share.weight() / plain
		}
		m.setTargets()
	}
}

// A history is the use of one user for one group, with its decayed sum.
type history struct {
	hours []Use // by Start

	// sum holds for the rules from the time from, until an hour passes into the next window.
	sum         float64
	rules       Fairshare
	from, until time.Time
}

func (h *history) set(u Use) {
	i, found := slices.BinarySearchFunc(h.hours, u.Start, func(u Use, start time.Time) int { return u.Start.Compare(start) })
	if found {
		h.hours = slices.Delete(h.hours, i, i+1)
	}
	if u.Jobs != 0 || u.Bytes != 0 {
		h.hours = slices.Insert(h.hours, i, u)
	}
	h.until = time.Time{}
}

// decayed returns the sum of the use at time now, with each window weighted as the rules say.
func (h *history) decayed(rules Fairshare, now time.Time) float64 {
	if rules == h.rules && !now.Before(h.from) && now.Before(h.until) {
		return h.sum
	}
	interval := rules.Interval.D()
	h.sum, h.rules, h.from, h.until = 0, rules, now, now.Add(interval)
	for _, u := range h.hours {
		window := int(max(0, now.Sub(u.Start)) / interval)
		if window >= rules.Depth {
			continue
		}
		h.sum += Recalled{u.Jobs, u.Bytes}.cost() * math.Pow(rules.Decay, float64(window))
		if end := u.Start.Add(time.Duration(window+1) * interval); end.Before(h.until) {
			h.until = end
		}
	}
	return h.sum
}
