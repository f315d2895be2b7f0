package archive

import (
	"context"
	"io/fs"
	"path"
	"slices"
	"syscall"
	"time"

	"gridms/queue/job"
)

// writablePath returns the clean form of p, if the caller may change what is there.
func (c *Caller) writablePath(p string) (rights, string, error) {
	r, p, err := c.visiblePath(p)
	if err == nil {
		r, err = c.requireRole(Client, Admin)
	}
	if err == nil {
		p, err = r.diskPath(p)
	}
	return r, p, withErrno(err)
}

// MayChange returns ErrDenied unless the caller may change what is at p.
func (c Files) MayChange(p string) error {
	_, _, err := c.writablePath(p)
	return err
}

// removablePath is writablePath for a path that is removed, or is the source or target of a move.
// These change the parent directory, so the top directory of each of the user's paths is refused.
func (c *Caller) removablePath(p string) (string, error) {
	r, p, err := c.writablePath(p)
	if err == nil && (p == "/" || !within(path.Dir(p), r.Paths)) {
		err = refuse(job.ErrDenied, syscall.EACCES, "%s is the top of the paths of %s, and cannot be moved or removed", p, r.Name)
	}
	return p, err
}

// Mkdir makes one directory. Its mode is exactly *mode, or 0777 less Umask if mode is nil.
// Missing directories above the caller's paths are made too.
func (c Files) Mkdir(p string, mode *fs.FileMode) error {
	if r, p, err := c.visiblePath(p); err == nil && r.above(p) {
		return refuse(job.ErrConflict, syscall.EEXIST, "%s exists already", p)
	}
	r, p, err := c.writablePath(p)
	if err != nil {
		return err
	}
	if err := c.archive.checkNames(p, ""); err != nil {
		return err
	}
	return withErrno(c.archive.disk.Mkdir(p, mode, r.above(path.Dir(p))))
}

// Chmod sets the mode of a file or directory. A file cannot be setuid or setgid.
func (c Files) Chmod(p string, mode fs.FileMode) error {
	return c.setAttribute(p, func(p string) error { return c.archive.disk.Chmod(p, mode) })
}

// Chtimes sets the mtime of a file or directory. A recorded checksum stays valid.
func (c Files) Chtimes(p string, mtime time.Time) error {
	return c.setAttribute(p, func(p string) error { return c.archive.disk.Chtimes(p, mtime) })
}

// MarkAccessed sets the access time of a file or directory to now. It recalls nothing.
func (c Files) MarkAccessed(p string) error { return c.setAttribute(p, c.archive.disk.Touch) }

func (c Files) setAttribute(p string, set func(clean string) error) error {
	_, p, err := c.writablePath(p)
	if err != nil {
		return err
	}
	return withErrno(set(p))
}

// changeEach calls change once, with the clean form of those paths that are regular files the caller
// may change. change returns one error per allowed path, and changeEach one per element of paths.
func (c Files) changeEach(paths []string, change func(allowed []string) []error) []error {
	clean, errs := make([]string, len(paths)), make([]error, len(paths))
	var allowed []int
	for i, p := range paths {
		if _, clean[i], errs[i] = c.writablePath(p); errs[i] == nil {
			errs[i] = c.checkRegular(clean[i])
		}
		if errs[i] == nil {
			allowed = append(allowed, i)
		}
	}
	for n, err := range change(choose(clean, allowed)) {
		errs[allowed[n]] = withErrno(err)
	}
	return errs
}

func (c Files) checkRegular(p string) error {
	switch info, err := c.Stat(p); {
	case err != nil || info.Mode.IsRegular():
		return err
	case info.IsDir():
		return refuse(job.ErrUsage, syscall.EISDIR, "%s is a directory, not a file", p)
	}
	return job.Errorf(job.ErrUsage, "%s is not a regular file", p)
}

// runJobs submits one job per path and returns one error per path. With wait, nil means that the job is done.
func (c *Caller) runJobs(ctx context.Context, kind job.Kind, paths []string, wait bool) []error {
	return c.runRequests(ctx, paths, wait, func(p string) job.Request { return job.Request{Kind: kind, Path: p} })
}

// runRequests is runJobs for the jobs that request returns.
func (c *Caller) runRequests(ctx context.Context, paths []string, wait bool, request func(path string) job.Request) []error {
	if len(paths) == 0 {
		return nil
	}
	requests := func(yield func(int, job.Request) bool) {
		for _, p := range paths {
			if !yield(0, request(p)) {
				return
			}
		}
	}
	var ids []job.ID // in the order of paths
	set, err := c.Jobs().Submit(ctx, Submission{Requests: requests}, func(t Ticket) { ids = append(ids, t.ID) })
	outcomes := map[job.ID]error{}
	if err == nil && wait {
		err = c.Jobs().Wait(ctx, set, func(jobs []job.Job) {
			for _, j := range jobs {
				outcomes[j.ID] = failure(j)
			}
		})
	}
	errs := slices.Repeat([]error{err}, len(paths))
	for i, id := range ids {
		if outcome, known := outcomes[id]; known {
			errs[i] = outcome
		}
	}
	return errs
}

// failure returns why a finished job is not done, or nil if it is.
func failure(j job.Job) error {
	switch {
	case j.State == job.Done:
		return nil
	case j.Error != nil:
		return j.Error
	}
	return job.Errorf(job.ErrFailed, "job %d on %s is %s", j.ID, j.Path, j.State)
}
