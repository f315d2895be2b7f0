package sftpd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"time"

	"github.com/pkg/sftp"

	"gridms/gateway/archive"
	"gridms/queue/job"
)

// An upload is a file that is open for writing. It gets its name when the client
// closes it, if nothing has gone wrong before.
type upload struct {
	*server
	path  string
	file  *archive.Upload
	attrs archive.Attrs

	// old is the file of this name, if the client did not ask to truncate it. It
	// may then count on the bytes that it does not write, and those would be lost.
	old    fs.FileInfo
	end    int64 // of the last byte written
	count  int64 // of the bytes written
	failed error
}

// Filewrite opens a file for writing, when its job has a slot.
func (s *server) Filewrite(r *sftp.Request) (_ io.WriterAt, err error) {
	defer s.finish(&err)
	u := &upload{server: s, attrs: archive.Attrs{Size: -1}}
	if u.path, err = s.toOpen(false); err != nil {
		return nil, err
	}
	if err := archive.CheckFileName(s.request.path); err != nil {
		return nil, err
	}
	if size := s.request.attrs.size; size != nil && *size > 0 { // 0 may only ask for an empty start
		u.attrs.Size = *size
	}
	// Before the wait, to refuse at once, and after it, when the path is ours.
	if err := u.look(r.Pflags()); err != nil {
		return nil, err
	}
	if u.file, err = s.session.Upload(s.ctx, u.path, u.attrs.Size); err != nil {
		return nil, err
	}
	if err := u.look(r.Pflags()); err != nil {
		u.file.Abort(err)
		return nil, err
	}
	s.opened = u
	return u, nil
}

// look applies the flags of an OPEN to what bears the name now.
func (u *upload) look(flags sftp.FileOpenFlags) error {
	u.old, u.attrs.Mode = nil, nil
	switch info, err := u.caller.Stat(u.path); {
	case errors.Is(err, fs.ErrNotExist) && flags.Creat:
		if mode := u.request.attrs.mode; mode != nil {
			u.attrs.Mode = new(mode.Perm() &^ u.caller.Umask())
		}
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s is a folder", u.path)
	case flags.Excl:
		return fmt.Errorf("%s: %w", u.path, fs.ErrExist)
	case flags.Trunc || info.Size() == 0:
	case flags.Append:
		return u.inPart()
	default:
		u.old = info
	}
	return nil
}

func (u *upload) inPart() error {
	return unsupported("%s: an archived file cannot be appended to, resumed or changed in part; send it whole", u.path)
}

func (u *upload) name() string { return u.path }

// fail gives up the file, and its slot, for good. Clients go on to close it as
// if nothing had happened.
func (u *upload) fail(err error) error {
	if u.failed == nil {
		u.failed = err
		u.file.Abort(err)
	}
	return u.failed
}

func (u *upload) WriteAt(p []byte, offset int64) (n int, err error) {
	defer u.finish(&err)
	if u.failed != nil {
		return 0, u.failed
	}
	if u.old != nil && u.end == 0 && offset >= u.old.Size() {
		return 0, u.fail(u.inPart())
	}
	if n, err = u.file.WriteAt(p, offset); err != nil {
		return n, u.fail(err)
	}
	if n > 0 {
		u.end, u.count = max(u.end, offset+int64(n)), u.count+int64(n)
	}
	return n, nil
}

// set takes attributes for the finished file. Its size is a check, not a request:
// scp sends the size that it has written.
func (u *upload) set(a attrs) error {
	if a.size != nil {
		u.attrs.Size = *a.size
		if *a.size == 0 && u.end == 0 { // a truncation, and writes may follow
			u.old, u.attrs.Size = nil, -1
		}
	}
	if a.mode != nil {
		u.attrs.Mode = new(a.mode.Perm())
	}
	if !a.modTime.IsZero() {
		u.attrs.ModTime = a.modTime
	}
	return u.failed
}

// TransferError is how the library says that the Close to come is its own.
func (u *upload) TransferError(error) {
	_ = u.fail(job.Errorf(job.ErrFailed, "the session ended before %s was closed", u.path))
}

func (u *upload) Close() (err error) {
	defer func() {
		if err != nil {
			u.unstored, u.lastFailed = cmp.Or(u.unstored, u.path), u.path
		} else if u.lastFailed == u.path {
			u.lastFailed = ""
		}
	}()
	defer u.finish(&err)
	defer u.file.Abort(errors.New("the file was closed unwritten"))
	switch {
	case u.failed != nil:
		return u.failed
	case u.old == nil && u.end == 0 && u.lastFailed == u.path:
		// This is how scp cleans up after a failed copy between two hosts.
		return u.fail(job.Errorf(job.ErrFailed, "%s is left as it was: the upload before this empty one failed", u.path))
	case u.old == nil || u.attrs.Size >= 0 || u.count == u.end && u.end >= u.old.Size():
		return u.file.Commit(u.attrs)
	case u.end > 0:
		return u.fail(u.inPart())
	}
	return u.change(u.path, attrs{mode: u.attrs.Mode, modTime: u.attrs.ModTime}) // as by touch
}

// unfinished describes an upload as it would be if it were closed now.
type unfinished struct{ *upload }

func (u unfinished) Name() string { return path.Base(u.path) }
func (u unfinished) IsDir() bool  { return false }
func (u unfinished) Sys() any     { return nil }

func (u unfinished) Size() int64 {
	if u.old != nil && u.attrs.Size < 0 {
		return max(u.end, u.old.Size())
	}
	return u.end
}

func (u unfinished) Mode() fs.FileMode {
	if u.attrs.Mode != nil {
		return *u.attrs.Mode
	}
	if replaced, err := u.caller.Stat(u.path); err == nil {
		return replaced.Mode()
	}
	return 0o666 &^ u.caller.Umask()
}

func (u unfinished) ModTime() time.Time {
	if u.attrs.ModTime.IsZero() {
		return time.Now()
	}
	return u.attrs.ModTime
}
