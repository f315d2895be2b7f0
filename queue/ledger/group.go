package ledger

import (
	"slices"

	"gridms/queue/job"
)

// A Group owns the files at and below its Paths, except those below a longer path of another group.
// The files outside every group's paths belong to the zero Group, whose name is empty.
type Group struct {
	Name  string   `json:"name"`
	Paths []string `json:"paths"`

	// Quota is the most that the group may hold. A field that is 0 sets no limit.
	Quota Amount `json:"quota,omitzero"`
}

// HasQuota reports whether the group's files or bytes are limited.
func (g Group) HasQuota() bool { return g.Quota != Amount{} }

// Groups are the [[group]] tables that have paths.
type Groups []Group

// Of returns the group that owns path.
func (gs Groups) Of(path string) (owner Group) {
	longest := 0
	for _, g := range gs {
		for _, dir := range g.Paths {
			if len(dir) > longest && job.Within(path, dir) {
				owner, longest = g, len(dir)
			}
		}
	}
	return owner
}

// Below returns the sorted names of the groups that may own files at or below path.
func (gs Groups) Below(path string) []string {
	names := []string{gs.Of(path).Name}
	for _, g := range gs {
		if slices.ContainsFunc(g.Paths, func(dir string) bool { return job.Within(dir, path) }) {
			names = append(names, g.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Equal reports whether both lists have the same groups, paths and quotas, in the same order.
func (gs Groups) Equal(other Groups) bool {
	return slices.EqualFunc(gs, other, func(a, b Group) bool {
		return a.Name == b.Name && a.Quota == b.Quota && slices.Equal(a.Paths, b.Paths)
	})
}

func (gs Groups) has(name string) bool {
	return slices.ContainsFunc(gs, func(g Group) bool { return g.Name == name })
}

func (gs Groups) named(name string) Group {
	if i := slices.IndexFunc(gs, func(g Group) bool { return g.Name == name }); i >= 0 {
		return gs[i]
	}
	return Group{}
}

// Groups returns the groups that are in force, which come from the leader's config.
func (v *View) Groups() Groups { return first(docs[Groups](v, "SELECT doc FROM group_list")) }

// groups is View.Groups, read only once in a transaction.
func (t *tx) groups() Groups {
	if t.cachedGroups == nil {
		t.cachedGroups = new(t.Groups())
	}
	return *t.cachedGroups
}

// SetGroups puts groups and their quotas in force. A group that gains or loses a directory must be
// counted anew. SetGroups does nothing while a directory is being moved, so the leader repeats it.
type SetGroups struct {
	Groups Groups `json:"groups"`
}

func (*SetGroups) kind() (string, int) { return "set-groups", 2 }

func (c *SetGroups) apply(t *tx) any {
	if len(t.site.DirectoryMoves) > 0 {
		return nil
	}
	old := t.groups()
	for _, g := range slices.Concat(old, c.Groups) {
		for _, dir := range g.Paths {
			if was, now := old.Of(dir).Name, c.Groups.Of(dir).Name; was != now {
				t.exec("DELETE FROM holding WHERE grp IN (?, ?)", was, now)
				t.abandonLap()
			}
		}
	}
	t.exec("INSERT OR REPLACE INTO group_list VALUES (1, ?)", t.doc(&c.Groups))
	t.cachedGroups = &c.Groups
	if slices.ContainsFunc(t.UncountedQuotas(), func(g Group) bool { return !t.site.Walk.Only.has(g.Name) }) {
		t.abandonLap() // a short lap counts that group sooner
	}
	return nil
}
