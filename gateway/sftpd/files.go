package sftpd

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/pkg/sftp"

	"gridms/queue/job"
)

// toOpen returns the path of the file that the request would open.
func (s *server) toOpen(reading bool) (string, error) {
	if err := s.roomForHandle(); err != nil {
		return "", err
	}
	return s.idle(s.request.path, reading)
}

func (s *server) roomForHandle() error {
	if len(s.handles) >= maxHandles {
		return fmt.Errorf("this session has %d files and folders open, which is the limit", maxHandles)
	}
	return nil
}

// idle resolves a path at or below which this session has no file open, except
// to read it twice. A second job would wait for the first, and the client could
// not close that meanwhile.
func (s *server) idle(name string, reading bool) (string, error) {
	p, err := s.resolve(name)
	if err != nil {
		return "", err
	}
	for _, h := range s.handles {
		inTheWay := false
		switch h := h.(type) {
		case *upload:
			inTheWay = h.failed == nil
		case *download:
			inTheWay = h.failed == nil && !reading
		}
		if inTheWay && job.Within(h.name(), p) {
			return "", fmt.Errorf("%s is open in this session; close it first", h.name())
		}
	}
	return p, nil
}

// subject returns the path that the request means, by handle or by name, and
// this session's upload to it, if there is one.
func (s *server) subject() (p string, _ *upload, err error) {
	if h := s.handles[s.request.handle]; h != nil {
		u, _ := h.(*upload)
		return h.name(), u, nil
	}
	if p, err = s.resolve(s.request.path); err != nil {
		return "", nil, err
	}
	for _, h := range s.handles {
		if u, ok := h.(*upload); ok && u.failed == nil && u.path == p {
			return p, u, nil
		}
	}
	return p, nil, nil
}

// Filecmd serves the requests that change something other than content.
func (s *server) Filecmd(r *sftp.Request) (err error) {
	defer s.finish(&err)
	switch r.Method {
	case "Setstat":
		return s.setstat()
	case "Mkdir":
		return s.mkdir()
	case "Rename":
		return s.move(false)
	case "Link", "Symlink":
		return unsupported("links cannot be made in the archive")
	}
	p, err := s.idle(s.request.path, false)
	switch {
	case err != nil:
		return err
	case r.Method == "Rmdir":
		return s.caller.Rmdir(p)
	case r.Method == "Remove":
		return s.session.Remove(s.ctx, p)
	}
	return unsupported("%s is not supported", r.Method)
}

func (s *server) mkdir() error {
	p, err := s.resolve(s.request.path)
	if err != nil {
		return err
	}
	mode := s.request.attrs.mode
	if mode != nil {
		*mode &^= s.caller.Umask()
	}
	return s.caller.Mkdir(p, mode)
}

// PosixRename is the rename that replaces.
func (s *server) PosixRename(*sftp.Request) (err error) {
	defer s.finish(&err)
	return s.move(true)
}

func (s *server) move(replace bool) error {
	from, err := s.idle(s.request.path, false)
	if err != nil {
		return err
	}
	to, err := s.idle(s.request.target, false)
	if err != nil {
		return err
	}
	if err := s.caller.CheckNewName(from, s.request.target); err != nil {
		return err
	}
	return s.session.Move(s.ctx, from, to, replace)
}

func (s *server) setstat() error {
	p, u, err := s.subject()
	switch a := s.request.attrs; {
	case err != nil:
		return err
	case u == nil:
		return s.change(p, a)
	default:
		// The size counts even if the owner is refused.
		return errors.Join(u.set(a), keepsOwner(p, unfinished{u}, a))
	}
}

// change sets the attributes of what is in the archive.
func (s *server) change(p string, a attrs) error {
	info, err := s.caller.Stat(p)
	if err == nil && a.size != nil && *a.size != info.Size() {
		err = unsupported("%s: the size of an archived file cannot be changed; send it whole", p)
	}
	if err == nil && a.mode != nil {
		err = s.caller.Chmod(p, *a.mode)
	}
	if err == nil && !a.modTime.IsZero() {
		err = s.caller.Chtimes(p, a.modTime)
	}
	if err != nil {
		return err
	}
	return keepsOwner(p, entry{info}, a)
}

func keepsOwner(p string, info fs.FileInfo, a attrs) error {
	if a.owner == nil {
		return nil
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && *a.owner == [2]uint32{stat.Uid, stat.Gid} {
		return nil
	}
	return job.Errorf(job.ErrDenied, "%s: the owner and group of an archived file cannot be changed", p)
}

// StatVFS reports the space of the shared disk.
func (s *server) StatVFS(*sftp.Request) (_ *sftp.StatVFS, err error) {
	defer s.finish(&err)
	if _, err := s.stat(); err != nil {
		return nil, err
	}
	free, total, err := s.caller.Space()
	const block = 1024
	return &sftp.StatVFS{
		Bsize: block, Frsize: block, Namemax: 255,
		Blocks: uint64(total / block), Bfree: uint64(free / block), Bavail: uint64(free / block),
	}, err
}
