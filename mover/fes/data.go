package fes

import (
	"net"
	"net/netip"
	"sync"
	"time"
)

// dialTimeout bounds the opening of a data connection, which a firewall may drop
// without a word.
const dialTimeout = 10 * time.Second

// dataSockets are a link's open data connections, which end with it.
type dataSockets struct {
	mu   sync.Mutex
	open map[*net.TCPConn]struct{}
}

// A dataSocket is one data connection.
type dataSocket struct {
	*net.TCPConn
	all *dataSockets
}

// dialData connects to a port of the node. Both addresses are those of the SSH
// connection, whatever a program on the node may say.
func (l *link) dialData(port uint16) (dataSocket, error) {
	here, there := *l.socket.LocalAddr().(*net.TCPAddr), l.socket.RemoteAddr().(*net.TCPAddr)
	here.Port = 0
	dialer := net.Dialer{LocalAddr: &here, Timeout: dialTimeout}
	conn, err := dialer.DialContext(l.ctx, "tcp", l.pool.dataAddress(netip.AddrPortFrom(there.AddrPort().Addr().Unmap(), port)))
	if err != nil {
		return dataSocket{}, err
	}
	s := dataSocket{conn.(*net.TCPConn), &l.data}
	l.data.add(s.TCPConn)
	if err := l.err(); err != nil { // the link may have ended before add, and would never close s
		_ = s.Close()
		return dataSocket{}, err
	}
	return s, nil
}

func (s dataSocket) Close() error {
	s.all.mu.Lock()
	delete(s.all.open, s.TCPConn)
	s.all.mu.Unlock()
	return s.TCPConn.Close()
}

func (d *dataSockets) add(conn *net.TCPConn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.open == nil {
		d.open = map[*net.TCPConn]struct{}{}
	}
	d.open[conn] = struct{}{}
}

func (d *dataSockets) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for conn := range d.open {
		_ = conn.Close() // its user gets the cause from the link
	}
}

// moved counts the bytes that have arrived at either end, if any socket is open.
func (d *dataSockets) moved() (n int64, open bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for conn := range d.open {
		info := tcpInfo(conn)
		n += int64(info.Bytes_received + info.Bytes_acked)
	}
	return n, len(d.open) > 0
}
