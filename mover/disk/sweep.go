package disk

import (
	"cmp"
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"gridms/queue/job"
)

// A TempFile is an attempt's temporary file that a walk found. Dir may have moved since the attempt.
type TempFile struct {
	Dir     string
	Attempt job.Attempt
}

// Path returns the path of the temporary file.
func (t TempFile) Path() string { return path.Join(t.Dir, t.Attempt.TempName()) }

// Sweep removes a temporary file that no job owns. If an interrupted replacement left the only
// link to the replaced file under that name, Sweep moves it to the trash instead.
func (d *Disk) Sweep(t TempFile) (err error) {
	defer explain(&err, "sweep", t.Path())
	if err := d.hook("sweep.start"); err != nil {
		return err
	}
	dir, err := d.openDirectory(t.Dir)
	if errors.Is(err, job.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.close()
	name := t.Attempt.TempName()
	st, err := dir.lstat(name)
	if err != nil {
		return missingOK(err)
	}
	// The link count cannot tell whether this is the only link: NFS may have cached it.
	replaced, err := d.swappedOut(t.Attempt, st)
	if err != nil {
		return err
	}
	if replaced == nil {
		return cmp.Or(dir.unlink(name), dir.sync())
	}
	e, err := d.newEntry(path.Join(t.Dir, path.Base(replaced.Path)), t.Attempt, label{User: replaced.User, Successor: replaced.Successor})
	if err != nil {
		return err
	}
	defer e.close()
	if err := dir.rename(name, e.dir, dataName); err != nil {
		return missingOK(err) // Expire removes the empty entry
	}
	return cmp.Or(e.dir.sync(), dir.sync())
}

// swappedOut returns the label of the trash entry that attempt a made to replace a file. It
// returns nil if there is none, or if temp is safe to delete: it is the new file, or the trash
// already holds it. It searches the whole trash, since the attempt's original path is not known.
func (d *Disk) swappedOut(a job.Attempt, temp unix.Stat_t) (replaced *label, first error) {
	for c, err := range d.buckets {
		first = cmp.Or(first, err)
		for _, e := range c.entries {
			if !strings.HasPrefix(e.id(), idPrefix(a)) {
				continue
			}
			switch l, old, ok, err := e.replacing(); {
			case !ok:
				first = cmp.Or(first, err)
			case temp.Ino == l.Successor || sameFile(temp, old):
				return nil, nil
			default:
				replaced = &l
			}
		}
	}
	return replaced, first
}
