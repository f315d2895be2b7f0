package direct

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"syscall"
	"time"

	"gridms/etc"
	"gridms/queue/job"
)

// slowSync is how long an fsync may run before the agent sends the DM a Syncing reply.
const slowSync = 20 * time.Millisecond

// An Agent is the side of the protocol that runs on a FES node.
type Agent struct {
	// Connection is sshd's $SSH_CONNECTION. The agent listens for data connections only on the
	// server address in it, and accepts them only from the client address, which is the DM's.
	Connection string

	// Paths, if not empty, are the directories that may be used. They override the DM's Options.Paths.
	Paths []string
}

// Serve answers one DM's requests from in until EOF, which also cancels a transfer in progress.
func (a Agent) Serve(in io.Reader, out io.Writer) error {
	s := &session{wire: newWire(in, out), listings: map[string]*listing{}}
	var ok bool
	if s.peer, s.local, ok = etc.SSHConnection(a.Connection); !ok {
		return fmt.Errorf("SSH_CONNECTION is %q; the agent is for a DM to start, through sshd", a.Connection)
	}
	if _, err := fmt.Fprintln(out, greeting, version); err != nil {
		return err
	}
	if err := s.start(a.Paths); err != nil {
		s.reply(reply{}, err)
		return err
	}
	s.reply(reply{Modes: true}, nil)

	// Run on one processor until a striped transfer needs more. With an idle processor, Go's monitor
	// thread polls for up to 10 ms after each blocking read, which costs more CPU than a request.
	s.processors = runtime.GOMAXPROCS(1)
	defer runtime.GOMAXPROCS(s.processors) // leave the process as it was
	defer s.disconnect()
	defer s.endListings()
	for {
		var r request
		if err := s.wire.receive(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		s.serve(r)
	}
}

// A session is the state of one Serve.
type session struct {
	wire        wire
	peer, local netip.Addr
	options     Options
	tls         *tls.Config // nil if Options.Clear is set
	streams     bundle
	listings    map[string]*listing // by the directory's path
	processors  int                 // GOMAXPROCS before Serve lowered it to 1
}

func (s *session) start(paths []string) error {
	var r request
	err := s.wire.receive(&r)
	switch {
	case err != nil:
		return err
	case r.Version != version:
		return fmt.Errorf("the DM speaks version %d of the protocol, and this agent version %d", r.Version, version)
	case r.Verb != verbStart || r.Options == nil || r.Options.Streams < 1 || r.Options.Streams > MaxStreams:
		return fmt.Errorf("the first request must be a start, with 1 to %d streams", MaxStreams)
	}
	s.options = *r.Options
	if len(paths) > 0 {
		s.options.Paths = paths
	}
	if !s.options.Clear {
		s.tls, err = agentTLS()
	}
	return err
}

func (s *session) reply(r reply, err error) {
	r.Error, r.Stream = job.AsError(err), errors.Is(err, ErrStream)
	_ = send(s.wire.out, r) // fails only when the DM is gone, which Serve sees too
}

func (s *session) serve(r request) {
	switch r.Verb {
	case verbPing:
		s.reply(reply{}, nil)
	case verbListen:
		s.watchingInput(func(ctx context.Context) { s.connect(ctx, r.Secret) })
	case verbAddStreams:
		s.reply(reply{}, s.addStreams(r.Secret))
	case verbStat:
		s.reply(s.stat(r))
	case verbRead:
		s.watchingInput(func(ctx context.Context) { s.reply(reply{}, s.transfer(ctx, r, s.read)) })
	case verbWrite:
		s.watchingInput(func(ctx context.Context) { s.reply(reply{}, s.transfer(ctx, r, s.write)) })
	case verbChmod:
		s.reply(reply{}, s.atPath(r, chmod))
	case verbRename:
		s.reply(reply{}, s.rename(r.Path, r.To, r.Replace))
	case verbSync:
		s.reply(reply{}, s.atPath(r, s.sync))
	case verbRemove:
		s.reply(reply{}, s.remove(r))
	case verbSetAttrs:
		s.reply(reply{}, s.atPath(r, s.setAttrs))
	case verbList:
		s.reply(s.list(r.Path))
	case verbListMore:
		s.reply(s.listMore(r.Path))
	case verbEndListings:
		s.endListings()
		s.reply(reply{}, nil)
	case verbMakeDir:
		s.reply(reply{}, s.makeDir(r))
	case verbSetDirAttrs:
		s.reply(reply{}, s.setDirAttrs(r))
	default:
		s.reply(reply{}, fmt.Errorf("the agent knows no request %.40q", r.Verb))
	}
}

// watchingInput runs work with a context that is cancelled if the DM hangs up. It then blocks until the
// DM sends its next request or hangs up. So work itself must send the reply, or both sides wait for ever.
func (s *session) watchingInput(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var watcher sync.WaitGroup
	watcher.Go(func() {
		if _, err := s.wire.in.Peek(1); err != nil {
			cancel()
		}
	})
	work(ctx)
	watcher.Wait()
}

func (s *session) transfer(ctx context.Context, r request, move func(*place, request) error) error {
	defer context.AfterFunc(ctx, s.streams.close)()
	if r.Size-r.From >= stripeFrom {
		runtime.GOMAXPROCS(s.processors) // undo Serve's limit of 1, so that the streams encrypt in parallel
	}
	err := CheckRange(r.From, r.Size)
	if err == nil && r.From < r.Size && len(s.streams) < s.options.Streams {
		err = StreamError(net.ErrClosed)
	}
	if err == nil {
		err = s.atPath(r, move)
	}
	if err != nil {
		s.disconnect()
	}
	return err
}

// syncing calls fsync. After slowSync it sends the DM a Syncing reply, so that the DM does not
// take the silence for a stall.
func (s *session) syncing(fsync func() error) error {
	announced := make(chan struct{})
	timer := time.AfterFunc(slowSync, func() {
		defer close(announced)
		s.reply(reply{Syncing: true}, nil)
	})
	err := fsync()
	if !timer.Stop() {
		<-announced
	}
	return err
}

func (s *session) disconnect() {
	s.streams.close()
	s.streams = nil
}

// connect listens on a port, sends its number to the DM, and accepts connections until all streams are open.
func (s *session) connect(ctx context.Context, secret []byte) {
	s.disconnect()
	listener, err := s.offerPort(ctx, secret)
	if err != nil {
		s.reply(reply{}, err)
		return
	}
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()

	for len(s.streams) < s.options.Streams {
		conn, err := s.acceptPeer(listener)
		if err != nil {
			s.disconnect()
			return // the DM's next connection is refused, and the DM reports that
		}
		if stream := newStream(conn); s.admit(ctx, stream, secret) {
			s.streams = append(s.streams, stream)
		} else {
			_ = conn.Close()
		}
	}
}

// offerPort listens on a port, and sends its number to the DM. On error it has sent nothing.
func (s *session) offerPort(ctx context.Context, secret []byte) (*net.TCPListener, error) {
	if len(secret) != secretLen {
		return nil, fmt.Errorf("the secret must have %d bytes", secretLen)
	}
	listener, err := s.listen(ctx)
	if err != nil {
		return nil, fmt.Errorf("the agent cannot listen for data connections: %w", err)
	}
	s.reply(reply{Port: listener.Addr().(*net.TCPAddr).AddrPort().Port()}, nil)
	return listener, nil
}

// portTimeout is how long an agent waits for a port of its range to come free.
const portTimeout = 10 * time.Second

// listen takes a free port. An agent holds one only while its streams connect, so a
// range that is busy is worth waiting for.
func (s *session) listen(ctx context.Context) (*net.TCPListener, error) {
	for began := time.Now(); time.Since(began) < portTimeout; {
		if l, err := s.options.Ports.Listen(ctx, s.local); !errors.Is(err, syscall.EADDRINUSE) {
			return l, err
		}
		if !etc.Sleep(ctx, 10*time.Millisecond) {
			return nil, ctx.Err()
		}
	}
	return nil, fmt.Errorf("the ports %s are all in use on the node; widen port_range", s.options.Ports)
}

// acceptPeer returns the next connection from the DM's address, and closes all others.
func (s *session) acceptPeer(listener *net.TCPListener) (*net.TCPConn, error) {
	for {
		conn, err := listener.AcceptTCP()
		if err != nil || conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap() == s.peer {
			return conn, err
		}
		_ = conn.Close()
	}
}

func (s *session) admit(ctx context.Context, stream *stream, secret []byte) bool {
	defer context.AfterFunc(ctx, bundle{stream}.close)()
	return stream.handshake(asAgent, secret, s.tls) == nil
}
