package ledger

import (
	"maps"
	"slices"
	"time"

	"gridms/queue/job"
	"gridms/queue/sched"
)

// changes are what one transaction has done to the rows that a Census holds.
type changes struct {
	census  *Census
	lanes   map[int64]*changedLane
	fes     map[string]*FES
	traffic map[TrafficKey]Traffic
	use     []sched.Use // to be added
	horizon time.Time   // the use before it was deleted
}

type changedLane struct {
	Tally
	headLeft bool // Head has left the lane, and its successor is yet to be read
}

// noteLane records that j has entered lane l (n is 1) or left it (n is -1). l has its new counts.
func (c *changes) noteLane(l *Tally, j *job.Job, n int) {
	changed := c.lanes[l.id]
	if changed == nil {
		changed = &changedLane{Tally: c.census.lane(l.id)}
		c.lanes[l.id] = changed
	}
	changed.Lane, changed.id, changed.Jobs, changed.Bytes = l.Lane, l.id, l.Jobs, l.Bytes
	switch {
	case !isLive(l.Lane):
	case n < 0 && j.ID == changed.Head.ID:
		changed.headLeft = true
	case n > 0 && (l.Jobs == 1 || j.ID <= changed.Head.ID):
		changed.setHead(j)
		changed.headLeft = false
	}
}

// forgetUse records that the use before horizon has been deleted.
func (c *changes) forgetUse(horizon time.Time) {
	c.use = slices.DeleteFunc(c.use, func(u sched.Use) bool { return u.Start.Unix() < horizon.Unix() })
	if horizon.After(c.horizon) {
		c.horizon = horizon
	}
}

// readHeads finds the successors of the heads that have left their lanes.
func (c *changes) readHeads(v *View) {
	for _, l := range c.lanes {
		if l.headLeft && l.Jobs > 0 {
			v.readHead(&l.Tally)
		}
	}
}

// A useKey names one row of the table recent.
type useKey struct {
	hour        int64
	user, group string
}

func keyOfUse(u sched.Use) useKey { return useKey{u.Start.Unix(), u.User, u.Group} }

// maxUnread is how many more rows than the Census has may wait for News. Beyond that, News starts afresh.
// Only the leader calls News regularly, so this bounds what the other DMs keep.
const maxUnread = 10_000

// unread holds the latest value of each row that has changed since the last call of News.
type unread struct {
	lanes map[int64]sched.Queue
	fes   map[string]FES
	use   map[useKey]sched.Use
}

func newUnread() *unread {
	return &unread{map[int64]sched.Queue{}, map[string]FES{}, map[useKey]sched.Use{}}
}

// update applies the changes of a transaction that has been committed.
func (c *Census) update(site *Site, changed *changes) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.site = site
	news := c.unread
	if news == nil {
		news = newUnread() // which nobody will read
	}
	for id, l := range changed.lanes {
		c.setLane(l.Tally)
		if isLive(l.Lane) {
			news.lanes[id] = l.queue()
		}
	}
	for name, f := range changed.fes {
		if i, found := c.findFES(name); found {
			c.fes[i] = *f
		} else {
			c.fes = slices.Insert(c.fes, i, *f)
		}
		news.fes[name] = *f
	}
	maps.Copy(c.traffic, changed.traffic)
	if !changed.horizon.IsZero() {
		for key, u := range c.use {
			if key.hour < changed.horizon.Unix() {
				delete(c.use, key)
				news.use[key] = sched.Use{User: u.User, Group: u.Group, Start: u.Start}
			}
		}
	}
	for _, u := range changed.use {
		key := keyOfUse(u)
		u.Jobs, u.Bytes = u.Jobs+c.use[key].Jobs, u.Bytes+c.use[key].Bytes
		c.use[key], news.use[key] = u, u
	}
	if len(news.lanes)+len(news.use) > len(c.lanes)+len(c.use)+maxUnread {
		c.unread = nil
	}
}

// News are the rows of a Census that have changed. A lane or a use that is gone has no jobs.
type News struct {
	Afresh bool // these are all rows: forget the earlier ones

	Site  *Site // as of these rows; it must not be changed
	Lanes []sched.Queue
	FES   []FES
	Use   []sched.Use
}

// News returns what has changed since its last call. So it can serve only one reader.
func (c *Census) News() News {
	c.mu.Lock()
	defer c.mu.Unlock()
	news := News{Site: c.site, Afresh: c.unread == nil}
	if u := c.unread; u != nil {
		news.Lanes, news.FES, news.Use = slices.Collect(maps.Values(u.lanes)), slices.Collect(maps.Values(u.fes)), slices.Collect(maps.Values(u.use))
	} else {
		news.FES, news.Use = slices.Clone(c.fes), slices.Collect(maps.Values(c.use))
		for _, l := range c.lanes {
			if isLive(l.Lane) {
				news.Lanes = append(news.Lanes, l.queue())
			}
		}
	}
	c.unread = newUnread()
	return news
}
