package gateway

import (
	"net"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAcknowledgementsAreQuickUntilTheLoginIsOver(t *testing.T) {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	client := must(net.Dial("tcp", l.Addr().String()))
	defer client.Close()
	server := must(l.Accept())
	defer server.Close()

	conn, stop := quickAck(server)
	raw := must(server.(*net.TCPConn).SyscallConn())
	quickAfterRead := func() (quick int) {
		must(client.Write([]byte("x")))
		check(t, raw.Control(func(fd uintptr) { check(t, unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 0)) }))
		must(conn.Read(make([]byte, 1)))
		check(t, raw.Control(func(fd uintptr) { quick = must(unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK)) }))
		return quick
	}
	if quickAfterRead() == 0 {
		t.Error("the kernel may delay an acknowledgement during the login")
	}
	if stop(); quickAfterRead() != 0 {
		t.Error("each read after the login still costs a second system call")
	}
}
