package ledger

import (
	"database/sql"
	_ "embed"
	"errors"
	"fmt"

	"github.com/mattn/go-sqlite3"
)

// format is the version of the SQLite file, and so of snapshots and backups.
const format = 3

// sharedFormat is that of a file which has had only commands of level 1. DMs of
// the previous release read it, so they can be sent snapshots during an upgrade.
const sharedFormat = 2

//go:embed schema.sql
var schema string

var errDamaged = errors.New("the file is damaged")

// damaged marks the errors by which SQLite reports a broken file.
func damaged(err error) error {
	if e, ok := errors.AsType[sqlite3.Error](err); ok && (e.Code == sqlite3.ErrCorrupt || e.Code == sqlite3.ErrNotADB) {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	return err
}

// create gives an empty file its tables.
func create(db *sql.DB) error {
	return transact(db, "BEGIN IMMEDIATE", func(v *View) {
		if one[int](v, "SELECT count(*) FROM sqlite_schema") == 0 {
			v.script(fmt.Sprintf("%s %s; PRAGMA user_version = %d", schema, damageSchema, sharedFormat))
		}
	})
}

// check accepts only a whole ledger in a format that this version reads.
func check(db *sql.DB) error {
	return transact(db, "BEGIN", func(v *View) {
		switch version := one[int](v, "PRAGMA user_version"); {
		case version > format:
			v.fail(fmt.Errorf("the queue has format %d, and this version of GridMS reads up to %d; upgrade it", version, format))
		case version < 1:
			v.fail(fmt.Errorf("%w: it holds no GridMS queue", errDamaged))
		}
		if verdict := one[string](v, "PRAGMA quick_check(1)"); verdict != "ok" {
			v.fail(fmt.Errorf("%w: %s", errDamaged, verdict))
		}
	})
}

// raiseFormat makes the previous release refuse the file, before a command puts
// something in it that only this one understands.
func (v *View) raiseFormat() {
	if one[int](v, "PRAGMA user_version") < format {
		v.script(fmt.Sprintf("PRAGMA user_version = %d", format))
	}
}

// upgrade gives a file that has passed check all the tables of this version.
func upgrade(db *sql.DB) error {
	return transact(db, "BEGIN IMMEDIATE", func(v *View) {
		if one[int](v, "PRAGMA user_version") == 1 {
			v.script(`CREATE TABLE path (path TEXT, identity INTEGER, job INTEGER, PRIMARY KEY (path, identity, job)) WITHOUT ROWID;
				INSERT OR FAIL INTO path SELECT path, identity, id FROM job INDEXED BY job_path ORDER BY path, identity, id;
				DROP INDEX job_path;
				PRAGMA user_version = 2`)
			site := v.Site()
			site.Run.After = site.LastID
			v.exec("UPDATE site SET doc = ?", v.doc(&site))
		}
		v.script(damageSchema)
	})
}
