package archive

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"syscall"
	"time"

	"gridms/gateway/audit"
	"gridms/queue/job"
)

// change returns the clean form of p, if the caller may change what is there.
func (c *Caller) change(p string) (rights, string, error) {
	r, p, err := c.see(p)
	if err == nil {
		r, err = c.as(Client, Admin)
	}
	if err == nil {
		p, err = r.diskPath(p)
	}
	return r, p, withErrno(err)
}

// MayChange returns ErrDenied unless the caller may change what is at p.
func (c Files) MayChange(p string) error {
	_, _, err := c.change(p)
	return err
}

// move is change for taking a name away, or giving one by a move. That changes
// the directory above it, so the top of a user's paths stays where it is.
func (c *Caller) move(p string) (string, error) {
	r, p, err := c.change(p)
	if err == nil && (p == "/" || !within(path.Dir(p), r.Paths)) {
		err = refuse(job.ErrDenied, syscall.EACCES, "%s is the top of the paths of %s, and cannot be moved or removed", p, r.Name)
	}
	return p, err
}

// Mkdir makes one directory. It gets exactly the given mode, or if that is nil what
// Umask leaves. The directories above the caller's paths are made as they are needed.
func (c Files) Mkdir(p string, mode *fs.FileMode) error {
	if r, p, err := c.see(p); err == nil && r.above(p) {
		return refuse(job.ErrConflict, syscall.EEXIST, "%s exists already", p)
	}
	r, p, err := c.change(p)
	if err != nil {
		return err
	}
	if err := c.archive.checkNames(p, ""); err != nil {
		return err
	}
	return withErrno(c.archive.disk.Mkdir(p, mode, r.above(path.Dir(p))))
}

// Rmdir removes an empty directory.
func (c Files) Rmdir(p string) error {
	p, err := c.move(p)
	if err != nil {
		return err
	}
	// Scripts try rmdir on directories that are in use, and that is no removal.
	for _, err := range c.archive.disk.List(p) {
		if err == nil {
			return refuse(job.ErrConflict, syscall.ENOTEMPTY, "%s is not empty", p)
		} else if !errors.Is(err, syscall.EACCES) { // one that cannot be read can still be removed
			return withErrno(err)
		}
	}
	if err := c.durably(audit.Removal, "path", p); err != nil {
		return withErrno(err)
	}
	return withErrno(c.archive.disk.Rmdir(p))
}

// Chmod sets the mode of a file or directory. A file cannot be setuid or setgid.
func (c Files) Chmod(p string, mode fs.FileMode) error {
	_, p, err := c.change(p)
	if err != nil {
		return err
	}
	return withErrno(c.archive.disk.Chmod(p, mode))
}

// Chtimes sets the mtime of a file or directory. A recorded checksum stays valid.
func (c Files) Chtimes(p string, mtime time.Time) error {
	_, p, err := c.change(p)
	if err != nil {
		return err
	}
	return withErrno(c.archive.disk.Chtimes(p, mtime))
}

// RemoveEach moves regular files to the trash, as jobs that it waits for. It
// returns an error for each.
func (c Files) RemoveEach(ctx context.Context, paths []string) []error {
	paths, errs := c.changeFiles(paths)
	c.runJobs(ctx, job.Remove, paths, errs, true)
	return errs
}

// changeFiles returns the clean form of each path, or why it is not a regular
// file that the caller may change.
func (c Files) changeFiles(paths []string) (clean []string, errs []error) {
	clean, errs = make([]string, len(paths)), make([]error, len(paths))
	for i, p := range paths {
		var r rights
		if r, clean[i], errs[i] = c.change(p); errs[i] == nil {
			errs[i] = c.archive.regular(r, clean[i])
		}
	}
	return clean, errs
}

func (a *Archive) regular(r rights, p string) error {
	switch info, err := a.stat(r, p); {
	case err != nil || info.mode.IsRegular():
		return err
	case info.IsDir():
		return refuse(job.ErrUsage, syscall.EISDIR, "%s is a directory, not a file", p)
	}
	return job.Errorf(job.ErrUsage, "%s is not a regular file", p)
}

// runJobs submits a job for each path that has no error yet, and puts what goes
// wrong in errs. With wait, a path is left without one only if its job is done.
func (c *Caller) runJobs(ctx context.Context, kind job.Kind, paths []string, errs []error, wait bool) {
	var open []int // the paths whose outcome is not known
	for i := range paths {
		if errs[i] == nil {
			open = append(open, i)
		}
	}
	if len(open) == 0 {
		return
	}
	requests := func(yield func(int, job.Request) bool) {
		for _, i := range open {
			if !yield(0, job.Request{Kind: kind, Path: paths[i]}) {
				return
			}
		}
	}
	served, n := map[job.ID][]int{}, 0
	set, err := c.Jobs().Submit(ctx, Submission{Requests: requests}, func(t Ticket) {
		served[t.ID] = append(served[t.ID], open[n])
		n++
	})
	done := make([]bool, len(paths))
	if err == nil && wait {
		err = c.Jobs().Wait(ctx, set, func(jobs []job.Job) {
			for _, j := range jobs {
				for _, i := range served[j.ID] {
					if done[i] = true; j.State != job.Done {
						errs[i] = withErrno(failure(j))
					}
				}
			}
		})
	}
	if err != nil {
		for _, i := range slices.DeleteFunc(open, func(i int) bool { return done[i] }) {
			errs[i] = withErrno(err)
		}
	}
}

// failure returns why a finished job is not done.
func failure(j job.Job) error {
	if j.Error != nil {
		return j.Error
	}
	return job.Errorf(job.ErrFailed, "job %d on %s is %s", j.ID, j.Path, j.State)
}
