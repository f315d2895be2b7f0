package mover

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// A phase is what an attempt is waiting for. Each has its own timeout.
type phase int

const (
	onDisk    phase = iota // a call to the shared disk: the stall timeout
	syncing                // an fsync of the shared disk: the sync timeout
	onFES                  // the FES node: the transport has its own timeout
	onClient               // an old-style client: the stall timeout
	elsewhere              // the queue, the HSM, a remote fsync or a bandwidth limit: no timeout here
)

// A meter tracks an attempt's progress and phase, and enforces its bandwidth limit.
type meter struct {
	done, written atomic.Int64
	moved         *atomic.Int64 // bytes moved by all attempts on this DM
	movedForFES   *atomic.Int64 // the part of that for this attempt's FES node; may be nil
	limiter       atomic.Pointer[rate.Limiter]

	mu    sync.Mutex
	phase phase
	since time.Time
}

// enter switches to phase p, restarts the timeout, and returns the previous phase.
func (m *meter) enter(p phase) phase {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.phase
	m.phase, m.since = p, time.Now()
	return before
}

// during switches to phase p, and returns a function that switches back.
func (m *meter) during(p phase) (end func()) {
	before := m.enter(p)
	return func() { m.enter(before) }
}

// now returns the current phase, and how long it has lasted.
func (m *meter) now() (phase, time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.phase, time.Since(m.since)
}

// limit sets the bandwidth limit in bytes/s. 0 means unlimited.
func (m *meter) limit(bytes int64) {
	burst := int(max(1, bytes/10))
	switch l := m.limiter.Load(); {
	case bytes == 0:
		m.limiter.Store(nil)
	case l == nil:
		l = rate.NewLimiter(rate.Limit(bytes), burst)
		l.AllowN(time.Now(), burst) // start with no tokens, or a series of small files would never wait
		m.limiter.Store(l)
	case l.Limit() != rate.Limit(bytes):
		l.SetLimit(rate.Limit(bytes))
		l.SetBurst(burst)
	}
}

// pass waits until the bandwidth limit allows n more bytes, and counts them as moved.
func (m *meter) pass(ctx context.Context, n int) error {
	for n > 0 && ctx.Err() == nil {
		part := n
		if l := m.limiter.Load(); l != nil {
			part = min(n, l.Burst())
			before := m.enter(elsewhere)
			err := l.WaitN(ctx, part)
			m.enter(before)
			if err != nil {
				continue // the burst has just shrunk, or ctx has ended
			}
		}
		m.done.Add(int64(part))
		m.moved.Add(int64(part))
		if m.movedForFES != nil {
			m.movedForFES.Add(int64(part))
		}
		n -= part
	}
	return ctx.Err()
}

// writerFunc and readerFunc adapt functions to io.Writer and io.Reader.
type (
	writerFunc func([]byte) (int, error)
	readerFunc func([]byte) (int, error)
)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
func (f readerFunc) Read(p []byte) (int, error)  { return f(p) }

// writer wraps w, which writes a file on the shared disk starting at the offset from. The
// wrapper counts the bytes, limits their rate, and runs each write in the phase onDisk.
func (m *meter) writer(ctx context.Context, from int64, w io.Writer) io.Writer {
	m.done.Store(from)
	return writerFunc(func(p []byte) (int, error) {
		defer m.during(onDisk)()
		if err := m.pass(ctx, len(p)); err != nil {
			return 0, err
		}
		return w.Write(p)
	})
}

// reader is like writer, for an r that reads the bytes [from, to) from the shared disk.
func (m *meter) reader(ctx context.Context, from, to int64, r io.Reader) io.Reader {
	m.done.Store(from)
	return readerFunc(func(p []byte) (int, error) {
		next := m.enter(onDisk)
		n, err := r.Read(p)
		if err := m.pass(ctx, n); err != nil {
			return 0, err
		}
		if m.done.Load() == to {
			next = elsewhere // all that is left is the node's fsync
		}
		m.enter(next)
		return n, err
	})
}
