package archive

import (
	"cmp"
	"errors"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"
	"syscall"

	"gridms/checksum"
	"gridms/mover/disk"
	"gridms/queue/job"
)

// The methods on files take absolute paths, or paths that start at Home. Their
// errors carry a job.Code, and also the syscall.Errno that a system call would
// give, so that they match fs.ErrNotExist and its like.

// Home returns where relative paths start: the first of the caller's paths, or
// "/" if it has none.
func (c *Caller) Home() string {
	r, err := c.rights()
	if err != nil {
		return "/" // a user who has been removed reaches nothing from there
	}
	return r.home()
}

// In returns the same caller, for whom relative paths start at dir.
func (c *Caller) In(dir string) *Caller {
	moved := *c
	moved.dir = dir
	return &moved
}

// Resolve returns the clean, absolute form of p, which starts at cwd if it is
// relative, or at Home if cwd is empty. It must be within the caller's paths or
// a directory above them. Resolve looks at no disk.
func (c *Caller) Resolve(cwd, p string) (string, error) {
	_, p, err := c.In(cwd).see(p)
	return p, err
}

// SpellsDir reports whether only a directory can go by name, which Resolve forgets.
func SpellsDir(name string) bool {
	return strings.HasSuffix(name, "/") || strings.HasSuffix(name, "/.")
}

// CheckFileName refuses the name of a directory for a file. Copies into a directory that
// is missing would otherwise all take its name, each replacing the last.
func CheckFileName(name string) error {
	if SpellsDir(name) {
		return refuse(job.ErrUsage, syscall.EISDIR, "%s names a directory, not a file; make the directory first, or name the file", name)
	}
	return nil
}

// CheckNewName is CheckFileName for moving p, which may be a directory.
func (c Files) CheckNewName(p, name string) error {
	if !SpellsDir(name) {
		return nil
	}
	if info, err := c.Stat(p); err != nil || info.IsDir() {
		return err
	}
	return CheckFileName(name)
}

// see returns the clean form of p, if the caller may know of it.
func (c *Caller) see(p string) (rights, string, error) {
	r, err := c.rights()
	if err != nil {
		return r, "", withErrno(err)
	}
	if p == "" {
		return r, "", refuse(job.ErrNotFound, syscall.ENOENT, "the path is empty")
	}
	if p, err = r.absolute(p); err == nil && !r.above(p) {
		p, err = r.diskPath(p)
	}
	return r, p, withErrno(err)
}

// MayRead returns ErrDenied unless p, and so all below it, is within the caller's paths.
func (c Files) MayRead(p string) error {
	r, p, err := c.see(p)
	if err == nil {
		_, err = r.diskPath(p)
	}
	return withErrno(err)
}

// above reports whether p is not one of the user's paths, but leads to one. So
// does "/" for a user who has none, who finds it empty.
func (r rights) above(p string) bool {
	leads := p == "/" || slices.ContainsFunc(r.Paths, func(dir string) bool { return job.Within(dir, p) })
	return leads && !within(p, r.Paths)
}

// Stat describes a file or directory, and never causes a recall. A link at any
// level is denied. A directory above the caller's paths tells nothing of itself.
func (c Files) Stat(p string) (Info, error) {
	r, p, err := c.see(p)
	if err != nil {
		return Info{}, err
	}
	return c.archive.stat(r, p)
}

func (a *Archive) stat(r rights, p string) (Info, error) {
	if r.above(p) {
		return wayDown(p), nil
	}
	info, err := a.disk.StatWithoutRecord(p)
	return describe(path.Base(p), info), withErrno(err)
}

// RecordedSum returns the Adler-32 that was recorded for a file, if it still fits.
func (c Files) RecordedSum(p string) (checksum.Adler32, bool) {
	r, p, err := c.see(p)
	if err != nil || r.above(p) {
		return 0, false
	}
	info, err := c.archive.mover.Stat(p)
	if err != nil || !info.Untouched() {
		return 0, false
	}
	return info.Record.Adler32, true
}

// ReadDir yields what a directory holds, in no particular order; an error comes
// last. A directory above the caller's paths holds only the way down. Links are
// listed as such. A name may hold any byte but NUL and the slash.
func (c Files) ReadDir(p string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		r, p, err := c.see(p)
		switch {
		case err != nil:
			yield(Info{}, err)
		case r.above(p):
			c.archive.waysDown(r, p, yield)
		default:
			for item, err := range c.archive.disk.List(p) {
				if !yield(describe(item.Name, item.Info), withErrno(err)) {
					return
				}
			}
		}
	}
}

func (a *Archive) waysDown(r rights, dir string, yield func(Info, error) bool) {
	var names []string
	for _, p := range r.Paths {
		if job.Within(p, dir) {
			name, _, _ := strings.Cut(strings.TrimPrefix(p[len(dir):], "/"), "/")
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		info, err := a.stat(r, path.Join(dir, name))
		if !errors.Is(err, job.ErrNotFound) && (!yield(info, err) || err != nil) {
			return
		}
	}
}

// Space returns the bytes that are free on the shared disk, and its size.
func (c Files) Space() (free, total int64, err error) {
	if _, err = c.rights(); err == nil {
		free, total, err = c.archive.disk.Space()
	}
	return free, total, withErrno(err)
}

// DiskUse is what df tells of the shared disk.
type DiskUse struct {
	Root              string
	Total, Used, Free int64
}

// DiskUse is Space, and more.
func (c Files) DiskUse() (u DiskUse, err error) {
	u.Root = c.archive.disk.Root()
	if u.Free, u.Total, err = c.Space(); err == nil {
		u.Used, err = c.archive.disk.Used()
	}
	return u, err
}

// Umask returns the permissions that a login here would take from new files and directories.
func (c Files) Umask() fs.FileMode { return c.archive.disk.Umask() }

// An errnoError adds a system call's word to an error without changing its message.
type errnoError struct {
	error
	errno syscall.Errno
}

func (e errnoError) Unwrap() []error { return []error{e.errno, e.error} }

var errnos = map[job.Code]syscall.Errno{job.ErrNotFound: syscall.ENOENT, job.ErrConflict: syscall.EEXIST, job.ErrDenied: syscall.EACCES}

// withErrno makes err match the system call's word for it, if there is one.
func withErrno(err error) error {
	if err == nil {
		return nil
	}
	if errno := cmp.Or(disk.Errno(err), errnos[job.AsError(err).Code]); errno != 0 {
		return errnoError{err, errno}
	}
	return err
}

func refuse(code job.Code, errno syscall.Errno, format string, args ...any) error {
	return errnoError{job.Errorf(code, format, args...), errno}
}
