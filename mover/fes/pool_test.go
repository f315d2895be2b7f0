package fes

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"gridms/queue/job"
	"gridms/test/testutil"
)

func (s *site) dialError(p *Pool) error {
	_, err := p.Dial(s.t.Context(), s.node.Name)
	return err
}

func TestFaultyHostKeysSayHowToMend(t *testing.T) {
	s := stockNode(t)
	p := s.pool()
	fingerprint := ssh.FingerprintSHA256(s.hostKey.PublicKey())

	put(t, s.cfg.KnownHosts, nil)
	wantError(t, s.dialError(p), ErrUnreachable, "pool01", "unknown", fingerprint, "ssh-keyscan -p", s.cfg.KnownHosts)
	s.pin("", s.newKey("other", nil).PublicKey())
	wantError(t, s.dialError(p), ErrUnreachable, "has changed", fingerprint, "delete line 1 of "+s.cfg.KnownHosts)
	s.pin("@revoked ", s.hostKey.PublicKey())
	wantError(t, s.dialError(p), ErrUnreachable, "revoked")
	otherKind, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.pin("", s.newKey("other", otherKind).PublicKey())
	wantError(t, s.dialError(p), ErrUnreachable, "no host key of a kind", "ssh-keyscan")

	put(t, s.cfg.KnownHosts, []byte("@revoked misspelt"))
	wantError(t, s.dialError(p), ErrUnreachable, "line 1")

	s.pin("", s.hostKey.PublicKey())
	testutil.Must(t, s.dialError(p))
	testutil.Must(t, os.Remove(s.cfg.KnownHosts)) // as when its file system is unmounted
	testutil.Must(t, s.dialError(p))
}

func TestAnyOnePinnedKeyIsEnough(t *testing.T) {
	s := newSite(t)
	ecdsaKey, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rsaKey, _ := rsa.GenerateKey(rand.Reader, 2048)
	keys := []ssh.Signer{s.hostKey, s.newKey("ecdsa", ecdsaKey), s.newKey("rsa", rsaKey)}
	authority := s.newKey("authority", nil)
	cert := &ssh.Certificate{
		Key: keys[1].PublicKey(), CertType: ssh.HostCert,
		ValidPrincipals: []string{"127.0.0.1"}, ValidBefore: ssh.CertTimeInfinity,
	}
	testutil.Must(t, cert.SignCert(rand.Reader, authority))
	put(t, s.file("cert"), ssh.MarshalAuthorizedKey(cert))
	p := s.sshd("internal-sftp", "HostKey "+s.file("ecdsa"), "HostKey "+s.file("rsa"), "HostCertificate "+s.file("cert")).pool()
	for _, key := range keys {
		s.pin("", key.PublicKey())
		testutil.Must(t, s.dialError(p))
	}
	s.pin("@cert-authority ", authority.PublicKey())
	testutil.Must(t, s.dialError(p))
}

func TestAESGCMIsChosen(t *testing.T) {
	s := newSite(t).sshd("internal-sftp", "LogLevel DEBUG1")
	s.conn()
	log, err := os.ReadFile(s.file("sshd.log"))
	if testutil.Must(t, err); strings.Count(string(log), "cipher: aes128-gcm@openssh.com") != 2 {
		t.Fatalf("sshd says:\n%s", log)
	}
}

func TestFailedLoginsSayHowToMend(t *testing.T) {
	s := stockNode(t)
	put(t, s.file("authorized_keys"), nil)
	wantError(t, s.dialError(s.pool()), ErrUnreachable, "refused the login", s.cfg.Identity, "authorized_keys of "+s.node.Login)

	s = newSite(t).sshd("")
	wantError(t, s.dialError(s.pool()), ErrUnreachable, "Subsystem sftp")
	s = newSite(t).sshd("echo Welcome to pool01; cat")
	wantError(t, s.dialError(s.pool()), ErrUnreachable, "prints nothing", "Welcome")
	s = newSite(t).listen(func(*net.TCPConn) {})
	wantError(t, s.dialError(s.pool()), ErrUnreachable, "handshake", "PerSourcePenalties")

	s = newSite(t)
	old, _ := rsa.GenerateKey(rand.Reader, 2048)
	s.hostKey = s.newKey("host_key", old)
	wantError(t, s.dialError(s.sshd("internal-sftp", "HostKeyAlgorithms ssh-rsa").pool()), ErrUnreachable, "only with ssh-rsa")
}

func TestSilentNodeIsGivenUp(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]*site{
		"handshake": newSite(t).listen(func(c *net.TCPConn) { io.Copy(io.Discard, c) }),
		"session":   oddNode(t, quirks{request: func(packet) packet { return packet{} }}),
	} {
		p, err := NewPool(s.stallAfter(shortStall).cfg, []Node{s.node}, slog.New(slog.DiscardHandler))
		testutil.Must(t, err)
		defer p.Close()
		wantError(t, s.dialError(p), ErrUnreachable, "did not finish the login")
		testutil.Until(t, "the silent "+name+" is closed", func() bool { return s.open.Load() == 0 })
	}
}

func TestFewLoginsAreUnfinishedAtOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t).listen(func(c *net.TCPConn) { io.Copy(io.Discard, c) })
	p := s.pool()
	p.hosts["pool01"].loginTimeout = longStall
	const callers = 30
	errs := make(chan error, callers)
	for range callers {
		go func() { errs <- s.dialError(p) }()
	}
	testutil.Until(t, "logins begin", func() bool { return s.accepted.Load() >= maxLogins })
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := p.Dial(ctx, "pool01")
	wantError(t, err, context.Canceled)

	// Those who waited share the verdict, and try no login of their own.
	for range callers {
		wantError(t, <-errs, ErrUnreachable)
	}
	if n := s.accepted.Load(); n != maxLogins {
		t.Fatalf("%d logins were begun, want %d", n, maxLogins)
	}
}

func TestLoginDroppedByACrowdedSshdIsTriedAgain(t *testing.T) {
	t.Parallel()
	s := stockNode(t)
	sshd, drops := s.node.Address, make(chan bool, loginTries-1)
	for range cap(drops) {
		drops <- true
	}
	close(drops)
	s.listen(func(c *net.TCPConn) {
		if <-drops {
			io.WriteString(c, "Exceeded MaxStartups\r\n")
			return
		}
		s.join(c, sshd, passing(4096, func([]byte, int) bool { return true }))
	})
	s.roundTrip(s.conn(), "a", testutil.Data("noise", 10))
}

func TestGridFTPServerThatHungUpWhenIdleFailsNoCall(t *testing.T) {
	testutil.Slow(t)
	t.Parallel()
	s := realNode(t, transportGridFTP)
	s.script(".globus/sshftp", gridftpServerPath+" -ssh -anonymous-user root -allow-root -control-idle-timeout 2; touch "+s.file("gone"))
	c := s.conn()
	s.roundTrip(c, "before", testutil.Data("noise", 10))
	testutil.Until(t, "the server hangs up", func() bool {
		_, err := os.Stat(s.file("gone"))
		return err == nil
	})
	s.script(".globus/sshftp", "exec "+gridftpServerPath+" -ssh -anonymous-user root -allow-root")
	s.roundTrip(c, "after", testutil.Data("noise", 10))
}

func TestConnectionsAreReusedButNeverShared(t *testing.T) {
	s := stockNode(t)
	p := s.pool()
	for _, name := range []string{"a", "b", "c"} {
		ctx, cancel := context.WithCancel(t.Context())
		first, err := p.Dial(ctx, "pool01")
		testutil.Must(t, err)
		cancel()
		second := s.dial(p)
		s.roundTrip(first, name+"1", testutil.Data("noise", 10))
		s.roundTrip(second, name+"2", testutil.Data("noise", 10))
		first.Close()
		first.Close()
		second.Close()
	}
	if n := s.accepted.Load(); n != 2 {
		t.Fatalf("%d logins, want 2", n)
	}
}

func TestIdleConnectionIsClosed(t *testing.T) {
	s := stockNode(t)
	p := s.pool()
	p.maxIdle = 50 * time.Millisecond
	s.dial(p).Close()
	testutil.Until(t, "sshd ends", func() bool { return s.open.Load() == 0 })
	s.roundTrip(s.dial(p), "a", testutil.Data("noise", 10))
}

func TestReloadKeepsTransfersAlive(t *testing.T) {
	s := stockNode(t)
	p := s.pool()
	busy := s.dial(p)
	s.dial(p).Close()
	moved := s.node
	moved.Paths = []string{t.TempDir()}
	testutil.Must(t, directions["read"](s, busy, 16<<20, &endless{midway: func() { p.Reload(testutil.Value(LoadHosts(s.cfg, []Node{moved}))) }}))
	busy.Close()
	testutil.Until(t, "the old logins end", func() bool { return s.open.Load() == 0 })

	_, err := LoadHosts(s.cfg, []Node{s.node, s.node})
	wantError(t, err, job.ErrFailed, "two [[fes]]")
	wantError(t, s.write(s.dial(p), "a", nil), job.ErrDenied)
	p.Reload(Hosts{})
	wantError(t, s.dialError(p), job.ErrFailed, "pool01")
}

func TestBadConfigNamesTheKey(t *testing.T) {
	s := newSite(t).listen(func(*net.TCPConn) {})
	for want, spoil := range map[string]func(*Config, *Node){
		"stall_timeout":           func(c *Config, _ *Node) { c.StallTimeout = 0 },
		"sync_timeout":            func(c *Config, _ *Node) { c.SyncTimeout = -1 },
		"identity must":           func(c *Config, _ *Node) { c.Identity = "" },
		"must hold a private key": func(c *Config, _ *Node) { c.Identity = c.KnownHosts },
		"known_hosts: open":       func(c *Config, _ *Node) { c.KnownHosts = s.file("none") },
		"name must":               func(_ *Config, n *Node) { n.Name = "a:b" },
		"HOST:PORT":               func(_ *Config, n *Node) { n.Address = "127.0.0.1" },
		"login must":              func(_ *Config, n *Node) { n.Login = "" },
		"paths must":              func(_ *Config, n *Node) { n.Paths = nil },
		"must begin with /":       func(_ *Config, n *Node) { n.Paths = []string{"pool"} },
		"is none of sftp":         func(_ *Config, n *Node) { n.Transport = "ftp" },
		"one program's name":      func(_ *Config, n *Node) { n.Agent = "my gridms" },
		"streams must":            func(_ *Config, n *Node) { n.Streams = 17 },
	} {
		cfg, node := s.cfg, s.node
		spoil(&cfg, &node)
		if _, err := NewPool(cfg, []Node{node}, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
