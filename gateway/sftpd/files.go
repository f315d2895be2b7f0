package sftpd

import (
	"cmp"
	"path"

	"gridms/gateway/archive"
	"gridms/mover/sftpwire"
	"gridms/queue/job"
)

// resolve returns the clean, absolute form of a client's path, if the caller may see it. "" means the home.
func (s *server) resolve(name string) (string, error) {
	return s.caller.Resolve(cmp.Or(name, "."))
}

// resolveExisting is resolve for a request about an existing file. If the session's last
// upload to the path failed, the first call returns that failure.
func (s *server) resolveExisting(name string) (string, error) {
	p, err := s.resolve(name)
	if err != nil {
		return "", err
	}
	return p, s.recentFailure(p)
}

// realpath serves REALPATH. Only this request accepts "..", since clients use it to go up a directory.
func (s *server) realpath(r request) (answer []byte, _ error) {
	name := r.path
	if !path.IsAbs(name) {
		name = s.caller.Home() + "/" + name
	}
	p, err := s.resolve(path.Clean(name))
	return sftpwire.Encode(sftpwire.TypeName, r.id, uint32(1), p, p, uint32(0)), err
}

func (s *server) stat(r request) (answer []byte, _ error) {
	p, err := s.resolveExisting(r.path)
	if err != nil {
		return nil, err
	}
	open := false
	for _, f := range s.files {
		if f.path == p {
			open, s.statsOnOpen = true, s.statsOnOpen || !f.used
		}
	}
	if s.resumes() && !open {
		if err := s.session.CheckNotInterrupted(p); err != nil {
			return nil, err
		}
	}
	return s.describe(r, p, s.uploadTo(p))
}

// describe answers with the attributes of p, or of f if that is an upload in progress. f may be nil.
func (s *server) describe(r request, p string, f *file) (answer []byte, _ error) {
	switch {
	case f != nil && f.failed != nil:
		return nil, f.failed
	case f != nil && f.upload != nil:
		return sftpwire.Encode(sftpwire.TypeAttrs, r.id, attrsOf(s.uploadInfo(f))), nil
	}
	info, err := s.caller.Files().Stat(p)
	return sftpwire.Encode(sftpwire.TypeAttrs, r.id, attrsOf(info)), err
}

func (s *server) setstat(r request) error {
	p, err := s.resolveExisting(r.path)
	if err != nil {
		return err
	}
	if f := s.uploadTo(p); f != nil {
		return s.set(f, r.attrs)
	}
	return s.change(p, r.attrs)
}

// change sets the mode and mtime of an existing file or directory. It refuses a new size or owner.
func (s *server) change(p string, a sftpwire.Attrs) error {
	info, err := s.caller.Files().Stat(p)
	if err == nil && a.Size != nil && *a.Size != info.Size {
		err = unsupported("%s: the size of an archived file cannot be changed; send it whole", p)
	}
	if err == nil && a.Mode != nil {
		err = s.caller.Files().Chmod(p, *a.Mode)
	}
	if err == nil && !a.ModTime.IsZero() {
		err = s.caller.Files().Chtimes(p, a.ModTime)
	}
	if err != nil {
		return err
	}
	return checkOwnerUnchanged(p, info, a)
}

func checkOwnerUnchanged(p string, info archive.Info, a sftpwire.Attrs) error {
	const unchanged = 1<<32 - 1 // as for chown(2)
	keeps := func(asked, now uint32) bool { return asked == now || asked == unchanged }
	if a.Owner == nil || keeps(a.Owner[0], info.UID) && keeps(a.Owner[1], info.GID) {
		return nil
	}
	return job.Errorf(job.ErrDenied, "%s: the owner and group of an archived file cannot be changed", p)
}

func (s *server) mkdir(r request) error {
	mode := r.attrs.Mode
	if mode != nil {
		*mode &^= s.caller.Files().Umask()
	}
	return s.caller.Files().Mkdir(cmp.Or(r.path, "."), mode)
}

func (s *server) remove(r request) error {
	p, err := s.resolveExisting(r.path)
	if err == nil {
		err = s.checkNotOpen(p, false)
	}
	switch {
	case err != nil:
		return err
	case r.kind == sftpwire.TypeRmdir:
		return s.session.Rmdir(p)
	case s.isOpenSSH():
		return s.session.Remove(s.in.connected, p)
	}
	return s.session.RemoveUnlessCleanup(s.in.connected, p)
}

func (s *server) move(r request, replace bool) error {
	from, err := s.resolveExisting(r.path)
	if err != nil {
		return err
	}
	to, err := s.resolve(r.target)
	if err != nil {
		return err
	}
	if err := cmp.Or(s.checkNotOpen(from, false), s.checkNotOpen(to, false), s.caller.Files().CheckNewName(from, r.target)); err != nil {
		return err
	}
	if err := s.session.Move(s.in.connected, from, to, replace); err != nil {
		return err
	}
	delete(s.unreported, to)
	// Open files that have no job yet follow the rename.
	for _, f := range s.files {
		if job.Within(f.path, from) {
			f.path = to + f.path[len(from):]
		}
	}
	return nil
}

// statVFS reports the space of the shared disk.
func (s *server) statVFS(r request) (answer []byte, _ error) {
	use, err := s.caller.Files().DiskUse(cmp.Or(r.path, "."))
	const block, maxName, unknown uint64 = 1024, 255, 0
	return sftpwire.Encode(sftpwire.TypeExtendedReply, r.id,
		block, block, uint64(use.Total)/block, uint64(use.Free)/block, uint64(use.Free)/block,
		uint64(use.MaxFiles), uint64(use.FreeFiles), uint64(use.FreeFiles),
		unknown, unknown, maxName, // an ID and flags
	), err
}
