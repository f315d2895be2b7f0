package steward

import (
	"context"
	"slices"
	"time"

	"gridms/etc"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

const (
	// A listing submits its first batch at firstBatch names, so that the copying starts early, and later
	// ones at queue.Chunk names. A slow listing submits what it has every batchTime.
	firstBatch = 100
	batchTime  = time.Second

	// roomPause is how often a listing looks for room in a full queue.
	roomPause = 50 * time.Millisecond
)

// list lists the tree, and submits the members a batch at a time.
func (r *pass) list(ctx context.Context) error {
	var batch []ledger.TreeEntry
	full, began := firstBatch, time.Now()
	err := r.work.list(ctx, func(e ledger.TreeEntry) error {
		if batch = append(batch, e); len(batch) < full && time.Since(began) < batchTime {
			return nil
		}
		err := r.submit(ctx, batch)
		batch, full, began = batch[:0], queue.Chunk, time.Now()
		return err
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	return r.submit(ctx, batch)
}

// submit adds the new entries of batch to the tree job. It waits for room if the queue is full.
func (r *pass) submit(ctx context.Context, batch []ledger.TreeEntry) error {
	// Known directories stay in the batch, because prepare must make them writable again.
	if err := r.cfg.Queue.Read(func(v *ledger.View) {
		batch = slices.DeleteFunc(batch, func(e ledger.TreeEntry) bool {
			return e.Kind == ledger.FileEntry && !v.IsNewEntry(r.tree.ID, e)
		})
	}); err != nil {
		return err
	}
	for len(batch) > 0 {
		n, err := r.awaitRoom(ctx, batch)
		if err != nil {
			return err
		}
		if err := r.step("tree.list"); err != nil {
			return err
		}
		if err := r.work.prepare(ctx, batch[:n]); err != nil {
			return err
		}
		if err := r.report(ctx, ledger.TreeReport{Entries: batch[:n]}); err != nil {
			return err
		}
		if err := r.step("tree.listed"); err != nil {
			return err
		}
		batch = batch[n:]
	}
	return nil
}

// awaitRoom waits until the limits on queued jobs allow the first entries of batch, and returns how many.
func (r *pass) awaitRoom(ctx context.Context, batch []ledger.TreeEntry) (int, error) {
	for told := false; ; told = true {
		for n := len(batch); n > 0; n /= 2 {
			if r.cfg.Queue.Admit(r.lanesOf(batch[:n])) == nil {
				return n, nil
			}
		}
		// A tree with no unfinished member may always add one. Tree jobs count against the limits too, so
		// otherwise they could fill the queue and wait for ever.
		if now, err := r.cfg.Queue.Job(r.tree.ID); err != nil || now.Tree.Pending() == 0 {
			return 1, err
		}
		if !told {
			if err := r.report(ctx, ledger.TreeReport{NoRoom: true}); err != nil {
				return 0, err
			}
		}
		if !etc.Sleep(ctx, roomPause) {
			return 0, ctx.Err()
		}
	}
}

// lanesOf counts the members that entries would get, by lane.
func (r *pass) lanesOf(entries []ledger.TreeEntry) map[job.Lane]int {
	lanes := map[job.Lane]int{}
	for _, e := range entries {
		if e.Kind == ledger.FileEntry {
			member := job.Job{Request: r.tree.Member(e.Path), State: job.Queued}
			lanes[member.Lane()]++
		}
	}
	return lanes
}
