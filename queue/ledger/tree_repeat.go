package ledger

import (
	"fmt"
	"slices"

	"gridms/queue/job"
)

// This file decides which tree job serves a repeated request. A tree job does not check a file again
// once the file is done. So a request may share a tree job's success only if the listing began after
// the request was made. A series of polls counts as one request, made at the first poll.

// searchKey returns the bytes under whose hash the job for r is indexed. id is r's identity. A tree job
// that a poll makes has a key of its own, which includes r.Name. So later polls find that job and no
// other, whatever else has been submitted for the directory.
func searchKey(r *job.Request, id []byte, poll bool) []byte {
	if r.Recursive && poll {
		return slices.Concat(id, []byte("poll "+r.Name))
	}
	return id
}

// mayJoinTree reports whether a request of c may join tree, the newest job with the request's searchKey.
func (c *Submit) mayJoinTree(t *tx, tree *row) bool {
	switch {
	case c.Poll && tree.State == job.Done:
		abandoned := tree.Lease > 0 && t.now.Sub(tree.Finished) > tree.Lease
		return !tree.Told && !abandoned && !t.overtaken(&tree.Job)
	case c.Poll:
		return !tree.Told
	case tree.State.Finished() || t.overtaken(&tree.Job):
		return false
	case tree.Kind == job.Remove || tree.Kind == job.Undelete:
		// A second remove would fail for lack of the directory, and a second undelete would undo an older removal.
		return true
	}
	return tree.Tree.Pass == 0 // the listing has not begun
}

// unfinishedTree returns an unfinished tree job for the same request as r, or nil. If r has a name, the job
// must have that name. id is r's identity.
func (t *tx) unfinishedTree(r *job.Request, id []byte) *row {
	if !r.Recursive {
		return nil
	}
	for _, poll := range []bool{false, true} {
		if j := t.latest(r, id, poll); j != nil && !j.State.Finished() && (r.Name == "" || r.Name == j.Name) {
			return j
		}
	}
	return nil
}

// repeatClaim returns a lock that only the tree jobs for one request share. With it, the repeat of a
// restore, stage or verify waits for the earlier job, although both only read the top directory.
func repeatClaim(tree *job.Job) claim {
	return claim{fmt.Sprintf("tree %d %s", identityHash(identity(&tree.Request)), tree.Path), true}
}
