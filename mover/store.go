package mover

import (
	"cmp"
	"context"
	"errors"
	"io"

	"gridms/checksum"
	"gridms/mover/disk"
	"gridms/queue/job"
)

// store pulls a file from its FES node into the archive.
func (a *attempt) store(ctx context.Context) (job.Result, error) {
	j := &a.job
	if j.UntilTape && !a.cfg.Tape.HasTape() {
		return job.Result{}, job.Errorf(job.ErrImpossible, "%s: this site has no tape; leave out --until tape", j.Path)
	}
	if err := a.fenceUnsaved(a.fenceDisk); err != nil {
		return job.Result{}, err
	}
	src, err := a.dial(ctx, j, &a.meter)
	if err != nil {
		return job.Result{}, err
	}
	defer src.close()

	f, err := a.open(j.Path)
	switch {
	case err == nil:
	case errors.Is(err, job.ErrUsage):
		return job.Result{}, job.Errorf(job.ErrConflict, "%s is a directory or a device, not a file; name the file in full", j.Path)
	case !errors.Is(err, job.ErrNotFound):
		return job.Result{}, err
	case j.Present:
		return job.Result{}, job.Errorf(job.ErrUnavailable, "%s has gone since the job was queued, so it needs space after all", j.Path)
	default:
		return a.pull(ctx, src, disk.Info{})
	}
	result, err := a.findStored(ctx, src, f)
	if errors.Is(err, errDiffers) && f.Damaged() && !f.Unreadable {
		err = cmp.Or(a.markDamaged(ctx, f, f.DamageCause()), err)
	}
	_ = f.Close() // before replacing it: NFS would keep an open file under a .nfsXXXX name
	switch {
	case !errors.Is(err, errDiffers):
		return result, err
	case j.Replace:
		return a.pull(ctx, src, f.Info)
	case f.Damaged():
		return a.repair(ctx, src, f)
	}
	return result, job.Errorf(job.ErrConflict, "%s holds other content than %s; use --replace to move it to the trash", j.Path, src)
}

// repair replaces a damaged file, if the source is what its record describes.
func (a *attempt) repair(ctx context.Context, src *remote, f *disk.File) (job.Result, error) {
	switch {
	case f.Record == nil:
		return job.Result{}, job.Errorf(job.ErrConflict, "%s is damaged, and has no record to tell a good copy by; use --replace if %s is one", a.job.Path, src)
	case f.Record.Size != a.job.Bytes():
		return job.Result{}, noRepair(a.job.Path, src)
	case a.job.Present:
		return job.Result{}, job.Errorf(job.ErrUnavailable, "%s is damaged, and its repair needs space", a.job.Path)
	}
	return a.pull(ctx, src, f.Info)
}

func noRepair(path string, src *remote) error {
	return job.Errorf(job.ErrConflict, "%s is damaged, but %s is not the file that its record describes; use --replace to store it all the same", path, src)
}

// pull copies the source to a temporary file, checks it and publishes it. old
// describes the file that it replaces, if any. Without --replace that is a repair,
// and the source must match old's record.
func (a *attempt) pull(ctx context.Context, src *remote, old disk.Info) (job.Result, error) {
	repairs := old.Record != nil && !a.job.Replace
	before, err := a.inspect(ctx, src)
	if err != nil {
		return job.Result{}, err
	}
	if before.Size > a.job.Bytes() { // only a.job.Bytes() of space is reserved
		return job.Result{}, job.Errorf(job.ErrFailed, "%s has grown to %d bytes since the job was queued", src, before.Size)
	}
	if _, err := a.reserveQuota(ctx, 0, writing(a.job.Path, before.Size)); err != nil {
		return job.Result{}, err
	}
	source := a.describe(src, before)

	// The upload computes the other checksums as it writes.
	md5, seen := checksum.NewHasher(true), io.Discard
	if a.needsMD5(old.Record) {
		seen = md5
	}
	open := a.create
	if c := a.job.Checkpoint; c != nil {
		if c.Size != before.Size || !c.ModTime.Equal(before.ModTime) {
			return job.Result{}, a.startOver()
		}
		open = func() (*disk.Upload, error) { return a.resumeUpload(ctx, *c, seen) }
		source.Fresh = c.Fresh
	}
	return a.upload(open, func(up *disk.Upload) (job.Result, error) {
		point := job.Checkpoint{Size: before.Size, ModTime: source.ModTime, Fresh: source.Fresh}
		opened := src.conn.Opens()
		copied, err := a.fill(ctx, up, src, point, seen)
		if err != nil {
			return job.Result{}, err
		}
		if a.needsMD5(old.Record) {
			copied.MD5 = md5.Set().MD5
		}
		if err := a.checkCopy(ctx, src, before, copied, source.Fresh, src.conn.Opens()-opened); err != nil {
			return job.Result{}, err
		}
		if repairs && !copied.Matches(old.Record.Set) {
			return job.Result{}, noRepair(a.job.Path, src)
		}
		source.CRC32C = *copied.CRC32C
		mode := cmp.Or(before.Mode, 0o600) // if the node does not tell the mode, assume that the file is private
		if repairs {
			mode &= old.Mode
		}
		commit := disk.Commit{Size: before.Size, MD5: copied.MD5, Source: source, SourceMode: &mode, Replace: a.job.Replace || repairs}
		if a.job.Preserve {
			commit.Mode, commit.ModTime = new(disk.PreservedMode(before.Mode)), before.ExactModTime
		}
		return a.publish(ctx, up, commit, src)
	})
}

// fill copies the rest of src to up and to seen, with periodic checkpoints. It returns the
// checksums of the whole file.
func (a *attempt) fill(ctx context.Context, up *disk.Upload, src *remote, point job.Checkpoint, seen io.Writer) (checksum.Set, error) {
	kept, err := up.Checksums()
	if err != nil || point.Size == 0 {
		return kept, err
	}
	save := func() error { return a.checkpoint(ctx, up, point) }
	if kept.Size > 0 { // the partial copy now has this attempt's name: record that in the ledger
		if err := save(); err != nil {
			return kept, err
		}
	}
	offset := kept.Size
	sink := io.MultiWriter(seen, writerFunc(func(p []byte) (int, error) {
		n, err := up.WriteAt(p, offset)
		offset += int64(n)
		a.meter.written.Store(offset)
		return n, err
	}))
	if err := a.inStretches(offset, point.Size, func(from, to int64) error { return src.read(ctx, from, to, sink) }, save); err != nil {
		return kept, err
	}
	return up.Checksums()
}

func (a *attempt) create() (*disk.Upload, error) {
	return a.cfg.Disk.Create(a.job.Path, a.job.Attempt())
}

// upload opens the attempt's temporary file and calls fill with it. Afterwards it removes the
// file, unless that was published or can be resumed.
func (a *attempt) upload(open func() (*disk.Upload, error), fill func(*disk.Upload) (job.Result, error)) (_ job.Result, err error) {
	a.noteTempFile()
	up, err := open()
	if err != nil {
		return job.Result{}, err
	}
	defer func() {
		if a.suspends(err) {
			up.Suspend()
		} else if up.Abort() == nil {
			a.forgetTempFile()
		}
	}()
	return fill(up)
}

// publish fsyncs up, gets the right to publish from the queue, and renames the file to its
// final name. src is nil for an old-style client's upload.
func (a *attempt) publish(ctx context.Context, up *disk.Upload, c disk.Commit, src *remote) (result job.Result, err error) {
	defer a.meter.during(syncing)()
	c.User = a.job.User
	c.Permit = func(info disk.Info, replaces bool) error {
		result = job.Result{Size: info.Size, Sum: info.Record.Adler32, ModTime: info.ModTime, Remote: c.Source}
		if err := a.permitStore(ctx, result, src, writing(a.job.Path, info.Size)); err != nil || !replaces {
			return err
		}
		return a.audit(Auditor.Removal, "replaced", true)
	}
	err = up.Commit(c)
	return result, err
}

func (a *attempt) fenceDisk(earlier job.Attempt) error {
	_, err := a.cfg.Disk.Fence(a.job.Path, earlier)
	if err == nil && a.job.To != "" {
		_, err = a.cfg.Disk.Fence(a.job.To, earlier)
	}
	return err
}
