package fes

import (
	"bufio"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// requestBytes is an upper bound on the network traffic of one keepalive and its answer.
const requestBytes = 256

// A socket is the TCP connection beneath SSH. It counts the bytes transferred, less keepalives.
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

// moved returns the bytes transferred in both directions. Sent bytes count only once the peer has
// acknowledged them: the kernel accepts megabytes at once, and may need long to deliver them.
func (s *socket) moved() int64 {
	return s.received.Load() - s.overhead.Load() + int64(tcpInfo(s.TCPConn).Bytes_acked)
}

// roundTrip returns the shortest round-trip time that the kernel has seen. A busy node does not lengthen it.
func (s *socket) roundTrip() time.Duration {
	info := tcpInfo(s.TCPConn)
	return time.Duration(min(info.Min_rtt, info.Rtt)) * time.Microsecond // Min_rtt is all ones until it is known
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
