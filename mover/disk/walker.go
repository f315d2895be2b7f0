package disk

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"gridms/queue/job"
)

// To bound memory, a Walker sorts a directory one page of names at a time, rereading it for each page.
// A page holds half of what the parent directories' pages leave of maxNames, and at least minPage.
const (
	maxNames = 200_000
	minPage  = 100
)

// A Walker visits the regular files of the disk, depth first and sorted by name, so that one path
// records its position. It reads no file's data, follows no symbolic link, and keeps nothing open
// between calls. A file that is created or moved during the walk may be missed, or visited twice.
type Walker struct {
	disk   *Disk
	levels []level // from the root down to the directory that it is in
	names  int     // the most names to hold in memory; see maxNames

	only []string // unless empty, the directories to visit; see Restrict
}

// A level is how far a Walker has come in one directory.
type level struct {
	dir   string
	after string   // the last name visited
	page  []string // the next names to visit, sorted
	last  bool     // page is the directory's last
}

// A Batch is what a Walker found in one call.
type Batch struct {
	Files []WalkedFile
	Temps []TempFile

	// Unreadable has each file or directory that was passed over.
	Unreadable []Unreadable
}

// An Unreadable is a file or directory that a Walker could not read.
type Unreadable struct {
	Path string
	Err  error
}

// A WalkedFile is an archived file, with its record.
type WalkedFile struct {
	Path string
	Info
}

// Walk returns a Walker that resumes after the path after, which comes from [Walker.Position]
// and need no longer exist. If after is not below the root, the walk starts at the beginning.
func (d *Disk) Walk(after string) *Walker {
	w := &Walker{disk: d, names: maxNames}
	rest, below := strings.CutPrefix(after, strings.TrimSuffix(d.root, "/")+"/")
	if !below {
		rest = ""
	}
	dir := d.root
	for name := range strings.SplitSeq(rest, "/") {
		w.levels = append(w.levels, level{dir: dir, after: name})
		dir = path.Join(dir, name)
	}
	return w
}

// Restrict makes the Walker visit only the files at or below dirs. Call it before Next.
func (w *Walker) Restrict(dirs []string) { w.only = dirs }

// wants reports whether the Walker visits p, or must pass through it.
func (w *Walker) wants(p string) bool {
	return len(w.only) == 0 || slices.ContainsFunc(w.only, func(dir string) bool { return job.Within(p, dir) || job.Within(dir, p) })
}

// Done reports whether the walk has ended.
func (w *Walker) Done() bool { return len(w.levels) == 0 }

// Position returns where the walk stands, for [Disk.Walk]. It is empty once it has ended.
func (w *Walker) Position() string {
	if w.Done() {
		return ""
	}
	at := w.levels[len(w.levels)-1]
	return strings.TrimSuffix(at.dir, "/") + "/" + at.after
}

// Next visits up to n more names. An error means that ctx has ended or that the whole disk is
// unavailable. The Batch is valid even then, and Next may be called again.
func (w *Walker) Next(ctx context.Context, n int) (b Batch, err error) {
	for n > 0 && !w.Done() && err == nil {
		var taken int
		taken, err = w.advance(ctx, n, &b)
		n -= taken
	}
	return b, err
}

// advance visits up to n names of the innermost directory. It stops early to descend into a subdirectory.
func (w *Walker) advance(ctx context.Context, n int, b *Batch) (taken int, _ error) {
	at := &w.levels[len(w.levels)-1]
	dir, err := w.disk.openDirectory(at.dir)
	if err == nil {
		defer dir.close()
		if len(at.page) == 0 && !at.last {
			err = at.readPage(ctx, dir, w.pageSize())
		}
	}
	switch {
	case ctx.Err() != nil, errors.Is(err, job.ErrUnavailable):
		return 0, cmp.Or(ctx.Err(), err)
	case err != nil, len(at.page) == 0:
		if at.dir != path.Join(w.disk.root, "lost+found") { // only root may read it, and it holds no archived file
			b.noteUnreadable(at.dir, err)
		}
		w.levels = w.levels[:len(w.levels)-1]
		return 0, nil
	}
	for taken < n && len(at.page) > 0 {
		name := at.page[0]
		at.after, at.page = name, at.page[1:]
		taken++
		if !w.wants(path.Join(at.dir, name)) {
			continue
		}
		descend, err := b.add(&place{disk: w.disk, path: path.Join(at.dir, name), dir: dir, name: name})
		b.noteUnreadable(path.Join(at.dir, name), err)
		if descend {
			w.levels = append(w.levels, level{dir: path.Join(at.dir, name)})
			break
		}
	}
	return taken, nil
}

func (w *Walker) pageSize() int {
	left := w.names
	for _, l := range w.levels[:len(w.levels)-1] {
		left -= cap(l.page)
	}
	return max(left/2, minPage)
}

// readPage reads the first size names that sort after those already taken.
func (l *level) readPage(ctx context.Context, dir directory, size int) error {
	var (
		page   []string
		beyond string // the first name that is known not to fit
	)
	trim := func() {
		slices.Sort(page)
		if len(page) > size {
			page, beyond = page[:size], page[size]
		}
	}
	for name, err := range dir.names() {
		if err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		if name > l.after && (beyond == "" || name < beyond) && walked(l.dir, name) {
			page = append(page, name)
		}
		if len(page) == 2*size {
			trim()
		}
	}
	trim()
	l.page, l.last = slices.Clone(page), beyond == ""
	return nil
}

// walked reports whether a walk visits name in dir. It visits attempts' temporary files, but
// skips GridMS's other hidden names, .nfsXXXX files, and names that cannot be passed to the HSM.
func walked(dir, name string) bool {
	if _, temporary := job.ParseTempName(name); temporary {
		return true
	}
	_, err := job.CleanPath(dir + "/" + name)
	return err == nil && !nfsLeftover(name)
}

// add notes the file at p, or reports that p is a directory.
func (b *Batch) add(p *place) (descend bool, _ error) {
	st, err := p.dir.lstat(p.name)
	attempt, temporary := job.ParseTempName(p.name)
	switch {
	case err != nil:
		return false, err
	case !isRegular(st):
		return isDir(st) && !temporary, nil
	case temporary:
		b.Temps = append(b.Temps, TempFile{path.Dir(p.path), attempt})
		return false, nil
	}
	info, err := p.describeWithRecord(st)
	if err == nil {
		b.Files = append(b.Files, WalkedFile{p.path, info})
	}
	return false, err
}

// noteUnreadable adds err to b.Unreadable, unless it only means that path has gone or changed its type.
func (b *Batch) noteUnreadable(path string, err error) {
	if err != nil && !missing(err) && !errors.Is(err, job.ErrNotFound) && !errors.Is(err, job.ErrConflict) && !errors.Is(err, errLink) {
		explain(&err, "read", path)
		b.Unreadable = append(b.Unreadable, Unreadable{path, err})
	}
}
