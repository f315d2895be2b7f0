package sched

import (
	"slices"
	"time"
)

// books are the fairshare accounts of a Backlog, made ready for one race.
type books struct{ root *account }

// openBooks charges each account with its past use and its running transfers, and sets the targets. Only the users
// with waiting or running jobs are busy, and the accounts in also. Idle groups are left out, so that their shares go
// to the busy groups in proportion to those groups' targets. If they were included, each busy group would get an
// equal part. A busy group is charged with the use of its idle users too.
func (p *Policy) openBooks(s *Snapshot, now time.Time, also ...*account) books {
	b := books{s.Backlog.root}
	for i := range s.Running {
		also = append(also, s.Backlog.account(s.Running[i].Group, s.Running[i].User))
	}
	for _, group := range b.root.members {
		group.busy, group.used = false, 0
		if group.policy != p {
			group.policy, group.share = p, p.site.Groups[group.name].Share
		}
		for _, user := range group.members {
			if user.policy != p {
				user.policy, user.share = p, p.site.Users[user.name].Share
			}
			user.busy, user.used = user.waiting > 0, user.past.decayed(p.cfg.Fairshare, now)
			group.busy, group.used = group.busy || user.busy, group.used+user.used
		}
	}
	for _, a := range also {
		a.busy, a.parent.busy = true, true
	}
	b.closeUnused()
	b.root.setTargets()
	b.root.used = 0
	for _, group := range b.root.members {
		if group.busy {
			b.root.used += group.used
		}
	}
	for i, user := range also[len(also)-len(s.Running):] {
		if r := &s.Running[i]; r.Kind.Transfers() {
			user.charge(float64(r.Size) + jobCharge)
		}
	}
	return b
}

// closeUnused removes the accounts that have no jobs and no use.
func (b books) closeUnused() {
	b.root.members = slices.DeleteFunc(b.root.members, func(group *account) bool {
		group.members = slices.DeleteFunc(group.members, func(user *account) bool {
			return !user.busy && user.lanes == 0 && len(user.past.hours) == 0
		})
		return !group.busy && len(group.members) == 0
	})
}

// charge adds bytes to the use of an owner, if its group is busy.
func (b books) charge(o Owner, bytes float64) {
	if group := b.root.member(o.Group); group.busy {
		group.member(o.User).charge(bytes)
	}
}

// chargeReads charges the reads that wait for a slot, and if withRecalls is set, those that are being recalled. They may
// take hours to count as use, and until then the group furthest below its share would win every recall.
func (b books) chargeReads(withRecalls bool) {
	for _, group := range b.root.members {
		if !group.busy {
			continue
		}
		for _, user := range group.members {
			user.charge(user.queuedReads.cost())
			if withRecalls {
				user.charge(user.recalling.cost())
			}
		}
	}
}

// cost returns what fairshare charges for the files.
func (r Recalled) cost() float64 { return float64(r.Bytes) + jobCharge*float64(r.Files) }

// A Share is the use of a group, or of a user within a group, beside its target.
type Share struct {
	Group   string  `json:"group"`
	User    string  `json:"user,omitempty"` // empty for the group as a whole
	Share   string  `json:"share"`          // as in the config
	Target  float64 `json:"target"`         // percent
	Used    float64 `json:"used"`           // percent
	Bytes   int64   `json:"bytes"`          // decayed, running jobs included
	Running int     `json:"running"`
	Waiting int     `json:"waiting"`
}

// Shares lists by name every group that is configured, busy or has recent use,
// each followed by its busy and recent users.
func (p *Policy) Shares(s Snapshot, now time.Time) []Share {
	root := s.Backlog.root
	var listed []*account
	for name := range p.site.Groups {
		listed = append(listed, root.member(name))
	}
	running, waiting := map[*account]int{}, map[*account]int{}
	for _, r := range s.Running {
		user := s.Backlog.account(r.Group, r.User)
		running[user]++
		running[user.parent]++
	}
	for _, group := range root.members {
		for _, user := range group.members {
			if len(user.past.hours) > 0 {
				listed = append(listed, user)
			}
			waiting[user] = user.waiting
			waiting[group] += user.waiting
		}
	}
	p.openBooks(&s, now, listed...)

	var shares []Share
	add := func(group, user string, a *account) {
		if a.busy {
			shares = append(shares, Share{group, user, a.share.String(), a.target, a.percentUsed(), int64(a.used), running[a], waiting[a]})
		}
	}
	for _, group := range root.members {
		add(group.name, "", group)
		for _, user := range group.members {
			add(group.name, user.name, user)
		}
	}
	return shares
}
