package queue

import (
	"time"

	"gridms/queue/ledger"
)

// lossMemory is how long Status shows that the queue was lost.
const lossMemory = time.Hour

// afterLoss returns the entries that must come first in the log of a new cluster whose shared disk was in
// use before, and otherwise none. Every DM has then lost its state, and clients may still wait for
// jobs of the lost queue. So the cluster begins as a recovered one, which repeats none of their ids.
func (q *Queue) afterLoss() ([][]byte, error) {
	if !q.diskWasInUse || q.ledger.Applied() != 0 {
		return nil, nil
	}
	q.log.Error("the queue was lost: the shared disk was in use, but no DM has a queue, so this one starts empty; " +
		"to bring back a backup, stop every DM, move the state directories away, and run gridmsd recover --from FILE")
	q.lost.Store(new(time.Now()))
	entry, err := ledger.Encode(&ledger.Recovered{}, ledger.BaseLevel, q.wall())
	return [][]byte{entry}, err
}

// recentlyLost reports whether this DM has begun an empty queue after a loss, within lossMemory.
func (q *Queue) recentlyLost() bool {
	at := q.lost.Load()
	return at != nil && time.Since(*at) < lossMemory
}
