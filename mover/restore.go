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
	if err := a.fence(func(earlier job.Attempt) error { return dest.temp(earlier).remove(ctx) }); err != nil {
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
		if err == nil || temp.remove(ctx) == nil {
			a.tidied()
		}
	}()
	var s sums
	if err := temp.write(ctx, f.Size, io.TeeReader(io.NewSectionReader(f, 0, f.Size), &s)); err != nil {
		return result, err
	}
	if err := a.checkArchived(ctx, f, s.adler.Sum()); err != nil {
		return result, err
	}
	written, err := temp.stat(ctx)
	if err != nil || written.Size != f.Size {
		return result, job.Errorf(job.ErrFailed, "%s does not hold the %d bytes that were sent: %v", temp, f.Size, cmp.Or(err, io.ErrShortWrite))
	}

	result = delivered(f, &s, dest, written)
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
	if err := a.checkArchived(ctx, f, s.adler.Sum()); err != nil {
		return result, err
	}
	// Whoever wrote the file may have died before its fsyncs.
	if err := dest.sync(ctx); err != nil {
		return result, err
	}
	if now, err := dest.stat(ctx); err != nil || !sameFile(old, now) {
		return result, job.Errorf(job.ErrFailed, "%s changed while it was compared", dest)
	}
	result = delivered(f, s, dest, old)
	return result, a.permit(ctx, result)
}

func delivered(f *disk.File, s *sums, dest *remote, info fes.Info) job.Result {
	there := describe(dest, info)
	there.CRC32C = uint32(s.crc)
	return job.Result{Size: f.Size, Sum: s.adler.Sum(), ModTime: f.ModTime, Remote: there}
}
