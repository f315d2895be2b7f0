package steward

import (
	"context"
	"slices"

	"gridms/mover/disk"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// sweep removes the temporary files that no job owns. A job removes its own, but cannot find
// them if their directory has been moved meanwhile. Files with the attempt number 0 may be the only
// good copy of a file, and are never removed.
func (w *walk) sweep(ctx context.Context, temps []disk.TempFile) {
	// An attempt is in the ledger before it creates its file. So after a Sync, the replica knows
	// the owner of every file in this batch, and no file's age needs to be judged.
	if len(temps) == 0 || w.cfg.Queue.Sync(ctx) != nil {
		return
	}
	var ownerless, leftBehind []disk.TempFile
	if w.cfg.Queue.Read(func(v *ledger.View) {
		for _, t := range temps {
			switch j, known := v.Job(t.Attempt.Job); {
			case t.Attempt.N == 0: // never swept: a spare, or a source that a pool on this same disk has set aside
				if !known || j.Settled() {
					leftBehind = append(leftBehind, t)
				}
			case !known || !owns(&j, t.Attempt.N):
				ownerless = append(ownerless, t)
			}
		}
	}) != nil {
		return
	}
	for _, t := range leftBehind {
		if w.cfg.Disk.IsSpare(t) {
			w.cfg.Log.Warn("verify --from-tape has left a spare copy, which may be the only good copy of a file in its directory", "path", t.Path())
		}
	}
	for _, t := range ownerless {
		if ctx.Err() != nil {
			return
		}
		if err := w.cfg.Disk.Sweep(t); err != nil {
			w.lap.passOver(err)
		} else {
			w.cfg.Log.Info("swept a temporary file that no job owns", "path", t.Path())
		}
	}
}

// owns reports whether j may yet write, resume or clear the temporary file of its
// attempt n. j.TempFiles also lists the attempt that holds a checkpoint.
func owns(j *job.Job, n int) bool {
	return j.Active && n == j.Attempts || slices.Contains(j.TempFiles, n)
}
