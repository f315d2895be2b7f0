package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/mattn/go-sqlite3"
)

const scratchInfix = ".scratch-"

// Snapshot freezes the ledger as it is and returns at once. Reading yields that
// state as a SQLite file, while Apply goes on.
func (l *Ledger) Snapshot() (io.ReadCloser, error) {
	// A snapshot replaces the one from which a damaged file would be rebuilt.
	if l.checking.Load() {
		return nil, errors.New("the queue's SQLite file is still being checked after the start")
	}
	if err := context.Cause(l.integrity); err != nil {
		return nil, err
	}
	s, err := freeze(l.path)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Copy writes a snapshot of the ledger at path, which another process may have open. It fails if the
// ledger has applied no entry, as on a DM that has never joined a cluster.
func Copy(path string, w io.Writer) error {
	if _, err := os.Stat(path); err != nil {
		return err
	}
	s, err := freeze(path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if s.applied == 0 {
		err = fmt.Errorf("%s holds no queue", path)
	} else {
		_, err = io.Copy(w, s)
	}
	return errors.Join(err, s.Close())
}

func freeze(path string) (*snapshot, error) {
	db := connect(path, "_query_only=1", 1)
	conn, err := db.Conn(context.Background())
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	s := &snapshot{path: path, db: db, conn: conn}
	err = viewOn(conn, func(v *View) {
		v.exec("BEGIN")
		s.applied = v.Site().Applied // the first read fixes what the transaction sees
	})
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

type snapshot struct {
	path    string
	applied uint64
	db      *sql.DB
	conn    *sql.Conn
	file    *os.File
	err     error
}

func (s *snapshot) Read(p []byte) (int, error) {
	if s.file == nil && s.err == nil {
		s.err = s.write()
	}
	if s.err != nil {
		return 0, s.err
	}
	return s.file.Read(p)
}

func (s *snapshot) write() (err error) {
	if s.file, err = scratch(s.path); err != nil {
		return err
	}
	defer removeFiles(s.file.Name()) // s.file keeps it readable
	to := connect(s.file.Name(), "mode=rw&_journal_mode=OFF&_synchronous=OFF", 1)
	err = errors.Join(copyPages(to, s.conn), to.Close())
	// End the read transaction now, so that a slow reader does not keep the write-ahead log from shrinking.
	return errors.Join(err, viewOn(s.conn, func(v *View) { v.exec("COMMIT") }))
}

func (s *snapshot) Close() error {
	if s.file != nil {
		_ = s.file.Close()
	}
	return errors.Join(s.conn.Close(), s.db.Close())
}

// Restore replaces everything by a snapshot, in one transaction. It changes
// nothing if the snapshot is damaged or of a newer format.
func (l *Ledger) Restore(r io.Reader) error {
	return l.replace(func(f *os.File, db *sql.DB) error {
		size, err := io.Copy(f, r)
		if err != nil {
			return err
		}
		if err := checkFormat(db); err != nil {
			return err
		}
		if err := checkSize(db, size); err != nil {
			return err
		}
		if err := checkIntegrity(context.Background(), db); err != nil {
			return err
		}
		return runSteps(db, checkLevel, addTables)
	})
}

// Reset empties the ledger.
func (l *Ledger) Reset() error {
	return l.replace(func(_ *os.File, db *sql.DB) error { return create(db) })
}

// replace makes the ledger a copy of a scratch database, which fill fills.
func (l *Ledger) replace(fill func(*os.File, *sql.DB) error) error {
	if err := l.copyFromScratch(fill); err != nil {
		return err
	}
	// Raft may now drop the log entries that lead to this state, so the state must be on disk.
	// The scratch database is gone, which leaves room for that.
	if _, err := l.writer.ExecContext(context.Background(), "PRAGMA wal_checkpoint(TRUNCATE)"); err != nil {
		return fmt.Errorf("%s: %w", l.path, err)
	}
	return l.reload(l.writer)
}

func (l *Ledger) copyFromScratch(fill func(*os.File, *sql.DB) error) error {
	f, err := scratch(l.path)
	if err != nil {
		return err
	}
	defer removeFiles(f.Name())
	defer f.Close()
	from := connect(f.Name(), "_synchronous=OFF", 1)
	defer from.Close()
	if err := fill(f, from); err != nil {
		return fmt.Errorf("reading a copy of the queue: %w", err)
	}
	conn, err := from.Conn(context.Background())
	if err != nil {
		return err
	}
	defer conn.Close()
	l.stopCheck() // every page is about to be replaced, and a reader would hold up the checkpoint
	l.pendingPaths = nil
	if err := copyPages(l.writer, conn); err != nil {
		return fmt.Errorf("%s: %w", l.path, err)
	}
	return nil
}

func copyPages(to *sql.DB, from *sql.Conn) error {
	conn, err := to.Conn(context.Background())
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Raw(func(dst any) error {
		return from.Raw(func(src any) error {
			b, err := dst.(*sqlite3.SQLiteConn).Backup("main", src.(*sqlite3.SQLiteConn), "main")
			if err != nil {
				return err
			}
			done, err := b.Step(-1)
			if err == nil && !done {
				err = errors.New("the database is locked")
			}
			return errors.Join(err, b.Finish())
		})
	})
}

func scratch(path string) (*os.File, error) {
	return os.CreateTemp(filepath.Dir(path), filepath.Base(path)+scratchInfix)
}

// removeScratch removes what a crash left of snapshots.
func removeScratch(path string) {
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), filepath.Base(path)+scratchInfix) {
			_ = os.Remove(filepath.Join(filepath.Dir(path), e.Name()))
		}
	}
}

// removeFiles removes a database with its side files. If that fails, opening it
// again will say so.
func removeFiles(path string) {
	for _, suffix := range []string{"-wal", "-shm", "-journal", ""} {
		_ = os.Remove(path + suffix)
	}
}
