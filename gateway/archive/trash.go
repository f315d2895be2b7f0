package archive

import (
	"cmp"
	"context"
	"slices"
	"time"

	"gridms/mover/disk"
)

// trashTimeout is how long the disk may take to list the trash.
const trashTimeout = 10 * time.Minute

// Trash returns what was removed from the caller's paths, oldest first: from dir
// or below it, unless that is empty. With a limit above 0 it keeps only that many
// of the newest.
func (c Files) Trash(ctx context.Context, dir string, limit int) ([]disk.Entry, error) {
	r, err := c.rights()
	if err != nil {
		return nil, err
	}
	dirs := r.Paths
	if dir != "" {
		if dir, err = r.diskPath(dir); err != nil {
			return nil, err
		}
		dirs = []string{dir}
	}
	ctx, cancel := context.WithTimeout(ctx, trashTimeout)
	defer cancel()
	l, err := readDisk(ctx, c.archive.diskReads, func() (l listing) {
		for e, err := range c.archive.disk.Trash() {
			if l.err = cmp.Or(err, ctx.Err()); l.err != nil {
				break
			}
			if within(e.Path, dirs) {
				l.entries = append(l.entries, e)
			}
			if limit > 0 && len(l.entries)/2 > limit {
				l.keepNewest(limit)
			}
		}
		l.keepNewest(limit)
		return l
	})
	return l.entries, cmp.Or(err, l.err)
}

type listing struct {
	entries []disk.Entry
	err     error
}

func (l *listing) keepNewest(n int) {
	slices.SortStableFunc(l.entries, func(a, b disk.Entry) int { return a.Removed.Compare(b.Removed) })
	if n > 0 && len(l.entries) > n {
		l.entries = slices.Delete(l.entries, 0, len(l.entries)-n)
	}
}
