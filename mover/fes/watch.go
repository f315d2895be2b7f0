package fes

import (
	"fmt"
	"net"
	"time"

	"golang.org/x/crypto/ssh"

	"gridms/etc"
)

// The phases of a link. overdue gives each its timeout.
const (
	idle         = iota // no call runs
	probing             // a call's first exchange, on a link that may be dead
	working             // a call waits for the node
	inCallerCode        // a call is in the caller's Reader or Writer; no limit
	syncing             // a call waits for an fsync
	lent                // the link is a stripe of another link's copy, and ends with that link; no limit
)

const (
	// minProgress is how many bytes must cross the socket to count as progress. Fewer may
	// be just padding or a key exchange, which the SSH library does not report.
	minProgress = 4 << 10

	maxProbeTimeout = 10 * time.Second
	maxPingGap      = 30 * time.Second
)

func (l *link) enter(phase int32) {
	l.activity.Add(1) // first, so that watch never times a new phase from an old start
	l.phase.Store(phase)
}

// watch ends the link when a phase outlasts its limit.
func (l *link) watch() {
	shortest := min(l.cfg.StallTimeout.D(), l.cfg.SyncTimeout.D(), l.pool.maxIdle)
	tick := min(max(shortest/20, time.Millisecond), time.Second)

	var lastPhase int32
	var lastActivity, lastMoved int64
	since := time.Now()
	for etc.Sleep(l.ctx, tick) {
		phase, activity, moved := l.phase.Load(), l.activity.Load(), l.moved()
		flowing := (phase == working || phase == probing) && moved-lastMoved >= minProgress
		if flowing || phase != lastPhase || activity != lastActivity {
			lastPhase, lastActivity, lastMoved, since = phase, activity, moved, time.Now()
		}
		if err := l.overdue(phase, time.Since(since)); err != nil {
			l.end(err)
		}
	}
}

// moved returns the bytes delivered in both directions on the open data connections, or if
// there are none, on the SSH connection and those of its stripes.
func (l *link) moved() (n int64) {
	for stripe := range l.stripes.Range {
		n += stripe.(*link).socket.moved()
	}
	open := false
	for conn := range l.data.Range {
		info := tcpInfo(conn.(*net.TCPConn))
		n += int64(info.Bytes_received + info.Bytes_acked)
		open = true
	}
	if !open {
		n += l.socket.moved()
	}
	return n
}

// overdue returns an error if a link has been quiet for longer than its phase allows.
func (l *link) overdue(phase int32, quiet time.Duration) error {
	stall, sync := l.cfg.StallTimeout.D(), l.cfg.SyncTimeout.D()
	switch {
	case phase == idle && quiet >= l.pool.maxIdle:
		return errLinkClosed
	case phase == probing && quiet >= min(stall/4, maxProbeTimeout):
		return errDropped // give up early: a new login is cheap, and gets the full stall timeout
	case phase == working && quiet >= stall:
		return unreachable(fmt.Errorf("stalled: no data moved for %v (mover.stall_timeout)", stall))
	case phase == syncing && quiet >= sync:
		return unreachable(fmt.Errorf("stalled: fsync took more than %v (mover.sync_timeout)", sync))
	}
	if pinged := l.pinged.Load(); pinged != nil && wantsPings(phase) && min(quiet, time.Since(*pinged)) >= stall {
		return unreachable(fmt.Errorf("stalled: its sshd answered no keepalive for %v (mover.stall_timeout)", stall))
	}
	return nil
}

// wantsPings reports whether keepalives are sent in phase. In the other phases they would queue behind data.
func wantsPings(phase int32) bool { return phase == idle || phase == syncing }

// keepAlive sends SSH keepalives. They stop firewalls from dropping a quiet link, and let
// watch distinguish a long fsync from a dead node.
func (l *link) keepAlive(conn ssh.Conn) {
	tick := min(max(l.cfg.StallTimeout.D()/8, time.Millisecond), maxPingGap)
	for etc.Sleep(l.ctx, tick) {
		if !wantsPings(l.phase.Load()) {
			continue
		}
		l.pinged.Store(new(time.Now()))
		if _, _, err := conn.SendRequest("keepalive@openssh.com", true, nil); err != nil {
			l.end(errDropped)
		}
		l.pinged.Store(nil)
	}
}
