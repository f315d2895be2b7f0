package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"gridms/etc"
	"gridms/gateway/client"
	"gridms/gateway/command"
	"gridms/gateway/shell"
	"gridms/queue/job"
)

var (
	errInterrupted = job.Errorf(job.ErrCancelled, "interrupted; jobs that were accepted go on")
	errHungUp      = errors.New("the client is gone")
	errLongLine    = job.Errorf(job.ErrUsage, "the command line is longer than %d bytes; use --batch or a filter", maxCommandLine)
)

// sftpServer is the command line that makes package shell start its SFTP server.
const sftpServer = "internal-sftp"

// A session is one SSH channel, which runs one command line or subsystem.
type session struct {
	conn    *connection
	channel ssh.Channel
	ctx     context.Context // ends with the channel
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup

	// Only handle and the methods that it calls use the fields below, so they need no lock.
	started  bool
	terminal client.Terminal // from the pty-req request; Width is 0 if there was none
	noColor  string
	screen   *command.Screen // nil until a command runs on the terminal
}

func (c *connection) serveSession(offer ssh.NewChannel) {
	leave, err := c.admit(c.who)
	if err != nil {
		c.opts.Log.Warn("session refused", "user", c.who.user, "from", c.from.String(), "reason", err)
		_ = offer.Reject(ssh.ResourceShortage, err.Error())
		return
	}
	defer leave()
	c.owedStatus.Add(1)
	defer c.owedStatus.Add(-1)

	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	s := &session{conn: c, channel: channel}
	s.ctx, s.cancel = context.WithCancelCause(c.ctx)
	defer s.workers.Wait()
	defer s.cancel(errHungUp)
	for req := range requests {
		granted, run := s.handle(req)
		_ = req.Reply(granted, nil)
		if run != nil {
			s.started = true
			s.workers.Go(run)
		}
	}
}

// handle acts on one request of the channel (RFC 4254, section 6). For a request that
// starts a command, it returns the function to run once the reply has been sent.
func (s *session) handle(req *ssh.Request) (granted bool, run func()) {
	switch req.Type {
	case "shell", "exec", "subsystem":
		var payload struct{ Text string }
		_ = ssh.Unmarshal(req.Payload, &payload) // a "shell" request has no payload
		if !s.started {
			run = s.program(req.Type == "subsystem", payload.Text)
		}
		return run != nil, run
	case "pty-req":
		var pty struct {
			Term          string
			Columns, Rows uint32
			Rest          []byte `ssh:"rest"`
		}
		if !s.started && !s.conn.noPTY && s.terminal.Width == 0 && ssh.Unmarshal(req.Payload, &pty) == nil {
			s.terminal = client.NewTerminal(int(pty.Columns), int(pty.Rows), pty.Term, "")
			return true, nil
		}
	case "window-change":
		var size struct{ Columns, Rows, X, Y uint32 }
		if ssh.Unmarshal(req.Payload, &size) == nil && size.Columns > 0 {
			s.resize(int(size.Columns), int(size.Rows))
		}
	case "env":
		var env struct{ Name, Value string }
		if ssh.Unmarshal(req.Payload, &env) == nil && env.Name == "NO_COLOR" {
			s.noColor = env.Value
		}
	case "signal":
		s.cancel(errInterrupted)
	}
	return false, nil
}

func (s *session) resize(width, height int) {
	if s.screen != nil {
		s.screen.Resize(width, height)
	} else if s.terminal.Width > 0 {
		s.terminal.Width, s.terminal.Height = width, height
	}
}

// program returns the function that runs a command line or a subsystem. It returns
// nil for an unknown subsystem.
func (s *session) program(subsystem bool, text string) func() {
	streams := s.streams()
	switch {
	case !subsystem:
		s.terminal.Raw = true
		s.terminal.Colour = s.terminal.Colour && s.noColor == ""
		streams = onTerminal(streams, s.terminal)
		s.screen = streams.Screen
		return func() { s.runLine(text, streams) }
	case text == "sftp":
		return func() { s.runLine(sftpServer, streams) }
	case text == client.Subsystem:
		return func() {
			s.conn.greet(s.channel)
			s.exit(s.conn.serveStream(s.ctx, s.conn.who, streams.Stdin, s.channel))
		}
	}
	return nil
}

func (s *session) runLine(line string, streams command.IO) {
	exit := s.conn.execute(s.ctx, s.conn.who, invocation{line: line}, streams)
	if endedByStop(s.ctx, exit) {
		if streams.Terminal {
			streams.Stderr = crlf{streams.Stderr}
		}
		complain(streams.Stderr, s.conn.stopping())
	}
	s.exit(exit)
	if exit != 0 && (line == sftpServer || strings.HasPrefix(line, "scp ")) {
		s.dropStuckLibssh2()
	}
}

func (s *session) exit(status int) {
	_, _ = s.channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status)}))
	_ = s.channel.Close()
}

// dropStuckLibssh2 is called after a failed scp or SFTP session. It closes the connection of a libssh2 client,
// such as curl, that has not closed its channel within 2 s. libssh2 would otherwise wait for ever.
func (s *session) dropStuckLibssh2() {
	const grace = 2 * time.Second
	if bytes.HasPrefix(s.conn.ssh.ClientVersion(), []byte("SSH-2.0-libssh2")) && etc.Sleep(s.ctx, grace) {
		_ = s.conn.socket.Close()
	}
}

// endedByStop reports whether a command gave this exit status because the DM is stopping.
func endedByStop(ctx context.Context, exit int) bool {
	return exit == job.ErrUnavailable.Exit() && errors.Is(context.Cause(ctx), errStopping)
}

func (g *Gateway) stopping() error {
	return job.Errorf(job.ErrUnavailable, "%s is shutting down; jobs that were accepted go on, and the command is safe to repeat on any DM", g.opts.Node)
}

// streams lets one Write at a time into each stream of the channel, which has a single
// buffer. On a terminal, the echo and a pipeline's commands all write to stdout.
func (s *session) streams() command.IO {
	return command.IO{
		Stdin: s.stdin(), Stdout: shell.Shared(s.channel), Stderr: shell.Shared(s.channel.Stderr()),
		Local: ipOf(s.conn.socket.LocalAddr()), Peer: s.conn.from, Software: string(s.conn.ssh.ClientVersion()),
	}
}

// inputBuffer is large enough that an upload is passed on in whole SSH packets.
const inputBuffer = 256 << 10

// stdin returns the session's input. Reads fail once the session's context ends. They return io.EOF
// only if the client ended its input and is still connected.
func (s *session) stdin() io.Reader {
	return lazyReader(sync.OnceValue(func() io.Reader {
		r, w := io.Pipe()
		context.AfterFunc(s.ctx, func() { w.CloseWithError(context.Cause(s.ctx)) })
		// The gateway owns this goroutine, since a terminal's first read may come after the session has ended.
		s.conn.workers.Go(func() {
			_, err := io.CopyBuffer(w, s.channel, make([]byte, inputBuffer))
			// A lost connection also reads as EOF. Report it as an error, or a truncated list of
			// jobs would be taken for a complete one.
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
// It asks for a reply on the connection, not on the channel. Some clients reply on a channel that
// they have already closed, and the SSH library then drops the connection.
func (s *session) stillOpen() bool {
	if _, _, err := s.conn.ssh.SendRequest(keepaliveRequest, true, nil); err != nil {
		return false
	}
	// If the client closed the channel before it replied, the library knows by now, and this request fails.
	_, err := s.channel.SendRequest(keepaliveRequest, false, nil)
	return err == nil
}

// A lazyReader opens its reader at the first Read, since most commands never read their stdin.
type lazyReader func() io.Reader

func (open lazyReader) Read(p []byte) (int, error) { return open().Read(p) }
