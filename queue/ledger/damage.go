package ledger

import (
	"time"

	"gridms/queue/job"
)

// damageSchema is created in every file that is opened. A file of format 2 never
// has a row in it, so the previous release can go on using that file.
const damageSchema = "CREATE TABLE IF NOT EXISTS damage (path TEXT PRIMARY KEY, doc BLOB NOT NULL) WITHOUT ROWID"

// Damage says that an archived file does not match its record, or cannot be recalled. The damage mark
// in the file's record is authoritative, unless the entry is Unmarked. The ledger lists the
// damaged paths so that status need not walk the disk.
type Damage struct {
	Path  string    `json:"path"`
	Cause string    `json:"cause"`
	Found time.Time `json:"found"`

	// Unmarked says that the record could not be marked, so this entry is the only evidence.
	Unmarked bool `json:"unmarked,omitempty"`

	// Unreadable says that the file's tape copy cannot be recalled, and that no checksum has failed.
	// Such an entry is Unmarked, and lasts until the file is on disk again. Volume is its tape, if known.
	Unreadable bool   `json:"unreadable,omitempty"`
	Volume     string `json:"volume,omitempty"`
}

// Damaged returns up to n damaged files in path order, starting after the path after.
func (v *View) Damaged(after string, n int) []Damage {
	return docs[Damage](v, "SELECT doc FROM damage WHERE path > ? ORDER BY path LIMIT ?", after, n)
}

// DamageOf returns a path's entry, which is zero if the path is not listed.
func (v *View) DamageOf(path string) Damage {
	return first(docs[Damage](v, "SELECT doc FROM damage WHERE path = ?", path))
}

// IsDamaged reports whether a path is listed as damaged.
func (v *View) IsDamaged(path string) bool {
	return one[bool](v, "SELECT 1 FROM damage WHERE path = ?", path)
}

// NoteDamage lists files as damaged, and removes others from the list.
type NoteDamage struct {
	Found   []Damage `json:"found,omitempty"`
	Cleared []string `json:"cleared,omitempty"`

	// Readable is like Cleared, but removes only entries that are Unreadable.
	Readable []string `json:"readable,omitempty"`

	// By is the attempt that reports this, if any. If its job has had a later attempt, the note
	// is ignored, because the file may have been repaired or damaged since.
	By job.Attempt `json:"by,omitzero"`
}

func (*NoteDamage) kind() (string, int) { return "damage", 2 }

func (c *NoteDamage) apply(t *tx) any {
	if j := t.load(c.By.Job); j != nil && j.Attempts > c.By.N {
		return nil
	}
	for _, d := range c.Found {
		if d.Unreadable {
			t.listUnreadable(d)
		} else {
			t.listDamage(d)
		}
	}
	for _, path := range c.Readable {
		t.clearUnreadable(path)
	}
	for _, path := range c.Cleared {
		t.clearDamage(path)
	}
	return nil
}

func (t *tx) listDamage(d Damage) {
	if !t.IsDamaged(d.Path) {
		t.site.DamagedFiles++
	}
	t.exec("INSERT OR REPLACE INTO damage VALUES (?, ?)", d.Path, t.doc(&d))
}

func (t *tx) clearDamage(path string) {
	if t.IsDamaged(path) {
		t.site.DamagedFiles--
		t.exec("DELETE FROM damage WHERE path = ?", path)
	}
}

// followDamage updates the list of damaged files after j has replaced, removed or moved files.
func (t *tx) followDamage(j *job.Job) {
	if t.site.DamagedFiles == 0 {
		return
	}
	switch {
	case j.Kind == job.Store, j.Kind == job.Remove:
		t.clearDamage(j.Path)
	case j.Kind == job.Move && j.To != j.Path:
		t.clearDamage(j.To)
		const atOrBelow = "SELECT doc FROM damage WHERE path = ? OR path > ? AND path < ? ORDER BY path" // '0' follows '/'
		for _, d := range docs[Damage](t.View, atOrBelow, j.Path, j.Path+"/", j.Path+"0") {
			t.clearDamage(d.Path)
			d.Path = j.To + d.Path[len(j.Path):]
			t.listDamage(d)
		}
	}
}
