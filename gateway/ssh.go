package gateway

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	glider "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"

	"gridms/etc/hostkeys"
)

// A link is one SSH connection.
type link struct {
	*Gateway
	ctx    context.Context // ends with the connection, or at shutdown
	cancel context.CancelFunc
	conn   net.Conn
	from   netip.Addr

	// Set during the login, and constant once the first channel opens.
	who     identity
	noPTY   bool
	claimed identity // and why it was refused, for the log
	refusal error

	mu       sync.Mutex
	closed   bool
	channels sync.WaitGroup
}

// serveSSH is called with a place among the unfinished logins.
func (g *Gateway) serveSSH(ctx context.Context, conn net.Conn) {
	loggedIn := sync.OnceFunc(g.logins.give)
	defer loggedIn()
	cfg := g.settings.Load()
	from := ipOf(conn.RemoteAddr())
	if !g.connections.take(cfg.MaxConnections) {
		g.turnedAway(identity{from: from}, fmt.Errorf("gateway.max_connections is reached (%d)", cfg.MaxConnections))
		sayTooMany(conn, fmt.Sprintf("%s has too many connections (gateway.max_connections); try again later", g.opts.Node))
		return
	}
	defer g.connections.give()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l := &link{Gateway: g, ctx: ctx, cancel: cancel, conn: conn, from: from}
	defer g.links.Delete(l)

	// The library clears deadlines at every read, so this must be a timer.
	timeout := time.AfterFunc(cfg.LoginTimeout.D(), func() { _ = conn.Close() })
	defer timeout.Stop()
	quick, stopQuickAck := quickAck(conn)
	server := &glider.Server{
		Version: "GridMS",
		// Without this handler everyone gets in. It only tells the client which
		// key is worth a signature, and admits nobody. Its user is the first one
		// named, so that, as with sshd, a client cannot go on to another.
		PublicKeyHandler: func(c glider.Context, key glider.PublicKey) bool {
			_, err := l.check(c.User(), key)
			return err == nil
		},
		ServerConfigCallback: func(c glider.Context) *ssh.ServerConfig {
			return l.serverConfig(cfg.keys, func() {
				timeout.Stop()
				stopQuickAck()
				loggedIn()
				g.workers.Go(func() { l.keepAlive(c, cfg.Keepalive.D()) })
			})
		},
		ConnectionFailedCallback: l.logFailure,
		// No other channel and no global request: nothing is forwarded.
		ChannelHandlers: map[string]glider.ChannelHandler{"session": l.serveChannel},
	}
	server.HandleConn(quick)

	cancel()
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.channels.Wait()
}

// sayTooMany ends a new connection with SSH's own disconnect message, which ssh
// shows to its user. It is written by hand to spare a key exchange.
func sayTooMany(conn net.Conn, text string) {
	const disconnect, tooManyConnections = 1, 12 // RFC 4253, section 11.1
	payload := ssh.Marshal(struct {
		Type           byte
		Reason         uint32
		Text, Language string
	}{disconnect, tooManyConnections, text, ""})
	padding := 4 + (8-(5+len(payload)+4)%8)%8
	packet := binary.BigEndian.AppendUint32([]byte("SSH-2.0-GridMS\r\n"), uint32(1+len(payload)+padding))
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write(slices.Concat(packet, []byte{byte(padding)}, payload, make([]byte, padding)))
	// To close with input unread would reset the connection, and lose the message.
	_, _ = io.Copy(io.Discard, io.LimitReader(conn, 64<<10))
}

func (l *link) serverConfig(keys *Keys, loggedIn func()) *ssh.ServerConfig {
	safe := ssh.SupportedAlgorithms()
	config := &ssh.ServerConfig{
		Config:                  ssh.Config{KeyExchanges: hostkeys.KeyExchanges(), Ciphers: safe.Ciphers, MACs: safe.MACs},
		PublicKeyAuthAlgorithms: safe.PublicKeyAuths,
		AuthLogCallback: func(c ssh.ConnMetadata, _ string, _ error) {
			if l.refusal == nil {
				l.claimed = identity{user: c.User(), from: l.from}
			}
		},
		// The last key that a client offered need not be the one it signed with,
		// nor the first user it named the one it logs in as. Only this callback
		// sees what was proved.
		VerifiedPublicKeyCallback: func(c ssh.ConnMetadata, key ssh.PublicKey, _ *ssh.Permissions, _ string) (*ssh.Permissions, error) {
			granted, err := l.check(c.User(), key)
			if err != nil {
				return nil, err
			}
			l.who, l.noPTY = identity{user: c.User(), from: l.from, key: granted.key}, granted.noPTY
			l.opts.Log.Debug("login", "user", c.User(), "from", l.from.String(), "key", ssh.FingerprintSHA256(key))
			l.loggedIn(l.who)
			l.links.Store(l, nil)
			l.endIfRevoked() // a reload since the check has not seen this link
			loggedIn()
			return &ssh.Permissions{}, nil
		},
	}
	for _, key := range keys.hosts {
		config.AddHostKey(key)
	}
	return config
}

func (l *link) check(user string, key ssh.PublicKey) (grant, error) {
	granted, err := l.settings.Load().keys.find(user, key.Marshal(), l.from)
	if err != nil && !errors.Is(l.refusal, errRestricted) { // which says most
		l.claimed, l.refusal = identity{user: user, from: l.from, key: key.Marshal()}, fmt.Errorf("%w (%s)", err, ssh.FingerprintSHA256(key))
	}
	return granted, err
}

// endIfRevoked hangs up if the key no longer logs in. Refusing new commands is
// not enough: one SFTP session or script can go on changing files for ever.
func (l *link) endIfRevoked() {
	if _, err := l.settings.Load().keys.find(l.who.user, l.who.key, l.from); err != nil {
		l.opts.Log.Warn("closing a connection whose key no longer logs in", "user", l.who.user, "from", l.from.String(), "reason", err)
		_ = l.conn.Close()
		l.cancel()
	}
}

func (l *link) logFailure(_ net.Conn, err error) {
	if e, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok && e.What == "key exchange" {
		l.turnedAway(identity{from: l.from}, errors.New("the client offers none of our key exchanges, and those with SHA-1 are off; upgrade its ssh"))
		return
	}
	if !l.claimed.from.IsValid() { // a port scan, or a health check
		l.opts.Log.Debug("no login", "from", l.from.String(), "error", err)
		return
	}
	l.turnedAway(l.claimed, cmp.Or(l.refusal, errors.New("no key was proved")))
}

// keepAlive hangs up on a client that no longer answers. TCP alone would not
// notice one that is frozen.
func (l *link) keepAlive(c glider.Context, interval time.Duration) {
	for sleep(l.ctx, interval) {
		dead := time.AfterFunc(keepaliveMisses*interval, func() {
			l.opts.Log.Info("closing the connection of a client that does not answer", "user", l.who.user, "from", l.from.String())
			_ = l.conn.Close()
		})
		if conn, ok := c.Value(glider.ContextKeyConn).(*ssh.ServerConn); ok {
			_, _, _ = conn.SendRequest(keepaliveRequest, true, nil) // any answer will do
		}
		dead.Stop()
	}
}

const keepaliveRequest = "keepalive@openssh.com"

// enter counts a new channel, unless the connection has ended meanwhile.
func (l *link) enter() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.channels.Add(1)
	}
	return !l.closed
}
