package mover

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"

	"gridms/checksum"
	"gridms/mover/disk"
	"gridms/mover/fes"
	"gridms/mover/tape"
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
	if err := a.fence(dest.fence(ctx)); err != nil {
		return job.Result{}, err
	}
	f, err := a.openOnline(ctx)
	if errors.Is(err, tape.ErrOffline) && j.MayRestoreWithoutRecall() {
		return a.findRestoredOffline(ctx, dest)
	}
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

// push copies f to a temporary file on the FES node, checks it, and renames it to dest. old
// describes the file to be replaced, or is nil. push never resumes: verifying a partial copy
// would take as long as sending it again.
func (a *attempt) push(ctx context.Context, f *disk.File, dest *remote, old *fes.Info) (result job.Result, err error) {
	temp := dest.temp(a.job.Attempt())
	a.noteTempFile()
	renamed := false
	defer func() {
		// Remove the temporary file even if the job was cancelled.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace/2)
		defer cancel()
		if renamed || temp.remove(ctx) == nil {
			a.forgetTempFile()
		}
	}()
	hasher := a.hasher(f.Record)
	if err := a.send(ctx, f, temp, hasher); err != nil {
		return result, err
	}
	if result, err = a.judge(ctx, f, hasher.Set()); err != nil {
		return result, err
	}
	written, err := temp.stat(ctx)
	if err != nil || written.Size != f.Size {
		return result, job.Errorf(job.ErrFailed, "%s does not hold the %d bytes that were sent: %v", temp, f.Size, cmp.Or(err, io.ErrShortWrite))
	}
	if a.job.Preserve {
		written, err = copyAttrs(ctx, f, temp, written)
	} else {
		err = narrowMode(ctx, temp, written.Mode, f.Mode.Perm())
	}
	if err != nil {
		return result, err
	}

	result.Remote = a.describeRestored(dest, written, hasher.Set())
	if err := a.permit(ctx, result); err != nil {
		return result, err
	}
	if err := a.step("restore.rename"); err != nil {
		return result, err
	}
	replace := a.job.Replace
	if old != nil && !replace { // dest was empty, but may have been written during the copy
		now, err := dest.stat(ctx)
		replace = err == nil && now.Size == 0
	}
	err = temp.rename(ctx, dest, replace)
	renamed = err == nil
	return result, err
}

// describeRestored returns what is recorded about dest, which has the stat info and the checksums content.
// A later restore that keeps mtimes could leave other bytes under the same size and mtime. So dest always
// counts as fresh, which makes a repeated request read it.
func (a *attempt) describeRestored(dest *remote, info fes.Info, content checksum.Set) job.Source {
	restored := a.describe(dest, info)
	restored.CRC32C, restored.Fresh = *content.CRC32C, true
	return restored
}

// narrowMode removes from temp, whose mode is has, the permissions that the mode archived lacks.
func narrowMode(ctx context.Context, temp *remote, has, archived fs.FileMode) error {
	const othersRead = 0o004
	switch {
	case has == 0 && archived&othersRead == 0:
		return job.Errorf(job.ErrImpossible, "%s does not tell the modes of files, so a private file might not stay private there; upgrade its gridms", temp.node)
	case has&^archived == 0:
		return nil
	}
	return temp.chmod(ctx, has&archived)
}

// send copies f to temp and to hasher. The node fsyncs after each stretch, so the last fsync is short.
func (a *attempt) send(ctx context.Context, f *disk.File, temp *remote, hasher *checksum.Hasher) error {
	mode := f.Mode.Perm() | 0o600 // each stretch reopens the file; narrowMode takes the extra bits away
	var start landmark
	seen := io.MultiWriter(hasher, &start)
	err := a.inStretches(0, f.Size, func(from, to int64) error {
		return temp.write(ctx, from, to, mode, io.TeeReader(io.NewSectionReader(f, from, to-from), seen))
	}, func() error { return nil })
	if err == nil && f.Size > minLandmarked {
		err = start.check(ctx, temp)
	}
	if errors.Is(err, job.ErrNotFound) { // that code is final, and would be taken for a missing archived file
		return job.Errorf(job.ErrFailed, "another program has removed %s during the copy", temp)
	}
	return err
}
