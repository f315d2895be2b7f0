package sshftp

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"syscall"
	"time"

	"gridms/mover/gridftp"
)

// connectTimeout bounds the wait for a data connection, during which a transfer
// holds its slot.
const connectTimeout = time.Minute

var errNoConnection = gridftp.Replyf(425, "No data connection came within %v. Check the firewall, and port_range in [gridftp].", connectTimeout)

// A channel makes a session's data connections. Nothing proves who is at the
// other end of one, so it deals with the ssh peer's address and no other.
type channel struct {
	local, peer netip.Addr
	ports       PortRange

	listener *net.TCPListener // after PASV
	target   netip.AddrPort   // after PORT
	idle     []*net.TCPConn   // left open by the last transfer in mode E
}

// passive answers PASV, EPSV and SPAS.
func (s *session) passive(ctx context.Context, c gridftp.Command) (gridftp.Reply, error) {
	s.data.close()
	if c.Verb == "PASV" && s.data.local.Is6() {
		return refuse(522, "PASV cannot name an IPv6 address. Use EPSV (globus-url-copy -ipv6).")
	}
	at, err := s.data.listen(ctx)
	if err != nil {
		return gridftp.Reply{}, err
	}
	switch {
	case c.Verb == "PASV":
		return say(227, "Entering Passive Mode (%s)", gridftp.FormatAddress(at))
	case c.Verb == "EPSV":
		return say(229, "Entering Extended Passive Mode (|||%d|)", at.Port())
	}
	stripe := gridftp.FormatAddress(at)
	if at.Addr().Is6() {
		stripe = fmt.Sprintf("|2|%v|%d|", at.Addr().WithZone(""), at.Port())
	}
	return gridftp.Reply{Code: 229, Text: "Entering Striped Passive Mode.", Body: []string{stripe}}, nil
}

// active answers PORT, EPRT and SPOR.
func (s *session) active(c gridftp.Command) (gridftp.Reply, error) {
	s.data.close()
	parse := gridftp.ParseExtendedAddress
	if c.Arg != "" && '0' <= c.Arg[0] && c.Arg[0] <= '9' {
		parse = gridftp.ParseAddress
	}
	to, err := parse(c.Arg)
	if err != nil {
		return refuse(501, "%v.", err)
	}
	if err := s.data.aim(to); err != nil {
		return gridftp.Reply{}, err
	}
	return say(200, "Data will go to %v.", to)
}

func (c *channel) isPeer(a netip.Addr) bool { return a.Unmap().WithZone("") == c.peer.WithZone("") }

func (c *channel) usable() error {
	if !c.local.IsValid() || !c.peer.IsValid() {
		return gridftp.Replyf(425, "This session did not come over the network, so it can have no data connection.")
	}
	return nil
}

func (c *channel) aim(to netip.AddrPort) error {
	switch err := c.usable(); {
	case err != nil:
		return err
	case !c.isPeer(to.Addr()):
		return gridftp.Replyf(504, "Data goes only to %v, where this ssh session comes from, not to %v. GLOBUS_FTP_CLIENT_DATA_IP tells globus-url-copy its address.", c.peer, to.Addr())
	case to.Port() < 1024:
		return gridftp.Replyf(504, "Data goes to no port below 1024.")
	}
	c.target = netip.AddrPortFrom(c.peer, to.Port())
	return nil
}

// listen starts at a random port of the range, so that a late connection for a
// session that has ended is unlikely to meet another.
func (c *channel) listen(ctx context.Context) (netip.AddrPort, error) {
	if err := c.usable(); err != nil {
		return netip.AddrPort{}, err
	}
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	count := int(c.ports.last-c.ports.first) + 1
	start := rand.N(count)
	for i := range count {
		port := c.ports.first + uint16((start+i)%count)
		l, err := config.Listen(ctx, "tcp", netip.AddrPortFrom(c.local, port).String())
		if errors.Is(err, syscall.EADDRINUSE) {
			continue
		} else if err != nil {
			return netip.AddrPort{}, gridftp.Replyf(425, "Cannot wait for a data connection: %v.", err)
		}
		c.listener = l.(*net.TCPListener)
		return netip.AddrPortFrom(c.local, uint16(l.Addr().(*net.TCPAddr).Port)), nil
	}
	return netip.AddrPort{}, gridftp.Replyf(425, "Every data port is in use. Try again later, or widen port_range in [gridftp].")
}

// accept waits for a connection from the peer, and turns away all others.
func (c *channel) accept(ctx context.Context) (*net.TCPConn, error) {
	l, woken := c.listener, make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(woken)
		_ = l.SetDeadline(time.Now()) // fails only once l is closed
	})
	defer func() {
		if !stop() {
			<-woken
			_ = l.SetDeadline(time.Time{})
		}
	}()
	for {
		conn, err := l.AcceptTCP()
		if err != nil {
			return nil, blame(ctx, err)
		}
		if c.isPeer(conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()) {
			return conn, nil
		}
		reset(conn)
	}
}

// connect makes one connection, in whichever direction the client chose.
func (c *channel) connect(ctx context.Context) (*net.TCPConn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, connectTimeout, errNoConnection)
	defer cancel()
	if c.listener != nil {
		return c.accept(ctx)
	}
	conn, err := new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPortFrom(c.local, 0), c.target)
	if err != nil {
		return nil, blame(ctx, gridftp.Replyf(425, "Cannot open a data connection: %v.", err))
	}
	return conn, nil
}

func (c *channel) dropIdle() {
	for _, conn := range c.idle {
		conn.Close()
	}
	c.idle = nil
}

// close forgets PASV and PORT, and with them any data that is under way.
func (c *channel) close() {
	c.dropIdle()
	if c.listener != nil {
		c.listener.Close()
	}
	c.listener, c.target = nil, netip.AddrPort{}
}

// reset closes a connection so that its other end sees an error, not an end of file.
func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // fails only once conn is closed
	conn.Close()
}

// use runs f, and resets the connection if f fails or ctx ends first.
func use(ctx context.Context, conn *net.TCPConn, f func() error) error {
	stop := context.AfterFunc(ctx, func() { reset(conn) })
	err := f()
	if !stop() || err != nil {
		reset(conn)
		return blame(ctx, err)
	}
	return nil
}

// blame returns why ctx has ended, if it has, and else err.
func blame(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
