package fes

import (
	"bufio"
	"net"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// requestBytes is more than a keepalive and its answer put on the wire.
const requestBytes = 256

// A socket is a TCP connection that knows how many useful bytes have crossed it.
type socket struct {
	*net.TCPConn
	in       *bufio.Reader // unbuffered, the SSH library makes two system calls for each packet
	received atomic.Int64
	overhead atomic.Int64
}

func newSocket(conn *net.TCPConn) *socket {
	return &socket{TCPConn: conn, in: bufio.NewReaderSize(conn, 128<<10)}
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.in.Read(p)
	s.received.Add(int64(n))
	return n, err
}

// addOverhead records n bytes, such as a keepalive's, that must not count as progress.
func (s *socket) addOverhead(n int) { s.overhead.Add(int64(n)) }

// moved counts bytes in both directions. Sent ones count when the peer has
// acknowledged them: the kernel takes megabytes at once, and on a slow line
// spends a long time delivering them.
func (s *socket) moved() int64 {
	return s.received.Load() - s.overhead.Load() + int64(tcpInfo(s.TCPConn).Bytes_acked)
}

// tcpInfo returns the kernel's counters, which are zero for a closed socket.
func tcpInfo(conn *net.TCPConn) (info unix.TCPInfo) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // fails only on a closed socket
			if got, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				info = *got
			}
		})
	}
	return info
}
