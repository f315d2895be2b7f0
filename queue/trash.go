package queue

import (
	"context"
	"iter"

	"gridms/queue/job"
	"gridms/queue/ledger"
)

// KeepsRemovalIDs reports whether every DM is new enough to keep job.Terms.Removal.
func (q *Queue) KeepsRemovalIDs() (bool, error) {
	withID := job.Request{Terms: job.Terms{Removal: "any"}}
	return q.AllKnow(&ledger.Submit{Requests: []job.Request{withID}})
}

// NotePurged takes purged entries off the size of the trash. sizes yields the path and the bytes of each entry.
func (q *Queue) NotePurged(ctx context.Context, sizes iter.Seq2[string, int64]) error {
	var groups ledger.Groups
	if err := q.Read(func(v *ledger.View) { groups = v.Groups() }); err != nil {
		return err
	}
	purged := &ledger.TrashPurged{Groups: map[string]ledger.Amount{}}
	for path, size := range sizes {
		groups.AddFile(purged.Groups, path, size)
	}
	return q.Propose(ctx, purged, nil)
}
