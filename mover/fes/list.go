package fes

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"syscall"

	"gridms/mover/direct"
	"gridms/queue/job"
)

// maxListedDir is the longest path, in bytes, of a directory that List enters. It leaves room for any name
// below the directory. OpenSSH's SFTP server silently leaves out the files whose paths are too long.
const maxListedDir = job.MaxPath - 1 - job.MaxName

// An Entry is something that List has found.
type Entry struct {
	Path  string // relative to the listed directory, which is itself "."
	IsDir bool
	Info  // for a directory, Size is 0 and Mode may have fs.ModeSticky

	// Err, unless nil, says why the entry cannot be copied, and names NODE:PATH. The entry is a link, a
	// special file, a name that GridMS reserves, or a directory that cannot be listed to its end.
	Err error

	// Vanished says that the name was moved or removed while its directory was read. Err is set too.
	Vanished bool

	// SetAsideBy, unless 0, is the store whose --delete-source gave the file this temporary name. Err is set too,
	// because the file may be the only copy of a source that has changed.
	SetAsideBy job.ID
}

// List calls visit for the directory dir and for everything below it, in bounded memory. A directory comes
// before its contents; there is no other order. If reading a directory fails after its entry was
// visited, the directory is visited a second time, with Err. The temporary files of attempts are left out.
// List enters no link, and no directory deeper than direct.MaxDepth or longer than maxListedDir.
//
// The tree is complete only if List returns nil and no entry had an Err. An error from visit ends the
// listing, and is returned wrapped. visit may take any time, but must not use c.
func (c *Conn) List(ctx context.Context, dir string, visit func(Entry) error) error {
	return c.callOnDir(ctx, dir, func(s session, top *route) error {
		if len(top.path()) > maxListedDir {
			return errLongDir
		}
		l := lister{conn: c, session: s, top: top.path(), visit: visit}
		defer s.endListings()
		first, err := s.list(top)
		if err != nil {
			return err
		}
		return l.walk(top, first, 0)
	})
}

// A dirReader is a directory on a node that is being listed.
type dirReader struct {
	info Info
	page direct.Page                 // the entries that have been read and not yet visited
	next func() (direct.Page, error) // reads the next page, if page.More
}

// A lister is the state of one List.
type lister struct {
	conn    *Conn
	session session
	top     string
	visit   func(Entry) error
}

// walk visits the open directory dir, which is depth levels below l.top, and everything in it.
func (l *lister) walk(dir *route, r dirReader, depth int) error {
	if err := l.report(dir.path(), Entry{IsDir: true, Info: r.info}); err != nil {
		return err
	}
	for {
		for _, e := range r.page.Entries {
			if err := l.examine(dir, e, depth); err != nil {
				return err
			}
		}
		if !r.page.More {
			return nil
		}
		var err error
		if r.page, err = r.next(); err != nil {
			return l.reportUnlisted(dir.path(), err)
		}
	}
}

// examine visits e, which the node has reported as an entry of dir.
func (l *lister) examine(dir *route, e direct.DirEntry, depth int) error {
	if e.Name == "" || e.Name == "." || e.Name == ".." || strings.ContainsAny(e.Name, "/\x00") {
		return job.Errorf(job.ErrDenied, "the node lists %.300q in %q, which cannot be the name of a file", e.Name, dir.path())
	}
	p := path.Join(dir.path(), e.Name)
	switch attempt, temporary := job.ParseTempName(e.Name); {
	case temporary && e.Kind == syscall.S_IFREG && attempt.N == 0:
		return l.report(p, Entry{SetAsideBy: attempt.Job, Err: job.Errorf(job.ErrConflict,
			"job %d set this source aside for --delete-source, and it may be the only copy; give it its name back, or delete it", attempt.Job)})
	case temporary && (e.Kind == syscall.S_IFREG || e.Kind == direct.Vanished):
		return nil
	case e.Kind == direct.Vanished:
		return l.report(p, Entry{Vanished: true, Err: job.Errorf(job.ErrNotFound, "it was moved or removed while its directory was listed")})
	}
	if _, err := job.CleanPath(p); err != nil {
		return l.report(p, Entry{IsDir: e.Kind == syscall.S_IFDIR, Err: err})
	}
	switch {
	case e.Kind != syscall.S_IFDIR:
		return l.report(p, Entry{Info: e.Info, Err: direct.CheckRegular("it", e.Kind)})
	case depth == direct.MaxDepth:
		return l.reportUnlisted(p, job.Errorf(job.ErrUsage, "it is more than %d directories deep", direct.MaxDepth))
	case len(p) > maxListedDir:
		return l.reportUnlisted(p, errLongDir)
	}
	below := dir.child(p)
	r, err := l.session.list(below)
	if err != nil {
		return l.reportUnlisted(p, err)
	}
	return l.walk(below, r, depth+1)
}

var errLongDir = job.Errorf(job.ErrUsage, "the path of a directory to list may have at most %d bytes", maxListedDir)

// reportUnlisted visits the directory dir with the error that stopped its listing. If the session has
// broken, it ends the whole listing instead.
func (l *lister) reportUnlisted(dir string, err error) error {
	if broken := l.session.broken(); broken != nil {
		return broken
	}
	if errors.Is(err, job.ErrNotFound) {
		err = job.Errorf(job.ErrNotFound, "the directory was removed while it was listed")
	}
	return l.report(dir, Entry{IsDir: true, Err: err})
}

// report calls l.visit with e, whose absolute path is p. The stall timeout is suspended meanwhile.
func (l *lister) report(p string, e Entry) error {
	link := l.conn.link
	if err := link.err(); err != nil {
		return err
	}
	if e.Path = strings.TrimPrefix(p[len(l.top):], "/"); e.Path == "" {
		e.Path = "."
	}
	e.Err = l.conn.named(p, e.Err)
	link.enter(inCallerCode)
	defer link.enter(working)
	if err := l.visit(e); err != nil {
		return fmt.Errorf("listing it: %w", err)
	}
	return nil
}
