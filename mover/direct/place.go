package direct

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"gridms/etc"
	"gridms/queue/job"
)

var errMissing = job.Errorf(job.ErrNotFound, "no such file")

// A place is a file name together with its parent directories, each opened without
// following a link. They stay open, so a link that later replaces one has no effect.
type place struct {
	levels []string // the configured directory first, the file last
	dirs   []int    // a descriptor for each level but the last; from openDir, for the last too
	made   int      // number of directories from the first newly created one down
}

func (p *place) path() string { return p.levels[len(p.levels)-1] }
func (p *place) name() string { return path.Base(p.path()) }
func (p *place) dir() int     { return p.dirs[len(p.dirs)-1] }

func (p *place) close() {
	for _, fd := range p.dirs {
		_ = unix.Close(fd) // nothing was written through it
	}
}

// openParents opens the directories above a file, and with create makes the missing ones.
func openParents(allowed []string, file string, create bool) (*place, error) {
	levels, err := Confine(allowed, file)
	if err != nil {
		return nil, err
	}
	p, err := openLevels(levels, len(levels)-1, create)
	if err == nil && len(levels) == 1 {
		p.close()
		return nil, CheckRegular(levels[0], unix.S_IFDIR)
	}
	return p, err
}

// openDir opens a directory and those above it.
func openDir(allowed []string, dir string) (*place, error) {
	levels, err := Confine(allowed, dir)
	if err != nil {
		return nil, err
	}
	p, err := openLevels(levels, len(levels)-1, false)
	if err != nil || len(levels) == 1 {
		return p, err
	}
	if err = p.descend(p.path(), false); err == nil {
		return p, nil
	}
	if len(p.dirs) == len(levels) && errors.Is(err, job.ErrNotFound) { // the name exists, but is not a directory
		err = NotDir(p.path())
	}
	p.close()
	return nil, err
}

// openLevels opens the first n of levels, and the configured directory even if n is 0.
func openLevels(levels []string, n int, create bool) (*place, error) {
	root, err := openAt(unix.AT_FDCWD, levels[0], unix.O_PATH|unix.O_DIRECTORY, 0)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return nil, fmt.Errorf("the configured directory %s is not there; see whether its disk is mounted", levels[0])
	} else if err != nil {
		return nil, classify("look at "+levels[0], err)
	}
	p := &place{levels: levels, dirs: []int{root}}
	for err == nil && len(p.dirs) < n {
		err = p.descend(levels[len(p.dirs)], create)
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *place) descend(level string, create bool) error {
	const flags = unix.O_PATH | unix.O_NOFOLLOW
	name := path.Base(level)
	fd, err := openAt(p.dir(), name, flags, 0)
	missing := errors.Is(err, unix.ENOENT)
	if create && missing {
		err = etc.RetryEINTR(func() error { return unix.Mkdirat(p.dir(), name, 0o777) })
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return classify("make the directory "+level, err)
		}
		fd, err = openAt(p.dir(), name, flags, 0)
	}
	if err != nil {
		return classify("look at "+level, err)
	}
	p.dirs = append(p.dirs, fd)
	if missing || p.made > 0 {
		p.made++
	}

	var info unix.Stat_t
	switch err := etc.RetryEINTR(func() error { return unix.Fstat(fd, &info) }); {
	case err != nil:
		return classify("look at "+level, err)
	case info.Mode&unix.S_IFMT == unix.S_IFDIR:
		return nil
	case info.Mode&unix.S_IFMT == unix.S_IFLNK:
		return CheckRegular(level, info.Mode)
	case create:
		return NotDir(level)
	}
	return errMissing
}

// stat describes the file, and fails unless it is a regular one.
func (p *place) stat() (info unix.Stat_t, _ error) {
	if err := etc.RetryEINTR(func() error { return unix.Fstatat(p.dir(), p.name(), &info, unix.AT_SYMLINK_NOFOLLOW) }); err != nil {
		return info, classify("look at "+p.path(), err)
	}
	return info, CheckRegular(p.path(), info.Mode)
}

// open opens a regular file of at least size bytes.
func (p *place) open(flags int, size int64, action string) (*os.File, error) {
	// Check the type before opening, since merely opening a device can have side effects.
	info, err := p.stat()
	if err != nil {
		return nil, err
	}
	fd, err := openAt(p.dir(), p.name(), flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, classify(action, err)
	}
	if err = errors.Join(unix.SetNonblock(fd, false), etc.RetryEINTR(func() error { return unix.Fstat(fd, &info) })); err == nil {
		err = CheckRegular(p.path(), info.Mode)
	}
	if err == nil && info.Size < size {
		err = TooShort(size)
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), p.path()), nil
}

// openDeepestDir opens the deepest of p's open directories for reading, and describes it.
func (p *place) openDeepestDir(action string) (_ *os.File, info unix.Stat_t, _ error) {
	fd, err := openAt(p.dir(), ".", unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, info, classify(action, err)
	}
	if err := etc.RetryEINTR(func() error { return unix.Fstat(fd, &info) }); err != nil {
		_ = unix.Close(fd)
		return nil, info, classify(action, err)
	}
	return os.NewFile(uintptr(fd), p.path()), info, nil
}

// explainNameError turns err, from creating p or renaming a file to p, into an error for users.
func (p *place) explainNameError(action string, err error) error {
	if !errors.Is(err, unix.EEXIST) {
		return classify(action, err)
	}
	if _, err := p.stat(); err != nil && !errors.Is(err, job.ErrNotFound) {
		return err
	}
	return job.Errorf(job.ErrConflict, "%s exists already", p.path())
}

func (p *place) unlink() error {
	return etc.RetryEINTR(func() error { return unix.Unlinkat(p.dir(), p.name(), 0) })
}

// syncDirs fsyncs the n deepest directories of p. It skips any that the account may not read
// or that the file system cannot sync.
func (p *place) syncDirs(n int) error {
	for _, dir := range p.dirs[len(p.dirs)-n:] {
		fd, err := openAt(dir, ".", unix.O_RDONLY|unix.O_DIRECTORY, 0)
		if err == nil {
			err = etc.RetryEINTR(func() error { return unix.Fsync(fd) })
			_ = unix.Close(fd) // nothing was written through it
		}
		if err != nil && !errors.Is(err, unix.EACCES) && !etc.Unsupported(err) {
			return classify("fsync the directories above it", err)
		}
	}
	return nil
}

// classify turns an errno into an error for users, with a job.Code if one fits. Other errors pass unchanged.
func classify(action string, err error) error {
	errno, ok := errors.AsType[unix.Errno](err)
	switch {
	case !ok:
		return err
	case errno == unix.ENOENT:
		return errMissing
	case errno == unix.EACCES, errno == unix.EPERM:
		return job.Errorf(job.ErrDenied, "permission denied: the login account may not %s", action)
	case errno == unix.ENOSPC, errno == unix.EDQUOT:
		return job.FESFull("cannot %s: the node's disk, inodes or quota are full (%v)", action, errno)
	}
	return fmt.Errorf("cannot %s: %w", action, errno)
}

func openAt(dir int, name string, flags int, mode fs.FileMode) (fd int, err error) {
	err = etc.RetryEINTR(func() error {
		fd, err = unix.Openat(dir, name, flags|unix.O_CLOEXEC, uint32(mode.Perm()))
		return err
	})
	return fd, err
}
