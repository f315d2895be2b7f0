package gateway

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	"pgregory.net/rapid"

	"gridms/etc"
	"gridms/test/testutil"
)

func TestOnlyAListedKeyLogsIn(t *testing.T) {
	d := startDM(t)
	if out, _ := run(d.alice(), "whoami"); !strings.HasPrefix(out, "alice ") {
		t.Errorf("alice is %q", out)
	}
	for name, try := range map[string]struct {
		user string
		keys []ssh.Signer
	}{
		"no key":             {"alice", nil},
		"a strange key":      {"alice", []ssh.Signer{newKey(t, d.path("strange"))}},
		"another user's key": {"bob", []ssh.Signer{d.key}},
		"an unknown user":    {"root", []ssh.Signer{d.key}},
	} {
		if _, err := d.login(d.dial(), try.user, try.keys...); err == nil {
			t.Errorf("logged in with %s", name)
		}
	}
	testutil.Until(t, "the refusal is logged", func() bool { return strings.Contains(d.log.String(), `msg="login refused" user=bob`) })
}

// A borrowed key is one whose public half alone is known.
type borrowed struct{ ssh.Signer }

func (borrowed) Sign(io.Reader, []byte) (*ssh.Signature, error) {
	return &ssh.Signature{Format: "none"}, nil // refused without ending the connection
}

func TestAClientThatOffersTwoKeysIsTheOneItSignedWith(t *testing.T) {
	d := startDM(t)
	a, b := d.key, newKey(t, d.path("b"))
	d.authorize("alice", "no-pty "+authorized(a)+authorized(b))
	d.reload()
	for _, offers := range [][]ssh.Signer{{borrowed{b}, a}, {borrowed{a}, borrowed{b}, a}} {
		session := testutil.Value(testutil.Value(d.login(d.dial(), "alice", offers...)).NewSession())
		if session.RequestPty("xterm", 24, 80, nil) == nil {
			t.Error("key A got the terminal that only key B may have")
		}
	}
	if _, err := d.login(d.dial(), "alice", borrowed{b}); err == nil {
		t.Error("logged in without a signature")
	}
	testutil.Must(t, testutil.Value(testutil.Value(d.login(d.dial(), "alice", borrowed{a}, b)).NewSession()).RequestPty("xterm", 24, 80, nil))
}

func TestFromIsHonouredAtLogin(t *testing.T) {
	d := startDM(t)
	for from, admitted := range map[string]bool{"127.0.0.0/8": true, "127.*,!127.0.0.1": false} {
		d.authorize("alice", `from="`+from+`" `+authorized(d.key))
		d.reload()
		if _, err := d.login(d.dial(), "alice", d.key); (err == nil) != admitted {
			t.Errorf("from=%s: %v", from, err)
		}
	}
	testutil.Until(t, "the log blames from=", func() bool { return strings.Contains(d.log.String(), "from= does not admit 127.0.0.1") })
}

func TestRevokingAKeyEndsItsConnections(t *testing.T) {
	d := startDM(t)
	open := d.alice()
	d.reload() // one that keeps the key ends nothing
	running := testutil.Value(open.NewSession())
	testutil.Must(t, running.Start("block"))
	testutil.Receive(t, d.started)
	d.authorize("alice", "")
	d.authorize("bob", authorized(d.key))
	d.reload()
	if testutil.Receive(t, d.ended) == nil || running.Wait() == nil {
		t.Error("the running command ended well")
	}
	if _, err := open.NewSession(); err == nil {
		t.Error("the connection is still open")
	}
	if out, _ := run(testutil.Value(d.login(d.dial(), "bob", d.key)), "whoami"); !strings.HasPrefix(out, "bob ") {
		t.Errorf("bob is %q", out)
	}
}

func TestASilentCallerLosesItsPlaceToTheNext(t *testing.T) {
	d := startDM(t, func(d *dm) { d.cfg.MaxLogins, d.cfg.LoginTimeout = 1, etc.Duration(100*time.Millisecond) })
	silent := d.dial()
	testutil.Must(t, silent.SetDeadline(time.Now().Add(testutil.Timeout)))
	_, _ = silent.Read(make([]byte, 1)) // it has its place now
	d.cfg.LoginTimeout = etc.Duration(testutil.Timeout)
	d.reload()
	next := d.dial()
	if _, err := io.ReadAll(silent); err != nil {
		t.Fatalf("the silent connection was not closed: %v", err)
	}
	testutil.Value(d.login(next, "alice", d.key))
	d.alice() // a finished login holds no place
}

func TestACrowdOfLoginsIsPaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		processors, cfg := runtime.GOMAXPROCS(0), DefaultConfig()
		cfg.MaxLogins = 100 * processors
		g := New(cfg, new(Keys), Options{})
		await := g.paceLogins()
		admitted := func(within time.Duration) (n int) {
			ctx, cancel := context.WithTimeout(t.Context(), within)
			defer cancel()
			for await(ctx) {
				n++
			}
			return n
		}
		if n := admitted(time.Nanosecond); n != 16*processors {
			t.Errorf("%d processors took %d logins at once", processors, n)
		}
		if n := admitted(time.Second); n < 30*processors || n > 50*processors+1 {
			t.Errorf("%d processors took %d more in a second", processors, n)
		}
		if admitted(time.Minute); g.logins.used.Load() != int64(cfg.MaxLogins) {
			t.Errorf("%d logins are unfinished, and the limit is %d", g.logins.used.Load(), cfg.MaxLogins)
		}
		for range cfg.MaxLogins {
			g.logins.release()
		}
		if n := admitted(time.Nanosecond); n != 16*processors {
			t.Errorf("after the crowd, %d logins were taken at once", n)
		}
	})
}

func TestConnectionsAndSessionsAreLimited(t *testing.T) {
	d := startDM(t, func(d *dm) { d.cfg.MaxConnections, d.cfg.MaxSessions = 1, 1 })
	first := d.alice()
	testutil.Value(first.NewSession())
	second := d.alice()
	if _, err := second.NewSession(); err == nil || !strings.Contains(err.Error(), "too many connections") {
		t.Errorf("a second connection got %v", err)
	}
	_ = second.Wait() // the DM closes it
	_, err := first.NewSession()
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); !ok || !strings.Contains(refusal.Message, "max_sessions") {
		t.Errorf("a second session got %v", err)
	}
	first.Close()
	testutil.Until(t, "all places are free", func() bool { return d.connections.Used()+d.sessions.Used() == 0 && d.logins.used.Load() == 0 })
}

func TestNothingIsForwarded(t *testing.T) {
	d := startDM(t)
	c := d.alice()
	if _, err := c.Dial("tcp", d.address); err == nil {
		t.Error("a connection was forwarded")
	}
	if _, err := c.Listen("tcp", "127.0.0.1:0"); err == nil {
		t.Error("a port was opened")
	}
	session := testutil.Value(c.NewSession())
	if testutil.Value(session.SendRequest("auth-agent-req@openssh.com", true, nil)) || session.Setenv("A", "b") == nil || session.RequestSubsystem("other") == nil {
		t.Error("an agent, a variable or a strange subsystem was accepted")
	}
}

func TestClientsMayPinAnyOfTheHostKeys(t *testing.T) {
	d := startDM(t)
	second := saveKey(t, d.path("host2"), testutil.Value(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)))
	d.cfg.HostKeys = append(d.cfg.HostKeys, d.path("host2"))
	d.reload()
	for _, key := range []ssh.Signer{d.settings.Load().keys.hosts[0].Key, second} {
		d.write("known_hosts", knownhosts.Line([]string{d.address}, key.PublicKey())+"\n")
		if got := runClient(t, d.clientConfig(), "", "echo"); got.exit != 0 {
			t.Errorf("gridms with %s pinned: %+v", key.PublicKey().Type(), got)
		}
		if out, err := d.openSSH("-c aes128-gcm@openssh.com", "echo").CombinedOutput(); err != nil {
			t.Errorf("ssh with %s pinned: %v: %s", key.PublicKey().Type(), err, out)
		}
	}
	if _, err := LoadKeys([]string{d.path("host"), d.path("alice")}, nil, ""); err == nil || !strings.Contains(err.Error(), "second of type") {
		t.Errorf("two host keys of one type: %v", err)
	}
}

func TestAuthorizedKeysLines(t *testing.T) {
	d := startDM(t)
	key := strings.TrimSpace(authorized(d.key))
	load := func(line string) (*Keys, error) {
		d.write("keys", "\ufeff# from Windows\r\n\r\n"+line+" a comment\r\n")
		return LoadKeys(nil, map[string]string{"u": d.path("keys")}, "")
	}
	for options, admitted := range map[string]bool{
		``: true,
		`restrict,no-port-forwarding,No-X11-Forwarding,no-agent-forwarding,no-user-rc,permitopen="a:1"`: true,
		`from="192.0.2.7"`: true, `from="192.0.2.?"`: true, `from="::1,192.*"`: true, `from="192.0.2.0/24,!192.0.2.8"`: true,
		`from="192.0.2.70"`: false, `from="192.0.2.??"`: false, `from="!192.0.2.8"`: false, `from="*,!192.0.2.0/28"`: false, `from="2001:DB8:*"`: false,
		`expiry-time="29990101"`: true, `expiry-time="200001011200Z",expiry-time="29990101"`: false,
	} {
		keys, err := load(options + " " + key)
		testutil.Must(t, err)
		if _, err := keys.authorize("u", d.key.PublicKey(), netip.MustParseAddr("192.0.2.7")); (err == nil) != admitted {
			t.Errorf("%s: %v", options, err)
		}
	}
	for line, want := range map[string]string{
		`command="/bin/true" ` + key:          `"command="`,
		`environment="A=b" ` + key:            `"environment="`,
		`principals="u" ` + key:               "needs cert-authority",
		`cert-authority,principals="" ` + key: "empty name",
		`restrict,port-forwarding ` + key:     `"port-forwarding"`,
		`from="*,!bad.example.org" ` + key:    "host names",
		`from="" ` + key:                      "not an address",
		`from="192.0.2.7/24" ` + key:          "192.0.2.0/24",
		`from=192.0.2.7 ` + key:               "double quotes",
		`from="*",from="::1" ` + key:          "twice",
		`expiry-time="tomorrow" ` + key:       "YYYYMMDD",
		key[:len(key)-9]:                      "not a public key",
	} {
		keys := testutil.Value(load(line))
		if said := fmt.Sprint(keys.Skipped); keys.Count("u") != 0 || !strings.Contains(said, d.path("keys")+":3: ") || !strings.Contains(said, want) {
			t.Errorf("%s: got %d keys and %s, want none, line 3 and %s", line, keys.Count("u"), said, want)
		}
	}
}

func TestDeadLinesKeepOnlyTheirOwnKeysOut(t *testing.T) {
	d := startDM(t)
	restricted := newKey(t, d.path("restricted"))
	d.authorize("alice", "1024 35 1234567890 protocol-1\nssh-dss AAAAB3NzaC1kc3MAAACB old\n\x00\x00\x00\n"+
		`command="/bin/true" `+authorized(restricted)+authorized(d.key)+authorized(restricted))
	d.reload()
	testutil.Must(t, d.alice().Close())
	if _, err := d.login(d.dial(), "alice", restricted); err == nil {
		t.Error("a key got past its command= by a second line")
	}
}

func TestANegatedSourceWinsWhereverItStands(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		addr := netip.AddrFrom4([4]byte(rapid.SliceOfN(rapid.Byte(), 4, 4).Draw(t, "addr")))
		text := addr.String()
		match := rapid.Custom(func(t *rapid.T) string {
			cut := rapid.IntRange(0, len(text)-1).Draw(t, "cut")
			network := testutil.Value(addr.Prefix(rapid.IntRange(0, 32).Draw(t, "bits")))
			return rapid.SampledFrom([]string{text, text[:cut] + "*", text[:cut] + "?" + text[cut+1:], network.String()}).Draw(t, "form")
		})
		list := append(rapid.SliceOfN(match, 1, 4).Draw(t, "matches"), "!::1")
		if !admits(testutil.Value(parseSources(strings.Join(list, ","))), addr) {
			t.Fatalf("%v does not admit %s", list, addr)
		}
		list = rapid.Permutation(append(list, "!"+match.Draw(t, "negated"))).Draw(t, "order")
		if admits(testutil.Value(parseSources(strings.Join(list, ","))), addr) {
			t.Fatalf("%v admits %s", list, addr)
		}
	})
}

func TestOnlyItsOwnerAndRootMayWriteAKeyFile(t *testing.T) {
	d := startDM(t)
	file, link := d.path("alice.keys"), t.TempDir()+"/link"
	testutil.Must(t, os.Symlink(file, link))
	testutil.Must(t, os.Chmod(filepath.Dir(link), 0o700))
	if os.Getegid() == 0 {
		testutil.Must(t, errors.Join(os.Chown(file, -1, 1), os.Chown(d.dir, -1, 1)))
	}
	for _, c := range []struct {
		file, directory os.FileMode
		safe            bool
	}{{0o644, 0o755, true}, {0o664, 0o755, false}, {0o600, 0o775, false}, {0o600, 0o777 | os.ModeSticky, true}} {
		testutil.Must(t, errors.Join(os.Chmod(file, c.file), os.Chmod(d.dir, c.directory)))
		if _, err := LoadKeys(nil, map[string]string{"alice": link}, ""); (err == nil) != c.safe {
			t.Errorf("a file of mode %v in a directory of mode %v: %v", c.file, c.directory, err)
		}
	}
}

func TestNoKeyIsLostToTheEndsOfLines(t *testing.T) {
	d := startDM(t)
	key := strings.TrimSpace(authorized(d.key))
	load := func(text string) (*Keys, error) {
		d.authorize("alice", text)
		return LoadKeys(nil, map[string]string{"alice": d.path("alice.keys")}, "")
	}
	if n := testutil.Value(load("# keys\r" + key + "\r\n\ufeff" + key)).Count("alice"); n != 2 {
		t.Errorf("%d keys were read", n)
	}
	if said := fmt.Sprint(testutil.Value(load(key + " me@home" + key)).Skipped); !strings.Contains(said, ":1: a second key") {
		t.Errorf("two keys on a line gave %s", said)
	}
}
