package mover

import (
	"context"
	"errors"
	"time"

	"gridms/checksum"
	"gridms/mover/fes"
	"gridms/queue/job"
)

// settle is how old an mtime must be before a change is sure to show in it. SFTP
// has whole seconds, and the rest allows for the clocks of DM and node to differ.
const settle = 5 * time.Second

// permitStore wins the right to publish, and looks at the source once more. Until
// that moment a repeat joins this job unchecked, and it may mean newer content.
func (a *attempt) permitStore(ctx context.Context, result job.Result, src *remote) error {
	if err := a.permit(ctx, result); err != nil || src == nil || a.job.WantSum != nil {
		return err
	}
	switch err := stillThere(ctx, src, &result, false); {
	case errors.Is(err, job.ErrConflict):
		return changedSource(src)
	case errors.Is(err, job.ErrNotFound):
		return nil // it was whole, and nothing has taken its place
	default:
		return err
	}
}

func changedSource(src *remote) error {
	return job.Errorf(job.ErrMismatch, "%s changed while it was read; nothing was archived", src)
}

// inspect looks at the source before it is read.
func (a *attempt) inspect(ctx context.Context, src *remote) (fes.Info, error) {
	info, err := src.glance(ctx)
	if want := a.job.WantSize; err == nil && want != nil && *want != info.Size {
		err = job.Errorf(job.ErrMismatch, "%s is %d bytes, expected %d; nothing was archived", src, info.Size, *want)
	}
	return info, err
}

// checkSource makes sure, after the source was read, that what was read is what
// the caller meant and what the source still holds.
func (a *attempt) checkSource(ctx context.Context, src *remote, before fes.Info, sum checksum.Adler32) error {
	if err := a.step("store.check"); err != nil {
		return err
	}
	want := a.job.WantSum
	if want != nil && *want != sum {
		return job.Errorf(job.ErrMismatch, "%s has Adler-32 %s, expected %s; nothing was archived", src, sum, *want)
	}
	if before.Size == 0 {
		return nil // the look was the whole reading
	}
	after, err := src.glance(ctx)
	if err == nil && (after.Size != before.Size || want == nil && !sameFile(before, after)) {
		err = changedSource(src)
	}
	return err
}

// describe notes how a source is as its reading begins.
func describe(src *remote, info fes.Info) job.Source {
	return job.Source{FES: src.node, Path: src.path, ModTime: info.ModTime.UTC(), Fresh: time.Since(info.ModTime) < settle}
}
