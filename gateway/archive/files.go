package archive

import (
	"errors"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"
	"syscall"

	"gridms/checksum"
	"gridms/queue/job"
)

// The methods on files take absolute paths, or paths that start at Home. Their errors carry a job.Code, and
// also the syscall.Errno that a system call would give, so that they match fs.ErrNotExist and similar errors.

// Home returns where relative paths start: the first of the caller's paths, or
// "/" if it has none.
func (c *Caller) Home() string {
	r, _ := c.rights() // a user who has been removed has no paths
	return r.home()
}

// In returns a copy of c for which relative paths start at dir.
func (c *Caller) In(dir string) *Caller {
	moved := *c
	moved.dir = dir
	return &moved
}

// Resolve returns the clean, absolute form of p. It must be within the caller's
// paths, or a directory above them. Resolve does not read the disk.
func (c *Caller) Resolve(p string) (string, error) {
	_, p, err := c.visiblePath(p)
	return p, err
}

// SpellsDir reports whether name ends in "/" or "/.", and so must be a directory. Resolve
// drops that ending.
func SpellsDir(name string) bool {
	return strings.HasSuffix(name, "/") || strings.HasSuffix(name, "/.")
}

// CheckFileName refuses a file name that ends in "/" or "/.". Otherwise, if the directory is missing,
// every copy into it would be stored under the directory's name and replace the previous copy.
func CheckFileName(name string) error {
	if SpellsDir(name) {
		return refuse(job.ErrUsage, syscall.EISDIR, "%s names a directory, not a file; make the directory first, or name the file", name)
	}
	return nil
}

// CheckNewName is CheckFileName for name, the target of a move of p. If p is a directory, every name passes.
func (c Files) CheckNewName(p, name string) error {
	if !SpellsDir(name) {
		return nil
	}
	if info, err := c.Stat(p); err != nil || info.IsDir() {
		return err
	}
	return CheckFileName(name)
}

// visiblePath returns the clean form of p, if p is within or above the caller's paths.
func (c *Caller) visiblePath(p string) (rights, string, error) {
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

// ResolveReadable is Resolve for a path that is handed to another program. It must be
// within the caller's paths and not lead through a link, but it need not exist.
func (c Files) ResolveReadable(p string) (string, error) {
	r, p, err := c.visiblePath(p)
	if err == nil {
		_, err = r.diskPath(p)
	}
	if err == nil {
		if _, err = c.Stat(p); errors.Is(err, fs.ErrNotExist) {
			return p, nil
		}
	}
	return p, withErrno(err)
}

// above reports whether p is outside the user's paths, but is a parent directory of one. "/"
// also counts for a user who has no paths.
func (r rights) above(p string) bool {
	leads := p == "/" || slices.ContainsFunc(r.Paths, func(dir string) bool { return job.Within(dir, p) })
	return leads && !within(p, r.Paths)
}

// Stat describes a file or directory, and never causes a recall. A link at any
// level is denied. A directory above the caller's paths gets made-up attributes.
// After an error the Path is still set, unless Resolve refuses p.
func (c Files) Stat(p string) (Info, error) {
	r, p, err := c.visiblePath(p)
	if err != nil {
		return Info{}, err
	}
	if r.above(p) {
		return placeholderDir(p), nil
	}
	info, err := c.archive.disk.StatWithoutRecord(p)
	return Info{info, p}, withErrno(err)
}

// RecordedSum returns a file's recorded Adler-32, unless the file seems changed or damaged since.
func (c Files) RecordedSum(p string) (checksum.Adler32, bool) {
	r, p, err := c.visiblePath(p)
	if err != nil || r.above(p) {
		return 0, false
	}
	info, err := c.archive.mover.Stat(p)
	if err != nil || !info.Untouched() {
		return 0, false
	}
	return info.Record.Adler32, true
}

// ReadDir yields the entries of a directory, in no particular order; an error comes last. A
// directory above the caller's paths holds only the names that lead to those paths. Links are
// listed as links. A name may hold any byte but NUL and the slash.
func (c Files) ReadDir(p string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		r, p, err := c.visiblePath(p)
		switch {
		case err != nil:
			yield(Info{}, err)
		case r.above(p):
			c.listAbove(r, p, yield)
		default:
			for item, err := range c.archive.disk.List(p) {
				if !yield(Info{item.Info, path.Join(p, item.Name)}, withErrno(err)) {
					return
				}
			}
		}
	}
}

// listAbove yields those names in dir that lead to the caller's paths.
func (c Files) listAbove(r rights, dir string, yield func(Info, error) bool) {
	var names []string
	for _, p := range r.Paths {
		if job.Within(p, dir) {
			name, _, _ := strings.Cut(strings.TrimPrefix(p[len(dir):], "/"), "/")
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		info, err := c.Stat(path.Join(dir, name))
		if !errors.Is(err, job.ErrNotFound) && (!yield(info, err) || err != nil) {
			return
		}
	}
}

// DiskUse is what df shows of the shared disk, or of a group's quota.
type DiskUse struct {
	Root              string
	Total, Used, Free int64 // in bytes

	MaxFiles, FreeFiles int64 // both 0 without a quota of files
}

// DiskUse measures the shared disk, if p exists. If a group with a quota owns p, it gives that quota instead.
func (c Files) DiskUse(p string) (u DiskUse, err error) {
	u.Root = c.archive.disk.Root()
	info, err := c.Stat(p)
	if err != nil {
		return u, err
	}
	if u.Free, u.Total, err = c.archive.disk.Space(); err != nil {
		return u, withErrno(err)
	}
	if u.Used, err = c.archive.disk.Used(); err != nil {
		return u, err
	}
	if r, err := c.rights(); err != nil || r.above(info.Path) { // the quota there is not the caller's
		return u, err
	}
	h, err := c.archive.queue.HoldingAt(info.Path)
	return u.withQuota(h, info.Path), err
}

// Umask returns the permission bits that new files and directories do not get.
func (c Files) Umask() fs.FileMode { return c.archive.disk.Umask() }
