package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"path"
	"slices"
	"time"

	"gridms/mover/disk"
	"gridms/queue/job"
)

// locateTree yields the files below the directory that q names. If q names no directory, it yields statErr, which
// says why q names no regular file either.
func (l *locator) locateTree(ctx context.Context, q Query, statErr error) bool {
	refuse := func(err error) bool { return l.yield([]Located{notLocated(q.Path, err)}, nil) }
	top, err := l.allowed(q.Path)
	if err != nil {
		return refuse(err)
	}
	empty := true
	for entries, err := range l.readTree(ctx, top) {
		switch {
		case errors.Is(err, job.ErrUnavailable) || ctx.Err() != nil:
			return l.fail(cmp.Or(ctx.Err(), err))
		case errors.Is(err, job.ErrConflict):
			return refuse(statErr)
		case err != nil:
			return refuse(err)
		}
		empty = false
		if _, err := l.allowed(top); err != nil { // a reload has taken the caller's rights away
			return l.fail(err)
		}
		if err := l.describe(ctx, entries); err != nil {
			return l.fail(err)
		}
		if !l.Strict {
			l.page = slices.DeleteFunc(l.page, l.removedMeanwhile)
		}
		if !l.yield(l.page, nil) {
			return false
		}
	}
	switch {
	case l.Strict && empty:
		return refuse(job.Errorf(job.ErrNotFound, "%s holds no file", top))
	case l.Strict && q != Query{Path: q.Path}:
		return refuse(job.Errorf(job.ErrMismatch, "%s is a directory, but the list gives it a size or a checksum", top))
	}
	return true
}

// removedMeanwhile reports whether f was removed from its directory before the HSM was asked about it. If the
// directory has gone too, it may have been moved or the disk unmounted, so f's error must stay in the listing.
func (l *locator) removedMeanwhile(f Located) bool {
	if !errors.Is(f.Err, job.ErrNotFound) {
		return false
	}
	_, fileErr := l.archive.disk.StatWithoutRecord(f.Asked)
	_, dirErr := l.archive.disk.StatWithoutRecord(path.Dir(f.Asked))
	return errors.Is(fileErr, job.ErrNotFound) && dirErr == nil
}

func (l *locator) allowed(p string) (clean string, _ error) {
	r, err := l.caller.rights()
	if err != nil {
		return "", err
	}
	return r.diskPath(p)
}

// A treePage is the next entries of a tree, or the error that ended the reading of it.
type treePage struct {
	entries []disk.TreeEntry
	err     error
}

// readTree yields the entries below the directory top, a page at a time. It leaves out the directories
// that could be read, and gives links and special files an Err. A goroutine reads the disk while the caller handles
// the previous page. If the disk hangs, that goroutine outlives readTree and keeps its place in treeReads.
func (l *locator) readTree(ctx context.Context, top string) iter.Seq2[[]disk.TreeEntry, error] {
	a, pageSize := l.archive, l.tapes.PageSize()
	return func(yield func([]disk.TreeEntry, error) bool) {
		if !a.treeReads.TryAcquire(1) {
			yield(nil, job.Errorf(job.ErrUnavailable, "this DM is already listing %d directories; repeat the command later, or on another DM", maxTreeReads))
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		pages := make(chan treePage)
		send := func(page treePage) {
			select {
			case pages <- page:
			case <-ctx.Done():
			}
		}
		go func() {
			defer close(pages)
			defer a.treeReads.Release(1)
			defer OnPanic(ctx, "a listing of the disk panicked", func(any) {
				send(treePage{err: job.Errorf(job.ErrFailed, "internal error; the log of this DM says more")})
			})
			a.sendPages(ctx, top, pageSize, l.Strict, send)
		}()
		for more := true; more; {
			var page treePage
			select {
			case page, more = <-pages:
			case <-ctx.Done():
			case <-time.After(locateTimeout):
				page.err = errDiskHangs
			}
			if ctx.Err() != nil { // send may have dropped a page
				page = treePage{err: ctx.Err()}
			}
			if page.err != nil {
				yield(nil, page.err)
				return
			}
			if len(page.entries) > 0 && !yield(page.entries, nil) {
				return
			}
		}
	}
}

// sendPages reads the tree for readTree. It sends a page when that is full or when the disk has taken a quarter
// of locateTimeout over it, so that a slow disk or a run of empty directories is not taken for a hung disk.
func (a *Archive) sendPages(ctx context.Context, top string, pageSize int, strict bool, send func(treePage)) {
	start := time.Now()
	entries, due := make([]disk.TreeEntry, 0, pageSize), time.Now().Add(locateTimeout/4)
	for e, err := range a.disk.Tree(ctx, top) {
		if err != nil {
			send(treePage{err: err})
			return
		}
		switch {
		case e.Mode.IsDir() && strict:
			e.Err = a.checkUnchanged(&e, start)
		case !e.Mode.IsDir() && !e.Mode.IsRegular():
			e.Err = fmt.Errorf("%s: %w", e.Path, ErrNotAFile)
		}
		if e.Err != nil || !e.Mode.IsDir() {
			entries = append(entries, e)
		}
		if len(entries) == pageSize || time.Until(due) < 0 {
			send(treePage{entries: entries})
			entries, due = make([]disk.TreeEntry, 0, pageSize), time.Now().Add(locateTimeout/4)
		}
	}
	send(treePage{entries: entries})
}
