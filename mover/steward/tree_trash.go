package steward

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"gridms/mover/disk"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// removeTree is the work of "remove -r".
type removeTree struct {
	*Steward
	tree    *job.Job
	removal string // the removal's id, once remover has been called

	movedTo  map[string]bool // the destinations of the moves that were submitted after the tree job
	lastMove job.ID          // the newest move in movedTo
}

// remover begins the removal, or takes up the one that an earlier pass or command left unfinished.
func (w *removeTree) remover() (by disk.Remover, err error) {
	if w.removal == "" {
		w.removal, err = w.cfg.Disk.BeginRemoval(w.tree.Path, true)
	}
	return disk.Remover{User: w.tree.User, Removal: w.removal}, err
}

func (w *removeTree) list(ctx context.Context, found func(ledger.TreeEntry) error) error {
	var opened string
	err := w.listDisk(ctx, w.tree.Path, func(e ledger.TreeEntry) error {
		if e.Err != nil && e.Err.Code == job.ErrNotFound {
			return nil // the name has gone; if it has moved inside the tree, finish finds a directory that is not empty
		}
		by, err := w.remover()
		if err != nil {
			return err
		}
		if parent := path.Join(w.tree.Path, path.Dir(e.Path)); e.Path != "" && parent != opened {
			// After a final error the directory stays read-only, and the removals in it fail with their own errors.
			if err := w.cfg.Disk.OpenForRemoval(parent, by); err != nil && !isFinal(err) {
				return err
			}
			opened = parent
		}
		e.Removal = by.Removal
		return found(e)
	})
	if errors.Is(err, job.ErrNotFound) && w.tree.Tree.Directories > 0 {
		return nil // an earlier pass has removed the directory
	}
	return err
}

// prepare turns each name that was moved into the tree after the command was given into a problem. A member
// refuses a file with a newer ctime, but the files of a moved directory keep their ctimes.
func (w *removeTree) prepare(_ context.Context, batch []ledger.TreeEntry) error {
	if err := w.readMoves(); err != nil {
		return err
	}
	for i, e := range batch {
		name := path.Join(w.tree.Path, e.Path)
		for p := name; p != "/"; p = path.Dir(p) {
			if w.movedTo[p] {
				batch[i] = problem(e.Path, job.Errorf(job.ErrConflict, "%s was kept, since it was moved there after remove -r was given", name))
			}
		}
	}
	return nil
}

// readMoves brings w.movedTo up to date.
func (w *removeTree) readMoves() error {
	if w.movedTo == nil {
		w.movedTo, w.lastMove = map[string]bool{}, w.tree.ID
	}
	return w.cfg.Queue.Read(func(v *ledger.View) {
		ids := slices.DeleteFunc(v.Find(job.Filter{Kinds: []job.Kind{job.Move}}), func(id job.ID) bool { return id <= w.lastMove })
		for _, move := range v.Jobs(ids) {
			w.lastMove = max(w.lastMove, move.ID)
			if job.Within(move.To, w.tree.Path) || job.Within(w.tree.Path, move.To) {
				w.movedTo[move.To] = true
			}
		}
	})
}

func (w *removeTree) finish(_ context.Context, listed ledger.TreeEntry) error {
	dir := path.Join(w.tree.Path, listed.Path)
	for _, err := range w.cfg.Disk.List(dir) {
		if errors.Is(err, job.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		return w.keep(dir, listed)
	}
	by, err := w.remover()
	if err != nil {
		return err
	}
	if err := w.cfg.AuditRemoval("id", w.tree.ID, "user", w.tree.User, "path", dir); err != nil {
		return err
	}
	return w.cfg.Disk.Rmdir(dir, by)
}

// keep handles a directory that is not empty. If list has made the directory writable, keep undoes that.
func (w *removeTree) keep(dir string, listed ledger.TreeEntry) error {
	if mode := finalMode(w.tree, listed); mode&0o700 != 0o700 {
		if err := w.cfg.Disk.Chmod(dir, mode); err != nil {
			return err
		}
	}
	if w.tree.Tree.Failed+w.tree.Tree.Problems > 0 {
		return nil // the job's error names what is left
	}
	return job.Errorf(job.ErrConflict, "%s was kept, since something was put into it after it was listed", dir)
}

func (*removeTree) conclude(context.Context, func(ledger.TreeEntry) error) (string, error) {
	return "", nil
}

// undeleteTree is the work of "undelete -r".
type undeleteTree struct {
	*Steward
	tree *job.Job
	plan *disk.Undeletion // nil until choose has succeeded
}

func (w *undeleteTree) choose(ctx context.Context) (err error) {
	if w.plan == nil {
		w.plan, err = w.cfg.Disk.PlanUndelete(ctx, w.tree.Path, disk.Undeleter{
			Job: fmt.Sprintf("%d-%d", w.tree.ID, w.tree.Submitted.UnixMicro()), Since: w.tree.Since, HasChosen: w.tree.Tree.Directories > 0,
		})
	}
	return err
}

func (w *undeleteTree) list(ctx context.Context, found func(ledger.TreeEntry) error) error {
	if err := w.choose(ctx); err != nil {
		return err
	}
	// The top directory is listed even if nothing is left to undo, so that finish runs and conclude can count.
	if err := found(ledger.TreeEntry{Kind: ledger.DirectoryEntry}); err != nil {
		return err
	}
	if err := w.plan.MakeDirectories(ctx, func(dir string, err error) error {
		e := ledger.TreeEntry{Kind: ledger.DirectoryEntry, Path: w.tree.Below(dir)}
		if err := problemIfFinal(&e, err); err != nil || e.Path == "" {
			return err
		}
		return found(e)
	}); err != nil {
		return err
	}
	incomplete, err := w.plan.Files(ctx, func(e disk.Entry) error {
		return found(ledger.TreeEntry{Kind: ledger.FileEntry, Path: w.tree.Below(e.Path), Size: e.Size, TrashEntry: e.ID})
	})
	if err == nil && incomplete != nil {
		return found(problem("", incomplete))
	}
	return err
}

func (*undeleteTree) prepare(context.Context, []ledger.TreeEntry) error { return nil }

func (w *undeleteTree) finish(ctx context.Context, dir ledger.TreeEntry) error {
	if err := w.choose(ctx); err != nil {
		return err
	}
	return w.plan.FinishDirectory(ctx, path.Join(w.tree.Path, dir.Path))
}

func (w *undeleteTree) conclude(context.Context, func(ledger.TreeEntry) error) (string, error) {
	if w.plan == nil || w.plan.Left() == 0 {
		return "", nil
	}
	return fmt.Sprintf("files of other removals left in the trash: %d; trash lists them, and --since includes them", w.plan.Left()), nil
}
