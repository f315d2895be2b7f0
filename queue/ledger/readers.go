package ledger

import (
	"context"
	"database/sql"
	"errors"
	"runtime"
)

// readers are three separate pools of connections, so that no kind of reader waits for another kind.
type readers struct {
	general, scheduler, listings *sql.DB

	// listingTurns has a place for each connection of listings. A channel serves its
	// waiters in order of arrival, while sql.DB picks one at random.
	listingTurns chan struct{}
}

func connectReaders(path string) readers {
	// A listing spends its time in the transaction, decoding jobs. So listings get about half of the processors.
	listings := min(max(1, runtime.GOMAXPROCS(0)/2), 4)
	const readOnly = "_query_only=1"
	return readers{
		general:      connect(path, readOnly, 8),
		scheduler:    connect(path, readOnly, 3), // for a plan, the timers, and an explanation of a wait
		listings:     connect(path, readOnly, listings),
		listingTurns: make(chan struct{}, listings),
	}
}

func (r readers) close() error {
	return errors.Join(r.general.Close(), r.scheduler.Close(), r.listings.Close())
}

// Read calls f with one consistent view, and returns the first error that any of its queries
// met. After an error, discard what f read.
func (l *Ledger) Read(f func(*View)) error { return transact(l.readers.general, "BEGIN", f) }

// ReadForScheduler is like Read, on connections that are kept for the scheduler and the leader's timers.
func (l *Ledger) ReadForScheduler(f func(*View)) error {
	return transact(l.readers.scheduler, "BEGIN", f)
}

// ReadForListing is like Read, for one step of a listing that a client has asked for. It waits until the
// steps of other listings have had their turn, or until ctx ends. f must be short, and must not wait for the client.
func (l *Ledger) ReadForListing(ctx context.Context, f func(*View)) error {
	select {
	case l.readers.listingTurns <- struct{}{}:
		defer func() { <-l.readers.listingTurns }()
		return transact(l.readers.listings, "BEGIN", f)
	case <-ctx.Done():
		return ctx.Err()
	}
}
