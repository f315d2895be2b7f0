package ledger

import (
	"context"
	"database/sql"
	"sync"
	"time"
)

const (
	writeBackPages = 1024
	writeBackPause = 50 * time.Millisecond
)

// A writeBack copies the write-ahead log into the file while Apply goes on.
// Otherwise Apply would do that when the log is long, and wait for the fsyncs.
type writeBack struct {
	db            *sql.DB
	checkpointing sync.Mutex // SQLite refuses a second checkpoint at the same time
	stop          context.CancelFunc
	done          sync.WaitGroup
}

func (w *writeBack) start(l *Ledger) {
	var ctx context.Context
	ctx, w.stop = context.WithCancel(context.Background())
	w.db = connect(l.path, "_synchronous=NORMAL", 1)
	w.done.Go(func() {
		for ctx.Err() == nil {
			changed := l.Changed()
			w.catchUp()
			select {
			case <-changed:
			case <-ctx.Done():
			}
			select {
			case <-time.After(writeBackPause):
			case <-ctx.Done():
			}
		}
	})
}

// catchUp ignores failure, after which the log still has every page.
func (w *writeBack) catchUp() {
	w.checkpointing.Lock()
	defer w.checkpointing.Unlock()
	var busy, pages, copied int
	if w.db.QueryRowContext(context.Background(), "PRAGMA wal_checkpoint(NOOP)").Scan(&busy, &pages, &copied) == nil && pages-copied >= writeBackPages {
		_, _ = w.db.ExecContext(context.Background(), "PRAGMA wal_checkpoint(PASSIVE)")
	}
}

func (w *writeBack) close() error {
	if w.db == nil {
		return nil
	}
	w.stop()
	w.done.Wait()
	return w.db.Close()
}
