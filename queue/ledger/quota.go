package ledger

import (
	"maps"
	"slices"
	"strconv"

	"gridms/etc"
	"gridms/queue/job"
)

// headroomShare limits what an upload of unknown size may reserve ahead of its writes: 1/headroomShare of
// the room that is left in the quota. The rest stays open to other jobs.
const headroomShare = 8

// Reserve sets aside room in the groups' quotas for the changes that an attempt plans. Its reply is
// a Grant. The attempt keeps the room until it ends, so that its Publish cannot be refused for a quota.
type Reserve struct {
	Attempt job.Attempt `json:"attempt"`
	Changes []Change    `json:"changes"`

	// Headroom is how many bytes the attempt would like beyond Changes.
	Headroom int64 `json:"headroom,omitempty"`

	// Quota, unless zero, is the quota for the last of Changes in the proposer's own config. If
	// another quota is in force, the attempt is refused for the time being.
	Quota Amount `json:"quota,omitzero"`
}

// A Grant answers a Reserve.
type Grant struct {
	Current  bool       `json:"current"`            // the attempt is its job's running attempt
	Err      *job.Error `json:"error,omitempty"`    // why nothing was reserved
	Headroom int64      `json:"headroom,omitempty"` // the part of Reserve.Headroom that was reserved
}

func (*Reserve) kind() (string, int) { return "reserve", 2 }

func (c *Reserve) apply(t *tx) any {
	if j := t.current(c.Attempt); j == nil || j.State != job.Running || len(c.Changes) == 0 {
		return &Grant{}
	}
	rows := t.prepare(c.Attempt, c.Changes)
	last := &rows[len(rows)-1]
	group := t.groups().Of(last.Path)
	if c.Quota != (Amount{}) && c.Quota != group.Quota {
		return &Grant{Current: true, Err: errorf(job.ErrUnavailable,
			"%s: its quota in this DM's config is not the one in force; reload the same config on every DM", last.Path)}
	}
	if err := t.reserveRows(c.Attempt.Job, rows); err != nil {
		return &Grant{Current: true, Err: err}
	}
	if c.Headroom == 0 || group.Quota.Bytes == 0 {
		return &Grant{Current: true, Headroom: c.Headroom}
	}
	room := group.Quota.Bytes - t.Holding(group).Bytes - t.reserved(group.Name).Bytes
	// A file that replaces a larger one may grow to that size without any room in the quota.
	headroom := min(c.Headroom, max(0, room)/headroomShare+max(0, last.Counted.Bytes-last.After.Bytes))
	last.After.Bytes += headroom
	if t.reserveRows(c.Attempt.Job, rows) != nil {
		headroom = 0
	}
	return &Grant{Current: true, Headroom: headroom}
}

// reserved returns the room that all jobs have reserved in a group's quota.
func (v *View) reserved(group string) Amount {
	return v.amount("SELECT coalesce(sum(files), 0), coalesce(sum(bytes), 0) FROM reservation WHERE grp = ?", group)
}

func (v *View) reservedBy(id job.ID, group string) Amount {
	return v.amount("SELECT files, bytes FROM reservation WHERE job = ? AND grp = ?", int64(id), group)
}

func (v *View) amount(query string, args ...any) Amount {
	return first(scan(v, func(a *Amount) []any { return []any{&a.Files, &a.Bytes} }, query, args...))
}

// reserveRows reserves what the changes in rows add to their groups. A move within a group adds nothing.
func (t *tx) reserveRows(id job.ID, rows []changedPath) *job.Error {
	growth := map[string]Amount{}
	for _, p := range rows {
		if err := t.checkNotMoving(p.Path); err != nil {
			return err
		}
		group := t.groups().Of(p.Path).Name
		growth[group] = growth[group].plus(p.After.minus(p.Counted))
	}
	return t.reserve(id, rows[len(rows)-1].Path, growth)
}

// reserve raises the reservations of job id to growth, which is by group. If any group lacks the
// room, it reserves nothing, and returns an error about path.
func (t *tx) reserve(id job.ID, path string, growth map[string]Amount) *job.Error {
	wanted := map[string]Amount{}
	for _, name := range slices.Sorted(maps.Keys(growth)) {
		group := t.groups().named(name)
		if !group.HasQuota() {
			continue
		}
		has := t.reservedBy(id, name)
		if want := has.atLeast(growth[name]); want != has {
			if err := t.checkQuota(path, group, has, want); err != nil {
				return err
			}
			wanted[name] = want
		}
	}
	t.saveReservations(id, wanted)
	return nil
}

func (t *tx) saveReservations(id job.ID, byGroup map[string]Amount) {
	for _, name := range slices.Sorted(maps.Keys(byGroup)) {
		t.exec("INSERT OR REPLACE INTO reservation VALUES (?, ?, ?, ?)", int64(id), name, byGroup[name].Files, byGroup[name].Bytes)
	}
}

// checkQuota returns an error unless a job that has reserved has in g's quota may raise that to want.
// The error is final only if the files that g already holds leave too little room.
func (t *tx) checkQuota(path string, g Group, has, want Amount) *job.Error {
	h := t.Holding(g)
	if !h.Counted() {
		return errorf(job.ErrUnavailable, "%s: the group %s has a quota, and its files are still being counted; try again later", path, g.Name)
	}
	if h.Incomplete {
		return errorf(job.ErrUnavailable, "%s: the group %s has a quota, and some of its files could not be counted; see `status`", path, g.Name)
	}
	room := g.Quota.minus(h.Amount)
	tooMany := func(room Amount) bool { return g.Quota.Files > 0 && want.Files > max(has.Files, room.Files) }
	tooLarge := func(room Amount) bool { return g.Quota.Bytes > 0 && want.Bytes > max(has.Bytes, room.Bytes) }
	beyond := func(held, limit, more string) *job.Error {
		return errorf(job.ErrImpossible, "%s: quota exceeded: the group %s holds %s, its %s, and this needs %s more", path, g.Name, held, limit, more)
	}
	switch free := room.minus(t.reserved(g.Name).minus(has)); {
	case tooMany(room):
		return beyond(files(h.Files), "max_files is "+strconv.FormatInt(g.Quota.Files, 10), files(want.Files))
	case tooLarge(room):
		return beyond(etc.FormatBytes(h.Bytes), "max_bytes is "+etc.FormatBytes(g.Quota.Bytes), etc.FormatBytes(want.Bytes))
	case tooMany(free), tooLarge(free):
		return errorf(job.ErrUnavailable, "%s: other jobs have reserved the rest of the quota of the group %s; try again later", path, g.Name)
	}
	return nil
}

func files(n int64) string {
	if n == 1 {
		return "1 file"
	}
	return strconv.FormatInt(n, 10) + " files"
}

// reserveForUnsettled is reserveOnlyUnsettled, unless the job has a running attempt, which needs its room.
func (t *tx) reserveForUnsettled(id job.ID) {
	if j, _ := t.Job(id); !j.Active {
		t.reserveOnlyUnsettled(id)
	}
}

// reserveOnlyUnsettled replaces the reservations of job id by the most that its unsettled changes
// may have added. What one path may have lost is not subtracted, since each path is settled separately.
func (t *tx) reserveOnlyUnsettled(id job.ID) {
	if slices.ContainsFunc(t.site.DirectoryMoves, func(m DirectoryMove) bool { return m.Attempt.Job == id }) {
		return // a directory moves as a whole, so its reservations are right as they are
	}
	t.exec("DELETE FROM reservation WHERE job = ?", int64(id))
	growth := map[string]Amount{}
	for _, p := range t.unsettledOf(id) {
		group := t.groups().Of(p.Path).Name
		growth[group] = growth[group].plus(p.After.minus(p.Counted).atLeast(Amount{}))
	}
	t.saveReservations(id, growth)
}
