package direct

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"gridms/etc"
)

const (
	// MaxDepth is how many levels of directories a listing enters below its first directory.
	MaxDepth = 128

	// namesPerRead is how many names the agent takes from the kernel at a time.
	namesPerRead = 256

	// entryOverhead is more than the bytes of an entry's JSON, apart from its name.
	entryOverhead = 100
)

// A listing is a directory that the DM is reading, one page for each request.
type listing struct {
	dir    *os.File
	unsent []string // names that have been read from dir
}

// list returns the first page of a directory, with the directory's own attributes.
func (s *session) list(dir string) (reply, error) {
	if len(s.listings) > MaxDepth || s.listings[dir] != nil {
		return reply{}, fmt.Errorf("the agent lists at most %d directories at a time, and each only once", MaxDepth+1)
	}
	p, err := openDir(s.options.Paths, dir)
	if err != nil {
		return reply{}, err
	}
	defer p.close()
	f, info, err := p.openDeepestDir("list it")
	if err != nil {
		return reply{}, err
	}
	s.listings[dir] = &listing{dir: f}
	page, err := s.listMore(dir)
	page.attrs = attrsOf(info)
	return page, err
}

// listMore returns the next page of a directory. The last page, or an error, closes the directory.
func (s *session) listMore(dir string) (reply, error) {
	l := s.listings[dir]
	if l == nil {
		return reply{}, errors.New("the agent is not listing that directory")
	}
	entries, more, err := l.nextPage()
	if !more {
		_ = l.dir.Close() // nothing was written through it
		delete(s.listings, dir)
	}
	return reply{Entries: entries, More: more}, classify("list it", err)
}

// nextPage returns as many entries as fit one line of the protocol.
func (l *listing) nextPage() (entries []entry, more bool, err error) {
	for room := maxLine - 1024; room > 0; {
		if len(l.unsent) == 0 {
			if l.unsent, err = l.dir.Readdirnames(namesPerRead); errors.Is(err, io.EOF) {
				return entries, false, nil
			} else if err != nil {
				return nil, false, err
			}
		}
		name := l.unsent[0]
		l.unsent = l.unsent[1:]
		var info unix.Stat_t
		err := etc.RetryEINTR(func() error { return unix.Fstatat(int(l.dir.Fd()), name, &info, unix.AT_SYMLINK_NOFOLLOW) })
		switch {
		case errors.Is(err, unix.ENOENT): // the name may have been that of a directory, which now has another
			entries = append(entries, entry{[]byte(name), attrs{Kind: Vanished}})
		case err != nil:
			return nil, false, err
		default:
			entries = append(entries, entry{[]byte(name), attrsOf(info)})
		}
		room -= entryOverhead + len(name)*4/3 // the name is sent in base64
	}
	return entries, true, nil
}

// endListings closes every directory that the DM has not read to its end.
func (s *session) endListings() {
	for _, l := range s.listings {
		_ = l.dir.Close() // nothing was written through it
	}
	clear(s.listings)
}

func (s *session) makeDir(r request) error {
	levels, err := Confine(s.options.Paths, r.Path)
	if err != nil {
		return err
	}
	p, err := openLevels(levels, len(levels)-1, true)
	if err != nil {
		return err
	}
	defer p.close()
	if len(levels) == 1 {
		return nil // a configured directory keeps its mode
	}
	err = etc.RetryEINTR(func() error { return unix.Mkdirat(p.dir(), p.name(), uint32(r.Mode.Perm()|etc.OwnerAll)) })
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return classify("make the directory", err)
	}
	if err := p.descend(p.path(), true); err != nil {
		return err
	}
	f, info, err := p.openDeepestDir("open it")
	if err != nil {
		return err
	}
	defer f.Close()
	if mode := etc.Permissions(info.Mode); mode&etc.OwnerAll != etc.OwnerAll {
		return classify("make it writable", f.Chmod(mode|etc.OwnerAll))
	}
	return nil
}

func (s *session) setDirAttrs(r request) error {
	p, err := openDir(s.options.Paths, r.Path)
	if err != nil {
		return err
	}
	defer p.close()
	if len(p.dirs) == 1 {
		return nil // a configured directory keeps its mode and mtime
	}
	f, info, err := p.openDeepestDir("open it")
	if err != nil {
		return err
	}
	defer f.Close()
	if err := setModTime(p.dir(), ".", r); err != nil {
		return err
	}
	if err := f.Chmod(etc.PreservedDirMode(r.Mode, etc.Permissions(info.Mode))); err != nil {
		return classify("change its mode", err)
	}
	return s.syncing(func() error { return p.syncDirs(len(p.dirs)) })
}
