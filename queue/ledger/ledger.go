// Package ledger is the queue's state machine: a SQLite file that changes only
// by applying commands, in order. The effect of a command depends on nothing
// but the command and the file, so replicas that apply the same log are equal.
package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"gridms/queue/job"
)

// A Ledger is one replica. Apply, Restore and Reset belong to one goroutine;
// everything else may be called at any time.
type Ledger struct {
	path         string
	file         *os.File // open as long as SQLite is, since closing it would drop SQLite's locks
	log          *slog.Logger
	writer       *sql.DB
	readers      readers
	lock         *os.File
	finished     func([]job.Job)
	pendingPaths *pendingPaths        // nil unless it is known to match the file
	site         atomic.Pointer[Site] // as of the last entry applied
	census       Census

	integrity context.Context // see IntegrityContext
	fail      context.CancelCauseFunc
	checking  atomic.Bool // while the file is checked in the background
	stopCheck func()      // ends that check, and waits for it

	mu      sync.Mutex
	changed chan struct{}
	watches map[job.ID][]*Watch
}

// Open opens the ledger at path, and locks it. A missing or damaged file is replaced by an empty one,
// which the log then fills. If finished is not nil, Apply calls it with the jobs that have just finished.
func Open(path string, log *slog.Logger, finished func([]job.Job)) (*Ledger, error) {
	return lockAndOpen(path, log, finished, math.MaxInt64)
}

// OpenQuickly is like Open, but checks a large file for damage while that is in use. The caller must watch IntegrityContext.
func OpenQuickly(path string, log *slog.Logger, finished func([]job.Job)) (*Ledger, error) {
	if _, err := os.Stat(path + suspectSuffix); err == nil {
		return Open(path, log, finished)
	}
	return lockAndOpen(path, log, finished, maxCheckedFirst)
}

func lockAndOpen(path string, log *slog.Logger, finished func([]job.Job), checkFirst int64) (*Ledger, error) {
	lock, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("%s is in use by another gridmsd: %w", filepath.Dir(path), err), lock.Close())
	}
	removeScratch(path)
	l, err := open(path, log, checkFirst)
	if errors.Is(err, errDamaged) {
		log.Error("rebuilding the queue's SQLite file from the Raft log", "cause", err)
		removeFiles(path)
		l, err = open(path, log, checkFirst)
	}
	if err != nil {
		return nil, errors.Join(err, unlock(lock))
	}
	_ = os.Remove(path + suspectSuffix) // if it stays, the next start is only slower
	l.lock, l.finished = lock, finished
	return l, nil
}

// unlock unlocks and closes the lock file. Closing alone is not enough: a child process
// that is just being started shares the lock until its exec.
func unlock(lock *os.File) error {
	return errors.Join(unix.Flock(int(lock.Fd()), unix.LOCK_UN), lock.Close())
}

func open(path string, log *slog.Logger, checkFirst int64) (*Ledger, error) {
	// SQLite would let everyone read the file, and it names every user's paths.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	l := &Ledger{path: path, file: file, log: log, stopCheck: func() {}, changed: make(chan struct{}), watches: map[job.ID][]*Watch{}}
	l.integrity, l.fail = context.WithCancelCause(context.Background())
	// The Raft log carries durability. Without an fsync for each commit, a power
	// cut leaves this file whole but stale, and the log brings it up to date.
	l.writer = connect(path, "_journal_mode=WAL&_synchronous=NORMAL&_cache_size=-32768", 1)
	l.readers = connectReaders(path)
	if err := l.prepare(checkFirst); err != nil {
		_ = l.Close()
		return nil, fmt.Errorf("%s: %w", path, damaged(err))
	}
	return l, nil
}

// prepare makes the file ready for use. It checks the file's integrity first, unless the file is larger than checkFirst bytes.
func (l *Ledger) prepare(checkFirst int64) error {
	if err := runSteps(l.writer, tune, create, checkFormat); err != nil {
		return err
	}
	load := func() error { return runSteps(l.writer, checkLevel, addTables, l.reload) }
	if info, err := l.file.Stat(); err == nil && info.Size() > checkFirst && load() == nil {
		l.checkInBackground()
		return nil
	}
	// A large file that cannot be loaded comes here too, since the cause may be damage.
	if err := l.checkFile(context.Background()); err != nil {
		return err
	}
	return load()
}

// tune makes checkpoints rare, so that a page that changes often is copied from the write-ahead
// log only once. That log grows while a snapshot or a check reads the file, and is cut back to
// 128 MiB afterwards. tune also keeps SQLite's temporary data in memory.
func tune(db *sql.DB) error {
	_, err := db.ExecContext(context.Background(),
		"PRAGMA wal_autocheckpoint = 16384; PRAGMA journal_size_limit = 134217728; PRAGMA temp_store = MEMORY")
	return err
}

func connect(path, options string, conns int) *sql.DB {
	u := url.URL{Path: path}
	// Open fails only for a driver that is not linked in.
	db, _ := sql.Open("sqlite3", "file:"+u.EscapedPath()+"?_busy_timeout=10000&_mutex=no&_stmt_cache_size=80&"+options)
	db.SetMaxOpenConns(conns)
	db.SetMaxIdleConns(conns)
	return db
}

// reload rereads the cached state and wakes every waiter, after the whole file may have changed.
func (l *Ledger) reload(db *sql.DB) error {
	var rows censusRows
	if err := transact(db, "BEGIN", func(v *View) { rows = readCensus(v) }); err != nil {
		return err
	}
	l.census.replace(rows)
	l.site.Store(rows.site)
	l.announce(maps.Keys(l.watches))
	return nil
}

// Close closes the file.
func (l *Ledger) Close() error {
	l.stopCheck()
	err := errors.Join(l.readers.close(), l.writer.Close())
	_ = l.file.Close() // it was only read
	if l.lock != nil {
		_ = unlock(l.lock)
	}
	return err
}

// Applied returns the index of the last entry applied.
func (l *Ledger) Applied() uint64 { return l.site.Load().Applied }

// Level returns the highest level among the entries applied.
func (l *Ledger) Level() int { return max(BaseLevel, l.site.Load().Level) }

// An Entry is an encoded command and its place in the log. It is the same type as
// cluster.Entry, so that neither package has to import the other.
type Entry = struct {
	Index uint64
	Data  []byte
}

// Apply applies entries in one transaction and returns the encoded reply to
// each. After an error nothing has changed.
func (l *Ledger) Apply(entries []Entry) ([][]byte, error) {
	if err := context.Cause(l.integrity); err != nil {
		return nil, err
	}
	replies := make([][]byte, 0, len(entries))
	var t *tx
	err := transact(l.writer, "BEGIN IMMEDIATE", func(v *View) {
		v.pendingPaths, l.pendingPaths = l.pendingPaths, nil
		t = begin(v, &l.census)
		for _, entry := range entries {
			replies = append(replies, t.run(entry))
		}
		t.flush()
		t.changes.readHeads(v)
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", l.path, err)
	}
	l.pendingPaths = t.pendingPaths
	site := new(t.site)
	l.census.update(site, &t.changes)
	l.site.Store(site)
	if l.finished != nil && len(t.finished) > 0 {
		l.finished(t.finished)
	}
	l.announce(slices.Values(t.settled))
	return replies, nil
}
