package mover

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"gridms/mover/disk"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// minStretch is the fewest bytes copied between two checkpoints. Smaller files get no checkpoint.
const minStretch = 16 << 20

// maxGrowth limits each stretch to this multiple of the one before, so that a fast start
// cannot delay the first checkpoint for long.
const maxGrowth = 16

// fenceUnsaved is like fence, but keeps the temporary file of the job's checkpoint. That is
// safe: the attempt that wrote it never got the right to publish, and can no longer get it.
func (a *attempt) fenceUnsaved(remove func(job.Attempt) error) error {
	if c := a.job.Checkpoint; c != nil {
		a.tempFiles = slices.DeleteFunc(a.tempFiles, func(n int) bool { return n == c.Attempt })
		defer func() { a.tempFiles = append(a.tempFiles, c.Attempt) }()
	}
	return a.fence(remove)
}

// checkpoint fsyncs up, and records its size and checksums in the ledger.
func (a *attempt) checkpoint(ctx context.Context, up *disk.Upload, c job.Checkpoint) error {
	defer a.meter.during(syncing)()
	if err := up.Checkpoint(); err != nil {
		return err
	}
	written, err := up.Checksums()
	if err != nil {
		return err
	}
	c.Attempt, c.Offset, c.Sum, c.CRC32C = a.job.Attempts, written.Size, written.Adler32, *written.CRC32C
	if err := a.ask(ctx, &ledger.Checkpoint{Job: a.job.ID, Checkpoint: c}); err != nil {
		return err
	}
	a.saved, a.savedAt = true, time.Now()
	a.resuming.Store(false)
	return nil
}

// inStretches copies the bytes [from, size) by calls of copyRange that each take about
// queue.checkpoint, and calls save between them. It cannot save during a call, since a
// transport confirms only at the end of the call that the bytes arrived intact.
func (a *attempt) inStretches(from, size int64, copyRange func(from, to int64) error, save func() error) error {
	for stretch := int64(minStretch); ; {
		began, to := time.Now(), from+min(stretch, size-from)
		if err := copyRange(from, to); err != nil || to == size {
			return err
		}
		if err := a.step("copy.stretch"); err != nil {
			return err
		}
		interval := a.cfg.Queue.Settings().Jobs.Checkpoint.D()
		growth := min(maxGrowth, interval.Seconds()/time.Since(began).Seconds())
		from, stretch = to, max(minStretch, int64(float64(stretch)*growth))
		if time.Since(a.savedAt) >= interval/2 {
			if err := save(); err != nil {
				return err
			}
		}
	}
}

// suspends reports whether an attempt that ends with err keeps its temporary file, to be resumed.
func (a *attempt) suspends(err error) bool {
	if a.ctx.Err() != nil {
		err = a.interruption()
	}
	return err != nil && a.saved && !job.AsError(err).Code.Final() && !errors.Is(err, errWithdrawn)
}

// resumeUpload reopens the upload at checkpoint c, and writes the bytes before c.Offset to seen.
func (a *attempt) resumeUpload(ctx context.Context, c job.Checkpoint, seen io.Writer) (*disk.Upload, error) {
	a.resuming.Store(true)
	if ctx.Err() != nil { // a stopped attempt must leave the partial copy to the next attempt
		return nil, ctx.Err()
	}
	up, err := a.cfg.Disk.Resume(a.job.Path, a.job.Attempt(), c, writerFunc(func(p []byte) (int, error) {
		a.meter.enter(onDisk) // each write is progress, so restart the stall timeout
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		return seen.Write(p)
	}))
	if errors.Is(err, job.ErrNotFound) {
		return nil, a.startOver()
	} else if err == nil {
		a.tempFiles = []int{a.job.Attempts}
	}
	return up, err
}

// startOver discards an unusable checkpoint, and returns an error that requeues the job. This
// attempt cannot copy from the start, since it has space reserved only for the rest of the file.
func (a *attempt) startOver() error {
	if err := a.fence(a.fenceDisk); err != nil {
		return err
	}
	return job.Errorf(job.ErrUnavailable, "%s must be copied from the start: its source has changed, or the partial copy is gone or damaged", a.job.Path)
}
