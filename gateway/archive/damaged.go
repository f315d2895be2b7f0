package archive

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"

	"gridms/queue"
	"gridms/queue/job"
)

// Damage says that an archived file does not match its record.
type Damage = queue.Damage

// Damaged yields the damaged files at dir or below it, or with an empty dir all
// that the caller may see. A client sees those within its paths.
func (v *View) Damaged(ctx context.Context, dir string) iter.Seq2[Damage, error] {
	return func(yield func(Damage, error) bool) {
		r := v.rights
		if r.Role != Client { // it sees the paths of all jobs too
			r.Paths = append(slices.Clone(r.Paths), v.archive.disk.Root())
		}
		dirs := outermost(r.Paths)
		if dir != "" {
			clean, err := r.diskPath(dir)
			if err != nil {
				yield(Damage{}, err)
				return
			}
			dirs = []string{clean}
		}
		for _, dir := range dirs {
			for d, err := range v.archive.damagedWithin(ctx, dir) {
				if !yield(d, err) || err != nil {
					return
				}
			}
		}
	}
}

// outermost returns, sorted, the directories that are not within another of them.
func outermost(dirs []string) (outer []string) {
	for _, dir := range slices.Sorted(slices.Values(dirs)) {
		if !within(dir, outer) {
			outer = append(outer, dir)
		}
	}
	return outer
}

// damagedWithin reads little more of the list than the part that begins with dir.
func (a *Archive) damagedWithin(ctx context.Context, dir string) iter.Seq2[Damage, error] {
	return func(yield func(Damage, error) bool) {
		// The list starts after a path, and dir itself may be a damaged file.
		for after := dir[:len(dir)-1]; ; {
			page, err := a.queue.Damaged(after, queue.Chunk)
			if err = cmp.Or(err, ctx.Err()); err != nil {
				yield(Damage{}, err)
				return
			}
			for _, d := range page {
				if d.Path > dir && !strings.HasPrefix(d.Path, dir) || job.Within(d.Path, dir) && !yield(d, nil) {
					return
				}
				after = d.Path
			}
			if len(page) < queue.Chunk {
				return
			}
		}
	}
}

// DamageOf says how the file of a job that the caller may see is damaged, if the
// queue lists it so.
func (c Files) DamageOf(j job.Job) (cause string, _ error) {
	listed, err := c.archive.queue.DamageOf(j.Path)
	return listed.Cause, err
}
