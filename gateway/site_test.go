package gateway

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"gridms/gateway/client"
	"gridms/gateway/command"
	"gridms/test/testutil"
)

// A dm is a gateway on loopback whose commands are those of play.
type dm struct {
	*Gateway
	t       *testing.T
	dir     string
	address string
	cfg     Config
	key     ssh.Signer // alice's
	log     testutil.Buffer
	stop    func()

	started chan invocation // of the commands that block
	ended   chan error      // why they ended
	release chan struct{}   // lets them succeed
}

func startDM(t *testing.T, tweaks ...func(*dm)) *dm {
	t.Helper()
	d := &dm{t: t, dir: t.TempDir(), cfg: DefaultConfig(),
		started: make(chan invocation, 10_000), ended: make(chan error, 10_000), release: make(chan struct{})}
	testutil.Must(t, os.Chmod(d.dir, 0o755)) // whatever the umask
	d.key = newKey(t, d.path("alice"))
	newKey(t, d.path("host"))
	d.cfg.HostKeys = []string{d.path("host")}
	d.authorize("alice", authorized(d.key))
	d.authorize("bob", "")
	d.Gateway = New(d.cfg, new(Keys), Options{
		Node: "dm1", Log: slog.New(slog.NewTextHandler(&d.log, nil)), Audit: slog.New(slog.DiscardHandler),
		DurableAudit: func(event string, details ...any) error {
			d.opts.Audit.Info(event, details...)
			return nil
		},
	})
	d.run = d.play
	for _, tweak := range tweaks {
		tweak(d)
	}
	d.reload()

	remote := testutil.Value(net.Listen("tcp", "127.0.0.1:0"))
	d.address = remote.Addr().String()
	d.write("known_hosts", knownhosts.Line([]string{d.address}, d.settings.Load().keys.hosts[0].Key.PublicKey())+"\n")
	local := testutil.Value(ListenLocal(d.dir))
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { d.Serve(ctx, remote, local) })
	d.stop = func() { cancel(); serving.Wait() }
	t.Cleanup(d.stop)
	return d
}

func (d *dm) play(ctx context.Context, who identity, what invocation, streams command.IO) int {
	args := what.args
	if args == nil {
		args = strings.Fields(what.line)
	}
	switch args[0] {
	case "echo":
		fmt.Fprintln(streams.Stdout, strings.Join(args[1:], " "))
	case "exit":
		fmt.Fprintln(streams.Stderr, "leaving")
		return testutil.Value(strconv.Atoi(args[1]))
	case "panic":
		panic("on purpose")
	case "chorus":
		var voices sync.WaitGroup
		for _, voice := range args[1:] {
			voices.Go(func() {
				for range 2000 {
					fmt.Fprint(streams.Stdout, voice)
				}
			})
		}
		voices.Wait()
	case "internal-sftp":
		fmt.Fprint(streams.Stdout, "a\nb\r\r\n")
	case "whoami":
		fmt.Fprintf(streams.Stdout, "%s admin=%v terminal=%v", who.user, who.admin, streams.Terminal)
	case "cat":
		d.started <- what
		_, err := io.Copy(streams.Stdout, streams.Stdin)
		if d.ended <- err; err != nil {
			return 1
		}
	case "flood":
		for line := bytes.Repeat([]byte("x"), 1<<20); ctx.Err() == nil; d.started <- what {
			if _, err := streams.Stdout.Write(line); err != nil {
				break
			}
		}
		d.ended <- nil
	case "block": // like top, it says 0 however it ends
		d.started <- what
		select {
		case <-d.release:
			width := 0
			if streams.Screen != nil {
				width, _ = streams.Screen.Size()
			}
			fmt.Fprint(streams.Stdout, width)
		case <-ctx.Done():
		}
		d.ended <- context.Cause(ctx)
	}
	return 0
}

func (d *dm) path(name string) string { return filepath.Join(d.dir, name) }

func (d *dm) write(name, text string) {
	if err := os.WriteFile(d.path(name), []byte(text), 0o600); err != nil {
		d.t.Fatal(err)
	}
}

func (d *dm) authorize(user, lines string) { d.write(user+".keys", lines) }

func (d *dm) reload() {
	keys := testutil.Value(LoadKeys(d.cfg.HostKeys, map[string]string{"alice": d.path("alice.keys"), "bob": d.path("bob.keys")}, d.cfg.RevokedKeys))
	d.Reload(d.cfg, keys)
}

func (d *dm) login(conn net.Conn, user string, keys ...ssh.Signer) (*ssh.Client, error) {
	d.t.Cleanup(func() { conn.Close() })
	c, channels, requests, err := ssh.NewClientConn(conn, d.address, &ssh.ClientConfig{
		User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(keys...)}, HostKeyCallback: testutil.Value(knownhosts.New(d.path("known_hosts"))),
	})
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(c, channels, requests), nil
}

func (d *dm) dial() net.Conn {
	conn := testutil.Value(net.Dial("tcp", d.address))
	d.t.Cleanup(func() { conn.Close() })
	return conn
}

func (d *dm) alice() *ssh.Client { return testutil.Value(d.login(d.dial(), "alice", d.key)) }

// openSSH returns the real ssh, about to log in as alice.
func (d *dm) openSSH(flags string, line ...string) *exec.Cmd {
	if _, err := exec.LookPath("ssh"); err != nil {
		d.t.Skip("OpenSSH's ssh is not installed")
	}
	_, port, _ := net.SplitHostPort(d.address)
	args := append(strings.Fields(flags), "-F", "none", "-p", port, "-i", d.path("alice"), "-o", "IdentitiesOnly=yes", "-o", "IdentityAgent=none",
		"-o", "BatchMode=yes", "-o", "UserKnownHostsFile="+d.path("known_hosts"), "alice@127.0.0.1")
	return exec.CommandContext(d.t.Context(), "ssh", append(args, line...)...)
}

func (d *dm) clientConfig(others ...*dm) client.Config {
	cfg := client.DefaultConfig()
	cfg.User, cfg.Identity, cfg.KnownHosts, cfg.DMs = "alice", d.path("alice"), d.path("known_hosts"), []string{d.address}
	pinned := testutil.Value(os.ReadFile(cfg.KnownHosts))
	for _, other := range others {
		other.authorize("alice", authorized(d.key))
		other.reload()
		cfg.DMs = append(cfg.DMs, other.address)
		pinned = append(pinned, testutil.Value(os.ReadFile(other.path("known_hosts")))...)
	}
	d.write("known_hosts", string(pinned))
	return cfg
}

func newKey(t *testing.T, file string) ssh.Signer {
	_, private, _ := ed25519.GenerateKey(nil)
	return saveKey(t, file, private)
}

func saveKey(t *testing.T, file string, private crypto.PrivateKey) ssh.Signer {
	if err := os.WriteFile(file, pem.EncodeToMemory(testutil.Value(ssh.MarshalPrivateKey(private, ""))), 0o600); err != nil {
		t.Fatal(err)
	}
	return testutil.Value(ssh.NewSignerFromKey(private))
}

func authorized(key ssh.Signer) string { return string(ssh.MarshalAuthorizedKey(key.PublicKey())) }

func run(c *ssh.Client, line string) (output string, exit int) {
	out, err := testutil.Value(c.NewSession()).CombinedOutput(line)
	return string(out), status(err)
}

// status is -1 where no exit status came.
func status(err error) int {
	if remote, ok := errors.AsType[*ssh.ExitError](err); ok {
		return remote.ExitStatus()
	}
	if process, ok := errors.AsType[*exec.ExitError](err); ok {
		return process.ExitCode()
	}
	if err != nil {
		return -1
	}
	return 0
}
