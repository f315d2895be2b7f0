package queue

import (
	"iter"

	"gridms/queue/job"
	"gridms/queue/ledger"
)

// A TreeEntry is one name that a tree job has listed.
type TreeEntry = ledger.TreeEntry

// TreeFailures yields what has failed in a tree job so far, reading a chunk at a time: first the
// problems, such as links and unreadable directories, then the files whose jobs have failed or were
// cancelled. Every entry has an Err. The list is complete even if those jobs have left the history.
func (q *Queue) TreeFailures(tree job.ID) iter.Seq2[TreeEntry, error] {
	return func(yield func(TreeEntry, error) bool) {
		for last := (TreeEntry{}); ; {
			var page []TreeEntry
			if err := q.Read(func(v *ledger.View) { page = v.TreeFailures(tree, last, Chunk) }); err != nil {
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
