package queue

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"gridms/queue/job"
	"gridms/queue/ledger"
)

// A TreeEntry is one name that a tree job has listed.
type TreeEntry = ledger.TreeEntry

// TreeHasFile reports whether a tree job has listed a file at rel, a path below the tree's top directory.
func (q *Queue) TreeHasFile(tree job.ID, rel string) (has bool, err error) {
	err = q.Read(func(v *ledger.View) { has = v.TreeHasFile(tree, rel) })
	return has, err
}

// TreesAbove returns the tree jobs whose top directory is above f.Path, and which match the rest of f.
// The jobs of one directory come by rising ID.
func (q *Queue) TreesAbove(f job.Filter) (trees []job.Job, err error) {
	err = q.Read(func(v *ledger.View) { trees = v.TreesAbove(f) })
	return trees, err
}

// TreeHasListed reports whether tree has listed everything at and below p, a path in the archive.
func (q *Queue) TreeHasListed(tree *job.Job, p string) (has bool, err error) {
	err = q.Read(func(v *ledger.View) { has = v.TreeHasListed(tree, p) })
	return has, err
}

// TreeFailures yields what has failed in a tree job so far, reading a chunk at a time: first the
// problems, such as links and unreadable directories, then the files whose jobs have failed or were
// cancelled. Every entry has an Err. The list is complete even if those jobs have left the history.
func (q *Queue) TreeFailures(ctx context.Context, tree job.ID) iter.Seq2[TreeEntry, error] {
	return func(yield func(TreeEntry, error) bool) {
		for last := (TreeEntry{}); ; {
			var page []TreeEntry
			if err := q.readForListing(ctx, func(v *ledger.View) { page = v.TreeFailures(tree, last, Chunk) }); err != nil {
				yield(TreeEntry{}, err)
				return
			}
			for _, last = range page {
				if !yield(last, nil) {
					return
				}
			}
			if len(page) < Chunk {
				return
			}
		}
	}
}

// Trees returns the tree jobs that are under way, by rising ID. It leaves out those that are held or wait
// to begin, and takes at most Chunk from each lane.
func (q *Queue) Trees() (trees []job.Job, err error) {
	lanes := q.Census().Lanes(func(s Step) bool {
		return slices.Contains([]job.Wait{job.ForListing, job.ForRoom, job.ForMembers, job.ForDirectories}, s.Wait)
	})
	err = q.Read(func(v *ledger.View) {
		for _, l := range lanes {
			trees = append(trees, v.Next(l, 0, Chunk)...)
		}
	})
	slices.SortFunc(trees, func(a, b job.Job) int { return cmp.Compare(a.ID, b.ID) })
	return trees, err
}

// whyTreeWaits says how far a tree job is that is under way.
func whyTreeWaits(j *job.Job) string {
	progress := fmt.Sprintf("%d of %d files are done", j.Tree.Done, j.Tree.Files)
	if j.Tree.Failed > 0 {
		progress += fmt.Sprintf(", and %d have failed", j.Tree.Failed)
	}
	switch j.Wait {
	case job.ForListing:
		return "the directory is being listed; so far " + progress
	case job.ForRoom:
		return "the listing waits for room in the queue (max_queued); so far " + progress
	case job.ForDirectories:
		return "the directories are being finished and checked; " + progress
	default:
		return "each file has a job; " + progress
	}
}
