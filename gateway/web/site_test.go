package web

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gridms/gateway/internal/testdm"
	"gridms/test/testutil"
)

// A port is a Server on loopback, in front of a real DM.
type port struct {
	*Server
	*testdm.DM
	t       *testing.T
	address string
	roots   *x509.CertPool
}

// serve starts a port. With public, its connections claim to have come in on an
// address that is not loopback.
func serve(t *testing.T, public bool) *port {
	p := &port{DM: testdm.Start(t), t: t, roots: x509.NewCertPool()}
	log := slog.New(slog.DiscardHandler)
	p.Server = New(&Access{dashboard: true, password: new(sha256.Sum256([]byte(password)))}, Options{
		Cluster: "test", Monitor: p.Archive.Monitor(), Outcomes: NewOutcomes(), Log: log, Audit: log, AuditLost: func() int64 { return 0 },
	})
	l, err := net.Listen("tcp", "127.0.0.1:0")
	testutil.Must(p.t, err)
	if p.address = l.Addr().String(); public {
		l = publicListener{l}
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		p.Serve(ctx, l)
	}()
	t.Cleanup(func() {
		cancel()
		<-done
	})
	return p
}

type publicListener struct{ net.Listener }

func (l publicListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return publicConn{conn}, err
}

type publicConn struct{ net.Conn }

func (publicConn) LocalAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 2224} }

func (p *port) configure(cfg Config) {
	p.t.Helper()
	access, err := cfg.Load(p.address)
	testutil.Must(p.t, err)
	p.Reload(access)
}

// A call is a request. Its url has @@ for the port's address.
type call struct{ url, method, host, password string }

// want makes a call on a new connection, and checks the answer.
func (p *port) want(c call, status int, phrases ...string) string {
	p.t.Helper()
	r, err := http.NewRequest(c.method, strings.Replace(c.url, "@@", p.address, 1), nil)
	testutil.Must(p.t, err)
	if r.Host, r.Close = c.host, true; c.password != "" {
		r.SetBasicAuth("anyone", c.password)
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: p.roots}}
	answer, err := transport.RoundTrip(r)
	testutil.Must(p.t, err)
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	testutil.Must(p.t, err)
	if answer.StatusCode != status {
		p.t.Errorf("%+v gave %s, want %d: %.200s", c, answer.Status, status, body)
	}
	for _, phrase := range phrases {
		if !strings.Contains(string(body), phrase) {
			p.t.Errorf("%+v: want %q in %s", c, phrase, body)
		}
	}
	return string(body)
}

// certify returns a config with a new certificate, the only one that is then trusted.
func (p *port) certify(password string) Config {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testutil.Must(p.t, err)
	self := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, self, self, key.Public(), key)
	testutil.Must(p.t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	testutil.Must(p.t, err)
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	p.roots = x509.NewCertPool()
	p.roots.AppendCertsFromPEM(cert)
	return Config{
		Dashboard: true, PasswordFile: file(p.t, password+"\r\n"),
		TLSCert: file(p.t, string(cert)), TLSKey: file(p.t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}))),
	}
}

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
