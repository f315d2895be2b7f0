package steward

import (
	"context"
	"errors"
	"path"
	"time"

	"gridms/mover"
	"gridms/mover/fes"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// storeTree is the work of `store -r`.
type storeTree struct {
	*Steward
	tree *job.Job
}

func (w storeTree) list(ctx context.Context, found func(ledger.TreeEntry) error) error {
	conn, err := w.cfg.FES.Dial(ctx, w.tree.FES)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.List(ctx, w.tree.FESPath, func(listed fes.Entry) error {
		e := ledger.TreeEntry{Kind: ledger.FileEntry, Size: listed.Size, Mode: listed.Mode, ModTime: ledger.UnixTimeOf(listed.ExactModTime)}
		if listed.Path != "." {
			e.Path = listed.Path
		}
		if listed.IsDir {
			e.Kind = ledger.DirectoryEntry
		}
		if listed.Err != nil {
			if w.isDeletedSource(e.Path, listed) {
				return nil
			}
			return found(problem(e.Path, listed.Err))
		}
		if err := w.checkName(e.Path); isFinal(err) {
			return found(problem(e.Path, err))
		} else if err != nil {
			return err
		}
		return found(e)
	})
}

// isDeletedSource reports whether listed, an entry at rel that has an error, is only a trace of a --delete-source
// that is under way or has succeeded. If the queue cannot be read, it reports false.
func (w storeTree) isDeletedSource(rel string, listed fes.Entry) bool {
	if listed.Vanished {
		known, _ := w.cfg.Queue.TreeHasFile(w.tree.ID, rel)
		return known && w.tree.DeleteSource
	}
	if listed.SetAsideBy == 0 {
		return false
	}
	store, err := w.cfg.Queue.Job(listed.SetAsideBy)
	if err != nil || !store.DeleteSource || store.FES != w.tree.FES || path.Dir(store.FESPath) != path.Join(w.tree.FESPath, path.Dir(rel)) {
		return false
	}
	return store.Wait == job.ForDeletion || store.State == job.Done && store.Note == "" // a note says why a source was kept
}

// checkName applies the rules for a single store's destination to the file at rel.
func (w storeTree) checkName(rel string) error {
	dest := path.Join(w.tree.Path, rel)
	if _, err := job.CleanPath(dest); err != nil {
		return err
	}
	odd, err := job.NewOddName(dest, "", w.cfg.Disk.StatWithoutRecord)
	if odd != "" {
		return job.OddNameError(dest, odd)
	}
	return err
}

// prepare makes the directories, and finds out which files are missing from the archive.
func (w storeTree) prepare(_ context.Context, batch []ledger.TreeEntry) error {
	for i := range batch {
		switch e := &batch[i]; e.Kind {
		case ledger.DirectoryEntry:
			if err := problemIfFinal(e, w.makeDirectory(e)); err != nil {
				return err
			}
		case ledger.FileEntry:
			_, err := w.cfg.Disk.StatWithoutRecord(path.Join(w.tree.Path, e.Path)) // the member reports any other error
			e.Vacant = errors.Is(err, job.ErrNotFound)
		case ledger.ProblemEntry:
		}
	}
	return nil
}

func (w storeTree) makeDirectory(dir *ledger.TreeEntry) error {
	if w.tree.DeleteSource {
		if err := w.cfg.Queue.Read(func(v *ledger.View) { dir.ModTime = w.originalModTime(v, dir) }); err != nil {
			return err
		}
	}
	return w.cfg.Disk.MakeDir(path.Join(w.tree.Path, dir.Path), dir.Mode)
}

// originalModTime returns the mtime that the source directory dir had before --delete-source changed it. If an
// earlier tree job has deleted sources in this tree, and dir has not changed since that job ended, this
// is the mtime which that job listed. Otherwise it is dir's present mtime.
func (w storeTree) originalModTime(v *ledger.View, dir *ledger.TreeEntry) ledger.UnixTime {
	const clockSkew = time.Minute // between the FES node and the leader
	for _, earlier := range v.TreesAt(w.tree.Path) {
		deleted := earlier.DeleteSource && earlier.Tree.Done > 0 && earlier.FES == w.tree.FES && earlier.FESPath == w.tree.FESPath
		if !deleted || !earlier.State.Finished() || dir.ModTime.Time().After(earlier.Finished.Add(clockSkew)) {
			continue
		}
		if listed, ok := v.ListedModTime(earlier.ID, dir.Path); ok {
			return ledger.UnixTimeOf(listed)
		}
	}
	return dir.ModTime
}

func (w storeTree) finish(_ context.Context, dir ledger.TreeEntry) error {
	dest := path.Join(w.tree.Path, dir.Path)
	if w.cfg.IsTopDirectory != nil && w.cfg.IsTopDirectory(dest) {
		return nil
	}
	return w.cfg.Disk.SetDirAttrs(dest, finalMode(w.tree, dir), dir.ModTime.Time())
}

// conclude lists the source again, and fails each name that is new or has changed. The first listing may
// be days old by now, and whoever gets exit 0 will delete the whole directory.
func (w storeTree) conclude(ctx context.Context, fail func(ledger.TreeEntry) error) (string, error) {
	if progress := w.tree.Tree; progress.Failed+progress.Problems > 0 {
		return "", nil // the job fails anyway
	}
	err := w.list(ctx, func(e ledger.TreeEntry) error {
		if e.Kind == ledger.ProblemEntry {
			return fail(e)
		}
		err := w.checkStored(e)
		if isFinal(err) {
			return fail(problem(e.Path, err))
		}
		return err
	})
	if errors.Is(err, job.ErrNotFound) {
		return "", nil // as for a single file, a source that has gone leaves nothing to store
	}
	return "", err
}

// checkStored gives job.ErrConflict unless the tree job has stored the name now, with its present size and mtime.
func (w storeTree) checkStored(now ledger.TreeEntry) error {
	var listed ledger.TreeEntry
	if err := w.cfg.Queue.Read(func(v *ledger.View) { listed = v.LastEntry(w.tree.ID, now) }); err != nil {
		return err
	}
	source := w.tree.FES + ":" + path.Join(w.tree.FESPath, now.Path)
	switch {
	case listed.Kind != now.Kind:
		return job.Errorf(job.ErrConflict, "%s has appeared since the listing, and is not stored; repeat the command", source)
	case now.Kind == ledger.DirectoryEntry, now.Size == listed.Size && now.ModTime == listed.ModTime:
		return nil
	}
	// The file may have changed before it was copied. The copy then has the new size and mtime.
	copied, err := w.cfg.Disk.StatWithoutRecord(path.Join(w.tree.Path, now.Path))
	if err == nil && (copied.Size != now.Size || !mover.SameModTime(copied.ModTime, now.ModTime.Time())) {
		return job.Errorf(job.ErrConflict, "%s has changed since it was copied", source)
	}
	return err
}
