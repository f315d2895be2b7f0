package ledger

import (
	"database/sql"
	_ "embed"
	"errors"
	"fmt"

	"github.com/mattn/go-sqlite3"
)

// The version of the SQLite file, and so of snapshots and backups. A file keeps
// baseFormat until it gets an entry above BaseLevel, so that DMs of that level can
// be sent snapshots during an upgrade.
const (
	baseFormat = 2
	format     = 3
)

//go:embed schema.sql
var schema string

// newerTables are those that baseFormat lacks.
const newerTables = damageSchema + ";" + volumeSchema + ";" + badVolumeSchema + ";" + treeSchema + ";" + doubtfulVolumeSchema + ";" + holdingSchema +
	";" + trafficSchema

var errDamaged = errors.New("the file is damaged")

// damaged wraps err in errDamaged if SQLite reports a corrupt file.
func damaged(err error) error {
	if e, ok := errors.AsType[sqlite3.Error](err); ok && (e.Code == sqlite3.ErrCorrupt || e.Code == sqlite3.ErrNotADB) {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	return err
}

// runSteps calls each step with db, until one fails.
func runSteps(db *sql.DB, steps ...func(*sql.DB) error) error {
	for _, step := range steps {
		if err := step(db); err != nil {
			return err
		}
	}
	return nil
}

// create gives an empty file its tables.
func create(db *sql.DB) error {
	return transact(db, "BEGIN IMMEDIATE", func(v *View) {
		if one[int](v, "SELECT count(*) FROM sqlite_schema") == 0 {
			v.script(fmt.Sprintf("%s %s; PRAGMA user_version = %d", schema, newerTables, baseFormat))
		}
	})
}

// checkFormat fails unless db is a ledger of a format that this version can read.
func checkFormat(db *sql.DB) error {
	return transact(db, "BEGIN", func(v *View) {
		switch version := one[int](v, "PRAGMA user_version"); {
		case version > format:
			v.fail(fmt.Errorf("the queue has format %d, and this version of GridMS reads up to %d; upgrade it", version, format))
		case version < baseFormat:
			v.fail(fmt.Errorf("%w: it holds no GridMS queue", errDamaged))
		}
	})
}

// checkLevel fails if db has applied entries that this version does not know.
func checkLevel(db *sql.DB) error {
	return transact(db, "BEGIN", func(v *View) {
		if level := v.Site().Level; level > Level {
			v.fail(fmt.Errorf("the queue has reached level %d, and this version of GridMS knows level %d; upgrade it", level, Level))
		}
	})
}

// addTables gives a file that has passed checkFormat the tables that are newer than baseFormat. They
// stay empty until the level is raised, so older versions can ignore them.
func addTables(db *sql.DB) error {
	return transact(db, "BEGIN IMMEDIATE", func(v *View) { v.script(newerTables) })
}

// raiseLevel makes versions of a lower level refuse the file, before an entry puts something in
// it that they would misread. From here on rows are written as tagged records. Existing rows
// stay as they are until they change.
func (t *tx) raiseLevel(level int) {
	// How a row is encoded must not depend on where a replica's batch happens to end.
	// So pending rows are written at the old level, and lanes, whose rows come and go
	// between batches, are all converted now.
	t.flush()
	t.site.Level = level
	for _, l := range t.Lanes() {
		t.exec("UPDATE lane SET doc = ? WHERE id = ?", t.doc(&l.Lane), l.id)
	}
	t.script(fmt.Sprintf("PRAGMA user_version = %d", format))
}
