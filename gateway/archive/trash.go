package archive

import (
	"cmp"
	"context"
	"time"

	"gridms/mover/disk"
)

// A TrashEntry is a removed or replaced file in the trash.
type TrashEntry = disk.Entry

// trashTimeout is how long the disk may take to list the trash.
const trashTimeout = 10 * time.Minute

// Trash calls each for the files that were removed from dir or below it, oldest first, and stops at each's first
// error. An empty dir means all the caller's paths. If limit is above 0, Trash lists only the newest limit entries.
func (c Files) Trash(ctx context.Context, dir string, limit int, each func(disk.Entry) error) error {
	r, err := c.rights()
	if err != nil {
		return err
	}
	dirs, err := r.pathsOr(dir)
	if err != nil {
		return err
	}
	sorted, err := c.archive.sortTrash(ctx, dirs)
	if err != nil {
		return err
	}
	defer sorted.close()
	left := sorted.count
	for e, err := range sorted.all() {
		if err = cmp.Or(err, ctx.Err()); err == nil && (limit <= 0 || left <= limit) {
			err = each(e)
		}
		if err != nil {
			return err
		}
		left--
	}
	return nil
}

// sortTrash reads the trash's entries at and below dirs. The caller must close the result.
func (a *Archive) sortTrash(ctx context.Context, dirs []string) (*sortedTrash, error) {
	ctx, cancel := context.WithTimeout(ctx, trashTimeout)
	defer cancel()
	return readDisk(ctx, a.diskReads, func() (*sortedTrash, error) {
		sorted := &sortedTrash{runLength: runLength}
		for e, err := range a.disk.Trash(ctx, dirs...) {
			if err == nil {
				err = sorted.add(e)
			}
			if err != nil {
				sorted.close()
				return nil, err
			}
		}
		return sorted, nil
	})
}
