package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
)

const (
	// maxCheckedFirst is the size in bytes of the largest file that OpenQuickly checks before it
	// returns. The check reads every page, and takes a few seconds for each GiB.
	maxCheckedFirst = 1 << 30

	// A file with this suffix makes the next OpenQuickly check the ledger first, whatever its size. It holds the cause.
	suspectSuffix = ".suspect"
)

// checkIntegrity fails if SQLite finds a fault in the structure of db.
func checkIntegrity(ctx context.Context, db *sql.DB) error {
	var verdict string
	if err := db.QueryRowContext(ctx, "PRAGMA quick_check(1)").Scan(&verdict); err != nil {
		return damaged(err)
	}
	if verdict != "ok" {
		return fmt.Errorf("%w: %s", errDamaged, verdict)
	}
	return nil
}

// checkSize fails unless a file of this size holds exactly the pages of db. SQLite reads the
// missing end of a last page as zeros, and checkIntegrity does not look into the rows there.
func checkSize(db *sql.DB, size int64) error {
	return transact(db, "BEGIN", func(v *View) {
		if want := one[int64](v, "PRAGMA page_count") * one[int64](v, "PRAGMA page_size"); size != want {
			v.fail(fmt.Errorf("%w: it has %d bytes, and should have %d", errDamaged, size, want))
		}
	})
}

// checkFile checks the integrity of the ledger's file, on a connection of its own.
func (l *Ledger) checkFile(ctx context.Context) error {
	// Reading the file in order fills the page cache, and makes the check several times faster on a cold disk.
	for ctx.Err() == nil {
		if _, err := io.CopyN(io.Discard, l.file, 16<<20); err != nil {
			break // if this is not the file's end, the check fails too
		}
	}
	db := connect(l.path, "_query_only=1", 1)
	return errors.Join(checkIntegrity(ctx, db), db.Close())
}

// checkInBackground runs checkFile until it ends or l.stopCheck is called.
func (l *Ledger) checkInBackground() {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	l.stopCheck = func() {
		cancel()
		<-done
	}
	l.checking.Store(true)
	go func() {
		defer close(done)
		defer l.checking.Store(false)
		err := l.checkFile(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			err = errors.Join(err, os.WriteFile(l.path+suspectSuffix, []byte(err.Error()), 0o600))
			l.fail(fmt.Errorf("%s: %w", l.path, err))
		} else {
			l.log.Info("the queue's SQLite file has passed its check")
		}
	}()
}

// IntegrityContext returns a context that ends, with the cause, if the check of a large file fails after OpenQuickly has
// returned. Apply and Snapshot fail from then on. If the file is damaged, the next Open replaces it.
func (l *Ledger) IntegrityContext() context.Context { return l.integrity }
