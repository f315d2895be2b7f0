package disk

import (
	"cmp"
	"errors"

	"golang.org/x/sys/unix"

	"gridms/queue/job"
)

func ask(permit func() error) error {
	if permit == nil {
		return nil
	}
	return permit()
}

// Remove moves the regular file at path to the trash, if permit agrees. A directory gives
// job.ErrUsage. After an error, call Fence to learn whether the file was removed.
func (d *Disk) Remove(path string, a job.Attempt, by Remover, permit func() error) (err error) {
	defer explain(&err, "remove", path)
	at, err := d.find(path)
	if err != nil {
		return err
	}
	defer at.close()
	file, err := at.regular(job.ErrUsage)
	if err != nil {
		return err
	}
	parent, err := fstat(at.dir.file) // before checkCanUndelete, which may change the directory's mtime
	if err != nil {
		return err
	}
	if err := at.checkCanUndelete(file, a.TempName()); err != nil {
		return err
	}

	if err := d.hook("remove.entry"); err != nil {
		return err
	}
	e, err := d.newEntry(path, a, by.label(parent))
	if err != nil {
		return err
	}
	defer e.close()
	defer func() {
		if err != nil {
			_, _ = e.removeIfEmpty() // on failure, Fence or Expire removes the entry
		}
	}()

	if err := ask(permit); err != nil {
		return err
	}
	if err := d.hook("remove.rename"); err != nil {
		return err
	}
	if err := e.receive(at, directory.rename); err != nil {
		return err
	}

	if err := d.hook("remove.syncdirs"); err != nil {
		return err
	}
	if err := e.dir.sync(); err != nil {
		return err
	}
	return at.dir.sync()
}

// checkCanUndelete fails for a file that Undelete could not link to its name again. With
// fs.protected_hardlinks, another account's file can be renamed and yet not linked.
func (p *place) checkCanUndelete(file unix.Stat_t, temp string) error {
	if int(file.Uid) == unix.Geteuid() {
		return nil
	}
	err := p.dir.link(p.name, p.dir, temp)
	if errors.Is(err, unix.EPERM) {
		return refusal(job.ErrDenied, unix.EPERM, "%s was not removed, since it could not be undeleted: "+
			"the daemon's account must own it, or be allowed to read and write it", p.path)
	} else if err != nil {
		return missingMeans(errChanged, err)
	}
	return p.dir.unlink(temp) // on failure, Fence removes temp
}

// Undelete moves a file from the trash back to path, if permit agrees. It takes the entry with
// the given id, or the newest if id is empty. It gives job.ErrNotFound if there is no such
// entry, and job.ErrConflict if another file is at path.
func (d *Disk) Undelete(path, id string, a job.Attempt, permit func(size int64) error) (err error) {
	defer explain(&err, "undelete", path)
	return d.withEntries(path, id, func(entries []*entry) error {
		e, file, err := d.choose(entries, path, id)
		if err != nil {
			return err
		}
		at, err := d.locate(path, d.umask.enterOrMake)
		if err != nil {
			return err
		}
		defer at.close()

		var permitFile func() error
		if permit != nil {
			permitFile = func() error { return permit(file.Size) }
		}
		back, err := at.dir.holds(at.name, file)
		if err != nil {
			return err
		} else if back {
			err = ask(permitFile) // an earlier attempt got this far
		} else {
			err = at.bringBack(e, file, a.TempName(), permitFile)
		}
		if err != nil {
			return err
		}

		// Make the file durable at its path before deleting the trash entry.
		if err := d.hook("undelete.syncdirs"); err != nil {
			return err
		}
		if err := at.syncPath(file); err != nil {
			return err
		}
		if err := d.hook("undelete.drop"); err != nil {
			return err
		}
		return e.drop()
	})
}

// choose returns path's entry with the given id, or the newest if id is empty. An unreadable
// entry is an error, since it may be the right one.
func (d *Disk) choose(entries []*entry, path, id string) (chosen *entry, file unix.Stat_t, err error) {
	clean, _, err := d.confine(path)
	if err != nil {
		return nil, file, err
	}
	var newest Entry
	for _, e := range entries {
		if id != "" && e.id() != id {
			continue
		}
		seen, st, err := d.inspect(e)
		if missing(err) {
			continue
		} else if err != nil {
			return nil, file, err
		}
		if seen.Path == clean && seen.Removed.After(newest.Removed) {
			chosen, file, newest = e, st, seen
		}
	}
	switch {
	case chosen != nil:
		return chosen, file, nil
	case id != "":
		return nil, file, job.Errorf(job.ErrNotFound, "the trash has no entry %.60q for %s", id, clean)
	}
	return nil, file, job.Errorf(job.ErrNotFound, "%s is not in the trash", clean)
}

// bringBack links the file in e to the name temp, calls permit, and renames temp to p's name.
func (p *place) bringBack(e *entry, file unix.Stat_t, temp string, permit func() error) (err error) {
	if occupied, err := p.occupied(); err != nil || occupied {
		return cmp.Or(err, p.taken())
	}
	if err := p.disk.hook("undelete.link"); err != nil {
		return err
	}
	err = e.inside(func(dir directory) error { return dir.link(dataName, p.dir, temp) })
	if err != nil {
		return missingMeans(errChanged, err)
	}
	defer func() {
		if err != nil {
			_ = p.dir.unlink(temp) // on failure, Fence removes temp
		}
	}()

	if err := ask(permit); err != nil {
		return err
	}
	if err := p.disk.hook("undelete.rename"); err != nil {
		return err
	}
	return p.publish(temp, file, "undelete.unlink")
}
