package disk

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"

	"gridms/mover/internal/cache"
	"gridms/queue/job"
)

// A spare is a second copy of an archived file, with the file's record, owner, mode and mtime. It lies
// beside the file while a job checks the tape copy, and may then be the only good copy. So it has the
// temporary name of the job's attempt 0, which the walk never sweeps.

// SpareName returns the name of the spare that a job keeps.
func SpareName(id job.ID) string { return job.Attempt{Job: id}.TempName() }

// Replaceable returns why a spare could not take the place of a file, or nil.
func (i Info) Replaceable() error {
	switch uid := os.Geteuid(); {
	case i.Links > 1:
		return errors.New("it has several hard links")
	case uid != 0 && int(i.UID) != uid:
		return errors.New("it belongs to another account")
	}
	return nil
}

// KeepAsSpare ends the upload, whose content must match the record of original, and makes it the
// durable spare of its job. Unless it succeeds, the caller must call Abort.
func (u *Upload) KeepAsSpare(original Info) error {
	return u.withLock(&u.mu, "keep a spare copy of", func() error {
		if err := u.file.Chown(int(original.UID), int(original.GID)); err != nil {
			return err
		}
		st, _, err := u.seal(Commit{Size: original.Size, Mode: &original.Mode, ModTime: original.ModTime})
		if err != nil {
			return err
		}
		if err := cmp.Or(writeRecord(u.file, *original.Record, 0), u.file.Sync()); err != nil {
			return err
		}
		temp := u.attempt.TempName()
		if err := u.at.checkBeforeRename(temp, st); err != nil {
			return err
		}
		if err := u.at.dir.rename(temp, u.at.dir, SpareName(u.attempt.Job)); err != nil {
			return missingMeans(errFenced, err)
		}
		if err := u.at.dir.sync(); err != nil {
			return err
		}
		u.end()
		return nil
	})
}

// withSpare calls use with the place of path and the open spare that the job id keeps for it. It gives
// job.ErrNotFound if there is no such spare.
func (d *Disk) withSpare(verb, path string, id job.ID, use func(*place, *File) error) error {
	return d.withPlace(verb, path, func(at *place) error {
		spare, err := (&place{disk: d, path: path, dir: at.dir, name: SpareName(id)}).open()
		if err != nil {
			return err
		}
		defer spare.file.Close()
		return use(at, spare)
	})
}

// StatSpare describes the spare that the job id keeps for path. It gives job.ErrNotFound if there is none.
func (d *Disk) StatSpare(path string, id job.ID) (info Info, _ error) {
	err := d.withSpare("look up the spare copy of", path, id, func(_ *place, spare *File) error {
		info = spare.Info
		return nil
	})
	return info, err
}

// IsSpare reports whether t, a temporary file of an attempt 0, still exists and is a spare.
func (d *Disk) IsSpare(t TempFile) bool {
	info, err := d.StatSpare(path.Join(t.Dir, "any"), t.Attempt.Job) // only the directory matters
	return err == nil && info.Record != nil
}

// ReadSpare copies the spare that the job id keeps for path to w, from the disk and not from the page cache.
func (d *Disk) ReadSpare(ctx context.Context, path string, id job.ID, w io.Writer) error {
	return d.withSpare("read the spare copy of", path, id, func(_ *place, spare *File) error {
		cache.Drop(spare.file, 0, 0)
		block := make([]byte, min(readBackBlock, spare.Size))
		for off := int64(0); off < spare.Size; off += readBackBlock {
			p := block[:min(readBackBlock, spare.Size-off)]
			if _, err := spare.ReadAt(p, off); err != nil || ctx.Err() != nil {
				return cmp.Or(err, ctx.Err())
			}
			if _, err := w.Write(p); err != nil {
				return err
			}
		}
		return nil
	})
}

// DropSpare deletes the spare that the job id keeps for path, if there is one.
func (d *Disk) DropSpare(path string, id job.ID) error {
	return d.withPlace("delete the spare copy of", path, func(at *place) error {
		return cmp.Or(at.dir.unlink(SpareName(id)), at.dir.sync())
	})
}

// PutSpareBack moves the file at path to the trash, and links the spare of a's job in its place. permit
// is asked first. The spare keeps its own name too, until DropSpare. After an error, a needs a Fence.
func (d *Disk) PutSpareBack(path string, a job.Attempt, user string, permit func() error) error {
	return d.withSpare("put back the spare copy of", path, a.Job, func(at *place, spare *File) error {
		if err := at.dir.link(SpareName(a.Job), at.dir, a.TempName()); err != nil {
			return err
		}
		u := &Upload{at: at, attempt: a}
		err := u.publish(spare.opened, true, user, permit)
		if u.entry != nil {
			u.entry.close()
		}
		if err != nil {
			return err
		}
		return at.syncPath(spare.opened)
	})
}
