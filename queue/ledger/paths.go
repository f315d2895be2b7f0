package ledger

import (
	"slices"
	"strings"
	"time"

	"gridms/queue/job"
)

// A name at random dirties a page of an index, which at every commit costs more
// than all the rest of its job. So the table of paths takes new jobs in sorted
// runs. Until then the writer finds them in memory, and a reader reads their rows.
// No outcome depends on where a run ends.
const (
	maxRunAge   = 2 * time.Second
	maxRunBytes = 4 << 20
	pathCost    = 64 // bytes, beside the path itself
)

// A run is the jobs that the table of paths has yet to take.
type run struct {
	After job.ID    `json:"after"` // the table has the jobs up to this one
	Since time.Time `json:"since,omitzero"`
	Bytes int       `json:"bytes,omitempty"`
}

// due allows for a step back of the queue's time.
func (r run) due(now time.Time) bool {
	return r.Bytes >= maxRunBytes || r.Bytes > 0 && now.Sub(r.Since).Abs() >= maxRunAge
}

// unlisted is the writer's memory of the run: a job on each path, and the newest
// of each likeness.
type unlisted struct {
	on   map[string]job.ID
	like map[likeness]job.ID
}

type likeness struct {
	path     string
	identity int64
}

// A listing is a row of the table of paths, or one to come.
type listing struct {
	likeness
	job job.ID
}

// toList returns the jobs of the run, in the table's order.
func (v *View) toList() []listing {
	return scan(v, func(l *listing) []any { return []any{&l.path, &l.identity, &l.job} },
		"SELECT path, identity, id FROM job WHERE id > ? ORDER BY path, identity, id", int64(v.Site().Run.After))
}

// inRun returns the run's jobs whose paths are at least from, and less than to.
// A View may be asked about many paths, and reads the run only once.
func (v *View) inRun(from, to string) (ids []job.ID) {
	if v.sorted == nil || v.unlisted != nil {
		v.sorted = new(v.toList())
	}
	all := *v.sorted
	i, _ := slices.BinarySearchFunc(all, from, func(l listing, path string) int { return strings.Compare(l.path, path) })
	for ; i < len(all) && all[i].path < to; i++ {
		ids = append(ids, all[i].job)
	}
	return ids
}

func loadUnlisted(v *View) *unlisted {
	u := &unlisted{map[string]job.ID{}, map[likeness]job.ID{}}
	for _, l := range v.toList() {
		u.add(l.likeness, l.job)
	}
	return u
}

func (u *unlisted) add(l likeness, id job.ID) { u.on[l.path], u.like[l] = id, id }

// notePath adds a new job to the run.
func (t *tx) notePath(j *row) {
	t.unlisted.add(likeness{strings.Clone(j.Path), j.identity}, j.ID) // the original would keep its whole entry in memory
	t.site.Run.Bytes += pathCost + len(j.Path)
}

// listPaths ends the run.
func (t *tx) listPaths() {
	t.exec("INSERT OR FAIL INTO path SELECT path, identity, id FROM job WHERE id > +? ORDER BY path", int64(t.site.Run.After))
	t.site.Run = run{After: t.site.LastID, Since: t.now}
	clear(t.unlisted.on)
	clear(t.unlisted.like)
}

// forgetPath must come before the job's row is deleted.
func (t *tx) forgetPath(id job.ID) {
	if id > t.site.Run.After {
		t.listPaths()
	}
	t.exec("DELETE FROM path WHERE (path, identity, job) = (SELECT path, identity, id FROM job WHERE id = +?)", int64(id))
}

// newestLike returns 0 if there is no such job.
func (t *tx) newestLike(l likeness) job.ID {
	if id := t.unlisted.like[l]; id != 0 {
		return id
	}
	return one[job.ID](t.View, "SELECT job FROM path WHERE path = ? AND identity = ? ORDER BY job DESC LIMIT 1", l.path, l.identity)
}

// anyJobOn returns the zero Job if there is none.
func (v *View) anyJobOn(path string) job.Job {
	var id job.ID
	if v.unlisted != nil {
		id = v.unlisted.on[path]
	} else {
		id = first(v.inRun(path, path+"\x00"))
	}
	if id == 0 {
		return first(docs[job.Job](v, "SELECT doc FROM path CROSS JOIN job ON id = path.job WHERE path.path = ? LIMIT 1", path))
	}
	j, _ := v.Job(id)
	return j
}
