package queue

import (
	"context"
	"time"

	"gridms/queue/ledger"
)

// If a new cluster finds that its shared disk was in use, every DM has lost its state. Clients may
// still wait for jobs of the lost queue, so the cluster goes on as a recovered one, which repeats
// none of their ids.

// lossMemory is how long Status shows that the queue was lost.
const lossMemory = time.Hour

// afterLoss returns the entries that must come first in the log if the loss was evident when this DM
// started, and otherwise none.
func (q *Queue) afterLoss() ([][]byte, error) {
	if !q.diskWasInUse || q.ledger.Applied() != 0 {
		return nil, nil
	}
	q.logLoss()
	entry, err := ledger.Encode(&ledger.Recovered{}, ledger.BaseLevel, q.wall())
	return [][]byte{entry}, err
}

// NoteLoss records a loss that shows only now, because the shared disk was absent when the cluster
// formed. Only the leader may call it, and only before the ledger has the disk as marked.
func (q *Queue) NoteLoss(ctx context.Context) error {
	q.logLoss()
	return q.ProposeAsLeader(ctx, &ledger.Recovered{}, nil)
}

func (q *Queue) logLoss() {
	q.log.Error("the queue was lost: the shared disk was in use, but no DM has a queue, so this one starts empty; " +
		"if the state directories are only unmounted, or there is a backup, stop every DM and see \"Lose the quorum\" in the manual")
}
