package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/netip"
	"sync"
	"sync/atomic"

	glider "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"

	"gridms/gateway/client"
	"gridms/gateway/command"
	"gridms/queue/job"
)

var (
	errInterrupted = job.Errorf(job.ErrCancelled, "interrupted; jobs that were accepted go on")
	errHungUp      = errors.New("the client is gone")
	errLongLine    = job.Errorf(job.ErrUsage, "the command line is longer than %d bytes; use --batch or a filter", maxCommandLine)
)

// A session is one SSH channel. It stands between the channel and the library,
// whose own session has the connection's context and exits 0 by default.
type session struct {
	ssh.NewChannel
	link    *link
	ctx     context.Context // ends with the channel
	cancel  context.CancelCauseFunc
	width   atomic.Int64 // 0 without a terminal
	workers sync.WaitGroup
}

func (l *link) serveChannel(_ *glider.Server, conn *ssh.ServerConn, channel ssh.NewChannel, c glider.Context) {
	if !l.enter() {
		return
	}
	defer l.channels.Done()
	leave, err := l.admit(l.who)
	if err != nil {
		l.opts.Log.Warn("session refused", "user", l.who.user, "from", l.from.String(), "reason", err)
		_ = channel.Reject(ssh.ResourceShortage, err.Error())
		return
	}
	defer leave()
	l.talking.Add(1)
	defer l.talking.Add(-1)

	s := &session{NewChannel: channel, link: l}
	s.ctx, s.cancel = context.WithCancelCause(l.ctx)
	defer s.workers.Wait()
	defer s.cancel(errHungUp)
	glider.DefaultSessionHandler(&glider.Server{
		PtyCallback:            s.allowTerminal,
		SessionRequestCallback: s.allow,
		Handler:                s.handler(s.serveLine),
		SubsystemHandlers:      map[string]glider.SubsystemHandler{client.Subsystem: s.handler(s.serveSubsystem), "sftp": s.handler(s.serveSFTP)},
	}, conn, s, c)
}

// Accept takes for itself the requests that the library would handle badly.
func (s *session) Accept() (ssh.Channel, <-chan *ssh.Request, error) {
	channel, in, err := s.NewChannel.Accept()
	if err != nil {
		return nil, nil, err
	}
	out := make(chan *ssh.Request)
	s.workers.Go(func() {
		defer close(out)
		for req := range in {
			switch req.Type {
			case "window-change":
				// Unread, the second of these would block the whole connection.
				var size struct{ Columns, Rows, X, Y uint32 }
				if ssh.Unmarshal(req.Payload, &size) == nil && size.Columns > 0 && s.width.Load() > 0 {
					s.width.Store(int64(min(size.Columns, maxWidth)))
				}
				req.Type = "refused"
			case "signal":
				s.cancel(errInterrupted)
				req.Type = "refused"
			case "env", "auth-agent-req@openssh.com":
				req.Type = "refused"
			}
			out <- req // so that replies keep their order
		}
	})
	return channel, out, nil
}

const maxWidth = 1000

// sftpServer is the line for which the shell speaks SFTP.
const sftpServer = "internal-sftp"

func (s *session) allowTerminal(_ glider.Context, pty glider.Pty) bool {
	if !s.link.noPTY {
		s.width.Store(int64(min(max(pty.Window.Width, 1), maxWidth)))
	}
	return !s.link.noPTY
}

// allow is the library's last call before it starts a handler.
func (s *session) allow(sess glider.Session, request string) bool {
	if request == "subsystem" && sess.Subsystem() != client.Subsystem && sess.Subsystem() != "sftp" {
		return false
	}
	s.workers.Add(1)
	return true
}

// handler makes sure that a status is sent before the library sends its 0.
func (s *session) handler(serve func(glider.Session) int) func(glider.Session) {
	return func(sess glider.Session) {
		defer s.workers.Done()
		exit := job.ErrFailed.Exit()
		defer func() { _ = sess.Exit(exit) }()
		exit = serve(sess)
	}
}

func (s *session) serveLine(sess glider.Session) int {
	streams := command.IO{Stdout: sess, Stderr: sess.Stderr(), Width: func() int { return int(s.width.Load()) }}
	local, _ := netip.ParseAddrPort(s.link.conn.LocalAddr().String())
	streams.Local, streams.Peer = local.Addr().Unmap().WithZone(""), s.link.from
	if streams.Terminal = s.width.Load() > 0; streams.Terminal {
		streams.Stderr = crlf{sess.Stderr()}
		streams.Stdin = s.keyboard(sess)
	} else {
		streams.Stdin = s.stdin(sess)
	}
	// Command would drop what it cannot parse.
	line := sess.RawCommand()
	if len(line) > maxCommandLine {
		return complain(streams.Stderr, errLongLine)
	}
	return s.execute(order{line: line}, streams)
}

func (s *session) serveSFTP(sess glider.Session) int {
	return s.execute(order{line: sftpServer}, command.IO{Stdin: s.stdin(sess), Stdout: sess, Stderr: sess.Stderr()})
}

func (s *session) execute(what order, streams command.IO) int {
	exit := s.link.execute(s.ctx, s.link.who, what, streams)
	if exit == job.ErrUnavailable.Exit() && errors.Is(context.Cause(s.ctx), errStopping) {
		complain(streams.Stderr, s.link.stopping())
	}
	return exit
}

func (s *session) serveSubsystem(sess glider.Session) int {
	s.link.greet(sess)
	return s.link.serveStream(s.ctx, s.link.who, s.stdin(sess), sess)
}

func (g *Gateway) stopping() error {
	return job.Errorf(job.ErrUnavailable, "%s is shutting down; jobs that were accepted go on, and the command is safe to repeat on any DM", g.opts.Node)
}

// inputBuffer lets an upload cross to its door in pieces as large as its packets.
const inputBuffer = 256 << 10

// stdin returns the session's input. Reading it ends with the session's
// context, and gives io.EOF only if the client meant it.
func (s *session) stdin(sess glider.Session) io.Reader {
	return readerFunc(sync.OnceValue(func() io.Reader {
		r, w := io.Pipe()
		context.AfterFunc(s.ctx, func() { w.CloseWithError(context.Cause(s.ctx)) })
		s.workers.Go(func() {
			_, err := io.CopyBuffer(w, sess, make([]byte, inputBuffer))
			// A lost connection reads as the end of input too, and would cut a
			// list of jobs short in mid-line. Only a live client answers this.
			if err == nil {
				if _, lost := sess.SendRequest(keepaliveRequest, true, nil); lost != nil {
					err = errHungUp
				}
			}
			w.CloseWithError(err)
		})
		return r
	}))
}

// A readerFunc opens its reader at the first Read. Most commands never read.
type readerFunc func() io.Reader

func (open readerFunc) Read(p []byte) (int, error) { return open().Read(p) }

// keyboard does the least of a terminal driver's work: Ctrl-C interrupts even a
// command that reads nothing, Ctrl-D ends the input, and Enter ends a line.
func (s *session) keyboard(sess glider.Session) io.Reader {
	const ctrlC, ctrlD, typeAhead = 3, 4, 256
	typed := make(chan []byte, typeAhead)
	r, w := io.Pipe()
	context.AfterFunc(s.ctx, func() { w.CloseWithError(context.Cause(s.ctx)) })
	var end error // is read after typed is closed
	s.workers.Go(func() {
		defer close(typed)
		in, buf := s.stdin(sess), make([]byte, 1024)
		for end == nil {
			var n int
			if n, end = in.Read(buf); bytes.IndexByte(buf[:n], ctrlC) >= 0 {
				s.cancel(errInterrupted)
				continue
			}
			typed <- bytes.ReplaceAll(buf[:n], []byte("\r"), []byte("\n"))
		}
	})
	s.workers.Go(func() {
		for keys := range typed {
			keys, _, last := bytes.Cut(keys, []byte{ctrlD})
			if len(keys) > 0 {
				_, _ = w.Write(keys)
			}
			if last {
				_ = w.Close()
			}
		}
		w.CloseWithError(end)
	})
	return r
}

// crlf ends lines as a terminal in raw mode needs. The library does that for
// stdout only.
type crlf struct{ w io.Writer }

func (c crlf) Write(p []byte) (int, error) {
	if _, err := c.w.Write(bytes.ReplaceAll(p, []byte("\n"), []byte("\r\n"))); err != nil {
		return 0, err
	}
	return len(p), nil
}
