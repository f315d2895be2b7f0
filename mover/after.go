package mover

import (
	"context"
	"errors"
	"sync/atomic"

	"gridms/mover/disk"
	"gridms/mover/fes"
	"gridms/queue/job"
)

// Holds reports whether the work of a job that has published is still in place,
// so that its success may be repeated. When in doubt it says no. With thorough,
// it trusts nothing that it could check by reading the FES node's copy.
func (m *Mover) Holds(ctx context.Context, j job.Job, thorough bool) bool {
	if j.Kind == job.Stage {
		return m.onlineNow(ctx, j.Path) == nil
	}
	if m.stillArchived(&j) != nil {
		return false
	}
	if j.FES == "" {
		return j.Kind == job.Verify && !thorough
	}
	r, err := m.dial(ctx, &j, unmetered())
	if err != nil {
		return false
	}
	defer r.close()
	// The first caller to collect an outcome is the one that waited for it, and a
	// sum that it gave pins down which bytes it meant.
	thorough = thorough || j.Kind == job.Store && (j.WantSum == nil || j.State != job.Done)
	err = stillThere(ctx, r, j.Result, thorough)
	return err == nil || j.DeleteSource && errors.Is(err, job.ErrNotFound)
}

// DeleteSource deletes the source of a store that is done, unless that or the
// archived file has changed. The error then has a final code.
func (m *Mover) DeleteSource(ctx context.Context, j *job.Job) error {
	src, err := m.dial(ctx, j, unmetered())
	if err != nil {
		return err
	}
	defer src.close()
	if err := m.step("store.delete-source"); err != nil {
		return err
	}
	if err := m.stillArchived(j); err != nil {
		return err
	}
	if err := stillThere(ctx, src, j.Result, true); errors.Is(err, job.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return src.remove(ctx)
}

// Sweep removes the temporary files that a finished job's attempts left.
func (m *Mover) Sweep(ctx context.Context, j *job.Job) error {
	a := &attempt{Mover: m, job: *j, litter: j.Litter}
	if j.Kind != job.Restore {
		return a.fence(a.fenceDisk)
	}
	dest, err := m.dial(ctx, j, unmetered())
	if err != nil {
		return err
	}
	defer dest.close()
	return a.fence(dest.fence(ctx))
}

func unmetered() *meter { return &meter{moved: new(atomic.Int64)} }

// stillArchived checks that the archive holds the file that j delivered or read.
func (m *Mover) stillArchived(j *job.Job) error {
	info, err := m.cfg.Disk.Stat(j.Path)
	if err != nil {
		return err
	}
	if !Delivered(j, info) {
		return job.Errorf(job.ErrConflict, "%s has changed since it was stored", j.Path)
	}
	return nil
}

// Delivered reports whether info describes the file in j's result.
func Delivered(j *job.Job, info disk.Info) bool {
	r := j.Result
	return r != nil && info.Size == r.Size && info.ModTime.Equal(r.ModTime) && (info.Record == nil || info.Record.Sum == r.Sum)
}

// stillThere checks that the FES node's copy is as a result describes it. With
// thorough, it reads a copy whose mtime was too fresh to tell, and its answer is
// recent enough to delete by.
func stillThere(ctx context.Context, r *remote, result *job.Result, thorough bool) error {
	changed := job.Errorf(job.ErrConflict, "%s has changed since it was copied", r)
	was := fes.Info{Size: result.Size, ModTime: result.Remote.ModTime}
	stat := r.glance
	if thorough {
		stat = r.stat
	}
	look := func() error {
		now, err := stat(ctx)
		if err == nil && !sameFile(was, now) {
			return changed
		}
		return err
	}
	if err := look(); err != nil || !thorough || !result.Remote.Fresh {
		return err
	}
	var s sums
	if err := r.read(ctx, 0, result.Size, &s); err != nil {
		return err
	}
	if s.sum() != result.Sum || s.crc != result.Remote.CRC32C {
		return changed
	}
	return look()
}
