package ledger

import (
	"slices"
	"strings"
	"time"

	"gridms/queue/job"
	"gridms/queue/sched"
)

// Job returns the job id, or false if it never existed or has left the history.
func (v *View) Job(id job.ID) (job.Job, bool) {
	all := docs[job.Job](v, "SELECT doc FROM job WHERE id = ?", int64(id))
	return first(all), len(all) > 0
}

// Jobs returns the jobs in ids by rising ID, and omits unknown ones.
func (v *View) Jobs(ids []job.ID) []job.Job {
	ids = slices.Compact(slices.Sorted(slices.Values(ids))) // SQLite would build a table for that
	return docs[job.Job](v, "SELECT doc FROM json_each(?) CROSS JOIN job ON job.id = value", v.array(ids))
}

// Active returns the jobs with an active attempt on the DM node, or on any DM if node is empty.
func (v *View) Active(node string) []job.Job {
	if node == "" {
		return docs[job.Job](v, "SELECT doc FROM job WHERE node IS NOT NULL ORDER BY node, id")
	}
	return docs[job.Job](v, "SELECT doc FROM job WHERE node = ? ORDER BY id", node)
}

// A Tally counts the jobs in a lane.
type Tally struct {
	job.Lane
	Jobs  int
	Bytes int64
	id    int64

	// A Census also knows the first job of each live lane.
	Head sched.Waiting
	due  time.Time // its Due
}

// isLive reports whether the jobs of a lane are unfinished or wait for a chore.
func isLive(l job.Lane) bool { return !l.State.Finished() || l.Wait != "" }

func (l *Tally) setHead(j *job.Job) { l.Head, l.due = waiting(j), j.Due }

func (v *View) readHead(l *Tally) {
	for _, j := range v.Next(*l, 0, 1) {
		l.setHead(&j)
	}
}

func (l *Tally) queue() sched.Queue {
	return sched.Queue{Lane: l.Lane, Jobs: l.Jobs, Bytes: l.Bytes, Head: l.Head}
}

func (v *View) tallies(where string, args ...any) []Tally {
	return scan(v, func(t *Tally) []any { return []any{&t.id, docColumn{&t.Lane}, &t.Jobs, &t.Bytes} },
		"SELECT id, doc, jobs, bytes FROM lane WHERE "+where, args...)
}

// Lanes returns every lane that holds a job.
func (v *View) Lanes() []Tally { return v.tallies("true") }

// LiveLanes returns the lanes of jobs that are unfinished or wait for a chore.
func (v *View) LiveLanes() []Tally { return v.tallies("live = 1") }

// Next returns the first n jobs of a lane with IDs above after.
func (v *View) Next(lane Tally, after job.ID, n int) []job.Job {
	return docs[job.Job](v, "SELECT doc FROM job INDEXED BY job_lane WHERE lane = ? AND id > ? ORDER BY id LIMIT ?", lane.id, int64(after), n)
}

// Waiting is like Next, but returns the jobs in the form that the scheduler takes.
func (v *View) Waiting(lane job.Lane, after job.ID, n int) []sched.Waiting {
	var all []sched.Waiting
	for _, j := range v.Next(Tally{id: laneID(lane)}, after, n) {
		all = append(all, waiting(&j))
	}
	return all
}

func waiting(j *job.Job) sched.Waiting {
	w := sched.Waiting{ID: j.ID, Size: j.Bytes(), Since: j.Submitted, At: j.Location()}
	if j.Wait == job.ForSlot {
		w.Size = max(0, w.Size-j.Saved())
	}
	return w
}

// Find returns the IDs of the jobs that match, in rising order. With a name or a path, its cost grows only with
// the jobs that have that name or path. Without either, it reads every lane if the filter asks about lanes.
func (v *View) Find(f job.Filter) []job.ID { return v.find(f, nil) }

// pathWithin is the condition that the column path is a directory or lies below it. pathBounds gives its arguments.
const pathWithin = "path >= ? AND path < ? AND (path = ? OR path > ?)"

func pathBounds(dir string) []any { return []any{dir, dir + "0", dir, dir + "/"} } // '0' follows '/'

// find is Find among the jobs in window, or among all jobs if window is nil.
func (v *View) find(f job.Filter, window *idRange) []job.ID {
	where, args := []string{"true"}, []any{}
	add := func(clause string, values ...any) { where, args = append(where, clause), append(args, values...) }
	if window != nil {
		add("id > ? AND id <= ?", int64(window.after), int64(window.last))
	}
	if f.Name != "" {
		add("name = ?", f.Name)
	}
	if dir := strings.TrimSuffix(f.Path, "/"); dir != "" {
		if len(args) > 0 { // the window or the name has narrowed the search already
			add(pathWithin, pathBounds(dir)...)
		} else {
			pending := append(v.inRun(dir, dir+"\x00"), v.inRun(dir+"/", dir+"0")...)
			add("id IN (SELECT job FROM path WHERE "+pathWithin+" UNION ALL SELECT value FROM json_each(?))", append(pathBounds(dir), v.array(pending))...)
		}
	}
	if len(f.States)+len(f.Kinds)+len(f.Errors) > 0 || f.User+f.Group+f.Class+f.FES != "" {
		candidates, inLanes := "true", "lane IN (SELECT value FROM json_each(?))"
		if len(args) > 0 { // the plus stops SQLite from using the lane index instead of a narrower one
			candidates, inLanes = "id IN (SELECT +lane FROM job WHERE "+strings.Join(where, " AND ")+")", "+"+inLanes
		}
		all := v.tallies(candidates, args...)
		var lanes []int64
		for _, l := range all {
			if matches(f, l.Lane) {
				lanes = append(lanes, l.id)
			}
		}
		if len(lanes) == 0 {
			return nil
		}
		if len(lanes) < len(all) {
			add(inLanes, v.array(lanes))
		}
	}
	if !f.Since.IsZero() { // this only saves work; the column is 0 for some of the scrub's jobs
		add("coalesce(finished, 0) NOT BETWEEN 1 AND ?", stamp(f.Since)-1)
	}
	limit := f.Limit
	if limit <= 0 || f.AsksOutcome() {
		limit = -1
	}
	ids := column[job.ID](v, "SELECT id FROM job WHERE "+strings.Join(where, " AND ")+" ORDER BY id DESC LIMIT ?", append(args, limit)...)
	if f.AsksOutcome() {
		ids = v.sift(ids, f)
	}
	slices.Reverse(ids)
	return ids
}

// sift reads the jobs of ids, which must be in falling order, and returns the first f.Limit that still match f.
func (v *View) sift(ids []job.ID, f job.Filter) (found []job.ID) {
	for chunk := range slices.Chunk(ids, listingChunk) {
		for _, j := range slices.Backward(v.Jobs(chunk)) {
			if !f.StillMatches(&j) {
				continue
			}
			if found = append(found, j.ID); len(found) == f.Limit {
				return found
			}
		}
	}
	return found
}

func matches(f job.Filter, l job.Lane) bool {
	is := func(want, got string) bool { return want == "" || want == got }
	return (len(f.States) == 0 || slices.Contains(f.States, l.State)) &&
		(len(f.Errors) == 0 || l.State == job.Failed || l.State == job.Cancelled) &&
		(len(f.Kinds) == 0 || slices.Contains(f.Kinds, l.Kind)) &&
		is(f.User, l.User) && is(f.Group, l.Group) && is(f.Class, l.Class) && is(f.FES, l.FES)
}

// InLanes returns the IDs of the jobs in some lanes, in rising order.
func (v *View) InLanes(lanes []Tally) []job.ID {
	ids := make([]int64, len(lanes))
	for i, l := range lanes {
		ids[i] = l.id
	}
	return column[job.ID](v, "SELECT id FROM job INDEXED BY job_lane WHERE lane IN (SELECT value FROM json_each(?)) ORDER BY id", v.array(ids))
}

// Heads returns up to n jobs, taken evenly from the fronts of the first n lanes.
func (v *View) Heads(lanes []Tally, n int) []job.Job {
	var jobs []job.Job
	lanes = lanes[:min(n, len(lanes))]
	for _, l := range lanes {
		jobs = append(jobs, v.Next(l, 0, n/len(lanes))...)
	}
	return jobs
}
