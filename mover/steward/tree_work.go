package steward

import (
	"context"
	"io/fs"

	"gridms/queue/job"
	"gridms/queue/ledger"
)

// A treeWork is the part of one tree job that depends on the job's kind. Each method must be safe to
// repeat: a new leader and a retry both list the tree again.
type treeWork interface {
	// list calls found for each name in the tree, and stops at found's first error.
	// It returns nil only if the listing was whole, apart from the problems passed to found.
	// The queue ignores the names that an earlier listing has found.
	list(ctx context.Context, found func(ledger.TreeEntry) error) error

	// prepare is called with each batch of entries before they are submitted, and may change them.
	// The batch lacks the files that an earlier listing has found.
	prepare(ctx context.Context, batch []ledger.TreeEntry) error

	// finish is called for each directory that list has found, deepest first, once every member has
	// ended, even if some have failed. An error with a final code fails only that directory. After
	// any other error, all directories are finished again later.
	finish(ctx context.Context, dir ledger.TreeEntry) error

	// conclude is called after the last finish. It passes to fail each problem that only shows now, and stops
	// at fail's first error. It returns what a user should know even if the job succeeds, or "".
	conclude(ctx context.Context, fail func(ledger.TreeEntry) error) (note string, _ error)
}

// treeWork returns the work of a tree job.
func (s *Steward) treeWork(tree *job.Job) (treeWork, error) {
	switch tree.Kind {
	case job.Store:
		return storeTree{s, tree}, nil
	case job.Restore:
		return restoreTree{s, tree}, nil
	case job.Stage, job.Verify:
		return readTree{s, tree}, nil
	case job.Remove:
		return &removeTree{Steward: s, tree: tree}, nil
	case job.Undelete:
		return &undeleteTree{Steward: s, tree: tree}, nil
	default:
		return nil, job.Errorf(job.ErrUsage, "%s cannot work on a whole directory", tree.Kind)
	}
}

// problem returns the entry for a name that cannot be handled. err must name the path.
func problem(rel string, err error) ledger.TreeEntry {
	return ledger.TreeEntry{Kind: ledger.ProblemEntry, Path: rel, Err: job.AsError(err)}
}

// problemIfFinal handles the outcome of making the copy of the directory dir. A final error turns dir into
// a problem. Any other error is returned, and so is every error of the top directory.
func problemIfFinal(dir *ledger.TreeEntry, err error) error {
	if dir.Path == "" || !isFinal(err) {
		return err
	}
	*dir = problem(dir.Path, err)
	return nil
}

// finalMode returns the mode to give the copy of the directory dir. If files have failed, the
// copy stays writable for its owner, so that their jobs can be retried.
func finalMode(tree *job.Job, dir ledger.TreeEntry) fs.FileMode {
	if tree.Tree.Failed > 0 {
		return dir.Mode | 0o700
	}
	return dir.Mode
}
