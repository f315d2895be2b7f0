package mover

import (
	"context"
	"time"

	"gridms/mover/disk"
	"gridms/mover/fes"
	"gridms/queue/job"
)

// This file keeps modes and mtimes, for the jobs that have Request.Preserve.

// SameModTime reports whether a and b can be the same mtime. SFTP and some file systems drop the
// fraction of a second, so a time in whole seconds equals every time within that second.
func SameModTime(a, b time.Time) bool {
	return a.Equal(b) || a.Unix() == b.Unix() && (a.Nanosecond() == 0 || b.Nanosecond() == 0)
}

// attrsMatch reports whether the destination of a job of the given kind has the mode and mtime of its source.
func attrsMatch(kind job.Kind, archived disk.Info, onFES fes.Info) bool {
	if !SameModTime(archived.ModTime, onFES.ExactModTime) {
		return false
	}
	if kind == job.Store {
		return archived.Mode == disk.PreservedMode(onFES.Mode)
	}
	return onFES.Mode == archived.Mode.Perm()
}

// attrsHold reports whether the two files of the finished job j still agree in mode and mtime.
func (m *Mover) attrsHold(ctx context.Context, j *job.Job, r *remote) bool {
	archived, err := m.cfg.Disk.StatWithoutRecord(j.Path)
	if err != nil {
		return false
	}
	onFES, err := r.stat(ctx)
	return err == nil && attrsMatch(j.Kind, archived, onFES)
}

// mendStored gives f, whose bytes equal those of the source, the source's mode and mtime.
func mendStored(f *disk.File, source fes.Info) error {
	mtime := source.ExactModTime
	if SameModTime(f.ModTime, mtime) {
		mtime = f.ModTime
	}
	return f.SetAttrs(disk.PreservedMode(source.Mode), mtime)
}

// copyAttrs gives dest, whose stat is has, the mode and mtime of f. It returns dest's new stat.
func copyAttrs(ctx context.Context, f *disk.File, dest *remote, has fes.Info) (fes.Info, error) {
	if attrsMatch(job.Restore, f.Info, has) {
		return has, nil
	}
	if err := dest.setAttrs(ctx, f.Mode.Perm(), f.ModTime); err != nil {
		return has, err
	}
	now, err := dest.stat(ctx)
	switch {
	case err != nil:
		return now, err
	case now.Size != has.Size:
		return now, job.Errorf(job.ErrFailed, "%s changed while its mode and mtime were set", dest)
	case now.Mode != f.Mode.Perm() || now.ModTime.Unix() != f.ModTime.Unix():
		return now, job.Errorf(job.ErrImpossible, "%s was given the mode %03o and the mtime %s, but has %03o and %s; its file system cannot keep them",
			dest, f.Mode.Perm(), f.ModTime.UTC().Format(time.RFC3339), now.Mode, now.ModTime.UTC().Format(time.RFC3339))
	}
	return now, nil
}
