package fes

import (
	"context"
	"errors"
	"time"
)

// A pool lends links to a copy for its stripes. The copy can do without them, and a job cannot do without
// its own link. So stripes have limits of their own, and give way when a node refuses a login.

const (
	// These limit the stripes of all copies together, and so the node's sshd processes and the DM's memory.
	maxNodeStripes = 16
	maxDMStripes   = 64

	// maxStripeLogins leaves one of maxLogins to the jobs.
	maxStripeLogins = maxLogins - 1

	// After a login to a node has failed, stripes use only its idle links for stripeLoginPause.
	stripeLoginPause = time.Minute
)

// reserveStripe counts one more stripe against the limits, if they allow it. Call releaseStripe
// after a success. Close waits for that.
func (p *Pool) reserveStripe(h *host) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil || h.stripes >= maxNodeStripes || p.stripes >= maxDMStripes {
		return false
	}
	h.stripes++
	p.stripes++
	p.workers.Add(1)
	return true
}

func (p *Pool) releaseStripe(h *host) {
	p.mu.Lock()
	defer p.mu.Unlock()
	h.stripes--
	p.stripes--
	p.workers.Done()
}

// lend returns an idle or a new link for a stripe, or nil if there is none by the time that ctx ends.
// A login that has begun goes on regardless, and leaves its link idle: the next part of the file will want it.
func (p *Pool) lend(ctx context.Context, h *host) *link {
	if l := p.takeIdle(h); l != nil {
		return l
	}
	select {
	case h.stripeLogins <- struct{}{}:
		defer func() { <-h.stripeLogins }()
	case <-ctx.Done():
		return nil
	}
	if l := p.takeIdle(h); l != nil {
		return l
	}
	p.mu.Lock()
	paused := time.Since(h.loginFailed) < stripeLoginPause
	p.mu.Unlock()
	if paused || ctx.Err() != nil {
		return nil
	}
	l, err := p.connect(p.ctx, h, nil)
	if err != nil {
		p.log.Debug("a copy goes on with fewer connections", "fes", h.Name, "error", err)
		return nil
	}
	if ctx.Err() != nil {
		p.putIdle(h, l)
		return nil
	}
	return l
}

// connectOrReclaim is connect for a job. A failed login may mean that this DM holds all the connections that the
// node allows: in stripes, or for the many small files of a distant node. The job then waits for one to come free.
func (p *Pool) connectOrReclaim(ctx context.Context, h *host, handover <-chan *link) (*link, error) {
	const recheck = 100 * time.Millisecond
	began := time.Now()
	mayComeFree := func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		// A job that has lost its own link (handover is nil) does not wait for other jobs, whose links may be lost too.
		awaitJobs := handover != nil && h.roundTrip >= nearRoundTrip && time.Since(began) < h.loginTimeout
		return h.stripes > 0 || awaitJobs && h.conns > 0
	}
	inUse := mayComeFree()
	l, err := p.connect(ctx, h, handover)
	if !errors.Is(err, ErrUnreachable) || !inUse && !mayComeFree() {
		return l, err
	}
	for {
		last := !mayComeFree() // before takeIdle, since a link is given back before it stops counting
		if l := p.takeIdle(h); l != nil {
			return l, nil
		}
		if last {
			return nil, err
		}
		select {
		case l := <-h.handover:
			return l, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(recheck):
		}
	}
}
