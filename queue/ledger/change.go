package ledger

import (
	"slices"

	"gridms/queue/job"
)

// A Change is what an attempt is about to do to one path. The zero Amount stands for no file.
type Change struct {
	Path   string `json:"path" cbor:"1,keyasint,omitempty"`
	Before Amount `json:"before,omitzero" cbor:"2,keyasint,omitzero"` // what the attempt has just seen at Path
	After  Amount `json:"after,omitzero" cbor:"3,keyasint,omitzero"`
}

// A changedPath says what the counters hold for a path that a job has changed. While the row exists,
// the walk takes the row's word for the path, and ignores what it finds on the disk.
//
// From the Publish until the outcome is known, the change is unsettled: the disk may hold either
// Counted or After. A settled row is kept only until the walk has passed the path.
type changedPath struct {
	Path    string      `json:"path"`
	Attempt job.Attempt `json:"attempt,omitzero"` // zero once the change is settled
	Counted Amount      `json:"counted,omitzero"`
	After   Amount      `json:"after,omitzero"`

	// Serial numbers the rows in the order of their creation. First is what the path held then.
	Serial int64  `json:"serial"`
	First  Amount `json:"first,omitzero"`
}

func (p *changedPath) unsettled() bool { return p.Attempt != job.Attempt{} }

// changedPath returns the row of path, or the zero value.
func (v *View) changedPath(path string) changedPath {
	return first(docs[changedPath](v, "SELECT doc FROM changed_path WHERE key = ?", []byte(walkKey(path))))
}

func (v *View) unsettledOf(id job.ID) []changedPath {
	return docs[changedPath](v, "SELECT doc FROM changed_path WHERE job = ? ORDER BY key", int64(id))
}

func (v *View) allUnsettled() []changedPath {
	return docs[changedPath](v, "SELECT doc FROM changed_path INDEXED BY changed_path_job WHERE job IS NOT NULL ORDER BY job, key")
}

func (t *tx) savePath(p changedPath) {
	key := []byte(walkKey(p.Path))
	if p.unsettled() || t.site.Walk.ahead(p.Path) {
		t.exec("INSERT OR REPLACE INTO changed_path VALUES (?, ?, ?)", key, when(p.unsettled(), int64(p.Attempt.Job)), t.doc(&p))
	} else {
		t.exec("DELETE FROM changed_path WHERE key = ?", key)
	}
}

// prepare returns the row for each of the changes of attempt a, without saving it. If an earlier
// attempt has left a path unsettled, prepare settles that change with what a has seen at the path.
func (t *tx) prepare(a job.Attempt, changes []Change) (rows []changedPath) {
	for _, c := range changes {
		p := t.changedPath(c.Path)
		if earlier := p.Attempt; p.unsettled() && earlier != a {
			t.settle(p, c.Before)
			t.reserveForUnsettled(earlier.Job)
			p = t.changedPath(c.Path)
		}
		if p.Serial == 0 {
			p = changedPath{Path: c.Path, Counted: c.Before, First: c.Before}
		}
		p.Attempt, p.After = a, c.After
		rows = append(rows, p)
	}
	return rows
}

// openChanges records the changes that attempt a is about to make. It returns false if a quota or
// a directory's move forbids them.
func (t *tx) openChanges(a job.Attempt, changes []Change) bool {
	rows := t.prepare(a, changes)
	if t.reserveRows(a.Job, rows) != nil {
		return false
	}
	for _, p := range rows {
		if p.Serial == 0 {
			t.site.Walk.LastSerial++
			p.Serial = t.site.Walk.LastSerial
		}
		t.savePath(p)
	}
	return true
}

// settle ends an unsettled change, after which the path holds found.
func (t *tx) settle(p changedPath, found Amount) {
	gain := replacing(p.Counted, found)
	t.changeCounters(t.groups().Of(p.Path).Name, func(c *counters) {
		c.Held = c.Held.Plus(gain)
		if t.site.Walk.Behind(p.Path) {
			c.Lap = c.Lap.Plus(gain)
		}
	})
	p.Attempt, p.Counted, p.After = job.Attempt{}, found, Amount{}
	t.savePath(p)
}

// changesHoldings reports whether the attempts of j may have rows in the tables of holdings.
func (t *tx) changesHoldings(j *job.Job) bool {
	return t.site.Level > BaseLevel && !j.Kind.Reads()
}

// countSuccess adds the changes of a job that has succeeded to the counters.
func (t *tx) countSuccess(j *job.Job) {
	if !t.changesHoldings(j) {
		return
	}
	for _, p := range t.unsettledOf(j.ID) {
		t.countTrash(j, p)
		t.settle(p, p.After)
	}
	t.settleMove(j.Attempt(), true)
}

// endAttempt gives up what the last attempt of j has reserved, except for the changes that it may have made.
func (t *tx) endAttempt(j *job.Job) {
	if !t.changesHoldings(j) {
		return
	}
	if m := t.move(j.Attempt()); m != nil && !m.Counted {
		t.settleMove(m.Attempt, false)
	}
	t.reserveOnlyUnsettled(j.ID)
}

// An Unsettled is a change whose attempt has ended without success. Only the disk can tell whether
// the change was made.
type Unsettled struct {
	Attempt job.Attempt `json:"attempt"`
	Path    string      `json:"path"`

	// Directory says that the change was to move the directory Path away.
	Directory bool `json:"directory,omitempty"`

	// The steward fills in what is at Path now: the file Found, or for a Directory whether it is Gone.
	Found Amount `json:"found,omitzero"`
	Gone  bool   `json:"gone,omitempty"`
}

// Unsettled returns up to Chunk changes whose attempts have ended, and can no longer change a file.
func (v *View) Unsettled() (all []Unsettled) {
	for _, m := range v.Site().DirectoryMoves {
		if j, _ := v.Job(m.Attempt.Job); !j.Active {
			all = append(all, Unsettled{Attempt: m.Attempt, Path: m.From, Directory: true})
		}
	}
	for _, p := range v.allUnsettled() {
		j, _ := v.Job(p.Attempt.Job)
		if running := j.Active && j.Attempts == p.Attempt.N; !running && !slices.Contains(j.TempFiles, p.Attempt.N) {
			all = append(all, Unsettled{Attempt: p.Attempt, Path: p.Path})
		}
	}
	return chunk(all)
}

// Settle records what the steward has found at the paths of unsettled changes.
type Settle struct {
	Changes []Unsettled `json:"changes"`
}

func (*Settle) kind() (string, int) { return "settle", 2 }

func (c *Settle) apply(t *tx) any {
	for _, u := range c.Changes {
		if u.Directory {
			t.settleMove(u.Attempt, u.Gone)
		} else if p := t.changedPath(u.Path); p.unsettled() && p.Attempt == u.Attempt {
			t.settle(p, u.Found)
		}
		t.reserveForUnsettled(u.Attempt.Job)
	}
	return nil
}
