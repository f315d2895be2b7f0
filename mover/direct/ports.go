package direct

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// portPatience is how long an agent waits for a port of its range to come free.
const portPatience = 10 * time.Second

// A PortRange is a span of TCP ports, both ends included. The zero value leaves
// the choice to the kernel.
type PortRange struct{ first, last uint16 }

// UnmarshalText reads "50000-51000". Empty text is the zero value.
func (p *PortRange) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*p = PortRange{}
		return nil
	}
	from, to, _ := strings.Cut(strings.Replace(string(text), ",", "-", 1), "-")
	first, err1 := strconv.ParseUint(from, 10, 16)
	last, err2 := strconv.ParseUint(to, 10, 16)
	if err1 != nil || err2 != nil || first == 0 || last < first {
		return fmt.Errorf(`%.40q is not a range of ports from 1 to 65535, such as "50000-51000"`, text)
	}
	*p = PortRange{uint16(first), uint16(last)}
	return nil
}

// MarshalText writes what UnmarshalText reads.
func (p PortRange) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

func (p PortRange) String() string {
	if p.first == 0 {
		return ""
	}
	return fmt.Sprintf("%d-%d", p.first, p.last)
}

// listen takes a free port. An agent holds one only while its streams connect,
// so a range that is busy is worth waiting for.
func (p PortRange) listen(ctx context.Context, ip netip.Addr) (*net.TCPListener, error) {
	count := int(p.last-p.first) + 1
	for began := time.Now(); time.Since(began) < portPatience; {
		start := rand.N(count) //nolint:gosec // it only spreads agents over the range
		for i := range count {
			port := p.first + uint16((start+i)%count)
			l, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, port)))
			if !errors.Is(err, syscall.EADDRINUSE) {
				return l, err
			}
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil, fmt.Errorf("the ports %s are all in use on the node; widen port_range", p)
}
