package fes

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"gridms/etc"
	"gridms/etc/hostkeys"
	"gridms/queue/job"
)

const (
	// maxLogins limits this DM's concurrent logins to one node. By default, sshd starts to drop
	// logins when ten are unfinished, from all clients together (MaxStartups).
	maxLogins = 3

	// A login that sshd drops is tried loginTries times in all, with random pauses of 1 to 3 loginPause.
	loginTries = 4
	loginPause = 50 * time.Millisecond

	idleTimeout = 2 * time.Minute
)

var errClosed = job.Errorf(job.ErrUnavailable, "this DM is shutting down")

// A Pool keeps connections to FES nodes. It is safe for concurrent use.
type Pool struct {
	log         *slog.Logger
	maxIdle     time.Duration
	dataAddress func(netip.AddrPort) string // where to dial for a data port of a node
	roundTrip   func(*socket) time.Duration // how far away a node is

	ctx     context.Context // every link ends with it
	stop    context.CancelCauseFunc
	workers sync.WaitGroup // logins, and the goroutines of links

	mu      sync.Mutex
	hosts   map[string]*host
	stripes int // of all hosts
}

// A host is a node under one version of the config. Reload makes new ones, so
// that a running transfer keeps the settings with which it began.
type host struct {
	Node
	cfg          Config
	identity     *hostkeys.Identity
	known        hostkeys.KnownHosts
	loginTimeout time.Duration
	logins       chan struct{} // a semaphore of maxLogins; kept across Reload
	handover     chan *link    // unbuffered; gives a link that has come free to a Dial that waits to log in
	stripeLogins chan struct{} // a semaphore of maxStripeLogins, taken before logins
	warnOldAgent sync.Once

	// Pool.mu guards these.
	idle        []*link
	conns       int           // how many Conns are open
	stripes     int           // how many links are lent to copies, or being sought for them
	loginFailed time.Time     // when a login last failed
	timedOut    time.Time     // when a login last timed out
	roundTrip   time.Duration // as of the last login; kept across Reload
}

// NewPool checks the config and reads its key files. It connects to nothing.
func NewPool(cfg Config, nodes []Node, log *slog.Logger) (*Pool, error) {
	hosts, err := LoadHosts(cfg, nodes)
	if err != nil {
		return nil, err
	}
	p := &Pool{log: log, maxIdle: idleTimeout, dataAddress: netip.AddrPort.String, roundTrip: (*socket).roundTrip}
	p.ctx, p.stop = context.WithCancelCause(context.Background())
	p.Reload(hosts)
	return p, nil
}

// Reload makes every later Dial use the new hosts and a new login. A Conn that
// is in use goes on under the old config.
func (p *Pool) Reload(hosts Hosts) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, old := range p.hosts {
		if h := hosts.byName[name]; h != nil {
			h.logins, h.roundTrip = old.logins, old.roundTrip
		}
		for _, l := range old.idle {
			l.end(errLinkClosed)
		}
		old.idle = nil
	}
	p.hosts = hosts.byName
}

// Close ends all connections, those in use too, and waits for their goroutines.
// Calls then give job.ErrUnavailable.
func (p *Pool) Close() {
	p.mu.Lock()
	p.stop(errClosed)
	p.mu.Unlock()
	p.workers.Wait()
}

// Dial returns a connection to the named node, logging in if none is idle. While it waits for its turn
// to log in, it takes any connection that comes free. The context bounds only the dialling.
func (p *Pool) Dial(ctx context.Context, name string) (*Conn, error) {
	h, err := p.host(name)
	if err != nil {
		return nil, err
	}
	l := p.takeIdle(h)
	if l == nil {
		if l, err = p.connectOrReclaim(ctx, h, h.handover); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	p.countConns(h, +1)
	return &Conn{pool: p, host: h, link: l}, nil
}

func (p *Pool) host(name string) (*host, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if h := p.hosts[name]; h != nil {
		return h, nil
	}
	// Give no final code, so that the job is retried: another DM's config may already list the node.
	return nil, fmt.Errorf("no [[fes]] table in this DM's config is named %q", name)
}

// Login logs in to the named node anew, to learn whether that works. It keeps the connection for the next Dial.
func (p *Pool) Login(ctx context.Context, name string) error {
	h, err := p.host(name)
	if err != nil {
		return err
	}
	l, err := p.connect(ctx, h, nil)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	p.putIdle(h, l)
	return nil
}

func (p *Pool) countConns(h *host, change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	h.conns += change
}

// Check logs in to the named node, looks for each of its directories, and opens the
// data connections if its transport has any.
func (p *Pool) Check(ctx context.Context, name string) error {
	c, err := p.Dial(ctx, name)
	if err != nil {
		return err
	}
	defer c.Close()
	for _, dir := range c.host.Paths {
		// For a directory that exists, Stat gives ErrUsage.
		if _, err := c.Stat(ctx, dir); err != nil && !errors.Is(err, job.ErrUsage) {
			return err
		}
	}
	return c.link.run(ctx, working, c.link.session.checkDataPorts)
}

// RoundTrips returns the network's round-trip time to each node that was at least atLeast away at its last login.
func (p *Pool) RoundTrips(atLeast time.Duration) map[string]time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	distant := map[string]time.Duration{}
	for name, h := range p.hosts {
		if h.roundTrip >= atLeast {
			distant[name] = h.roundTrip
		}
	}
	return distant
}

// takeIdle returns the most recently used idle link, or nil. Taking the newest lets
// surplus links time out.
func (p *Pool) takeIdle(h *host) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	h.idle = slices.DeleteFunc(h.idle, func(l *link) bool { return l.err() != nil })
	if len(h.idle) == 0 {
		return nil
	}
	last := len(h.idle) - 1
	l := h.idle[last]
	h.idle = slices.Delete(h.idle, last, last+1)
	return l
}

func (p *Pool) putIdle(h *host, l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hosts[h.Name] != h {
		l.end(errLinkClosed)
	}
	if l.err() != nil {
		return
	}
	l.mayBeStale, l.lastReply = true, time.Time{}
	select {
	case h.handover <- l:
	default:
		h.idle = append(h.idle, l)
	}
}

// connect logs in, once fewer than maxLogins logins to the node are under way. If a link
// comes from handover before that, connect returns that link. handover may be nil.
func (p *Pool) connect(ctx context.Context, h *host, handover <-chan *link) (*link, error) {
	asked := time.Now()
	select {
	case h.logins <- struct{}{}:
		defer func() { <-h.logins }()
	case l := <-handover:
		return l, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}

	p.mu.Lock()
	closed, timedOut := p.ctx.Err() != nil, h.timedOut.After(asked)
	if !closed {
		p.workers.Add(1)
		defer p.workers.Done()
	}
	p.mu.Unlock()
	switch {
	case closed:
		return nil, errClosed
	case timedOut:
		// A login timed out while this caller waited. Fail now, or each waiting caller
		// would sit through a timeout of its own.
		return nil, loginError{h.loginTimeoutError()}
	}

	l, err := p.loginWithRetries(ctx, h)
	p.mu.Lock()
	switch {
	case err == nil:
		h.roundTrip = p.roundTrip(l.socket)
	case errors.Is(err, errLoginTimeout):
		h.loginFailed, h.timedOut = time.Now(), time.Now()
	case errors.Is(err, ErrUnreachable):
		h.loginFailed = time.Now()
	}
	p.mu.Unlock()
	if err != nil {
		if errors.Is(err, ErrUnreachable) {
			err = loginError{err}
		}
		return nil, err
	}
	p.log.Debug("logged in to a FES node", "fes", h.Name, "address", h.Address)
	return l, nil
}

// loginWithRetries repeats a login that sshd dropped, as it does at random when many DMs
// log in at once (MaxStartups).
func (p *Pool) loginWithRetries(ctx context.Context, h *host) (*link, error) {
	for try := 1; ; try++ {
		l := &link{pool: p, cfg: h.cfg}
		l.ctx, l.end = context.WithCancelCause(p.ctx)
		if err := h.login(ctx, l); try == loginTries || !errors.Is(err, errTurnedAway) {
			return l, err
		}
		if !etc.Sleep(ctx, loginPause+rand.N(2*loginPause)) {
			return nil, ctx.Err()
		}
	}
}
