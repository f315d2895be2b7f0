package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"testing"
	"time"
)

// Pings end the one connection to a DM that has gone, and nothing would end the other.
func TestAConnectionWithoutPingsEndsWithTheLastThatHasThem(t *testing.T) {
	s := newSite(t, 2).start()
	p, err := newPeers(s.dms[0].cfg, nil)
	must(t, err)
	defer p.close()
	dial := func(d *dm, l lane) *tls.Conn {
		conn, err := p.dial(t.Context(), d.address(), l)
		must(t, err)
		return conn
	}
	same, other := dial(s.dms[0], steady), dial(s.dms[1], steady)
	last := dial(s.dms[0], calls)
	must(t, dial(s.dms[0], urgent).Close())
	must(t, same.SetDeadline(time.Time{}))
	must(t, last.Close())
	if err := same.SetDeadline(time.Time{}); !errors.Is(err, net.ErrClosed) {
		t.Errorf("the connection to the same DM gave %v", err)
	}
	must(t, other.SetDeadline(time.Time{}))
}

func TestEntriesReachADMThatSpeaksOnlyHTTP2(t *testing.T) {
	d := newSite(t, 1).dms[0]
	p, err := newPeers(d.cfg, nil)
	must(t, err)
	defer p.close()
	l, err := tls.Listen("tcp", d.address(), p.tlsConfig(urgent))
	must(t, err)
	server := &http.Server{Protocols: protocols(urgent), Handler: http.NotFoundHandler(), ReadHeaderTimeout: patience}
	context.AfterFunc(t.Context(), func() { _ = server.Close() })
	go func() { _ = server.Serve(l) }()

	req, err := http.NewRequestWithContext(within(t, patience), http.MethodPost, "https://"+d.address()+string(opAppend), nil)
	must(t, err)
	resp, err := p.clients[steady].RoundTrip(req)
	must(t, err)
	if must(t, resp.Body.Close()); resp.ProtoMajor != 2 {
		t.Errorf("the call went by %s", resp.Proto)
	}
}
