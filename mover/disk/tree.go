package disk

import (
	"context"
	"errors"
	"iter"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"gridms/queue/job"
)

// A listing stats a directory's files with one more goroutine for each namesPerHelper names, up to maxHelpers.
// That uses several processors, and overlaps the round trips to a file server.
const (
	namesPerHelper = 32
	maxHelpers     = 3
)

// usualRecord is enough bytes for nearly every record. The kernel clears a buffer of the given size for each
// read of an attribute, so a listing asks for no more, and opens the file if its record is longer.
const usualRecord = 1000

// A TreeEntry is a file, directory, symbolic link or special file that [Disk.Tree] found.
type TreeEntry struct {
	Path string // absolute and clean
	Info

	// Err says that Path could not be read, so that the listing lacks Path or some of what is below it.
	// Info is then zero. Err is job.ErrNotFound if Path was moved or removed after its name was read.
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
	entries []TreeEntry // reused by describeAll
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
	var names []string
	for name, err := range dir.names() {
		if err != nil {
			return l.emit(TreeEntry{Path: dirPath, Err: err})
		}
		if !hidden(name) {
			names = append(names, name)
		}
		if len(names) == listBatch {
			if err := l.listNames(ctx, dir, dirPath, names); err != nil {
				return err
			}
			names = names[:0]
		}
	}
	if err := l.listNames(ctx, dir, dirPath, names); err != nil {
		return err
	}
	return l.emit(TreeEntry{Path: dirPath, Info: describe(st)})
}

// listNames yields some names of dir, and what is below them.
func (l *treeListing) listNames(ctx context.Context, dir directory, dirPath string, names []string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var subdirectories []string // entered last, because that overwrites l.entries
	for _, e := range l.describeAll(dir, dirPath, names) {
		if e.Mode.IsDir() {
			subdirectories = append(subdirectories, e.Path)
		} else if err := l.emit(e); err != nil {
			return err
		}
	}
	for _, p := range subdirectories {
		if err := l.descend(ctx, dir, p); err != nil {
			return err
		}
	}
	return nil
}

func (l *treeListing) descend(ctx context.Context, parent directory, dirPath string) error {
	dir, err := parent.enter(path.Base(dirPath))
	if err != nil { // a directory that has gone may have been moved, with files that the listing then lacks
		return l.emit(TreeEntry{Path: dirPath, Err: missingMeans(errChanged, err)})
	}
	defer dir.close()
	return l.listDirectory(ctx, dir, dirPath)
}

// describeAll returns the entry for each of names, which is valid until the next call.
func (l *treeListing) describeAll(dir directory, dirPath string, names []string) []TreeEntry {
	l.entries = slices.Grow(l.entries[:0], len(names))[:len(names)]
	prefix := strings.TrimSuffix(dirPath, "/") + "/"
	var taken atomic.Int64
	work := func() {
		buffer := make([]byte, usualRecord)
		for i := taken.Add(1) - 1; i < int64(len(names)); i = taken.Add(1) - 1 {
			at := place{disk: l.disk, path: prefix + names[i], dir: dir, name: names[i]}
			info, err := l.describe(&at, buffer)
			l.entries[i] = TreeEntry{at.path, info, err}
		}
	}
	var helpers sync.WaitGroup
	for range min(len(names)/namesPerHelper, maxHelpers) {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
	return l.entries
}

// describe returns the Info of at. buffer is space for reading a record.
func (l *treeListing) describe(at *place, buffer []byte) (Info, error) {
	if len(at.path) >= unix.PathMax {
		return Info{}, unix.ENAMETOOLONG // no command could name the path
	}
	st, err := at.dir.lstat(at.name)
	if err != nil || !l.records || !isRegular(st) {
		return describe(st), err
	}
	// Reading the record by name takes one system call, and opening the file for it takes six. But the name may
	// have passed to another file since lstat, so the file is opened if the record seems wrong. On NFS the file
	// is always opened, since only that refreshes the client's cache of the record.
	if at.dir.nfs == nil {
		info := describe(st)
		n, err := at.dir.getxattr(at.name, recordAttr, buffer)
		if err == nil {
			info.Record, err = parseRecord(buffer[:n])
		}
		if errors.Is(err, unix.ENODATA) || errors.Is(err, errors.ErrUnsupported) || err == nil && info.Record.Size == info.Size {
			return info, nil
		}
	}
	return at.describeWithRecord(st)
}

// emit yields e. It returns e.Err if that is about the whole disk.
func (l *treeListing) emit(e TreeEntry) error {
	if e.Err != nil {
		err := e.Err
		if missing(err) || errors.Is(err, job.ErrNotFound) { // it may be a directory that now has another name
			err = job.Errorf(job.ErrNotFound, "%s was moved or removed while its directory was listed", e.Path)
		}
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
