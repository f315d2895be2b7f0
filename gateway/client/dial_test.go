package client

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"

	"gridms/test/testutil"
)

// admitted is the answer of a bare DM to a client that has accepted its host key, and has logged in.
const admitted = "logged in, but there are no sessions"

// bareDM starts an SSH server that lets anyone in. It also returns its host key, as the end of a line of known_hosts.
func bareDM(t *testing.T) (address, hostKey string) {
	_, private, _ := ed25519.GenerateKey(nil)
	key, config := testutil.Value(ssh.NewSignerFromKey(private)), &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(key)
	listener := testutil.Value(net.Listen("tcp", "127.0.0.1:0"))
	var serving sync.WaitGroup
	t.Cleanup(func() { listener.Close(); serving.Wait() })
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() {
				if _, channels, _, err := ssh.NewServerConn(conn, config); err == nil {
					for c := range channels {
						c.Reject(ssh.Prohibited, admitted)
					}
				}
			})
		}
	})
	return listener.Addr().String(), string(ssh.MarshalAuthorizedKey(key.PublicKey()))
}

func newIdentity() string {
	_, private, _ := ed25519.GenerateKey(nil)
	return string(pem.EncodeToMemory(testutil.Value(ssh.MarshalPrivateKey(private, ""))))
}

func wantLogin(t *testing.T, when string, r route, phrase string) {
	t.Helper()
	if _, err := r.dial(t.Context()); !strings.Contains(fmt.Sprint(err), phrase) {
		t.Errorf("%s: want %q, got %v", when, phrase, err)
	}
}

func TestABadKeyFileUndoesNoRevocation(t *testing.T) {
	address, hostKey := bareDM(t)
	dir := t.TempDir()
	cfg := Config{DMs: []string{address}, User: "u", Identity: filepath.Join(dir, "key"), KnownHosts: filepath.Join(dir, "known_hosts")}
	write := func(file, text string) { testutil.Must(t, os.WriteFile(file, []byte(text), 0o600)) }
	write(cfg.Identity, newIdentity())
	write(cfg.KnownHosts, "* "+hostKey)
	dm := testutil.Value(sshRoutes(cfg))[0]

	write(cfg.KnownHosts, "* "+hostKey+"@revoked "+hostKey)
	wantLogin(t, "with a malformed revocation", dm, "known_hosts, line 2")
	write(cfg.KnownHosts, "* "+hostKey)
	write(cfg.Identity, "")
	wantLogin(t, "with a damaged identity", dm, admitted)
	write(cfg.KnownHosts, "* "+hostKey+"@revoked * "+hostKey)
	wantLogin(t, "with a damaged identity and a revocation", dm, "is revoked")
	testutil.Must(t, os.Remove(cfg.KnownHosts))
	wantLogin(t, "without known_hosts", dm, "is revoked")
}

func TestKeyFilesMayBePipes(t *testing.T) {
	address, hostKey := bareDM(t)
	pipe := func(text string) string {
		r, w, err := os.Pipe()
		testutil.Must(t, err)
		t.Cleanup(func() { r.Close() })
		w.WriteString(text)
		w.Close()
		return fmt.Sprint("/dev/fd/", r.Fd())
	}
	cfg := Config{DMs: []string{address}, User: "u", Identity: pipe(newIdentity()), KnownHosts: pipe("* " + hostKey)}
	wantLogin(t, "once the pipes are empty", testutil.Value(sshRoutes(cfg))[0], admitted)
}
