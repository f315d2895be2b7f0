package gateway

import (
	"net"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A hurried connection acknowledges at once what it has read. Twice in a login,
// OpenSSH's client holds back a packet until its last is acknowledged, and the
// kernel would delay that by 40 ms, in the hope of an answer to send along.
type hurried struct {
	*net.TCPConn
	over atomic.Bool
}

// hurry returns conn as a hurried one, until stop is called.
func hurry(conn net.Conn) (_ net.Conn, stop func()) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn, func() {}
	}
	h := &hurried{TCPConn: tcp}
	return h, func() { h.over.Store(true) }
}

func (h *hurried) Read(p []byte) (int, error) {
	n, err := h.TCPConn.Read(p)
	if h.over.Load() {
		return n, err
	}
	// The kernel forgets the option as it goes. Without it, the login is only slower.
	if raw, err := h.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) })
	}
	return n, err
}
