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

// minStretch is the least that is copied between two checkpoints. Smaller files
// have none.
const minStretch = 16 << 20

// maxGrowth keeps a burst at the start from putting off the first checkpoint for long.
const maxGrowth = 16

// resumable returns the job's checkpoint, if it is of a source of this size and mtime.
func (a *attempt) resumable(size int64, modTime time.Time) *job.Checkpoint {
	if c := a.job.Checkpoint; c != nil && c.Size == size && c.ModTime.Equal(modTime) {
		return c
	}
	return nil
}

// fenceUnsaved is fence, but leaves the checkpoint's file. That attempt was never
// allowed to publish, and no longer can be.
func (a *attempt) fenceUnsaved(remove func(job.Attempt) error) error {
	if c := a.job.Checkpoint; c != nil {
		a.litter = slices.DeleteFunc(a.litter, func(n int) bool { return n == c.Attempt })
		defer func() { a.litter = append(a.litter, c.Attempt) }()
	}
	return a.fence(remove)
}

// checkpoint records how much of this attempt's temporary file is durable.
func (a *attempt) checkpoint(ctx context.Context, c job.Checkpoint, s *sums) error {
	defer a.meter.enter(a.meter.enter(elsewhere))
	c.Attempt, c.Shared, c.Offset, c.Sum, c.CRC32C = a.job.Attempts, false, s.size, s.sum(), s.crc
	var accepted bool
	if err := a.cfg.Queue.Insist(ctx, &ledger.Checkpoint{Job: a.job.ID, Checkpoint: c}, &accepted); err != nil {
		return err
	}
	if !accepted {
		return errWithdrawn
	}
	a.saved, a.savedAt = true, time.Now()
	return nil
}

// inStretches copies the bytes [from, size) in stretches that take about the time
// between checkpoints, and calls save in between. A transport vouches for a
// stretch only at its end.
func (a *attempt) inStretches(from, size int64, copyRange func(from, to int64) error, save func() error) error {
	for stretch := int64(minStretch); ; {
		began, to := time.Now(), from+min(stretch, size-from)
		if err := copyRange(from, to); err != nil || to == size {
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

// suspends reports whether an attempt that ends with err should leave its
// temporary file for the next.
func (a *attempt) suspends(err error) bool {
	if a.ctx.Err() != nil {
		err = a.interruption()
	}
	return err != nil && a.saved && !job.AsError(err).Code.Final() && !errors.Is(err, errWithdrawn)
}

// resumeUpload goes on from the job's checkpoint. If that is of no use, the job
// must be queued again: it was given space for the rest of the file only.
func (a *attempt) resumeUpload(ctx context.Context, c *job.Checkpoint) (*disk.Upload, error) {
	err := error(job.ErrNotFound)
	if c != nil {
		var up *disk.Upload
		up, err = a.cfg.Disk.Resume(a.job.Path, a.job.Attempt(), *c, func() error {
			a.meter.enter(onDisk)
			return ctx.Err()
		})
		if err == nil {
			a.litter = []int{a.job.Attempts}
			return up, nil
		}
	}
	if !errors.Is(err, job.ErrNotFound) {
		return nil, err
	}
	if err := a.fence(a.fenceDisk); err != nil {
		return nil, err
	}
	return nil, job.Errorf(job.ErrUnavailable, "%s must be copied from the start: its source has changed, or the partial copy is gone", a.job.Path)
}

// resumeRemote takes over the temporary file of the job's checkpoint, and returns
// the sums of what it holds. If that is of no use, it removes it.
func (a *attempt) resumeRemote(ctx context.Context, f *disk.File, dest *remote) (*sums, error) {
	if a.job.Checkpoint == nil {
		return new(sums), nil
	}
	old := dest.temp(job.Attempt{Job: a.job.ID, N: a.job.Checkpoint.Attempt})
	info, err := old.stat(ctx)
	if err != nil && !errors.Is(err, job.ErrNotFound) {
		return nil, err
	}
	c := a.resumable(f.Size, f.ModTime)
	if c == nil || info.Size < c.Offset {
		return new(sums), old.remove(ctx)
	}
	if err := old.rename(ctx, dest.temp(a.job.Attempt()), false); err != nil {
		return nil, job.Errorf(job.ErrFailed, "cannot go on with the partial copy: %v", err)
	}
	a.litter = []int{a.job.Attempts}
	s := &sums{c.Offset, c.Sum, c.CRC32C}
	return s, a.checkpoint(ctx, *c, s)
}

// whileLeased passes on only what was read while the attempt surely had its job.
// A later attempt may have taken over the file on the FES node, which this one
// still has open. Whatever this one writes there is then what the other writes too.
func (a *attempt) whileLeased(r io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		n, err := r.Read(p)
		if a.checkLease(); a.ctx.Err() != nil {
			return 0, a.ctx.Err()
		}
		return n, err
	})
}
