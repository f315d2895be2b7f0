package ledger

import (
	"math"

	"gridms/queue/job"
)

// Each path has a line of the jobs that want it, in the table turn. It works as a
// first-come, first-served readers-writer lock. A job has its turn when no job
// ahead of it conflicts with it.

// A claim is the lock that a job needs on one path. Jobs that only read a path
// share their turn; one that writes has it alone.
type claim struct {
	path   string
	writes bool
}

// claims returns a job's claims, the one on the shared disk first. A job takes
// the same place in both lines, so two jobs cannot wait for each other.
func claims(j *job.Job) []claim {
	all := append(make([]claim, 0, 2), claim{j.Path, j.FromTape || !j.Kind.Reads() && !published(j)})
	switch {
	case j.Recursive && j.Kind.Reads():
		all = append(all, repeatClaim(j))
	case j.Recursive: // its members lock the paths on the FES node
	case j.Kind == job.Move && j.To != j.Path:
		all = append(all, claim{j.To, true})
	case j.Kind == job.Restore && !j.Attached, j.DeleteSource:
		all = append(all, claim{j.FES + ":" + j.FESPath, true})
	}
	return all
}

// published reports whether a store has its file in place and only needs it to
// stay there, so that readers need not wait for the tape copy.
func published(j *job.Job) bool { return j.State == job.Archiving || j.Wait == job.ForDeletion }

// takeTurn puts the job at the end of its lines, and reports whether it is alone
// in them.
//
// Most new jobs are the only one on their path. The lock of such a job is implicit:
// it gets no row in the table turn until a second job comes, which saves writing
// a page of that table for every job.
func (t *tx) takeTurn(j *row) (alone bool) {
	t.site.LastTurn++
	j.Turn = t.site.LastTurn
	alone = true
	for i, c := range claims(&j.Job) {
		known := t.openLine(c.path)
		alone = alone && !known
		if known || i > 0 || j.was.ID != 0 {
			t.enter(c, j.Turn, j.ID)
		}
	}
	return alone
}

// openLine turns an implicit lock on a path into a row, and must be called before
// a second job comes to that path. It reports whether the path has any job or line.
func (t *tx) openLine(path string) (known bool) {
	if t.hasLine(path) {
		return true
	}
	j := t.anyJobOn(path)
	if j.Turn != 0 {
		t.enter(claims(&j)[0], j.Turn, j.ID)
	}
	return j.ID != 0
}

// yieldTurn gives up the locks of a job that has settled. It also changes a store's
// write lock to a read lock once the file is published.
func (t *tx) yieldTurn(j *row) {
	if j.was.Turn == 0 {
		return
	}
	old := claims(&j.was)
	if j.Settled() && !j.Active {
		for _, c := range old {
			t.leave(c, j.Turn)
		}
		j.Turn = 0
		t.filesToCheck = append(t.filesToCheck, j.Path)
		if j.To != "" {
			t.filesToCheck = append(t.filesToCheck, j.To)
		}
	} else if c := claims(&j.Job)[0]; c != old[0] {
		t.enter(c, j.Turn, j.ID)
		t.leave(old[0], j.Turn)
	}
}

func (t *tx) enter(c claim, place int64, id job.ID) {
	t.exec("INSERT INTO turn (path, writes, place, job) VALUES (?, ?, ?, ?)", c.path, c.writes, place, int64(id))
}

// A departure is a lock that was given up, with the place that it had in the line.
type departure struct {
	claim
	place int64
}

func (t *tx) leave(c claim, place int64) {
	t.exec("DELETE FROM turn WHERE path = ? AND writes = ? AND place = ?", c.path, c.writes, place)
	t.departed = append(t.departed, departure{c, place})
}

// advanceLines wakes the jobs that waited for the locks which were given up, and
// checks whether their files are still wanted.
func (t *tx) advanceLines() {
	if len(t.departed)+len(t.filesToCheck) == 0 {
		return
	}
	// If several jobs gave up the same kind of lock on one path, only the earliest in
	// line is looked at: whoever waited for one of the others also waited for it.
	earliest := map[claim]int64{}
	for _, d := range t.departed {
		if place, ok := earliest[d.claim]; !ok || d.place < place {
			earliest[d.claim] = d.place
		}
	}
	for _, d := range t.departed {
		if d.place == earliest[d.claim] {
			t.wakeBehind(d.claim, d.place)
		}
	}
	t.departed = t.departed[:0]
	t.checkFiles()
}

// wakeBehind wakes the jobs that may have waited for the lock c at place: the next writer and,
// if c is a write lock, the readers ahead of that writer.
func (t *tx) wakeBehind(c claim, place int64) {
	if !t.hasLine(c.path) {
		return
	}
	const firstWriter = "SELECT place, job FROM turn WHERE path = ? AND writes = 1 ORDER BY place LIMIT 1"
	until := int64(math.MaxInt64)
	if writers := scan(t.View, func(w *turn) []any { return []any{&w.place, &w.job} }, firstWriter, c.path); len(writers) > 0 {
		until = writers[0].place
		if until < place {
			return
		}
		t.woken = append(t.woken, writers[0].job)
	}
	if c.writes {
		t.woken = append(t.woken, column[job.ID](t.View,
			"SELECT job FROM turn WHERE path = ? AND writes = 0 AND place > ? AND place < ? ORDER BY place", c.path, place, until)...)
	}
}

type turn struct {
	place int64
	job   job.ID
}

// Blocker returns a job that is ahead of j on one of its paths. The ID is 0 if
// what is ahead is a release of the file's blocks.
func (v *View) Blocker(j *job.Job) (job.ID, bool) {
	for _, c := range claims(j) {
		ahead := column[job.ID](v, "SELECT job FROM turn WHERE path = ? AND writes IN (1, ?) AND place < ? LIMIT 1", c.path, !c.writes, j.Turn)
		if len(ahead) > 0 {
			return ahead[0], true
		}
	}
	return 0, false
}

func (v *View) blocked(j *job.Job) bool {
	_, blocked := v.Blocker(j)
	return blocked
}

// inLine returns the jobs that have a place in a path's line.
func (v *View) inLine(path string) []job.ID {
	if ids := column[job.ID](v, "SELECT job FROM turn WHERE path = ? AND job != 0 ORDER BY place", path); ids != nil {
		return ids
	}
	if j := v.anyJobOn(path); j.Turn != 0 {
		return []job.ID{j.ID}
	}
	return nil
}

// busy reports whether a job or a release has a place in a path's line.
func (v *View) busy(path string) bool { return v.hasLine(path) || v.anyJobOn(path).Turn != 0 }

func (v *View) hasLine(path string) bool {
	return one[bool](v, "SELECT 1 FROM turn WHERE path = ? LIMIT 1", path)
}
