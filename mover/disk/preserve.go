package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gridms/etc"
)

// PreservedMode returns the mode of an archived file that keeps its source's mode. The owner may always
// read the file, or the daemon could not restore it. Setuid and setgid are never kept.
func PreservedMode(source fs.FileMode) fs.FileMode { return source.Perm() | 0o400 }

// SetAttrs gives f the permissions mode and the mtime mtime, and keeps its record up to date. It fails if f
// has changed since it was opened. It reads no data, and so recalls nothing. Sync makes the change durable.
func (f *File) SetAttrs(mode fs.FileMode, mtime time.Time) (err error) {
	defer explain(&err, "set the mode and time of", f.at.path)
	if err := f.unchanged(); err != nil {
		return err
	}
	if !f.ModTime.Equal(mtime) {
		if err := changeModTime(f.file, f.opened, mtime); err != nil {
			return err
		}
		st, err := fstat(f.file)
		if err != nil {
			return err
		}
		f.opened.Mtim, f.ModTime = st.Mtim, modTime(st)
		if err := f.loadRecord(f.file); err != nil {
			return err
		}
	}
	if f.Mode != mode.Perm() {
		if err := f.file.Chmod(mode.Perm()); err != nil {
			return err
		}
		f.Mode = mode.Perm()
	}
	return nil
}

// MakeDir prepares a directory to receive files. A missing directory is created with mode less the umask;
// missing parents get what the umask leaves. A new or existing directory gets all permissions for its
// owner. Nothing is fsynced until a file is published in the directory, or SetDirAttrs is called.
func (d *Disk) MakeDir(path string, mode fs.FileMode) (err error) {
	defer explain(&err, "make the directory", path)
	at, err := d.locate(path, d.umask.enterOrMake)
	if err != nil {
		return err
	}
	defer at.close()
	perm, exact := d.umask.apply(at.dir, uint32(mode.Perm()))
	err = unix.Mkdirat(at.dir.fd(), at.name, perm|uint32(etc.OwnerAll))
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	created := err == nil
	return at.pinnedDir(func(name string, has fs.FileMode) error {
		want := has | etc.OwnerAll
		if created && exact {
			want |= fs.FileMode(perm) // the process's umask may have removed more than disk.umask does
		}
		if want == has {
			return nil
		}
		return os.Chmod(name, want)
	})
}

// SetDirAttrs gives a directory mtime, and the mode that etc.PreservedDirMode derives from mode. It fsyncs
// the directory and those above it. It leaves the root of the archive as the administrator made it.
func (d *Disk) SetDirAttrs(path string, mode fs.FileMode, mtime time.Time) error {
	return d.withPlace("set the mode and time of", path, func(at *place) error {
		if at.path == d.root {
			return nil
		}
		if err := at.pinnedDir(func(name string, has fs.FileMode) error {
			return cmp.Or(setModTime(name, mtime), os.Chmod(name, etc.PreservedDirMode(mode, has)))
		}); err != nil {
			return err
		}
		dir, err := d.walk(append(at.parents, at.name), d.syncs.step)
		if err != nil {
			return err
		}
		defer dir.close()
		return d.syncs.sync(dir)
	})
}

// pinnedDir is pinned for a directory. It gives do the directory's permissions.
func (p *place) pinnedDir(do func(name string, has fs.FileMode) error) error {
	return p.pinned(func(name string, st unix.Stat_t) error {
		if !isDir(st) {
			return notDir(p.path)
		}
		return do(name, etc.Permissions(st.Mode))
	})
}

// setModTime sets the mtime of the file name. Unlike os.Chtimes, it is right for the years after 2262.
func setModTime(name string, mtime time.Time) error {
	return unix.UtimesNano(name, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, {Sec: mtime.Unix(), Nsec: int64(mtime.Nanosecond())}})
}
