package mover

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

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
	defer func() {
		// Also after a cancel: the node should be left as it was found.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace/2)
		defer cancel()
		if err == nil || !a.suspends(err) && temp.remove(ctx) == nil {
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
	written, err := temp.stat(ctx)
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
	return result, temp.rename(ctx, dest, replace)
}

// send copies what s has not yet seen of f. The node fsyncs at the end of each
// stretch, which makes that a checkpoint.
func (a *attempt) send(ctx context.Context, f *disk.File, temp *remote, s *sums) error {
	for stretch := int64(minStretch); ; {
		began, from, to := time.Now(), s.size, min(s.size+stretch, f.Size)
		data := io.TeeReader(a.whileLeased(io.NewSectionReader(f, from, to-from)), s)
		if err := temp.write(ctx, from, to, data); err != nil || to == f.Size {
			return err
		}
		interval := a.cfg.Queue.Settings().Jobs.Checkpoint.D()
		stretch = max(minStretch, int64(float64(stretch)*min(1e3, interval.Seconds()/time.Since(began).Seconds())))
		if a.checkpointDue() && a.unlessReleased(ctx, f, nil) == nil {
			if err := a.checkpoint(ctx, job.Checkpoint{Size: f.Size, ModTime: f.ModTime}, s); err != nil {
				return err
			}
		}
	}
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
