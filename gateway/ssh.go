package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"gridms/etc"
	"gridms/etc/hostkeys"
)

type connection struct {
	*Gateway
	ctx    context.Context // ends with the connection, or at shutdown
	cancel context.CancelFunc
	socket net.Conn
	from   netip.Addr

	// Set during the login, and constant once the first channel opens.
	ssh     ssh.Conn
	who     identity
	noPTY   bool
	claimed identity // who the client said it was, for the log of a failed login
	refusal error    // why the login was refused
}

// serveSSH serves one SSH connection. The caller must have taken a place in g.logins, which serveSSH releases.
func (g *Gateway) serveSSH(ctx context.Context, conn net.Conn) {
	loginEnded := sync.OnceFunc(g.logins.release)
	defer loginEnded()
	cfg := g.settings.Load()
	from := ipOf(conn.RemoteAddr())

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := &connection{Gateway: g, ctx: ctx, cancel: cancel, socket: conn, from: from}
	defer g.loggedInConns.Delete(c)

	timeout := time.AfterFunc(cfg.LoginTimeout.D(), func() { _ = conn.Close() })
	quick, stopQuickAck := quickAck(conn)
	server, channels, requests, err := ssh.NewServerConn(quick, c.serverConfig(cfg.keys))
	timeout.Stop()
	if err != nil {
		c.logFailure(err)
		return
	}
	c.ssh = server
	stopQuickAck()

	var workers sync.WaitGroup
	workers.Go(func() { ssh.DiscardRequests(requests) }) // refuses all global requests, such as port forwarding

	// The limit on connections is checked after the login, because only the login shows who is an admin.
	leave, err := g.admitConnection(c.who)
	if err != nil {
		c.turnAway(channels, err)
		workers.Wait()
		return
	}
	defer leave()
	loginEnded()

	workers.Go(func() { c.keepAlive(cfg.Keepalive.D()) })
	for offer := range channels {
		if offer.ChannelType() == "session" {
			workers.Go(func() { c.serveSession(offer) })
		} else {
			_ = offer.Reject(ssh.UnknownChannelType, "unsupported channel type")
		}
	}
	cancel()
	workers.Wait()
}

// turnAway rejects the sessions of a connection that is over the limit, with a reason that ssh shows to its
// user. It returns when the client has closed the connection, or closes the connection after turnAwayGrace.
func (c *connection) turnAway(channels <-chan ssh.NewChannel, why error) {
	c.opts.Log.Warn("connection refused", "user", c.who.user, "from", c.from.String(), "reason", why)
	defer time.AfterFunc(turnAwayGrace, func() { _ = c.socket.Close() }).Stop()
	for offer := range channels {
		_ = offer.Reject(ssh.ResourceShortage, why.Error())
	}
}

func (c *connection) serverConfig(keys *Keys) *ssh.ServerConfig {
	var firstUser string
	safe := ssh.SupportedAlgorithms()
	config := &ssh.ServerConfig{
		ServerVersion:           "SSH-2.0-GridMS",
		Config:                  ssh.Config{KeyExchanges: hostkeys.KeyExchanges(), Ciphers: safe.Ciphers, MACs: safe.MACs},
		PublicKeyAuthAlgorithms: safe.PublicKeyAuths,
		AuthLogCallback: func(meta ssh.ConnMetadata, _ string, _ error) {
			if c.refusal == nil {
				c.claimed = identity{user: meta.User(), from: c.from}
			}
		},
		// This callback only tells the client whether a key would be accepted; it logs nobody in. As in
		// sshd, a client cannot switch users, so keys are checked against the first user name.
		PublicKeyCallback: func(meta ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			firstUser = cmp.Or(firstUser, meta.User())
			_, err := c.check(firstUser, key)
			return nil, err
		},
		// Set the identity only here, where the signature has been verified. The client may sign with another
		// key than the last that it offered, and log in as another user than the first that it named.
		VerifiedPublicKeyCallback: func(meta ssh.ConnMetadata, key ssh.PublicKey, _ *ssh.Permissions, _ string) (*ssh.Permissions, error) {
			granted, err := c.check(meta.User(), key)
			if err != nil {
				return nil, err
			}
			c.who, c.noPTY = identity{user: meta.User(), from: c.from, key: key}, granted.noPTY
			c.opts.Log.Debug("login", "user", meta.User(), "from", c.from.String(), "key", fingerprint(key))
			c.loggedIn(c.who)
			c.loggedInConns.Store(c, nil)
			c.endIfRevoked() // a reload between check and Store would have missed this connection
			return &ssh.Permissions{}, nil
		},
	}
	warn := func(err error) { c.opts.Log.Warn("a host key's certificate file cannot be used", "error", err) }
	for _, host := range keys.hosts {
		for _, signer := range host.Signers(warn) {
			config.AddHostKey(signer)
		}
	}
	return config
}

func (c *connection) check(user string, key ssh.PublicKey) (authorizedKey, error) {
	granted, err := c.settings.Load().keys.authenticate(user, key, c.from)
	if err != nil && !errors.Is(c.refusal, errRestricted) { // errRestricted is the most helpful reason, so keep it
		c.claimed, c.refusal = identity{user: user, from: c.from, key: key}, fmt.Errorf("%w (%s)", err, fingerprint(key))
	}
	return granted, err
}

// endIfRevoked closes the connection if its key is no longer authorized. Refusing new commands is
// not enough: an open SFTP session or a running script could go on changing files for ever.
func (c *connection) endIfRevoked() {
	if _, err := c.settings.Load().keys.authorize(c.who.user, c.who.key, c.from); err != nil {
		c.opts.Log.Warn("closing a connection whose key no longer logs in", "user", c.who.user, "from", c.from.String(), "reason", err)
		_ = c.socket.Close()
		c.cancel()
	}
}

func (c *connection) logFailure(err error) {
	e, disagreed := errors.AsType[*ssh.AlgorithmNegotiationError](err)
	if disagreed && e.What == "key exchange" {
		c.refuseLogin(identity{from: c.from}, errors.New("the client offers none of our key exchanges, and those with SHA-1 are off; upgrade its ssh"))
		return
	}
	// ssh-keyscan asks for one type of key in each connection, and is no refusal.
	if disagreed && e.What == "host key" && c.settings.Load().keys.OnlyEd25519() &&
		slices.Contains(e.RequestedAlgorithms, ssh.KeyAlgoECDSA256) && slices.Contains(e.RequestedAlgorithms, ssh.KeyAlgoRSASHA512) {
		c.refuseLogin(identity{from: c.from}, errors.New("the client refuses Ed25519, as in FIPS mode; add an ECDSA key to gateway.host_keys"))
		return
	}
	if !c.claimed.from.IsValid() { // no login was tried: a port scan, or a health check
		c.opts.Log.Debug("no login", "from", c.from.String(), "error", err)
		return
	}
	c.refuseLogin(c.claimed, cmp.Or(c.refusal, errors.New("no key was proved")))
}

// keepAlive sends a keepalive request every interval, and closes the connection if the client stops
// answering. TCP alone would not notice a frozen client.
func (c *connection) keepAlive(interval time.Duration) {
	for etc.Sleep(c.ctx, interval) {
		dead := time.AfterFunc(keepaliveMisses*interval, func() {
			c.opts.Log.Info("closing the connection of a client that does not answer", "user", c.who.user, "from", c.from.String())
			_ = c.socket.Close()
		})
		_, _, _ = c.ssh.SendRequest(keepaliveRequest, true, nil) // even a refusal shows that the client is alive
		dead.Stop()
	}
}

const keepaliveRequest = "keepalive@openssh.com"
