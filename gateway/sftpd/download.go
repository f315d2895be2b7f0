package sftpd

import (
	"cmp"
	"io"

	"github.com/pkg/sftp"

	"gridms/gateway/archive"
	"gridms/queue/job"
)

// A download is a file that is open for reading.
type download struct {
	*server
	path   string
	file   *archive.Download
	failed error
}

// Fileread opens a file for reading, when it is online and its job has a slot.
func (s *server) Fileread(*sftp.Request) (_ io.ReaderAt, err error) {
	defer s.finish(&err)
	d := &download{server: s}
	if d.path, err = s.toOpen(true); err != nil {
		return nil, err
	}
	if d.file, err = s.session.Download(s.ctx, d.path); err != nil {
		return nil, err
	}
	s.opened = d
	return d, nil
}

func (d *download) name() string { return d.path }

// ReadAt fails for good once it has failed, so that a client that tries the last
// block again does not get it, nor an end of file.
func (d *download) ReadAt(p []byte, offset int64) (n int, err error) {
	defer d.finish(&err)
	if d.failed != nil {
		return 0, d.failed
	}
	if n, err = d.file.ReadAt(p, offset); err != nil && err != io.EOF { //nolint:errorlint // only a bare EOF is the end of the file
		d.failed = err
		_ = d.file.Close(err)
	}
	return n, err
}

// TransferError is how the library says that the Close to come is its own.
func (d *download) TransferError(error) {
	d.failed = cmp.Or(d.failed, job.Errorf(job.ErrFailed, "the session ended before %s was closed", d.path))
}

func (d *download) Close() (err error) {
	defer d.finish(&err)
	return cmp.Or(d.failed, d.file.Close(d.failed))
}
