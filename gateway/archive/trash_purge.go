package archive

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"gridms/gateway/audit"
	"gridms/mover/disk"
	"gridms/queue/job"
)

// A purge checks for undeletes before each purgeBatch entries, and destroys purgeAtOnce entries at a time.
const (
	purgeBatch  = 256
	purgeAtOnce = 16
)

// MayPurge returns ErrDenied unless the caller may purge the trash of dir.
func (c Files) MayPurge(dir string) error {
	_, err := c.purgeablePath(dir)
	return err
}

func (c Files) purgeablePath(dir string) (string, error) {
	r, err := c.requireRole(Admin)
	if err != nil {
		return "", err
	}
	return r.diskPath(dir)
}

// Purge lists the trash's entries at and below dir, oldest first, and destroys them in batches. It calls each for
// every entry destroyed. A file that enters the trash after that listing stays there. Purge stops with ErrConflict
// if an undelete of any of those paths is unfinished, and with the audit log's error if it cannot audit an entry.
func (c Files) Purge(ctx context.Context, dir string, each func(disk.Entry)) error {
	dir, err := c.purgeablePath(dir)
	if err != nil {
		return err
	}
	return c.Operate("purge", func() error {
		began := c.archive.queue.Now()
		var batch []disk.Entry
		err := c.Trash(ctx, dir, 0, func(e disk.Entry) (err error) {
			if batch = append(batch, e); len(batch) == purgeBatch {
				err, batch = c.purge(ctx, dir, batch, each), nil
			}
			return err
		})
		if err == nil {
			err = c.purge(ctx, dir, batch, each)
		}
		if err != nil {
			return err
		}
		return c.archive.disk.PurgeDirectories(ctx, dir, began)
	}, "path", dir)
}

func (c Files) purge(ctx context.Context, dir string, batch []disk.Entry, each func(disk.Entry)) error {
	if err := cmp.Or(c.MayPurge(dir), c.archive.checkNoUndelete(ctx, dir)); err != nil {
		return err
	}
	purged := make([]bool, len(batch))
	g, running := errgroup.WithContext(ctx)
	g.SetLimit(purgeAtOnce)
	for i, e := range batch {
		g.Go(func() (err error) {
			if err = running.Err(); err == nil {
				err = c.durably(audit.Purge, "path", e.Path, "size", e.Size, "removed_by", e.User, "removed_at", e.Removed, "replaced", e.Replaced)
			}
			if err == nil {
				purged[i], err = c.archive.disk.Purge(e)
			}
			return err
		})
	}
	err := g.Wait()
	var gone []disk.Entry
	for i, e := range batch {
		if purged[i] {
			gone = append(gone, e)
			each(e)
		}
	}
	c.archive.notePurged(ctx, gone)
	return err
}

// notePurged lowers the ledger's size of the trash. If that fails, the leader's next count corrects the size.
func (a *Archive) notePurged(ctx context.Context, gone []disk.Entry) {
	if len(gone) == 0 {
		return
	}
	_ = a.queue.NotePurged(ctx, func(yield func(string, int64) bool) {
		for _, e := range gone {
			if !yield(e.Path, e.Size) {
				return
			}
		}
	})
}

// checkNoUndelete fails if an unfinished job is to undelete something at or below dir.
func (a *Archive) checkNoUndelete(ctx context.Context, dir string) error {
	if err := a.queue.Sync(ctx); err != nil { // another DM may have just accepted such a job
		return err
	}
	unfinished := job.Filter{Kinds: []job.Kind{job.Undelete}, States: slices.DeleteFunc(job.States(), job.State.Finished)}
	for j, err := range a.queue.Jobs(unfinished) {
		if err != nil {
			return err
		}
		if job.Within(j.Path, dir) || j.Recursive && job.Within(dir, j.Path) {
			return job.Errorf(job.ErrConflict, "job %d is to undelete %s, so the purge has stopped; wait for that job, or cancel it", j.ID, j.Path)
		}
	}
	return nil
}
