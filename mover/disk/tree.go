package disk

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"strings"

	"gridms/queue/job"
)

// A TreeEntry is a file, directory, symbolic link or special file that [Disk.Tree] found.
type TreeEntry struct {
	Path string // absolute and clean
	Info

	// Err says that Path could not be read, so that the listing lacks Path or some of what is below it.
	// Info is then zero.
	Err error
}

// Tree yields everything below the directory dir, and last dir itself. It yields each directory after the
// directory's contents, and keeps no other order. Its memory does not grow with the number of files. It reads
// no file's data, follows no symbolic link, and skips the names that List skips. The caller may remove what
// Tree has yielded. A name that is created, moved or removed during the listing may be missed.
//
// An error ends the sequence. It means that dir is missing (job.ErrNotFound) or a file (job.ErrConflict), that
// dir cannot be opened, that the disk is unavailable, or that ctx has ended. Other failures are in TreeEntry.Err.
func (d *Disk) Tree(ctx context.Context, dir string) iter.Seq2[TreeEntry, error] {
	return d.tree(ctx, dir, true)
}

// TreeWithoutRecords is Tree without the files' records, which is faster.
func (d *Disk) TreeWithoutRecords(ctx context.Context, dir string) iter.Seq2[TreeEntry, error] {
	return d.tree(ctx, dir, false)
}

func (d *Disk) tree(ctx context.Context, top string, records bool) iter.Seq2[TreeEntry, error] {
	return func(yield func(TreeEntry, error) bool) {
		l := treeListing{disk: d, records: records, yield: yield}
		if err := l.run(ctx, top); err != nil && !errors.Is(err, errStopped) {
			explain(&err, "list", top)
			yield(TreeEntry{}, err)
		}
	}
}

// errStopped unwinds a treeListing whose caller wants no more entries.
var errStopped = errors.New("the caller has left the listing")

// A treeListing is one run of Tree. An error from one of its methods ends the run.
type treeListing struct {
	disk    *Disk
	records bool
	yield   func(TreeEntry, error) bool
}

func (l *treeListing) run(ctx context.Context, top string) error {
	top, _, err := l.disk.confine(top)
	if err != nil {
		return err
	}
	dir, err := l.disk.openDirectory(top)
	if err != nil {
		return err
	}
	defer dir.close()
	return l.listDirectory(ctx, dir, top)
}

// listDirectory yields what is below dir, and then dir, whose path is dirPath.
func (l *treeListing) listDirectory(ctx context.Context, dir directory, dirPath string) error {
	st, err := dir.lstat(".") // before the caller removes anything from dir, which would change the mtime
	if err != nil {
		return l.emit(TreeEntry{Path: dirPath, Err: err})
	}
	prefix := strings.TrimSuffix(dirPath, "/") + "/"
	for name, err := range dir.names() {
		if err != nil {
			return l.emit(TreeEntry{Path: dirPath, Err: err})
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if hidden(name) {
			continue
		}
		at := place{disk: l.disk, path: prefix + name, dir: dir, name: name}
		if e := l.describe(&at); e.Mode.Type() == fs.ModeDir {
			err = l.descend(ctx, &at)
		} else {
			err = l.emit(e)
		}
		if err != nil {
			return err
		}
	}
	return l.emit(TreeEntry{Path: dirPath, Info: describe(st)})
}

func (l *treeListing) descend(ctx context.Context, at *place) error {
	dir, err := at.dir.enter(at.name)
	if err != nil {
		return l.emit(TreeEntry{Path: at.path, Err: err})
	}
	defer dir.close()
	return l.listDirectory(ctx, dir, at.path)
}

func (l *treeListing) describe(at *place) TreeEntry {
	if _, err := job.CleanPath(at.path); err != nil { // no command could name the path
		return TreeEntry{Path: at.path, Err: err}
	}
	st, err := at.dir.lstat(at.name)
	if err != nil || !l.records {
		return TreeEntry{at.path, describe(st), err}
	}
	info, err := at.describeWithRecord(st)
	return TreeEntry{at.path, info, err}
}

// emit yields e, unless e.Err says that e.Path has gone. It returns e.Err if that is about the whole disk.
func (l *treeListing) emit(e TreeEntry) error {
	if e.Err != nil {
		if missing(e.Err) || errors.Is(e.Err, job.ErrNotFound) {
			return nil
		}
		err := e.Err
		explain(&err, "read", e.Path)
		if errors.Is(err, job.ErrUnavailable) {
			return err
		}
		e = TreeEntry{Path: e.Path, Err: err}
	}
	if !l.yield(e, nil) {
		return errStopped
	}
	return nil
}
