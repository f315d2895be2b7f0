package steward

import (
	"context"

	"gridms/queue/job"
	"gridms/queue/ledger"
)

// A treeWork is the part of one tree job that depends on the job's kind. Each method must be safe to
// repeat: a new leader, a retry and a repeated request all list the tree again.
type treeWork interface {
	// list calls found for each name in the tree, a directory before its contents, and stops at found's
	// first error. It returns nil only if the listing was whole, apart from the problems passed to found.
	// The queue ignores the names that an earlier listing has found.
	list(ctx context.Context, found func(ledger.TreeEntry) error) error

	// prepare is called with each batch of new entries before they are submitted. It may change them.
	prepare(ctx context.Context, batch []ledger.TreeEntry) error

	// finish is called for each directory that list has found, deepest first, once every member has
	// ended, even if some have failed. An error with a final code fails only that directory. After
	// any other error, all directories are finished again later.
	finish(ctx context.Context, dir ledger.TreeEntry) error
}

// treeWork returns the work of a tree job.
func (s *Steward) treeWork(tree *job.Job) (treeWork, error) {
	switch tree.Kind {
	default:
		return nil, job.Errorf(job.ErrUsage, "%s cannot work on a whole directory", tree.Kind)
	}
}

// problem returns the entry for a name that cannot be handled. err must name the path.
func problem(rel string, err error) ledger.TreeEntry {
	return ledger.TreeEntry{Kind: ledger.ProblemEntry, Path: rel, Err: job.AsError(err)}
}
