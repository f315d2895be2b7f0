package fes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"gridms/mover/fes/internal/sftp3"
)

var (
	errDropped = unreachable(errors.New("the connection was dropped"))
	errRetired = errors.New("the connection was closed")
)

// A link is one SSH connection with one SFTP session. Transfers do not share
// one, because closing it is the only way to end a call that hangs, and
// because each then has an sshd process of its own to encrypt for it.
type link struct {
	cfg     Config
	maxIdle time.Duration
	workers *sync.WaitGroup

	ctx context.Context
	end context.CancelCauseFunc // closes the link; the first cause is kept

	socket  *socket
	channel ssh.Channel
	sftp    *sftp3.Client
	rested  bool // it has lain unused, and may have died unnoticed

	// What watch judges by.
	phase  atomic.Int32
	steps  atomic.Int64 // counts changes of phase, and SFTP reads and writes
	pinged atomic.Pointer[time.Time]
}

func newLink(ctx context.Context, workers *sync.WaitGroup, cfg Config, maxIdle time.Duration) *link {
	l := &link{cfg: cfg, maxIdle: maxIdle, workers: workers}
	l.ctx, l.end = context.WithCancelCause(ctx)
	return l
}

// err returns why the link ended, or nil.
func (l *link) err() error { return context.Cause(l.ctx) }

// follow ends the link if ctx ends before the returned function is called.
func (l *link) follow(ctx context.Context) (stop func()) {
	cancel := func() { l.end(ctx.Err()) }
	stopped := context.AfterFunc(ctx, cancel)
	return func() {
		if !stopped() {
			cancel() // now, and not when the link has its next user
		}
	}
}

func (l *link) dial(address string) error {
	conn, err := new(net.Dialer).DialContext(l.ctx, "tcp", address)
	if err != nil {
		return err
	}
	l.socket = newSocket(conn.(*net.TCPConn))
	l.workers.Go(func() {
		<-l.ctx.Done()
		_ = conn.Close() // the SSH library may have been first
	})
	return nil
}

// Read reads the SFTP stream. Its error is the reason why the link ended.
func (l *link) Read(p []byte) (int, error) {
	if l.ctx.Err() != nil { // do not serve what is still buffered
		return 0, l.err()
	}
	return l.step(l.channel.Read(p))
}

// Write writes the SFTP stream. Its error is the reason why the link ended.
func (l *link) Write(p []byte) (int, error) { return l.step(l.channel.Write(p)) }

func (l *link) step(n int, err error) (int, error) {
	if err != nil {
		l.end(errDropped)
		return n, l.err()
	}
	l.steps.Add(1)
	return n, nil
}

// settle ends the link if its SFTP session is out of step, and then returns the
// reason in place of err.
func (l *link) settle(err error) error {
	broken := l.sftp.Err()
	if broken == nil {
		return err
	}
	l.end(unreachable(broken))
	if errors.Is(err, broken) {
		return l.err()
	}
	return err
}

// decline answers the server's requests, which are mostly its keepalives.
func (l *link) decline(requests <-chan *ssh.Request) {
	for r := range requests {
		l.socket.discount(requestBytes + len(r.Payload))
		_ = r.Reply(false, nil) // fails only when the link is gone
	}
}

// discardStderr keeps the server's remarks from filling the channel's window.
func (l *link) discardStderr() {
	buf := make([]byte, 1024)
	for {
		n, err := l.channel.Stderr().Read(buf)
		if err != nil {
			return
		}
		l.socket.discount(requestBytes + n)
	}
}

// callerReader and callerWriter stop the clock while the caller's code runs.
type (
	callerReader struct {
		link *link
		r    io.Reader
	}
	callerWriter struct {
		link *link
		w    io.Writer
	}
)

func (c callerReader) Read(p []byte) (int, error) {
	if err := c.link.err(); err != nil {
		return 0, err
	}
	c.link.enter(lent)
	defer c.link.enter(working)
	n, err := c.r.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a failure, not the end
		err = fmt.Errorf("reading the data to send: %w", err)
	}
	return n, err
}

func (c callerWriter) Write(p []byte) (int, error) {
	if err := c.link.err(); err != nil {
		return 0, err
	}
	c.link.enter(lent)
	defer c.link.enter(working)
	n, err := c.w.Write(p)
	if err == nil && n < len(p) {
		err = io.ErrShortWrite
	}
	if err != nil {
		err = fmt.Errorf("writing the data received: %w", err)
	}
	return n, err
}
