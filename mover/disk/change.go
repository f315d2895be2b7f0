package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"gridms/etc"
	"gridms/queue/job"
)

// Umask returns the permissions that new files and directories do not get.
func (d *Disk) Umask() fs.FileMode { return fs.FileMode(d.umask) }

// Mkdir creates a directory, durably. If parents is set, it also creates missing parents. The
// directory gets exactly mode, or if mode is nil what the umask leaves.
func (d *Disk) Mkdir(path string, mode *fs.FileMode, parents bool) (err error) {
	defer explain(&err, "make the directory", path)
	find := d.find
	if parents {
		find = func(p string) (*place, error) { return d.locate(p, d.umask.enterOrMake) }
	}
	at, err := find(path)
	if err != nil {
		return err
	}
	defer at.close()
	perm, exact := d.umask.apply(at.dir, 0o777)
	if mode != nil {
		perm, exact = etc.ModeBits(*mode), true
	}
	if err := unix.Mkdirat(at.dir.fd(), at.name, perm); errors.Is(err, unix.EEXIST) {
		if _, err := at.stat(); errors.Is(err, errLink) {
			return err
		}
		return at.taken()
	} else if err != nil {
		return err
	}
	if exact {
		err = at.pinned(func(name string, st unix.Stat_t) error { return unix.Chmod(name, st.Mode&unix.S_ISGID|perm) })
	}
	return cmp.Or(err, at.dir.sync())
}

// Chmod sets the mode of a file or directory. It refuses setuid and setgid on files: they
// belong to the daemon's account, so anybody could run them with the daemon's rights.
func (d *Disk) Chmod(path string, mode fs.FileMode) error {
	return d.withPinned("change the mode of", path, func(name string, st unix.Stat_t) error {
		if !isDir(st) && mode&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
			return job.Errorf(job.ErrDenied, "%s: files in the archive cannot be setuid or setgid", path)
		}
		return unix.Chmod(name, etc.ModeBits(mode))
	})
}

// Chtimes sets the mtime of a file or directory.
func (d *Disk) Chtimes(path string, mtime time.Time) error {
	return d.withPinned("change the time of", path, func(name string, st unix.Stat_t) error {
		if !isRegular(st) {
			return os.Chtimes(name, time.Time{}, mtime)
		}
		f, err := os.Open(name)
		if err != nil {
			return err
		}
		defer f.Close()
		return changeModTime(f, st, mtime)
	})
}

// Touch sets a file's access time to now. DMF may use access times to choose which files to release.
func (d *Disk) Touch(path string) error {
	return d.withPinned("change the time of", path, func(name string, _ unix.Stat_t) error {
		return os.Chtimes(name, time.Now(), time.Time{})
	})
}

// changeModTime sets the mtime of f, whose stat is st. If f's record was up to date, it gets
// the new mtime too, so that the change is not later blamed on another program.
func changeModTime(f *os.File, st unix.Stat_t, mtime time.Time) error {
	before := describe(st)
	if err := before.loadRecord(f); err != nil {
		return err
	}
	if err := setModTime(procName(f), mtime); err != nil || !before.Untouched() {
		return err
	}
	now, err := fstat(f)
	if err != nil {
		return err
	}
	if r := before.Record; r.Archived.Equal(r.ModTime) { // equal times mean that the time of arrival is not known
		r.Archived = modTime(now)
	}
	before.Record.ModTime = modTime(now)
	return writeRecord(f, *before.Record, 0)
}

// withPinned finds path and calls do through place.pinned. Errors read "cannot VERB PATH".
func (d *Disk) withPinned(verb, path string, do func(name string, st unix.Stat_t) error) error {
	return d.withPlace(verb, path, func(at *place) error { return at.pinned(do) })
}

// pinned opens p and calls do with its name in /proc/self/fd. That name cannot be swapped for
// a symbolic link by a rename, and works even if the file's mode lets nobody open it.
func (p *place) pinned(do func(name string, st unix.Stat_t) error) error {
	f, err := p.dir.openWith(p.name, unix.O_PATH)
	if err != nil {
		return missingMeans(notFound(p.path), err)
	}
	defer f.Close()
	st, err := fstat(f)
	switch {
	case err != nil:
		return err
	case isLink(st):
		return linkError(p.path)
	case !isRegular(st) && !isDir(st):
		return job.Errorf(job.ErrUsage, "%s is not a regular file", p.path)
	}
	return do(procName(f), st)
}

func procName(f *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(f.Fd())) }
