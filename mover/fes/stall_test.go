package fes

import (
	"context"
	"io"
	"net"
	"sync"
	"syscall"
	"testing"
	"time"

	"gridms/etc"
)

// The tests that must see no stall give a busy machine a whole second.
const shortStall, longStall = 300 * time.Millisecond, time.Second

func TestFrozenNodeIsAbandoned(t *testing.T) {
	t.Parallel()
	for direction, transfer := range directions {
		t.Run(direction, func(t *testing.T) {
			s := stockNode(t).stallAfter(longStall)
			err := transfer(s, s.conn(), endlessSize, &endless{midway: func() { s.freeze(s.processes()) }})
			wantError(t, err, ErrUnreachable, "stalled", "stall_timeout", "pool01:")
		})
	}
}

func TestChatterDoesNotHideAFrozenSFTPServer(t *testing.T) {
	t.Parallel()
	s := newSite(t).sshd("internal-sftp", "ClientAliveInterval 1").stallAfter(longStall * 3 / 2)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	err := s.conn().Read(ctx, s.sparse("a", endlessSize), 0, endlessSize, &endless{midway: func() {
		all := s.processes()
		s.freeze(all[len(all)-1:])
	}})
	wantError(t, err, ErrUnreachable, "stalled")

	s = oddNode(t, quirks{chatty: true, request: on(fxpRead, func(packet) packet { return packet{} })}).stallAfter(shortStall)
	wantError(t, s.conn().Read(ctx, s.sparse("a", 1), 0, 1, io.Discard), ErrUnreachable, "stalled")
}

func TestKilledSFTPServerFailsTheCopy(t *testing.T) {
	for direction, transfer := range directions {
		t.Run(direction, func(t *testing.T) {
			s := stockNode(t)
			err := transfer(s, s.conn(), endlessSize, &endless{midway: func() {
				all := s.processes()
				must(t, all[len(all)-1].Kill())
			}})
			wantError(t, err, ErrUnreachable, "dropped")
		})
	}
}

// throttle puts a line of 20 kB/s before the node. Its small buffer makes the
// sender feel the pace, as on a real line.
func (s *site) throttle() *site {
	node := s.node.Address
	narrow := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			must(s.t, syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 2048))
		})
	}}
	trickle := func(to, from net.Conn) {
		defer to.Close()
		buf := make([]byte, 1000)
		for {
			n, err := from.Read(buf)
			if to.Write(buf[:n]); err != nil {
				return
			}
			time.Sleep(time.Duration(n) * 50 * time.Microsecond)
		}
	}
	return s.listenWith(narrow, func(near *net.TCPConn) {
		far, err := net.Dial("tcp", node)
		if err != nil {
			s.t.Error(err)
			return
		}
		var other sync.WaitGroup
		other.Go(func() { trickle(near, far) })
		trickle(far, near)
		other.Wait()
	})
}

func TestSlowCopyIsNeverKilled(t *testing.T) {
	t.Parallel()
	for direction, transfer := range directions {
		t.Run(direction, func(t *testing.T) {
			t.Parallel()
			// One SSH packet takes longer than the stall timeout.
			s := stockNode(t).throttle().stallAfter(longStall)
			must(t, transfer(s, s.conn(), 32_000, &endless{}))
		})
	}
}

func TestSlowCallerIsNoStall(t *testing.T) {
	t.Parallel()
	for direction, transfer := range directions {
		t.Run(direction, func(t *testing.T) {
			t.Parallel()
			s := stockNode(t).stallAfter(longStall)
			must(t, transfer(s, s.conn(), 8<<20, &endless{midway: func() { time.Sleep(longStall * 3 / 2) }}))
		})
	}
}

func TestFsyncHasItsOwnTimeout(t *testing.T) {
	t.Parallel()
	fsync := func(answer func(packet) packet) *site {
		return oddNode(t, quirks{extensions: []string{fsyncExtension}, request: on(fxpExtended, answer)})
	}
	s := fsync(func(p packet) packet {
		time.Sleep(longStall * 3 / 2)
		return p.status(0)
	}).stallAfter(longStall)
	must(t, s.write(s.conn(), "slow", noise(10)))

	s = fsync(func(packet) packet { return packet{} })
	s.cfg.SyncTimeout = etc.Duration(shortStall)
	wantError(t, s.write(s.conn(), "hung", noise(10)), ErrUnreachable, "sync_timeout")
}

func TestKeepalivesFindADeadIdleConnection(t *testing.T) {
	t.Parallel()
	s := stockNode(t).stallAfter(longStall)
	c := s.conn().(*sftpConn)
	s.freeze(s.processes())
	eventually(t, "the link ends", func() bool { return c.link.err() != nil })
	wantError(t, c.link.err(), ErrUnreachable, "keepalive")
}

func TestCancelEndsAHungCall(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := oddNode(t, quirks{request: on(fxpOpen, func(packet) packet {
		cancel()
		return packet{}
	})})
	wantError(t, s.conn().Read(ctx, s.sparse("a", 1), 0, 1, io.Discard), context.Canceled)
}
