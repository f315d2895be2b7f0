package ledger

import (
	"slices"
	"time"
)

// holdingSchema has the tables for holdings and quotas. docs/dev/holdings.md says how they work together.
const holdingSchema = `
CREATE TABLE IF NOT EXISTS group_list (id INTEGER PRIMARY KEY, doc BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS holding (grp TEXT PRIMARY KEY, doc BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS reservation (
	job   INTEGER,
	grp   TEXT,
	files INTEGER NOT NULL,
	bytes INTEGER NOT NULL,
	PRIMARY KEY (job, grp)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS changed_path (
	key BLOB PRIMARY KEY, -- see walkKey
	job INTEGER,          -- until the change is settled
	doc BLOB NOT NULL
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS changed_path_job ON changed_path (job) WHERE job IS NOT NULL`

// An Amount is a number of files and the sum of their sizes, or a difference between two Amounts.
type Amount struct {
	Files int64 `json:"files,omitempty" cbor:"1,keyasint,omitempty"`
	Bytes int64 `json:"bytes,omitempty" cbor:"2,keyasint,omitempty"`
}

// OneFile returns the Amount of a single file of size bytes.
func OneFile(size int64) Amount { return Amount{1, size} }

func (a Amount) plus(b Amount) Amount  { return Amount{a.Files + b.Files, a.Bytes + b.Bytes} }
func (a Amount) minus(b Amount) Amount { return Amount{a.Files - b.Files, a.Bytes - b.Bytes} }

// atLeast returns the greater of the two numbers of files, and the greater of the two numbers of bytes.
func (a Amount) atLeast(b Amount) Amount { return Amount{max(a.Files, b.Files), max(a.Bytes, b.Bytes)} }

// A Count sums up files of one group.
type Count struct {
	Amount

	// NotOnTape is the bytes that are not known to have a tape copy. Only the walk learns of tape
	// copies, so NotOnTape is an upper bound.
	NotOnTape int64 `json:"not_on_tape,omitempty"`

	// Unreadable is how many directories and files the walk could not read. Amount may lack their files.
	Unreadable int `json:"unreadable,omitempty"`
}

// Plus returns the sum of two Counts.
func (c Count) Plus(d Count) Count {
	return Count{c.plus(d.Amount), c.NotOnTape + d.NotOnTape, c.Unreadable + d.Unreadable}
}

// clamped returns c within its possible range. A counter leaves that range if, for example, a job
// removes a file that another program has added since the last walk.
func (c Count) clamped() Count {
	c.Amount = c.atLeast(Amount{})
	c.NotOnTape = min(c.NotOnTape, c.Bytes)
	return c
}

// replacing returns what a Count gains when the file after takes the place of the file before.
func replacing(before, after Amount) Count {
	return Count{Amount: after.minus(before), NotOnTape: after.Bytes}
}

// counters is a row of the table holding.
type counters struct {
	Held      Count     `json:"held,omitzero"`
	CountedAt time.Time `json:"counted_at,omitzero"`
	Lap       Count     `json:"lap,omitzero"` // the files behind the walk's position

	Incomplete bool `json:"incomplete,omitempty"` // as in Holding
}

func (v *View) counters(group string) counters {
	return first(docs[counters](v, "SELECT doc FROM holding WHERE grp = ?", group))
}

func (t *tx) changeCounters(group string, change func(*counters)) {
	c := t.counters(group)
	change(&c)
	c.Held = c.Held.clamped()
	t.exec("INSERT OR REPLACE INTO holding VALUES (?, ?)", group, t.doc(&c))
}

// A Holding is what a group has in the archive, apart from the trash.
type Holding struct {
	Group
	Count

	// CountedAt is when the last lap that counted the group began. If CountedAt is zero, no lap has
	// counted the group, and Count is zero too.
	CountedAt time.Time

	// Incomplete says that every lap that counted the group has left out names that it could not read.
	// The group may then hold any amount more than Count, so its quota admits no growth.
	Incomplete bool

	// TrashBytes is the size of the group's files in the trash, or nil if that is not known yet.
	TrashBytes *int64
}

// Counted reports whether a lap of the walk has counted the group.
func (h Holding) Counted() bool { return !h.CountedAt.IsZero() }

// Holdings returns a Holding for each group, and last the one for the files of no group.
func (v *View) Holdings() (all []Holding) {
	trash := v.Site().Trash
	for _, g := range append(slices.Clone(v.Groups()), Group{}) {
		h := v.Holding(g)
		if trash.Counted {
			h.TrashBytes = new(trash.Groups[g.Name].Bytes)
		}
		all = append(all, h)
	}
	return all
}

// Holding returns what g holds.
func (v *View) Holding(g Group) Holding {
	if c := v.counters(g.Name); !c.CountedAt.IsZero() {
		return Holding{Group: g, Count: c.Held, CountedAt: c.CountedAt, Incomplete: c.Incomplete}
	}
	return Holding{Group: g}
}

// forgetCounts makes every group wait for a new count.
func (t *tx) forgetCounts() {
	t.exec("DELETE FROM holding")
	t.abandonLap()
}
