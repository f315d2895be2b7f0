package archive

import (
	"context"
	"errors"
	"syscall"

	"gridms/gateway/audit"
	"gridms/mover/disk"
	"gridms/queue/job"
)

// BeginRemoval returns the id for a recursive removal of top, to be passed to RemoveEach and Rmdir. The id is empty
// while some DM is too old to keep it. An undelete then tells the removal from others by its time.
func (c Files) BeginRemoval(top string, isDir bool) (id string, _ error) {
	_, top, err := c.writablePath(top)
	if err != nil {
		return "", err
	}
	if kept, err := c.archive.queue.KeepsRemovalIDs(); !kept {
		return "", err
	}
	id, err = c.archive.disk.BeginRemoval(top, isDir)
	return id, withErrno(err)
}

// RemoveEach moves regular files to the trash, with one job per file, and waits. It returns one error per path.
// removals has the id from BeginRemoval for each clean path that is part of a recursive removal.
func (c Files) RemoveEach(ctx context.Context, paths []string, removals map[string]string) []error {
	return c.changeEach(paths, func(allowed []string) []error {
		return c.runRequests(ctx, allowed, true, func(p string) job.Request {
			return job.Request{Kind: job.Remove, Path: p, Terms: job.Terms{Removal: removals[p]}}
		})
	})
}

// Rmdir removes an empty directory. removal is from BeginRemoval, or empty.
func (c Files) Rmdir(p, removal string) error {
	return c.rmdir(p, disk.Remover{User: c.name, Removal: removal})
}

// Rmdir removes an empty directory.
func (s *Session) Rmdir(p string) error {
	return s.caller.rmdir(p, disk.Remover{User: s.caller.name, Client: true})
}

func (c Files) rmdir(p string, by disk.Remover) error {
	_, p, err := c.writablePath(p)
	if err != nil {
		return err
	}
	if _, err := c.removablePath(p); err != nil {
		if by.Removal != "" && c.checkEmpty(p) == nil {
			_ = c.archive.disk.EndRemoval(p) // on failure, the next removal of p counts as a repeat of this one
		}
		return err
	}
	// Check for entries first: scripts try rmdir on directories in use, and that must not be
	// audited as a removal.
	if err := c.checkEmpty(p); err != nil {
		return err
	}
	if err := c.durably(audit.Removal, "path", p); err != nil {
		return withErrno(err)
	}
	return withErrno(c.archive.disk.Rmdir(p, by))
}

func (c Files) checkEmpty(dir string) error {
	for _, err := range c.archive.disk.List(dir) {
		if err == nil {
			return refuse(job.ErrConflict, syscall.ENOTEMPTY, "%s is not empty", dir)
		} else if !errors.Is(err, syscall.EACCES) { // an unreadable directory can still be removed
			return withErrno(err)
		}
	}
	return nil
}
