// Package gateway is a Data Mover's SSH server and its local socket. It authenticates each caller,
// and hands the session to package shell or package command. It reports exit status 0 only if the
// command returned 0 and was not interrupted.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/gateway/audit"
	"gridms/gateway/command"
	"gridms/gateway/shell"
	"gridms/queue/job"
)

// Options are the parts of a Gateway that a reload does not change.
type Options struct {
	Node    string
	Archive *archive.Archive
	Backup  func(io.Writer) error   // writes a copy of the queue, for admins on the local socket
	Hook    func(step string) error // injects faults in tests; may be nil
	Log     *slog.Logger
	Audit   *slog.Logger // records logins, refusals and clients' actions

	// DurableAudit records removals and operators' actions. It returns nil once the line is on stable storage.
	DurableAudit func(event string, details ...any) error
}

// A Gateway serves the callers of one DM.
type Gateway struct {
	opts       Options
	auditLimit audit.Limiter
	settings   atomic.Pointer[settings]
	run        func(ctx context.Context, who identity, what invocation, streams command.IO) (exit int)

	logins                         quota // connections that have yet to log in
	connections, sessions, viewers etc.Places

	loggedInConns sync.Map       // the set of each *connection that has logged in
	workers       sync.WaitGroup // counts the gateway's goroutines; Serve waits for them
	owedStatus    atomic.Int64   // sessions whose client has not received its exit status yet
}

type settings struct {
	Config
	keys *Keys
}

// An identity is a caller: the holder of an SSH key, an account on this DM (local), or a user whom
// the site's own sshd has logged in (relayed).
type identity struct {
	user string
	from netip.Addr
	key  ssh.PublicKey // may be a certificate
	gids []uint32      // the groups of a local account's process

	local, admin, relayed bool
}

// An invocation is what a caller asks to run: either a line for the shell, or the args of one command.
type invocation struct {
	line  string
	args  []string
	token string

	prompt *shell.Prompt // the prompt at which line was typed, or nil
}

var errStopping = errors.New("shutting down")

// New returns a Gateway that is ready to Serve.
func New(cfg Config, keys *Keys, opts Options) *Gateway {
	g := &Gateway{opts: opts}
	g.run = g.dispatch
	g.Reload(cfg, keys)
	return g
}

// Reload applies new limits and keys, and closes each connection whose key is no longer authorized.
func (g *Gateway) Reload(cfg Config, keys *Keys) {
	for _, fault := range keys.Skipped {
		g.opts.Log.Warn("a line of authorized_keys is skipped, and its key cannot log in", "error", fault)
	}
	g.settings.Store(&settings{cfg, keys})
	for l := range g.loggedInConns.Range {
		l.(*connection).endIfRevoked()
	}
}

// Serve answers SSH on remote and the gridms protocol on local until ctx ends. Then it closes both
// listeners, ends every command with exit status 75, and waits for the commands to return.
func (g *Gateway) Serve(ctx context.Context, remote, local net.Listener) {
	// At shutdown the commands end first. Connections stay open a little longer, to deliver the exit statuses.
	commands, stop := context.WithCancelCause(archive.WithLog(context.WithoutCancel(ctx), g.opts.Log))
	connections, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	var listeners sync.WaitGroup
	serveListener := func(l net.Listener, await func(context.Context) bool, serve func(context.Context, net.Conn)) {
		listeners.Go(func() {
			g.accept(commands, l, await, func(conn net.Conn) {
				defer conn.Close()
				defer context.AfterFunc(connections, func() { _ = conn.Close() })()
				ctx, stop := g.closeWhenIdle(commands, conn)
				defer stop()
				serve(ctx, conn)
			})
		})
	}
	serveListener(remote, g.paceLogins(), g.serveSSH)
	serveListener(local, func(context.Context) bool { return true }, g.serveLocal)
	if g.opts.Archive != nil {
		g.workers.Go(func() { g.opts.Archive.ShareCalls(ctx) })
	}

	defer g.auditLimit.ReportDropped(g.opts.Audit, g.opts.Log)
	for etc.Sleep(ctx, audit.ReportInterval) {
		g.auditLimit.ReportDropped(g.opts.Audit, g.opts.Log)
	}
	stop(errStopping)
	_, _ = remote.Close(), local.Close()
	listeners.Wait()
	g.awaitStatuses()
	hangUp()
	g.workers.Wait()
}

// awaitStatuses waits at shutdown until every client has its exit status. It gives up after maxStopGrace, or
// when no session has ended for stopGrace. On a busy DM, thousands of clients need more than one stopGrace.
func (g *Gateway) awaitStatuses() {
	began := time.Now()
	for left, taken := g.sessions.Used(), began; g.owedStatus.Load() > 0; time.Sleep(5 * time.Millisecond) {
		if n := g.sessions.Used(); n < left {
			left, taken = n, time.Now()
		}
		if time.Since(taken) > stopGrace || time.Since(began) > maxStopGrace {
			return
		}
	}
}

// paceLogins returns a function that takes a place in g.logins, or returns false if ctx ends first. Once
// 16 logins per processor are in progress, further places are given out slowly: a thousand key exchanges
// at once would starve the cluster's heartbeats of CPU, and this DM would lose touch with its leader.
func (g *Gateway) paceLogins() (await func(context.Context) bool) {
	crowd, pace := 16*runtime.GOMAXPROCS(0), 20*time.Millisecond/time.Duration(runtime.GOMAXPROCS(0))
	var last time.Time
	return func(ctx context.Context) bool {
		for {
			limit := g.settings.Load().MaxLogins
			if time.Since(last) < pace {
				limit = min(limit, crowd)
			}
			if g.logins.take(limit) {
				last = time.Now()
				return true
			}
			if !etc.Sleep(ctx, pace/2) {
				return false
			}
		}
	}
}

// accept accepts connections on l, and serves each in a goroutine once await returns true. While await
// blocks, new callers wait in the kernel's backlog, so a burst is slowed down and not refused.
func (g *Gateway) accept(ctx context.Context, l net.Listener, await func(context.Context) bool, serve func(net.Conn)) {
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			g.opts.Log.Error("cannot accept a connection", "address", l.Addr().String(), "error", err)
			etc.Sleep(ctx, time.Second)
			continue
		}
		if !await(ctx) {
			_ = conn.Close()
			return
		}
		g.workers.Go(func() { serve(conn) })
	}
}

// perform checks that the caller's key is still authorized, runs the invocation, and returns its exit status.
func (g *Gateway) perform(ctx context.Context, who identity, what invocation, streams command.IO) (exit int) {
	defer keepOpen(ctx)()
	defer g.recoverPanic(who, streams.Stderr, &exit)
	if !who.local && !who.relayed {
		if _, err := g.settings.Load().keys.authorize(who.user, who.key, who.from); err != nil {
			return g.refuse(who, what, streams.Stderr, job.Errorf(job.ErrDenied, "this key no longer logs in as %s", who.user))
		}
	}
	if g.opts.Hook != nil {
		if err := g.opts.Hook("gateway.session"); err != nil {
			return complain(streams.Stderr, err)
		}
	}
	if ctx.Err() == nil {
		// Drop the command's stderr once ctx ends. Its errors would mislead; the real cause is reported below.
		muted := streams
		muted.Stderr = untilDone{ctx, streams.Stderr}
		exit = g.run(ctx, who, what, muted)
	}
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errStopping):
		return job.ErrUnavailable.Exit()
	case errors.Is(cause, errInterrupted) && streams.Keys != nil:
		fmt.Fprintln(streams.Stderr, "^C") // the newline also ends the line of a progress bar
		return complain(streams.Stderr, cause)
	case cause != nil:
		return complain(streams.Stderr, cause)
	case exit < 0 || exit > 255: // a shell keeps only 8 bits, and would see 256 as success
		return job.ErrFailed.Exit()
	}
	return exit
}

// recoverPanic must be deferred. It turns a command's panic into a failure, so that the daemon survives.
func (g *Gateway) recoverPanic(who identity, stderr io.Writer, exit *int) {
	if p := recover(); p != nil {
		g.opts.Log.Error("a command panicked", "user", who.user, "panic", fmt.Sprint(p), "stack", string(debug.Stack()))
		*exit = complain(stderr, fmt.Errorf("internal error on %s, whose log says more; the command is safe to repeat", g.opts.Node))
	}
}

// A quota counts places in use. The limit is an argument of take, because a reload may change it.
type quota struct{ used atomic.Int64 }

func (q *quota) take(limit int) bool {
	for {
		used := q.used.Load()
		if used >= int64(limit) {
			return false
		}
		if q.used.CompareAndSwap(used, used+1) {
			return true
		}
	}
}

func (q *quota) release() { q.used.Add(-1) }

// untilDone is a writer that writes to w until ctx ends, and fails after that.
type untilDone struct {
	ctx context.Context
	w   io.Writer
}

func (u untilDone) Write(p []byte) (int, error) {
	if err := context.Cause(u.ctx); err != nil {
		return 0, err
	}
	return u.w.Write(p)
}

func ipOf(end net.Addr) netip.Addr {
	at, _ := netip.ParseAddrPort(end.String())
	return etc.CanonicalAddr(at.Addr())
}
