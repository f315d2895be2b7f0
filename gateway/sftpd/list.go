package sftpd

import (
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path"
	"syscall"
	"time"

	"gridms/gateway/archive"
)

// listBatch is how many names go into one answer, as with OpenSSH.
const listBatch = 100

// A listing is an open directory. It is read as the client asks, however large it is.
type listing struct {
	path    string
	next    func() (entry, error, bool)
	release func()
	ended   error // io.EOF after the last entry
}

func (s *server) opendir(r request) (answer []byte, _ error) {
	p, err := s.resolve(r.path)
	if err != nil {
		return nil, err
	}
	info, err := s.caller.Files().Stat(p)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, refusal{p + " is not a directory", syscall.ENOTDIR}
	}
	handle, err := s.newHandle()
	if err != nil {
		return nil, err
	}
	l := &listing{path: p}
	l.next, l.release = iter.Pull2(s.entries(p, info))
	s.listings[handle] = l
	return encode(fxpHandle, r.id, handle), nil
}

// entries yields "." and "..", and what the directory p holds.
func (s *server) entries(p string, info archive.Info) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		self, parent := entryOf(info), entryOf(info)
		if above, err := s.caller.Files().Stat(path.Dir(p)); err == nil {
			parent = entryOf(above)
		}
		self.name, parent.name = ".", ".."
		if !yield(self, nil) || !yield(parent, nil) {
			return
		}
		for info, err := range s.caller.Files().ReadDir(p) {
			if !yield(entryOf(info), err) {
				return
			}
		}
	}
}

func (l *listing) read(r request) (answer []byte, _ error) {
	var fields []any
	count, now := uint32(0), time.Now()
	for count < listBatch && l.ended == nil {
		switch e, err, more := l.next(); {
		case !more:
			l.ended = io.EOF
		case err != nil:
			l.ended = err
		default:
			fields = append(fields, e.name, e.longName(now), e)
			count++
		}
	}
	if count == 0 {
		return nil, l.ended
	}
	return encode(fxpName, append([]any{r.id, count}, fields...)...), nil
}

// An entry is a file or directory as SFTP describes it.
type entry struct {
	name     string
	mode     fs.FileMode
	size     int64
	links    uint64
	uid, gid uint32
	modTime  time.Time
}

func entryOf(info archive.Info) entry {
	return entry{info.Name(), info.Mode(), info.Size(), info.Links, info.UID, info.GID, info.ModTime()}
}

// longName returns the line of "ls -l" as OpenSSH spaces it. Clients such as curl and
// lftp show or parse it.
func (e entry) longName(now time.Time) string {
	const halfYear = 365 * 24 * time.Hour / 2
	layout := "Jan _2 15:04"
	if age := now.Sub(e.modTime); age < 0 || age > halfYear {
		layout = "Jan _2  2006"
	}
	owner := archive.Info{UID: e.uid, GID: e.gid}
	return fmt.Sprintf("%s  %3d %-8s %-8s %8d %s %s", modeLetters(e.mode), e.links, owner.Owner(), owner.Group(), e.size, e.modTime.Format(layout), e.name)
}

func modeLetters(mode fs.FileMode) string {
	letters := []byte(mode.Perm().String())
	switch {
	case mode.IsDir():
		letters[0] = 'd'
	case mode&fs.ModeSymlink != 0:
		letters[0] = 'l'
	case !mode.IsRegular():
		letters[0] = '?'
	}
	for _, bit := range specialBits {
		if mode&bit.mode != 0 && letters[bit.column] == 'x' {
			letters[bit.column] = bit.letters[0]
		} else if mode&bit.mode != 0 {
			letters[bit.column] = bit.letters[1]
		}
	}
	return string(letters)
}

// specialBits relates Go's special mode bits to those of Unix, and to where and how
// ls shows them, with and without the right to execute.
var specialBits = []struct {
	mode    fs.FileMode
	unix    uint32
	column  int
	letters string
}{{fs.ModeSetuid, syscall.S_ISUID, 3, "sS"}, {fs.ModeSetgid, syscall.S_ISGID, 6, "sS"}, {fs.ModeSticky, syscall.S_ISVTX, 9, "tT"}}

func unixMode(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	switch {
	case mode.IsDir():
		bits |= syscall.S_IFDIR
	case mode&fs.ModeSymlink != 0:
		bits |= syscall.S_IFLNK
	case mode.IsRegular():
		bits |= syscall.S_IFREG
	}
	for _, bit := range specialBits {
		if mode&bit.mode != 0 {
			bits |= bit.unix
		}
	}
	return bits
}

// permissions is the reverse of unixMode, less the type.
func permissions(bits uint32) fs.FileMode {
	mode := fs.FileMode(bits).Perm()
	for _, bit := range specialBits {
		if bits&bit.unix != 0 {
			mode |= bit.mode
		}
	}
	return mode
}
