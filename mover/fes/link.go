package fes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"gridms/queue/job"
)

// If a program on the node has been quiet for pingAfter, the next call pings it first.
const pingAfter = time.Second

var (
	errDropped    = unreachable(errors.New("the connection was dropped"))
	errLinkClosed = errors.New("the connection was closed")
)

// A link is one SSH connection, with the programs that it has started on the node and their data
// connections. Each transfer has a link to itself, for two reasons: closing the link is the only
// way to end a call that hangs, and each link gets its own sshd process to do the encryption.
type link struct {
	pool *Pool
	cfg  Config

	ctx context.Context
	end context.CancelCauseFunc // closes the link; the first cause is kept

	socket  *socket
	data    sync.Map // its keys are the open data connections, as *net.TCPConn
	stripes sync.Map // its keys are the links that are lent to its copy, as *link
	session session

	mayBeStale bool      // it has been idle, and may have died unnoticed
	lastReply  time.Time // when this Conn last heard from the node
	opens      int       // how often its reads have opened a file by name

	// watch reads these to detect a stall.
	phase    atomic.Int32
	activity atomic.Int64 // counts changes of phase, and reads and writes of channels
	pinged   atomic.Pointer[time.Time]
}

// err returns why the link ended, or nil.
func (l *link) err() error { return context.Cause(l.ctx) }

// endWith ends the link if ctx ends before the returned function is called.
func (l *link) endWith(ctx context.Context) (stop func()) {
	cancel := func() { l.end(ctx.Err()) }
	stopped := context.AfterFunc(ctx, cancel)
	return func() {
		if !stopped() {
			cancel() // the AfterFunc may not have run yet; end the link now, before it is reused
		}
	}
}

func (l *link) dial(address string) error {
	conn, err := new(net.Dialer).DialContext(l.ctx, "tcp", address)
	if err != nil {
		return err
	}
	l.socket = newSocket(conn.(*net.TCPConn))
	l.pool.workers.Go(func() {
		<-l.ctx.Done()
		_ = conn.Close() // the SSH library may have closed it already
	})
	return nil
}

// run calls work with the link in the given phase. It ends the link if ctx ends or the session breaks.
func (l *link) run(ctx context.Context, phase int32, work func() error) error {
	defer l.endWith(ctx)()
	l.enter(phase)
	defer l.enter(idle)
	err := work()
	l.mayBeStale, l.lastReply = true, time.Now()
	return l.endIfBroken(err)
}

// endIfBroken ends the link if its session has broken. It returns err, or if the break caused err, why the link ended.
func (l *link) endIfBroken(err error) error {
	if broken := l.session.broken(); broken != nil {
		l.end(unreachable(broken))
		if errors.Is(err, broken) {
			return l.err() // the link's first cause, which may be a stall
		}
	}
	return err
}

// refuseRequests answers the server's requests, which are mostly its keepalives.
func (l *link) refuseRequests(requests <-chan *ssh.Request) {
	for r := range requests {
		l.socket.addOverhead(requestBytes + len(r.Payload))
		_ = r.Reply(false, nil) // fails only when the link is gone
	}
}

// filler returns a function that fills each buffer from r, which holds the bytes [from, size).
// Unlike io.ReadFull, it returns an error that comes with the last bytes, such as a checksum
// mismatch. The stall timeout is suspended while r runs.
func (l *link) filler(r io.Reader, from, size int64) func([]byte) error {
	return func(p []byte) error {
		l.enter(inCallerCode)
		defer l.enter(working)
		for len(p) > 0 {
			if err := l.err(); err != nil {
				return err
			}
			n, err := r.Read(p)
			p, from = p[n:], from+int64(n)
			if err != nil && err != io.EOF { // a wrapped EOF is a failure, not the end
				return fmt.Errorf("reading the data to send: %w", err)
			} else if err != nil && len(p) > 0 {
				return job.Errorf(job.ErrMismatch, "the data to send ended after %d of %d bytes", from, size)
			}
		}
		return nil
	}
}

// drainer returns a function that writes each buffer to w. The stall timeout is suspended
// while w runs.
func (l *link) drainer(w io.Writer) func([]byte) error {
	return func(p []byte) error {
		if err := l.err(); err != nil {
			return err
		}
		l.enter(inCallerCode)
		defer l.enter(working)
		if n, err := w.Write(p); err != nil || n < len(p) {
			return fmt.Errorf("writing the data received: %w", cmp.Or(err, io.ErrShortWrite))
		}
		return nil
	}
}
