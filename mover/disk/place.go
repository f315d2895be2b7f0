package disk

import (
	"cmp"
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"gridms/etc"
	"gridms/queue/job"
)

// A place is a name in an open directory of the archive.
type place struct {
	disk    *Disk
	path    string   // absolute and clean
	parents []string // the directories between the root and the name
	dir     directory
	name    string // "." for the root
}

// confine returns p cleaned, and p relative to the root. It refuses a path outside the archive.
func (d *Disk) confine(p string) (clean, relative string, err error) {
	if clean, err = job.CleanPath(p); err != nil {
		return "", "", err
	}
	if !job.Within(clean, d.root) {
		return "", "", job.Errorf(job.ErrDenied, "%s is outside the archive, %s", clean, d.root)
	}
	relative = cmp.Or(strings.TrimPrefix(clean[len(d.root):], "/"), ".")
	for name := range strings.SplitSeq(relative, "/") {
		if nfsLeftover(name) {
			return "", "", job.Errorf(job.ErrDenied, "%s: names of .nfs and hex digits are reserved for NFS", clean)
		}
	}
	return clean, relative, nil
}

// locate opens the parent directory of p. It calls step to open each directory on the way.
func (d *Disk) locate(p string, step stepFunc) (*place, error) {
	clean, relative, err := d.confine(p)
	if err != nil {
		return nil, err
	}
	names := strings.Split(relative, "/")
	parents, name := names[:len(names)-1], names[len(names)-1]
	dir, err := d.walk(parents, step)
	if err != nil {
		return nil, err
	}
	return &place{d, clean, parents, dir, name}, nil
}

// find is locate without creating directories. A parent that is missing or is a file gives job.ErrNotFound.
func (d *Disk) find(p string) (*place, error) {
	at, err := d.locate(p, directory.enter)
	if missing(err) {
		return nil, notFound(p)
	} else if errors.Is(err, job.ErrConflict) {
		return nil, errnoError{notFound(p), unix.ENOTDIR}
	}
	return at, err
}

// withPlace finds path and calls do with it. Errors read "cannot VERB PATH".
func (d *Disk) withPlace(verb, path string, do func(at *place) error) (err error) {
	defer explain(&err, verb, path)
	at, err := d.find(path)
	if err != nil {
		return err
	}
	defer at.close()
	return do(at)
}

func notFound(p string) error {
	return job.Errorf(job.ErrNotFound, "%s: no such file in the archive", p)
}

// A stepFunc opens the directory name in parent.
type stepFunc func(parent directory, name string) (directory, error)

// walk starts at the root, opens each directory in names with step, and returns the last.
func (d *Disk) walk(names []string, step stepFunc) (directory, error) {
	dir, err := d.openRoot()
	if err != nil {
		return directory{}, err
	}
	for i, name := range names {
		next, err := step(dir, name)
		if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
			obstacle := path.Join(d.root, path.Join(names[:i+1]...))
			err = notDir(obstacle)
			if st, statErr := dir.lstat(name); statErr == nil && isLink(st) {
				err = linkError(obstacle)
			}
		}
		dir.close()
		if err != nil {
			return directory{}, err
		}
		dir = next
	}
	return dir, nil
}

// enterOrMake is a stepFunc that creates the directory if it is missing, with the umask u.
func (u Umask) enterOrMake(parent directory, name string) (directory, error) {
	dir, err := parent.enter(name)
	if !missing(err) {
		return dir, err
	}
	perm, exact := u.apply(parent, 0o777)
	if err := unix.Mkdirat(parent.fd(), name, perm); errors.Is(err, unix.EEXIST) {
		return parent.enter(name)
	} else if err != nil {
		return directory{}, err
	}
	if dir, err = parent.enter(name); err == nil && exact {
		if err = setPerm(dir.file, perm); err != nil {
			dir.close()
		}
	}
	return dir, err
}

func (p *place) close() { p.dir.close() }

// stat is lstat of p. It gives an error for a symbolic link.
func (p *place) stat() (unix.Stat_t, error) {
	st, err := p.dir.lstat(p.name)
	if err == nil && isLink(st) {
		err = linkError(p.path)
	}
	return st, missingMeans(notFound(p.path), err)
}

// regular is like stat, but gives an error with code if p is not a regular file.
func (p *place) regular(code job.Code) (unix.Stat_t, error) {
	st, err := p.stat()
	switch {
	case err != nil || isRegular(st):
		return st, err
	case isDir(st):
		return st, refusal(code, unix.EISDIR, "%s is a directory, not a file", p.path)
	}
	return st, job.Errorf(code, "%s is not a regular file", p.path)
}

// occupied reports whether a regular file exists at p. Any other type of file there is an error.
func (p *place) occupied() (bool, error) {
	_, err := p.regular(job.ErrConflict)
	if errors.Is(err, job.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (p *place) taken() error {
	return job.Errorf(job.ErrConflict, "%s exists already, and was left as it is", p.path)
}

// checkPath walks from the root to p's directory again, and gives errChanged if that is no longer p.dir.
func (p *place) checkPath(step stepFunc) error {
	dir, err := p.disk.walk(p.parents, step)
	if missing(err) || errors.Is(err, job.ErrConflict) {
		return errChanged
	} else if err != nil {
		return err
	}
	defer dir.close()
	held, err := fstat(p.dir.file)
	if err != nil {
		return err
	}
	return dir.expect(".", held, errChanged)
}

// syncPath makes every directory from p's up to the root durable, and checks that p's path still
// leads to file. All are included because whoever created them may not have fsynced them yet.
func (p *place) syncPath(file unix.Stat_t) error {
	if err := p.disk.syncs.sync(p.dir); err != nil {
		return err
	}
	if err := p.checkPath(p.disk.syncs.step); err != nil {
		return err
	}
	return p.dir.expect(p.name, file, errChanged)
}

// checkBeforeRename checks that the name temp is still a link to file, and that p's directory has not moved.
func (p *place) checkBeforeRename(temp string, file unix.Stat_t) error {
	if err := p.dir.expect(temp, file, errFenced); err != nil {
		return err
	}
	return p.checkPath(directory.enter)
}

// publish renames temp, whose stat is file, to p's name. It gives job.ErrConflict if that name exists.
func (p *place) publish(temp string, file unix.Stat_t, unlinkStep string) error {
	if err := p.checkBeforeRename(temp, file); err != nil {
		return err
	}
	err := p.disk.renameNew(p.dir, temp, p.name, unlinkStep)
	if !errors.Is(err, unix.EEXIST) {
		return missingMeans(errFenced, err)
	}
	// If an NFS request was sent twice, EEXIST may come from our own rename. Check which file is there.
	if err := p.dir.expect(p.name, file, p.taken()); err != nil {
		return err
	}
	return p.dir.unlink(temp)
}

// renameNew renames within dir, and gives EEXIST rather than overwrite.
func (d *Disk) renameNew(dir directory, from, to, unlinkStep string) error {
	if err := d.renameat2(dir.fd(), from, dir.fd(), to, unix.RENAME_NOREPLACE); !etc.Unsupported(err) {
		return err
	}
	if err := dir.link(from, dir, to); err != nil {
		return err
	}
	if err := d.hook(unlinkStep); err != nil {
		return err
	}
	return dir.unlink(from)
}
