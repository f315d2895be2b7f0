package gateway

import (
	"context"
	"net"
	"sync"
	"time"
)

// An idleTimer closes a connection on which no command has run for a while.
type idleTimer struct {
	limit time.Duration

	mu      sync.Mutex
	timer   *time.Timer
	running int
}

type idleKey struct{}

// closeWhenIdle returns the context for the commands of conn. Call stop when it has ended.
func (g *Gateway) closeWhenIdle(ctx context.Context, conn net.Conn) (_ context.Context, stop func()) {
	t := &idleTimer{limit: g.settings.Load().IdleTimeout.D()}
	t.timer = time.AfterFunc(t.limit, func() {
		g.opts.Log.Info("closing a connection that has run no command within gateway.idle_timeout", "from", conn.RemoteAddr().String())
		_ = conn.Close()
	})
	return context.WithValue(ctx, idleKey{}, t), func() { t.add(1) }
}

// atWork keeps the connection of ctx open until done is called.
func atWork(ctx context.Context) (done func()) {
	t, ok := ctx.Value(idleKey{}).(*idleTimer)
	if !ok {
		return func() {}
	}
	t.add(1)
	return func() { t.add(-1) }
}

func (t *idleTimer) add(n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.running += n; t.running == 0 {
		t.timer.Reset(t.limit)
	} else {
		t.timer.Stop()
	}
}
