package gateway

import (
	"context"
	"errors"
	"io"
	"sync"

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
	channel ssh.Channel // once it is accepted
	conn    ssh.Conn
	link    *link
	ctx     context.Context // ends with the channel
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup

	mu       sync.Mutex
	terminal client.Terminal // as it was asked for; of width 0 if it was not
	noColor  string
	screen   *command.Screen // once a command runs on it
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

	s := &session{NewChannel: channel, conn: conn, link: l}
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
	s.channel = channel
	out := make(chan *ssh.Request)
	s.workers.Go(func() {
		defer close(out)
		for req := range in {
			switch req.Type {
			case "window-change":
				// Unread, the second of these would block the whole connection.
				var size struct{ Columns, Rows, X, Y uint32 }
				if ssh.Unmarshal(req.Payload, &size) == nil && size.Columns > 0 {
					s.resize(int(size.Columns), int(size.Rows))
				}
				req.Type = "refused"
			case "signal":
				s.cancel(errInterrupted)
				req.Type = "refused"
			case "env":
				var env struct{ Name, Value string }
				if ssh.Unmarshal(req.Payload, &env) == nil && env.Name == "NO_COLOR" {
					s.mu.Lock()
					s.noColor = env.Value
					s.mu.Unlock()
				}
				req.Type = "refused"
			case "auth-agent-req@openssh.com":
				req.Type = "refused"
			}
			out <- req // so that replies keep their order
		}
	})
	return channel, out, nil
}

func (s *session) resize(width, height int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.screen != nil {
		s.screen.Resize(width, height)
	} else if s.terminal.Width > 0 {
		s.terminal.Width, s.terminal.Height = width, height
	}
}

// sftpServer is the line for which the shell speaks SFTP.
const sftpServer = "internal-sftp"

func (s *session) allowTerminal(_ glider.Context, pty glider.Pty) bool {
	if !s.link.noPTY {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.terminal = client.NewTerminal(pty.Window.Width, pty.Window.Height, pty.Term, "")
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
		defer func() {
			_ = sess.Exit(exit)
			s.dropStuckCopier(sess, exit)
		}()
		exit = serve(sess)
	}
}

func (s *session) serveLine(sess glider.Session) int {
	s.mu.Lock()
	s.terminal.Raw, s.terminal.Colour = true, s.terminal.Colour && s.noColor == ""
	streams := onTerminal(s.streams(), s.terminal)
	s.screen = streams.Screen
	s.mu.Unlock()
	// Command would drop what it cannot parse.
	return s.execute(order{line: sess.RawCommand()}, streams)
}

func (s *session) serveSFTP(glider.Session) int {
	return s.execute(order{line: sftpServer}, s.streams())
}

func (s *session) execute(what order, streams command.IO) int {
	exit := s.link.execute(s.ctx, s.link.who, what, streams)
	if exit == job.ErrUnavailable.Exit() && errors.Is(context.Cause(s.ctx), errStopping) {
		if streams.Terminal {
			streams.Stderr = crlf{streams.Stderr}
		}
		complain(streams.Stderr, s.link.stopping())
	}
	return exit
}

func (s *session) serveSubsystem(sess glider.Session) int {
	s.link.greet(sess)
	return s.link.serveStream(s.ctx, s.link.who, s.stdin(), sess)
}

func (g *Gateway) stopping() error {
	return job.Errorf(job.ErrUnavailable, "%s is shutting down; jobs that were accepted go on, and the command is safe to repeat on any DM", g.opts.Node)
}

// streams returns the channel's own. The library's would put a CR before each LF
// once a terminal was asked for, even in the bytes of a file.
func (s *session) streams() command.IO {
	return command.IO{
		Stdin: s.stdin(), Stdout: &serial{w: s.channel}, Stderr: &serial{w: s.channel.Stderr()},
		Local: ipOf(s.link.conn.LocalAddr()), Peer: s.link.from, Software: string(s.conn.ClientVersion()),
	}
}

// serial lets one Write at a time into a stream of a channel, which has a single
// buffer. On a terminal, the echo and a pipeline's commands all write to stdout.
type serial struct {
	mu sync.Mutex
	w  io.Writer
}

func (s *serial) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.w.Write(p)
}

// inputBuffer lets an upload cross to its door in pieces as large as its packets.
const inputBuffer = 256 << 10

// stdin returns the session's input. Reading it ends with the session's
// context, and gives io.EOF only if the client meant it.
func (s *session) stdin() io.Reader {
	return readerFunc(sync.OnceValue(func() io.Reader {
		r, w := io.Pipe()
		context.AfterFunc(s.ctx, func() { w.CloseWithError(context.Cause(s.ctx)) })
		s.workers.Go(func() {
			_, err := io.CopyBuffer(w, s.channel, make([]byte, inputBuffer))
			// A lost connection reads as the end of input too, and would cut a
			// list of jobs short in mid-line.
			if err == nil && !s.stillOpen() {
				err = errHungUp
			}
			w.CloseWithError(err)
		})
		return r
	}))
}

// stillOpen reports whether the client is alive and has not closed the channel.
//
// The question goes to the connection. Some clients answer one that goes to a channel
// even after they have closed it, and the library hangs up on such an answer.
func (s *session) stillOpen() bool {
	if _, _, err := s.conn.SendRequest(keepaliveRequest, true, nil); err != nil {
		return false
	}
	// A close that came before the answer has been seen by now, and fails this.
	_, err := s.channel.SendRequest(keepaliveRequest, false, nil)
	return err == nil
}

// A readerFunc opens its reader at the first Read. Most commands never read.
type readerFunc func() io.Reader

func (open readerFunc) Read(p []byte) (int, error) { return open().Read(p) }
