package mover

import (
	"cmp"
	"context"
	"errors"
	"io"

	"gridms/mover/disk"
	"gridms/mover/fes"
	"gridms/queue/job"
)

// restore pushes an archived file to its FES node.
func (a *attempt) restore(ctx context.Context) (job.Result, error) {
	j := &a.job
	dest, err := a.dial(ctx, j, &a.meter)
	if err != nil {
		return job.Result{}, err
	}
	defer dest.close()
	if err := a.fenceUnsaved(dest.fence(ctx)); err != nil {
		return job.Result{}, err
	}
	f, err := a.openOnline(ctx)
	if err != nil {
		return job.Result{}, err
	}
	defer f.Close()

	switch old, err := dest.stat(ctx); {
	case errors.Is(err, job.ErrNotFound):
		return a.push(ctx, f, dest, nil)
	case err != nil:
		return job.Result{}, err
	case old.Size == 0 || j.Replace:
		return a.push(ctx, f, dest, &old)
	default:
		return a.findRestored(ctx, f, dest, old)
	}
}

// push copies f to a temporary file, checks it, and renames it to dest, over old
// if there is one.
func (a *attempt) push(ctx context.Context, f *disk.File, dest *remote, old *fes.Info) (result job.Result, err error) {
	temp := dest.temp(a.job.Attempt())
	a.littering()
	renamed := false
	defer func() {
		// Also after a cancel: the node should be left as it was found.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace/2)
		defer cancel()
		if renamed || !a.suspends(err) && temp.remove(ctx) == nil {
			a.tidied()
		}
	}()
	s, err := a.resumeRemote(ctx, f, dest)
	if err != nil {
		return result, err
	}
	if err := a.send(ctx, f, temp, s); err != nil {
		return result, err
	}
	if err := a.checkArchived(ctx, f, s.sum()); err != nil {
		return result, err
	}
	written, err := temp.glance(ctx)
	if err != nil || written.Size != f.Size {
		return result, job.Errorf(job.ErrFailed, "%s does not hold the %d bytes that were sent: %v", temp, f.Size, cmp.Or(err, io.ErrShortWrite))
	}

	result = delivered(f, s, dest, written)
	if err := a.permit(ctx, result); err != nil {
		return result, err
	}
	if err := a.step("restore.rename"); err != nil {
		return result, err
	}
	replace := a.job.Replace
	if old != nil && !replace { // the copy took time, in which it may have been filled
		now, err := dest.stat(ctx)
		replace = err == nil && now.Size == 0
	}
	err = temp.rename(ctx, dest, replace)
	renamed = err == nil
	return result, err
}

// send copies what s has not yet seen of f. The node fsyncs each stretch.
func (a *attempt) send(ctx context.Context, f *disk.File, temp *remote, s *sums) error {
	return a.inStretches(s.size, f.Size, func(from, to int64) error {
		return temp.write(ctx, from, to, io.TeeReader(a.whileLeased(io.NewSectionReader(f, from, to-from)), s))
	}, func() error {
		if a.unlessReleased(ctx, f, nil) != nil {
			return nil //nolint:nilerr // these bytes are in doubt, and the final check will judge them
		}
		return a.checkpoint(ctx, job.Checkpoint{Size: f.Size, ModTime: f.ModTime}, s)
	})
}

// findRestored succeeds if the file that bears the name is f's equal.
func (a *attempt) findRestored(ctx context.Context, f *disk.File, dest *remote, old fes.Info) (result job.Result, err error) {
	var s *sums
	if err = errDiffers; old.Size == f.Size {
		s, err = dest.compare(ctx, f)
	}
	if errors.Is(err, errDiffers) {
		err = a.unlessReleased(ctx, f, job.Errorf(job.ErrConflict, "%s holds other content than %s; use --replace to overwrite it", dest, a.job.Path))
	}
	if err != nil {
		return result, err
	}
	if err := a.checkArchived(ctx, f, s.sum()); err != nil {
		return result, err
	}
	// Whoever wrote the file may have died before its fsyncs.
	if err := dest.sync(ctx); err != nil {
		return result, err
	}
	if now, err := dest.stat(ctx); err != nil || !sameFile(old, now) {
		return result, job.Errorf(job.ErrFailed, "%s changed while it was compared", dest)
	}
	if err := a.fence(dest.fence(ctx)); err != nil {
		return result, err
	}
	result = delivered(f, s, dest, old)
	return result, a.permit(ctx, result)
}

func delivered(f *disk.File, s *sums, dest *remote, info fes.Info) job.Result {
	there := describe(dest, info)
	there.CRC32C = s.crc
	return job.Result{Size: f.Size, Sum: s.sum(), ModTime: f.ModTime, Remote: there}
}
