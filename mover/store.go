package mover

import (
	"context"
	"errors"

	"gridms/checksum"
	"gridms/mover/disk"
	"gridms/queue/job"
)

// store pulls a file from its FES node into the archive.
func (a *attempt) store(ctx context.Context) (job.Result, error) {
	j := &a.job
	if j.UntilTape && a.cfg.DMF == nil {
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

	switch _, err := a.cfg.Disk.Stat(j.Path); {
	case err == nil:
		if result, err := a.findStored(ctx, src); !j.Replace || !errors.Is(err, job.ErrConflict) {
			return result, err
		}
	case !errors.Is(err, job.ErrNotFound):
		return job.Result{}, err
	case j.Present:
		return job.Result{}, job.Errorf(job.ErrUnavailable, "%s has gone since the job was queued, so it needs space after all", j.Path)
	}
	return a.pull(ctx, src)
}

// pull copies the source to a temporary file, checks it and publishes it.
func (a *attempt) pull(ctx context.Context, src *remote) (job.Result, error) {
	before, err := a.inspect(ctx, src)
	if err != nil {
		return job.Result{}, err
	}
	if before.Size > a.job.Bytes() { // which is all the space that it was given
		return job.Result{}, job.Errorf(job.ErrFailed, "%s has grown to %d bytes since the job was queued", src, before.Size)
	}
	source := describe(src, before)

	var s sums
	open := a.create
	if a.job.Checkpoint != nil {
		c := a.resumable(before.Size, before.ModTime)
		open = func() (*disk.Upload, error) { return a.resumeUpload(ctx, c) }
		if c != nil {
			s, source.Fresh = sums{c.Offset, c.Sum, c.CRC32C}, c.Fresh
		}
	}
	return a.upload(open, func(up *disk.Upload) (job.Result, error) {
		point := job.Checkpoint{Size: before.Size, ModTime: source.ModTime, Fresh: source.Fresh}
		if err := a.fill(ctx, up, src, point, &s); err != nil {
			return job.Result{}, err
		}
		if err := a.checkSource(ctx, src, before, s.sum()); err != nil {
			return job.Result{}, err
		}
		source.CRC32C = s.crc
		return a.publish(ctx, up, disk.Commit{Size: before.Size, Source: source}, src)
	})
}

// fill copies what s has not yet seen of the source, with a checkpoint now and then.
func (a *attempt) fill(ctx context.Context, up *disk.Upload, src *remote, point job.Checkpoint, s *sums) error {
	if point.Size == 0 {
		return nil
	}
	save := func() error {
		defer a.meter.enter(a.meter.enter(syncing))
		if err := up.Checkpoint(); err != nil {
			return err
		}
		return a.checkpoint(ctx, point, s)
	}
	if s.size > 0 { // the file has a new name
		if err := save(); err != nil {
			return err
		}
	}
	sink := writerFunc(func(p []byte) (n int, err error) {
		if n, err = up.WriteAt(p, s.size); err != nil {
			return n, err
		}
		s.crc = checksum.CRC32C(s.crc, p)
		s.adler, s.size, err = up.Sum() // the upload sums as it writes
		a.meter.written.Store(s.size)
		return n, err
	})
	return a.inStretches(s.size, point.Size, func(from, to int64) error { return src.read(ctx, from, to, sink) }, save)
}

func (a *attempt) create() (*disk.Upload, error) {
	return a.cfg.Disk.Create(a.job.Path, a.job.Attempt())
}

// upload gives fill the attempt's temporary file, and removes it unless it is
// published or worth resuming.
func (a *attempt) upload(open func() (*disk.Upload, error), fill func(*disk.Upload) (job.Result, error)) (_ job.Result, err error) {
	a.littering()
	up, err := open()
	if err != nil {
		return job.Result{}, err
	}
	defer func() {
		if a.suspends(err) {
			up.Suspend()
		} else if up.Abort() == nil {
			a.tidied()
		}
	}()
	return fill(up)
}

// publish fsyncs an upload, wins the right to publish it, and gives it its name.
// src is nil for an old-style client's upload.
func (a *attempt) publish(ctx context.Context, up *disk.Upload, c disk.Commit, src *remote) (result job.Result, err error) {
	defer a.meter.enter(a.meter.enter(syncing))
	c.Replace, c.User = a.job.Replace, a.job.User
	c.Permit = func(info disk.Info) error {
		result = job.Result{Size: info.Size, Sum: info.Record.Sum, ModTime: info.ModTime, Remote: c.Source}
		return a.permitStore(ctx, result, src)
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
