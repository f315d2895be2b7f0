package gateway

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"gridms/etc"
	"gridms/gateway/client"
	"gridms/gateway/command"
	"gridms/gateway/internal/testdm"
	"gridms/test/testutil"
)

// A talk is a session of the protocol on the local socket.
type talk struct {
	t     *testing.T
	conn  net.Conn
	lines *bufio.Scanner
}

func (d *dm) talk() talk {
	var conn net.Conn
	testutil.Must(d.t, client.AtSocket(d.path(client.SocketName), func(address string) (err error) {
		conn, err = net.Dial("unix", address)
		return err
	}))
	d.t.Cleanup(func() { conn.Close() })
	testutil.Must(d.t, conn.SetDeadline(time.Now().Add(testutil.Timeout)))
	k := talk{d.t, conn, client.NewScanner(conn)}
	k.expect(`{"version":1,"node":"dm1"}`)
	return k
}

func (k talk) say(line string) { testutil.Value(io.WriteString(k.conn, line+"\n")) }

func (k talk) expect(parts ...string) {
	k.t.Helper()
	for _, want := range parts {
		if k.lines.Scan(); !strings.Contains(k.lines.Text(), want) {
			k.t.Fatalf("got %.200q (%v), want %s", k.lines.Text(), k.lines.Err(), want)
		}
	}
}

func TestTheSubsystemByHand(t *testing.T) {
	d := startDM(t)
	for _, c := range []struct {
		in, out string
		exit    int
	}{
		{`{"id":7,"args":["cat"],"stdin":"a & b\n"}`, `{"id":7,"stdout":"a & b\n"}` + "\n" + `{"id":7,"exit":0}`, 0},
		{`{"id":1,"args":["exit","4"]}`, `{"id":1,"stderr":"leaving\n"}` + "\n" + `{"id":1,"exit":4}`, 4},
		{`{"id":1,"args":["cat"],"more":true}`, `{"id":1,"exit":2}`, 2},
		{`status`, `a request reads {\"id\":1,\"args\":[\"status\"]}"}`, 2},
	} {
		cmd := d.openSSH("-s", "gridms")
		cmd.Stdin = strings.NewReader(c.in)
		if out, err := cmd.Output(); status(err) != c.exit || !strings.HasSuffix(string(out), c.out+"\n") {
			t.Errorf("%s: exit %d, %s", c.in, status(err), out)
		}
	}
}

func TestBadLinesAreNamedAndTheRestGoOn(t *testing.T) {
	d := startDM(t)
	k := d.talk()
	k.say(`{"id":9,"args":["block"]}`)
	for line, want := range map[string]string{
		`{"id":9,"args":["echo"]}`:                     "still running",
		`{"id":1,"args":["echo"],"version":2,"new":1}`: "up to version 1",
		`{"id":1,"argv":["echo"]}`:                     "argv",
		`{"args":["echo"]}`:                            "above 0",
		`{"id":1,"args":[]}`:                           "must hold a command",
		`{"id":1,"args":["echo"]}{}`:                   "more than one",
		`{"id":1,"args":["echo","` + "\xff" + `"]}`:    "UTF-8",
	} {
		k.say(line)
		k.expect(want)
	}
	k.say(`{"id":1,"args":["panic"]}`)
	k.expect("internal error", `{"id":1,"exit":1}`)
	k.say(`{"ping":true}`)
	k.expect(`{"pong":true}`)
	k.say(`{"id":9,"cancel":true}`)
	k.expect("interrupted", `{"id":9,"exit":8}`)
	go io.WriteString(k.conn, strings.Repeat(" ", client.MaxLine+1))
	k.expect("longer than")
}

func TestFiveThousandCommandsWaitAtOnce(t *testing.T) {
	const n = 5000
	d := startDM(t)
	k := d.talk()
	for id := range n {
		k.say(fmt.Sprintf(`{"id":%d,"args":["block"]}`, id+1))
	}
	testutil.Until(t, "all wait", func() bool { return len(d.started) == n })
	d.cfg.MaxSessions = n
	d.reload()
	const reserved = etc.AdminPlaces * 9 / 10 // the test's account is an admin
	for id := range reserved {
		k.say(fmt.Sprintf(`{"id":%d,"args":["block"]}`, n+id+1))
	}
	k.say(`{"id":9999,"args":["echo"]}`)
	k.expect("max_sessions", `{"id":9999,"exit":75}`)
	go d.stop()
	for range n + reserved {
		k.expect(`"exit":75,"stopping":true}`)
	}
}

func TestInputComesOnlyWhenAskedFor(t *testing.T) {
	d := startDM(t)
	k := d.talk()
	k.say(`{"id":1,"args":["cat"],"stdin":"a","more":true}`)
	k.expect(`"stdout":"a"`, `{"id":1,"read":true}`)
	k.say(`{"id":1,"stdin64":"/w=="}`)
	k.expect(`"stdout64":"/w=="`, `"exit":0`)

	k.say(`{"id":1,"args":["block"],"more":true}`)
	k.say(`{"id":1,"stdin":"a","more":true}`)
	k.say(`{"id":1,"stdin":"b","more":true}`)
	k.expect("out of turn", `"exit":2`)
}

func TestAClientThatLeavesEndsItsCommands(t *testing.T) {
	d := startDM(t)
	for _, name := range []string{"block", "flood"} {
		k := d.talk()
		k.say(`{"id":1,"args":["` + name + `"]}`)
		if name == "block" {
			testutil.Receive(t, d.started)
		} else if k.expect("xxx"); len(d.started) > 0 {
			t.Error("a megabyte of output was buffered")
		}
		k.conn.Close()
		testutil.Receive(t, d.ended)
	}
}

func TestOutputSurvivesAnyCuts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.OneOf(rapid.SliceOf(rapid.Byte()), rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) })).Draw(t, "output")
		var wire, got bytes.Buffer
		o := &output{call: &call{stream: &stream{w: bufio.NewWriter(&wire)}}}
		for rest := want; len(rest) > 0; {
			rest = rest[testutil.Value(o.Write(rest[:rapid.IntRange(1, len(rest)).Draw(t, "cut")])):]
		}
		o.flush()
		for line := range bytes.Lines(wire.Bytes()) {
			var reply client.Reply
			if err := json.Unmarshal(line, &reply); err != nil || utf8.Valid(want) && reply.Stdout64 != nil {
				t.Fatalf("%s: %v", line, err)
			}
			got.Write(append(reply.Stdout64, reply.Stdout...))
		}
		if !bytes.Equal(got.Bytes(), want) {
			t.Fatalf("got %q", got.Bytes())
		}
	})
}

func TestTheSocketWorksInADeepDirectoryAndReplacesAStaleOne(t *testing.T) {
	dir := filepath.Join(t.TempDir(), strings.Repeat("deep", 40))
	testutil.Must(t, os.Mkdir(dir, 0o700))
	path := filepath.Join(dir, client.SocketName)
	testutil.Must(t, testutil.Value(ListenLocal(dir)).(*localListener).UnixListener.Close()) // as after a crash
	l := testutil.Value(ListenLocal(dir))
	testutil.Must(t, client.AtSocket(path, func(address string) error { return testutil.Value(net.Dial("unix", address)).Close() }))
	testutil.Must(t, l.Close())
	if left := testutil.Value(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestALocalAccountInTheDaemonsGroupIsOnlyAViewer(t *testing.T) {
	if socket := os.Getenv("GATEWAY_TEST_SOCKET"); socket != "" {
		testutil.Must(t, syscall.Setuid(65534))
		cfg := client.DefaultConfig()
		cfg.Socket = socket
		fmt.Println(runClient(t, cfg, "", "whoami"), runClient(t, cfg, "", "backup"))
		return
	}
	d := startDM(t, func(d *dm) {
		d.opts.Archive = testdm.Start(t).Archive
		d.opts.Backup = func(w io.Writer) error { _, err := io.WriteString(w, "the queue"); return err }
		d.run = func(ctx context.Context, who identity, what invocation, streams command.IO) int {
			if what.args[0] == "backup" {
				return d.dispatch(ctx, who, what, streams)
			}
			return d.play(ctx, who, what, streams)
		}
	})
	k := d.talk()
	k.say(`{"id":1,"args":["backup"]}`)
	k.expect("the queue", `"exit":0`)
	if os.Geteuid() != 0 {
		t.Skip("only root can call as another account")
	}
	testutil.Must(t, os.Chmod(d.dir, 0o711))
	testutil.Must(t, os.Chmod(filepath.Dir(d.dir), 0o711))
	other := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	other.Env = append(os.Environ(), "GATEWAY_TEST_SOCKET="+d.path(client.SocketName))
	if out, _ := other.CombinedOutput(); !bytes.Contains(out, []byte("admin=false")) || !bytes.Contains(out, []byte("only root")) {
		t.Errorf("another account got: %s", out)
	}
}
