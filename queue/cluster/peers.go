package cluster

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"
)

const handshakeTimeout = 3 * time.Second

// errWrongSecret marks a peer that did not prove the cluster's secret.
var errWrongSecret = unavailable("it is not a DM of this cluster")

// A traffic is a class of calls. Each class has its own connection to every peer, so that a
// heartbeat never queues behind a snapshot.
type traffic int

const (
	trafficUrgent  traffic = iota // heartbeats and elections
	trafficEntries                // log entries, to and from the leader
	trafficSnapshots
	trafficOther
	trafficClasses // how many there are
)

// peers makes TLS connections on which both sides have proved that they know the cluster
// secret. They carry HTTP/2, for its multiplexing, flow control, cancellation and pings.
//
// Every member derives the same key pair from the secret and the cluster's name, and accepts only
// that public key. The names in a certificate grant nothing, and are used only in error messages.
//
// A change of secrets makes a new peers.
type peers struct {
	cluster  string
	secrets  Secrets
	accepted []ed25519.PublicKey // the key of each secret
	cert     tls.Certificate
	warnings *warnings
	clients  [trafficClasses]*http.Transport

	ctx              context.Context // the connections that it has dialled close when this ends
	closeConnections context.CancelFunc
}

func newPeers(ctx context.Context, cfg Config, w *warnings) (*peers, error) {
	private, err := peerKey(cfg.Secret, cfg.Name)
	if err != nil {
		return nil, err
	}
	accepted := []ed25519.PublicKey{private.Public().(ed25519.PublicKey)}
	if len(cfg.SecondSecret) > 0 {
		second, err := PublicKey(cfg.SecondSecret, cfg.Name)
		if err != nil {
			return nil, err
		}
		accepted = append(accepted, second)
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: cfg.Node, Organization: []string{cfg.Name}}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		return nil, fmt.Errorf("making the peer certificate: %w", err)
	}
	p := &peers{
		cluster: cfg.Name, secrets: Secrets{cfg.Secret, cfg.SecondSecret}, accepted: accepted, warnings: w,
		cert: tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private},
	}
	p.ctx, p.closeConnections = context.WithCancel(ctx)
	for class := range trafficClasses {
		p.clients[class] = &http.Transport{
			DialTLSContext: p.dial, Protocols: onlyHTTP2(), HTTP2: http2Config(),
			// No IdleConnTimeout: its timer would keep every broken connection in memory
			// until it fired. Pings already close the connections to a DM that has gone.
			MaxConnsPerHost: 2, DisableCompression: true,
		}
	}
	return p, nil
}

func onlyHTTP2() *http.Protocols {
	var p http.Protocols
	p.SetHTTP2(true)
	return &p
}

func http2Config() *http.HTTP2Config {
	return &http.HTTP2Config{
		MaxConcurrentStreams: 8192, MaxReceiveBufferPerConnection: 3 << 20,
		SendPingTimeout: 2 * time.Second, PingTimeout: 3 * time.Second, WriteByteTimeout: 5 * time.Second,
	}
}

func (p *peers) tlsConfig() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"}, Certificates: []tls.Certificate{p.cert},
		ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true,
		InsecureSkipVerify: true, //nolint:gosec // verify pins the key instead
	}
}

// serverConfig serves each connection with the secrets that are in force when it arrives.
func (c *Cluster) serverConfig() *tls.Config {
	conf := c.peers.Load().tlsConfig()
	conf.GetConfigForClient = func(client *tls.ClientHelloInfo) (*tls.Config, error) {
		p := c.peers.Load()
		conf := p.tlsConfig()
		conf.VerifyConnection = func(state tls.ConnectionState) error { return p.verify(state, client.Conn.RemoteAddr()) }
		return conf, nil
	}
	return conf
}

// accepts reports whether the other end of a connection has proved one of the secrets.
func (p *peers) accepts(state *tls.ConnectionState) bool {
	return len(state.PeerCertificates) > 0 &&
		slices.ContainsFunc(p.accepted, func(key ed25519.PublicKey) bool { return key.Equal(state.PeerCertificates[0].PublicKey) })
}

func (p *peers) verify(state tls.ConnectionState, remote net.Addr) error {
	if p.accepts(&state) {
		return nil
	}
	if len(state.PeerCertificates) == 0 {
		return errWrongSecret
	}
	cert := state.PeerCertificates[0]
	reason := "it has a different cluster secret"
	if names := cert.Subject.Organization; len(names) == 1 && names[0] != p.cluster {
		reason = fmt.Sprintf("its cluster name is %.255q, not %q", names[0], p.cluster)
	}
	host, _, _ := net.SplitHostPort(remote.String())
	name := fmt.Sprintf("%.253s", cert.Subject.CommonName)
	p.warnings.warn(host+name, "refused a peer", "dm", name, "host", host, "reason", reason)
	return fmt.Errorf("%w: %s", errWrongSecret, reason)
}

// dial checks the peer's key after the handshake, but before any data is sent. That way
// the peer sees our certificate too, and can log why the two do not match.
func (p *peers) dial(ctx context.Context, _, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	tracked := peerConn{raw, context.AfterFunc(p.ctx, func() { _ = raw.Close() })}
	conn := tls.Client(tracked, p.tlsConfig())
	err = conn.HandshakeContext(ctx)
	if err == nil {
		err = p.verify(conn.ConnectionState(), raw.RemoteAddr())
	}
	if err != nil {
		_ = tracked.Close() // err is the error to report
		return nil, err
	}
	return conn, nil
}

// A peerConn is a connection that is closed when peers.ctx ends.
type peerConn struct {
	net.Conn
	detach func() bool // cancels that automatic close
}

func (c peerConn) Close() error {
	c.detach()
	return c.Conn.Close()
}
