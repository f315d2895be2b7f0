// Package sftpd serves the archive over SFTP version 3, which is also what scp
// speaks since OpenSSH 9. Each open file is an attached job.
//
// The server is pkg/sftp's. Left to itself it runs requests out of order, hides
// parts of them from its handlers, and closes a file in the same way whether the
// client finished or died. So a filter stands before it and lets one request in
// at a time, and the handlers look at that request as the client sent it.
package sftpd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime/debug"

	"github.com/pkg/sftp"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/queue/job"
)

// The limits of one session. The first two are OpenSSH's.
const (
	maxPacket     = 256 << 10
	maxData       = maxPacket - 1024
	maxHandles    = 64
	maxComplaints = 20 // a client that does not read stderr must not choke on it
)

// Serve speaks SFTP on rw until the client leaves, and returns nil if it left
// no transfer unfinished, and every upload was stored. Reading rw must fail once
// ctx has ended. Since OpenSSH's clients show only "Failure", the reasons for
// refusals also go to stderr.
func Serve(ctx context.Context, c *archive.Caller, rw io.ReadWriter, stderr io.Writer) error {
	s := &server{caller: c, session: c.Session(), stderr: stderr, handles: map[string]handle{}}
	s.ctx, s.stop = context.WithCancelCause(ctx)
	defer s.stop(nil)
	f := newFilter(s, rw)

	handlers := sftp.Handlers{FileGet: s, FilePut: s, FileCmd: s, FileList: s}
	err := sftp.NewRequestServer(f, handlers, sftp.WithRSAllocator(), sftp.WithRSMaxTxPacket(maxData)).Serve()
	_ = f.Close()
	if s.panicked != nil {
		panic(s.panicked)
	}
	if cause := context.Cause(s.ctx); !errors.Is(cause, errLeft) {
		return fmt.Errorf("sftp: %w", cmp.Or(cause, err))
	}
	for _, h := range s.handles {
		if _, harmless := h.(*listing); !harmless {
			return fmt.Errorf("sftp: the session ended in the middle of %s", h.name())
		}
	}
	if s.unstored != "" { // between two hosts, scp heeds only the exit status
		return fmt.Errorf("sftp: an upload to %s was not stored", s.unstored)
	}
	return nil
}

var errLeft = errors.New("the client left")

// A server holds the handlers of one session. The filter sees to it that only
// one of them runs at a time.
type server struct {
	ctx     context.Context // the library's own outlives the connection
	stop    context.CancelCauseFunc
	caller  *archive.Caller
	session *archive.Session

	request request           // the one being served
	opened  handle            // what it opened, until the library has named it
	handles map[string]handle // by that name

	// The paths of the first and the last upload whose close failed. The last is
	// forgotten when an upload to it succeeds.
	unstored, lastFailed string

	stderr     io.Writer
	complaints int
	complained string

	panicked error
}

// A handle is an *upload, a *download or a *listing.
type handle interface{ name() string }

// resolve checks a path as the client spelled it. The library's copy has lost
// its "..".
func (s *server) resolve(p string) (string, error) {
	if p == "" {
		p = "."
	}
	return s.caller.Resolve("", p)
}

// finish is deferred by every handler. It gives *err its SFTP status. It also
// carries a panic over to Serve: in the library's goroutine, it would end the daemon.
func (s *server) finish(err *error) {
	if p := recover(); p != nil {
		s.panicked = fmt.Errorf("%v\n%s", p, debug.Stack())
		*err = errors.New("internal error")
		s.stop(*err)
	}
	if *err == nil || *err == io.EOF { //nolint:errorlint // only a bare EOF is the end of a file
		return
	}
	s.caller.Told(*err)
	st := status{(*err).Error(), sftp.ErrSSHFxFailure}
	switch {
	case errors.Is(*err, fs.ErrNotExist), errors.Is(*err, job.ErrNotFound):
		st.code = sftp.ErrSSHFxNoSuchFile
	case errors.Is(*err, fs.ErrPermission), errors.Is(*err, job.ErrDenied):
		st.code = sftp.ErrSSHFxPermissionDenied
	case errors.Is(*err, errors.ErrUnsupported):
		st.code = sftp.ErrSSHFxOpUnsupported
	}
	// Clients probe for files, and make folders that may be there.
	probing := errors.Is(st, sftp.ErrSSHFxNoSuchFile) || s.request.kind == fxpMkdir && errors.Is(*err, fs.ErrExist)
	if !probing {
		s.complain(st.message)
	}
	*err = st
}

func (s *server) complain(message string) {
	if message != s.complained && s.complaints < maxComplaints && s.ctx.Err() == nil {
		s.complained = message
		s.complaints++
		fmt.Fprintln(s.stderr, "gridms:", etc.Printable(message))
	}
}

// A status is an error as the client gets it. It drops the cause's chain, in
// which the library would take a wrapped io.EOF for the end of the file.
type status struct {
	message string
	code    error
}

func (s status) Error() string { return s.message }
func (s status) Unwrap() error { return s.code }

func unsupported(format string, args ...any) error {
	return status{fmt.Sprintf(format, args...), errors.ErrUnsupported}
}
