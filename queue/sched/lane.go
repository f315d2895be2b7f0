package sched

import "gridms/queue/job"

// A lane is an entry during one plan. It reads the jobs behind its head only when asked for them.
type lane struct {
	*entry
	next func(l job.Lane, after job.ID, n int) []Waiting

	ahead []Waiting // read and not yet taken
	last  job.ID    // the last one read
	read  int
	taken int64 // the bytes of the jobs taken in this plan
	spent bool  // next has no more

	picked  map[job.ID]bool // the recalls that were taken, in whatever order
	cleared job.ID          // the last head that was found not to be hopeless
}

// lane returns the state of e in this plan.
func (p *planner) lane(e *entry) *lane {
	l := p.lanes[e]
	if l == nil {
		l = &lane{entry: e, next: p.Next, ahead: []Waiting{e.Head}, last: e.Head.ID, read: 1}
		p.lanes[e], p.opened[e.bundle] = l, true
		p.plan.Visited++
	}
	return l
}

// fetch reads up to n more jobs and reports whether there were any.
func (l *lane) fetch(n int) bool {
	if l.spent || l.read >= l.Jobs {
		return false
	}
	more := l.next(l.Lane, l.last, n)
	l.spent = len(more) < n
	if len(more) == 0 {
		return false
	}
	l.ahead, l.last, l.read = append(l.ahead, more...), more[len(more)-1].ID, l.read+len(more)
	return true
}

// head returns the job that competes for the lane. Each read of the ledger doubles in size, so
// a lane that keeps winning costs few reads.
func (l *lane) head() (Waiting, bool) {
	for len(l.ahead) > 0 || l.fetch(min(l.read, 512)) {
		if !l.picked[l.ahead[0].ID] {
			return l.ahead[0], true
		}
		l.ahead = l.ahead[1:]
	}
	return Waiting{}, false
}

// take is like pop for a job that need not be the head.
func (l *lane) take(w Waiting) {
	if l.picked == nil {
		l.picked = map[job.ID]bool{}
	}
	l.taken, l.picked[w.ID] = l.taken+w.Size, true
}

func (l *lane) pop() { l.taken, l.ahead = l.taken+l.ahead[0].Size, l.ahead[1:] }
