package steward

import (
	"context"
	"slices"

	"gridms/mover/disk"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// A sweeper removes the temporary files that no job owns. A job clears up after
// itself, but finds nothing if the directory has been moved meanwhile.
type sweeper struct{ *Steward }

func (s sweeper) visit(ctx context.Context, b *batch) {
	// An attempt is in the ledger before it makes its file. So a replica that is
	// current after the file was seen knows its owner, whatever any clock says.
	if len(b.Temps) == 0 || s.cfg.Queue.Sync(ctx) != nil {
		return
	}
	var ownerless []disk.TempFile
	if s.cfg.Queue.Read(func(v *ledger.View) {
		for _, t := range b.Temps {
			if t.Attempt.N == 0 {
				continue // a pool that shares this disk has a source set aside there
			}
			if j, known := v.Job(t.Attempt.Job); !known || !owns(&j, t.Attempt.N) {
				ownerless = append(ownerless, t)
			}
		}
	}) != nil {
		return
	}
	for _, t := range ownerless {
		if ctx.Err() != nil {
			return
		}
		if err := s.cfg.Disk.Sweep(t); err != nil {
			b.lap.passOver(err)
		} else {
			s.cfg.Log.Info("swept a temporary file that no job owns", "path", t.Path())
		}
	}
}

// owns reports whether j may yet write, resume or clear the temporary file of its
// attempt n. j.TempFiles also lists the attempt that holds a checkpoint.
func owns(j *job.Job, n int) bool {
	return j.Active && n == j.Attempts || slices.Contains(j.TempFiles, n)
}
