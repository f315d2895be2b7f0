package gateway

import (
	"net"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A quickAckConn acknowledges at once what it has read. Twice in a login,
// OpenSSH's client holds back a packet until its last is acknowledged, and the
// kernel would delay that by 40 ms, in the hope of an answer to send along.
type quickAckConn struct {
	*net.TCPConn
	over atomic.Bool
}

// quickAck returns conn as a quickAckConn, until stop is called.
func quickAck(conn net.Conn) (_ net.Conn, stop func()) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn, func() {}
	}
	c := &quickAckConn{TCPConn: tcp}
	return c, func() { c.over.Store(true) }
}

func (c *quickAckConn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if c.over.Load() {
		return n, err
	}
	// The kernel forgets the option as it goes. Without it, the login is only slower.
	if raw, err := c.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) })
	}
	return n, err
}
