package queue

import (
	"context"

	"gridms/queue/ledger"
)

type (
	// A Search selects jobs for a person to look at.
	Search = ledger.Search
	// Found is the result of a Search.
	Found = ledger.Found
)

// MaxSearched is the most jobs that a Search goes through.
const MaxSearched = ledger.MaxSearched

// Search finds jobs in this DM's replica, with a bounded amount of work.
func (q *Queue) Search(ctx context.Context, s Search) (Found, error) {
	found, err := q.ledger.Search(ctx, s)
	return found, listingError(ctx, err)
}

// LongestWaits is ledger.Census.LongestWaits, with the oldest job of each set.
func (q *Queue) LongestWaits(fes string, n int) (heads []LaneHead, err error) {
	waits := q.Census().LongestWaits(fes, n)
	err = q.Read(func(v *ledger.View) { heads = headsOf(v, waits) })
	return heads, err
}
