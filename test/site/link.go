package site

import (
	"context"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gridms/test/testutil"
)

// A Link is a TCP proxy that can be slowed, frozen and cut.
type Link struct {
	Address string

	rate, allowance, accepted atomic.Int64
	frozen, down              atomic.Bool

	mu      sync.Mutex
	current context.Context // of the connections since the last cut
	cut     context.CancelFunc
}

// NewLink passes connections to the address listen on to target, until the test ends.
func NewLink(t testing.TB, listen, target string) *Link {
	t.Helper()
	listener, err := net.Listen("tcp", listen)
	testutil.Must(t, err)
	l := &Link{Address: listener.Addr().String()}
	l.current, l.cut = context.WithCancel(context.Background())
	l.Thaw()
	var accepting, relaying sync.WaitGroup
	accepting.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			l.mu.Lock()
			ctx := l.current
			l.mu.Unlock()
			l.accepted.Add(1)
			relaying.Go(func() { l.relay(ctx, conn, target) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		l.Cut()
		relaying.Wait()
	})
	return l
}

// Throttle holds each connection to about so many bytes a second; 0 lifts that.
func (l *Link) Throttle(rate int64) { l.rate.Store(rate) }

// FreezeAfter lets about n more bytes through, and then none: connections are
// still accepted and stay open.
func (l *Link) FreezeAfter(n int64) {
	l.frozen.Store(false)
	l.allowance.Store(n)
}

// Frozen reports whether the link has held bytes back since FreezeAfter.
func (l *Link) Frozen() bool { return l.frozen.Load() }

// Thaw lets bytes flow again.
func (l *Link) Thaw() { l.FreezeAfter(math.MaxInt64) }

// Cut closes the connections that are open now.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut()
	l.current, l.cut = context.WithCancel(context.Background())
}

// SetDown cuts the link and hangs up on every new connection, or ends that.
func (l *Link) SetDown(down bool) {
	l.down.Store(down)
	if down {
		l.Cut()
	}
}

// Accepted counts the connections ever made.
func (l *Link) Accepted() int { return int(l.accepted.Load()) }

func (l *Link) relay(ctx context.Context, near net.Conn, target string) {
	defer near.Close()
	if l.down.Load() {
		return
	}
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	ctx, hangUp := context.WithCancel(ctx)
	var copying sync.WaitGroup
	copying.Go(func() { defer hangUp(); l.copy(ctx, far, near) })
	copying.Go(func() { defer hangUp(); l.copy(ctx, near, far) })
	<-ctx.Done()
	near.Close()
	far.Close()
	copying.Wait()
}

func (l *Link) copy(ctx context.Context, to, from net.Conn) {
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		for l.allowance.Load() <= 0 && ctx.Err() == nil {
			l.frozen.Store(true)
			time.Sleep(10 * time.Millisecond)
		}
		l.allowance.Add(-int64(n))
		if rate := l.rate.Load(); rate > 0 {
			time.Sleep(time.Duration(int64(n) * int64(time.Second) / rate))
		}
		if ctx.Err() != nil {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
