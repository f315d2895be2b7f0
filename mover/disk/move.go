package disk

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"

	"gridms/queue/job"
)

// Move renames the file or directory from to the path to, durably, if permit agrees. It
// creates no directories. If to exists, it gives job.ErrConflict, unless replace is set: then
// a file at to goes to the trash, and an empty directory is replaced by the moved directory.
//
// A file gets its new name before it loses the old one. A crash may leave it with both, and
// repeating the move then finishes it. After an error, Fence both paths. A directory moves by
// one rename, which Fence cannot stop, but which cannot destroy a file.
func (d *Disk) Move(from, to string, a job.Attempt, user string, replace bool, permit func() error) (err error) {
	defer explain(&err, "move", from)
	src, err := d.find(from)
	if err != nil {
		return err
	}
	defer src.close()
	st, err := src.stat()
	if err != nil {
		return err
	}
	dst, err := d.find(to)
	if err != nil {
		return err
	}
	defer dst.close()

	m := move{src, dst, st, a, user, replace, permit}
	switch {
	case src.path == dst.path && replace:
		return ask(permit)
	case src.path == dst.path:
		return dst.taken()
	case isDir(st):
		return m.directory()
	case isRegular(st):
		return m.file()
	}
	return job.Errorf(job.ErrUsage, "%s is not a regular file", src.path)
}

type move struct {
	src, dst *place
	moved    unix.Stat_t
	attempt  job.Attempt
	user     string
	replace  bool
	permit   func() error
}

func (m move) file() error {
	d := m.src.disk
	// Remove the old name by renaming it into a trash entry, so that Fence can stop that step too.
	exit, err := d.newEntry(m.src.path, m.attempt, label{User: m.user})
	if err != nil {
		return err
	}
	defer exit.close()
	defer func() { _, _ = exit.removeIfEmpty() }() // on failure, Fence or Expire removes the entry

	if err := m.name(); err != nil {
		return err
	}
	if err := d.hook("move.syncdirs"); err != nil {
		return err
	}
	if err := m.dst.syncPath(m.moved); err != nil {
		return err
	}

	if err := d.hook("move.unlink"); err != nil {
		return err
	}
	if err := m.src.dir.expect(m.src.name, m.moved, errChanged); err != nil {
		return err
	}
	if err := exit.receive(m.src, directory.rename); err != nil {
		return err
	}
	if err := cmp.Or(exit.dir.sync(), m.src.dir.sync()); err != nil {
		return err
	}
	// If another file took the old name at the last instant, the trash keeps it.
	if err := exit.dir.expect(dataName, m.moved, errChanged); err != nil {
		return err
	}
	return exit.drop()
}

// name gives the file its new name, in the way that an upload is published.
func (m move) name() (err error) {
	d, temp := m.dst.disk, m.attempt.TempName()
	occupied, err := m.dst.occupied()
	if err != nil {
		return err
	}
	if done, err := m.dst.dir.holds(m.dst.name, m.moved); err != nil {
		return err
	} else if done {
		return ask(m.permit)
	}
	if occupied && !m.replace {
		return m.dst.taken()
	}

	if err := d.hook("move.link"); err != nil {
		return err
	}
	if err := m.src.dir.link(m.src.name, m.dst.dir, temp); err != nil {
		return missingMeans(errChanged, err)
	}
	u := &Upload{at: m.dst, attempt: m.attempt}
	defer func() {
		if err != nil {
			_ = u.discard() // on failure, Fence cleans up
		}
		if u.entry != nil {
			u.entry.close()
		}
	}()
	return u.publish(m.moved, m.replace, m.user, m.permit)
}

func (m move) directory() error {
	if job.Within(m.dst.path, m.src.path) {
		return refusal(job.ErrUsage, unix.EINVAL, "cannot move %s into itself", m.src.path)
	}
	switch st, err := m.dst.stat(); {
	case errors.Is(err, job.ErrNotFound):
	case err != nil:
		return err
	case !m.replace:
		return m.dst.taken()
	case !isDir(st):
		return notDir(m.dst.path)
	}
	if err := refuseLinks(m.src.dir, m.src.name, m.src.path); err != nil {
		return err
	}
	if err := ask(m.permit); err != nil {
		return err
	}
	if err := m.src.disk.hook("move.rename"); err != nil {
		return err
	}
	if err := cmp.Or(m.src.checkBeforeRename(m.src.name, m.moved), m.dst.checkPath(directory.enter)); err != nil {
		return err
	}
	// The kernel lets a directory overwrite nothing but an empty directory.
	if err := m.src.dir.rename(m.src.name, m.dst.dir, m.dst.name); err != nil {
		return err
	}
	return cmp.Or(m.src.dir.sync(), m.dst.syncPath(m.moved))
}

// refuseLinks fails if the directory name in parent holds a symbolic link at any depth, since a
// relative link would point elsewhere after a move. full is the directory's path, for messages.
func refuseLinks(parent directory, name, full string) error {
	dir, err := parent.enter(name)
	if err != nil {
		return missingOK(err)
	}
	defer dir.close()
	if err := dir.rewind(); err != nil {
		return err
	}
	for {
		entries, err := dir.file.ReadDir(listBatch)
		if errors.Is(err, io.EOF) {
			return nil
		}
		for _, e := range entries {
			switch {
			case err != nil:
			case e.Type()&fs.ModeSymlink != 0:
				err = linkError(path.Join(full, e.Name()))
			case e.IsDir():
				err = refuseLinks(dir, e.Name(), path.Join(full, e.Name()))
			}
		}
		if err != nil {
			return err
		}
	}
}
