package sftpd

import (
	"io"
	"io/fs"
	"iter"
	"path"
	"strconv"
	"syscall"

	"github.com/pkg/sftp"

	"gridms/gateway/archive"
)

// Filelist opens a folder, or describes one file. Links are never followed, so
// STAT and LSTAT are the same.
func (s *server) Filelist(r *sftp.Request) (_ sftp.ListerAt, err error) {
	defer s.finish(&err)
	info, err := s.stat()
	if err != nil {
		return nil, err
	}
	if r.Method != "List" {
		return single{info}, nil
	}
	l := &listing{server: s}
	if l.path, err = s.resolve(s.request.path); err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, status{l.path + " is not a folder", fs.ErrNotExist}
	}
	if err := s.roomForHandle(); err != nil {
		return nil, err
	}
	l.next, l.release = iter.Pull2(s.caller.ReadDir(l.path))
	s.opened = l
	return l, nil
}

func (s *server) stat() (fs.FileInfo, error) {
	switch p, u, err := s.subject(); {
	case err != nil:
		return nil, err
	case u != nil:
		return unfinished{u}, u.failed
	default:
		info, err := s.caller.Stat(p)
		return entry{info}, err
	}
}

// RealPath is the one request that may hold "..": it is how clients go up.
func (s *server) RealPath(p string) (_ string, err error) {
	defer s.finish(&err)
	if !path.IsAbs(p) {
		p = s.caller.Home() + "/" + p
	}
	return s.resolve(path.Clean(p))
}

// Readlink refuses: the target of a link may lie outside the caller's paths.
func (s *server) Readlink(p string) (_ string, err error) {
	defer s.finish(&err)
	return "", unsupported("%s: links in the archive are never followed", p)
}

// An entry shows the library a file's owner and links, as the kernel would.
type entry struct{ archive.Info }

func (e entry) Sys() any {
	stat := &syscall.Stat_t{Uid: e.UID, Gid: e.GID}
	assign(&stat.Nlink, e.Links)
	return stat
}

// assign bridges the widths that a field has on different processors.
func assign[T uint32 | uint64](field *T, value uint64) { *field = T(value) }

// LookupUserName names an owner in a long listing.
func (s *server) LookupUserName(id string) string { return archive.Info{UID: number(id)}.Owner() }

// LookupGroupName names a group in a long listing.
func (s *server) LookupGroupName(id string) string { return archive.Info{GID: number(id)}.Group() }

func number(id string) uint32 {
	n, _ := strconv.ParseUint(id, 10, 32) // the library has just printed it
	return uint32(n)
}

type single struct{ info fs.FileInfo }

func (s single) ListAt(into []fs.FileInfo, _ int64) (int, error) {
	into[0] = s.info
	return 1, io.EOF
}

// A listing is an open folder. It is read as the client asks, however large it is.
type listing struct {
	*server
	path    string
	next    func() (archive.Info, error, bool)
	release func()
	failed  error
}

func (l *listing) name() string { return l.path }

// ListAt needs no offset: the library only goes forward.
func (l *listing) ListAt(into []fs.FileInfo, _ int64) (n int, err error) {
	defer l.finish(&err)
	for ; n < len(into) && l.failed == nil; n++ {
		info, err, more := l.next()
		if !more {
			return n, io.EOF
		}
		into[n], l.failed = entry{info}, err
	}
	return n, l.failed
}

func (l *listing) Close() error {
	l.release()
	return nil
}
