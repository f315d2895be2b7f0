package steward

import (
	"context"
	"path"
	"slices"

	"gridms/mover/fes"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// readTree is the work of `stage -r` and `verify -r`, which leave directories alone.
type readTree struct {
	*Steward
	tree *job.Job
}

func (w readTree) list(ctx context.Context, found func(ledger.TreeEntry) error) error {
	return w.listDisk(ctx, w.tree.Path, func(e ledger.TreeEntry) error {
		if e.Kind == ledger.DirectoryEntry {
			return nil
		}
		return found(e)
	})
}

func (readTree) prepare(context.Context, []ledger.TreeEntry) error { return nil }

func (readTree) finish(context.Context, ledger.TreeEntry) error { return nil }

// conclude fails a tree that holds no file, because success would vouch for a data set that is not there.
func (w readTree) conclude(_ context.Context, fail func(ledger.TreeEntry) error) (string, error) {
	if progress := w.tree.Tree; progress.Files+progress.Problems > 0 {
		return "", nil
	}
	return "", fail(problem("", job.Errorf(job.ErrNotFound, "%s holds no file", w.tree.Path)))
}

// restoreTree is the work of `restore -r`.
type restoreTree struct {
	*Steward
	tree *job.Job
}

// list passes each directory to found before the directory's contents, so that prepare makes it with
// its own mode before a member writes to it. listDisk has the opposite order.
func (w restoreTree) list(ctx context.Context, found func(ledger.TreeEntry) error) error {
	entered := map[string]bool{} // the directories above the last entry
	var enter func(rel string) error
	enter = func(rel string) error {
		if entered[rel] {
			return nil
		}
		if rel != "" {
			if err := enter(parentOf(rel)); err != nil {
				return err
			}
		}
		entered[rel] = true
		info, err := w.cfg.Disk.StatWithoutRecord(path.Join(w.tree.Path, rel))
		if err != nil {
			return err
		}
		return found(diskEntry(ledger.DirectoryEntry, rel, info))
	}
	return w.listDisk(ctx, w.tree.Path, func(e ledger.TreeEntry) error {
		if e.Kind == ledger.DirectoryEntry {
			defer delete(entered, e.Path)
			return enter(e.Path)
		}
		if err := enter(parentOf(e.Path)); err != nil {
			return err
		}
		if _, err := job.CleanPath(path.Join(w.tree.FESPath, e.Path)); err != nil {
			e = problem(e.Path, err)
		}
		return found(e)
	})
}

// parentOf returns the directory of a path below a tree's top directory, which is "".
func parentOf(rel string) string {
	if dir := path.Dir(rel); dir != "." {
		return dir
	}
	return ""
}

// prepare makes the directories, and finds the files that the FES node seems to have already.
func (w restoreTree) prepare(ctx context.Context, batch []ledger.TreeEntry) error {
	conn, err := w.cfg.FES.Dial(ctx, w.tree.FES)
	if err != nil {
		return err
	}
	defer conn.Close()
	var files []*ledger.TreeEntry
	for i := range batch {
		switch e := &batch[i]; e.Kind {
		case ledger.DirectoryEntry:
			if err := problemIfFinal(e, conn.MakeDir(ctx, w.dest(e), e.Mode)); err != nil {
				return err
			}
		case ledger.FileEntry:
			files = append(files, e)
		case ledger.ProblemEntry:
		}
	}
	if !w.tree.MayRestoreWithoutRecall() {
		return nil
	}
	return w.findCopies(ctx, conn, files)
}

// findCopies sets LooksCopied for each file whose destination has the file's size and mtime.
func (w restoreTree) findCopies(ctx context.Context, conn *fes.Conn, files []*ledger.TreeEntry) error {
	for part := range slices.Chunk(files, statBatch) {
		dests := make([]string, len(part))
		for i, e := range part {
			dests[i] = w.dest(e)
		}
		found, err := conn.StatBatch(ctx, dests)
		if err != nil {
			return err
		}
		for i, e := range part {
			there, ok := found[dests[i]]
			e.LooksCopied = ok && there.Size == e.Size && there.ModTime.Unix() == e.ModTime.Time().Unix()
		}
	}
	return nil
}

func (w restoreTree) finish(ctx context.Context, dir ledger.TreeEntry) error {
	conn, err := w.cfg.FES.Dial(ctx, w.tree.FES)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.SetDirAttrs(ctx, w.dest(&dir), finalMode(w.tree, dir), dir.ModTime.Time())
}

func (w restoreTree) dest(e *ledger.TreeEntry) string { return path.Join(w.tree.FESPath, e.Path) }

func (restoreTree) conclude(context.Context, func(ledger.TreeEntry) error) (string, error) {
	return "", nil
}
