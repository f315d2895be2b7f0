package mover

import (
	"context"
	"errors"
	"io"

	"gridms/checksum"
	"gridms/mover/disk"
	"gridms/queue/job"
)

const verifyBuffer = 1 << 20

// verify reads an archived file and checks its sum, or records one.
func (a *attempt) verify(ctx context.Context) (job.Result, error) {
	f, err := a.openOnline(ctx)
	if err != nil {
		return job.Result{}, err
	}
	defer f.Close()
	var sum checksum.Writer
	buffer := make([]byte, min(verifyBuffer, f.Size+1))
	if _, err := io.CopyBuffer(a.meter.writer(ctx, 0, &sum), io.NewSectionReader(f, 0, f.Size), buffer); err != nil {
		return job.Result{}, err
	}
	result := job.Result{Size: f.Size, Sum: sum.Sum(), ModTime: f.ModTime}
	if err := a.checkArchived(ctx, f, result.Sum); err != nil || f.Record != nil {
		return result, err
	}
	if err := f.SetRecord(disk.Record{Sum: result.Sum}); err != nil {
		return result, err
	}
	defer a.meter.enter(a.meter.enter(syncing))
	return result, f.Sync()
}

// openOnline opens the job's file for reading, or gives errOffline.
func (a *attempt) openOnline(ctx context.Context) (*disk.File, error) {
	f, err := a.cfg.Disk.Open(a.job.Path)
	if err != nil {
		return nil, err
	}
	if err = Expected(&a.job, f.Info); err == nil {
		err = a.needOnline(ctx, f)
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// Expected gives job.ErrMismatch if an archived file's size or recorded sum are
// not what the job says. It needs no recall to tell.
func Expected(j *job.Job, info disk.Info) error {
	if j.WantSize != nil && *j.WantSize != info.Size {
		return job.Errorf(job.ErrMismatch, "%s is %d bytes, expected %d", j.Path, info.Size, *j.WantSize)
	}
	if j.WantSum != nil && info.Record != nil && *j.WantSum != info.Record.Sum {
		return job.Errorf(job.ErrMismatch, "%s was stored with Adler-32 %s, expected %s", j.Path, info.Record.Sum, *j.WantSum)
	}
	return nil
}

// checkArchived judges the sum of what was read from f.
func (a *attempt) checkArchived(ctx context.Context, f *disk.File, sum checksum.Adler32) error {
	if err := a.step(string(a.job.Kind) + ".check"); err != nil {
		return err
	}
	if err := f.Unchanged(); err != nil {
		return err
	}
	j := &a.job
	switch {
	case f.Record != nil && f.Record.Sum != sum:
		err := a.unlessReleased(ctx, f, job.Errorf(job.ErrMismatch,
			"%s reads with Adler-32 %s, but was stored with %s; the archived copy is damaged, and nothing was delivered", j.Path, sum, f.Record.Sum))
		if errors.Is(err, job.ErrMismatch) {
			a.cfg.Log.Error("CHECKSUM MISMATCH: an archived file is damaged", "job", j.ID, "path", j.Path, "recorded", f.Record.Sum, "read", sum)
		}
		return err
	case j.WantSum != nil && *j.WantSum != sum:
		err := a.unlessReleased(ctx, f, job.Errorf(job.ErrMismatch, "%s has Adler-32 %s, expected %s; nothing was delivered", j.Path, sum, *j.WantSum))
		if errors.Is(err, job.ErrMismatch) {
			a.cfg.Log.Error("CHECKSUM MISMATCH: an archived file with no recorded sum is not as expected", "job", j.ID, "path", j.Path, "expected", *j.WantSum, "read", sum)
		}
		return err
	case f.Record == nil && j.WantSum == nil:
		if j.Kind == job.Restore {
			a.cfg.Log.Warn("restoring a file unverified: no sum was recorded or given", "job", j.ID, "path", j.Path, "read", sum)
		}
		return a.unlessReleased(ctx, f, nil) // no sum would tell
	}
	return nil
}
