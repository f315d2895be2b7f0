package doors

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	"golang.org/x/sys/unix"

	"gridms/gateway/client"
	"gridms/test/site"
	"gridms/test/testutil"
)

// startCapped starts a daemon that dies if it takes more than 768 MiB.
func startCapped(t *testing.T, config string) (*site.Site, site.Client) {
	t.Parallel()
	s := site.StartShipped(t, site.Options{Plain: true, Config: config})
	testutil.Must(t, unix.Prlimit(s.DM.PID(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: 768 * miB, Max: 768 * miB}, nil))
	return s, s.As("lofar")
}

// endless is its text, over and over.
type endless string

func (e endless) Read(p []byte) (int, error) {
	return copy(p, strings.Repeat(string(e), len(p)/len(e))), nil
}

func TestInputPastALimitIsRefusedInLittleMemory(t *testing.T) {
	s, lofar := startCapped(t, "")
	many := strings.Repeat
	for _, c := range []struct {
		line  string
		input endless
		exit  int
		says  string
	}{
		{"", "x", 2, "longer than 131072"},
		{"", "true &&\n", 2, "1000 lines"},
		{many("(", 60_000), "", 2, "the limit is 32"},
		{many("( ", 33) + "true" + many(" )", 33), "", 2, "32 deep"},
		{many("sleep 9 | ", 100) + "true", "", 2, "64"},
		{"echo $(tr x y)", "x", 2, "longer than 8388608"},
		{"echo $(head -c 1000000)", "a ", 2, "100000 words"},
		{"ls $(head -c 8000000)", "?", 2, "a pattern may have"},
		{"grep -E '" + many(".{1000}", 3000) + "'", "", 2, "a pattern may have"},
		{"grep x", "x", 2, "1048576"},
		{"dmget", "a\n", 1, "more than 1000000"},
		{"stage --batch", "x", 2, "line 1: it is longer than 65536"},
		{"stage --batch", "a\n", 2, "2000000 jobs"},
		{"stage " + many("a/", 3000) + "a", "", 2, "4095"},
		{"globus-gridftp-server -ssh", "x", 2, "8192"},
	} {
		cmd := lofar.Command(c.line)
		if c.input != "" {
			cmd.Stdin = c.input
		}
		if r := site.Spawn(t, cmd).Wait(); r.Exit != c.exit || !strings.Contains(r.Stdout+r.Stderr, c.says) {
			t.Errorf("%.60q: want exit %d and %q, got %d and %.300q", c.line, c.exit, c.says, r.Exit, r.Stdout+r.Stderr)
		}
	}
	cmd := lofar.With("-s").Command("gridms")
	cmd.Stdin = endless("x")
	site.Spawn(t, cmd).Wait().Want(2, "longer than 1048576")
	testutil.Equal(t, "the number of jobs", len(s.As("ops").Jobs()), 0)
}

// dial logs user in, and keeps the connection until the test ends.
func dial(t *testing.T, s *site.Site, user string) *ssh.Client {
	key := testutil.Value(ssh.ParsePrivateKey(testutil.Value(os.ReadFile(s.Key(user)))))
	conn := testutil.Value(ssh.Dial("tcp", s.DM.SSH, &ssh.ClientConfig{
		User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: testutil.Value(knownhosts.New(s.KnownHosts())),
	}))
	t.Cleanup(func() { conn.Close() })
	return conn
}

// countSessions calls open up to tries times, and returns how many sessions it opened before the first refusal.
func countSessions(tries int, open func() (*ssh.Session, error)) int {
	for n := range tries {
		if _, err := open(); err != nil {
			return n
		}
	}
	return tries
}

func TestNoUserTakesAllConnectionsAndAnAdminAlwaysGetsIn(t *testing.T) {
	s, lofar := startCapped(t, "gateway.max_connections = 20\ngateway.max_sessions = 20")
	fill := func(user string) int {
		return countSessions(21, func() (*ssh.Session, error) { return dial(t, s, user).NewSession() })
	}
	testutil.Equal(t, "lofar's connections", fill("lofar"), 18)
	lofar.With("-oLogLevel=INFO").Run("status").Want(255, "dm1 has too many connections for lofar", "gateway.max_connections is 20")
	testutil.Equal(t, "atlas's connections", fill("atlas"), 1)
	testutil.Equal(t, "watch's connections", fill("watch"), 1)
	s.As("ops").Run("status").Want(0)
}

func TestNoUserTakesAllSessions(t *testing.T) {
	testutil.Slow(t)
	s, lofar := startCapped(t, "")
	fill := func(user string) int { return countSessions(20_000, dial(t, s, user).NewSession) }
	testutil.Equal(t, "lofar's sessions", fill("lofar"), 18_000)
	lofar.With("-oLogLevel=INFO").Run("status").Want(255, "dm1 has too many sessions for lofar", "gateway.max_sessions is 20000")
	testutil.Equal(t, "atlas's sessions", fill("atlas"), 1_800)
	testutil.Equal(t, "watch's sessions", fill("watch"), 180)
	s.As("ops").Run("status").Want(0)
}

func TestListingsThatNobodyReadsAreLimitedAndTakeLittleMemory(t *testing.T) {
	testutil.Slow(t)
	const jobs = 5000
	s, lofar := startCapped(t, "")
	var list strings.Builder
	for i := range jobs {
		fmt.Fprintf(&list, "%v\t%s%d\n", s.Pool.File("a"), strings.Repeat("long/", 200), i) // so that few jobs fill a socket's buffer
	}
	lofar.Input(list.String()).Run("store", "--batch", "--hold", "--no-wait").Want(0)

	// stall starts a listing on the local socket, and reads only its first reply.
	stall := func() (conn net.Conn, first client.Reply) {
		testutil.Must(t, client.AtSocket(filepath.Join(s.DM.StateDir, client.SocketName), func(address string) (err error) {
			conn, err = net.Dial("unix", address)
			return err
		}))
		t.Cleanup(func() { conn.Close() })
		testutil.Must(t, client.WriteLine(conn, client.Request{ID: 1, Args: []string{"jobs", "--limit", "0"}}))
		replies := json.NewDecoder(conn)
		testutil.Must(t, replies.Decode(new(client.Reply))) // the greeting
		testutil.Must(t, replies.Decode(&first))
		return conn, first
	}
	var last net.Conn
	for i := range 230 + 57 { // the test's account is an admin, and gets nine tenths of 256 and of 64
		var first client.Reply
		if last, first = stall(); first.Stdout == "" {
			t.Fatalf("listing %d began with %+v", i+1, first)
		}
	}
	if _, first := stall(); !strings.Contains(first.Stderr, "too many listings") {
		t.Errorf("a listing over the limit began with %.200q", first.Stdout+first.Stderr)
	}
	testutil.Equal(t, "the lines of another user's listing", strings.Count(lofar.Run("jobs", "--limit", 0).Want(0).Stdout, "\n"), 1+jobs)
	last.Close()
	testutil.Until(t, "the closed listing has freed its place", func() bool {
		_, first := stall()
		return first.Stdout != ""
	})
}

func TestCallersWhoNeverLogInAreDroppedAndOthersGetTheirTurn(t *testing.T) {
	s, lofar := startCapped(t, "gateway.max_logins = 20\ngateway.login_timeout = '2s'")
	var first net.Conn
	for range 30 {
		conn, err := net.Dial("tcp", s.DM.SSH)
		testutil.Must(t, err)
		defer conn.Close()
		if first == nil {
			first = conn
		}
	}
	testutil.Until(t, "a real caller gets in", func() bool { return lofar.Run("status").Exit == 0 })
	_, err := io.ReadAll(first)
	testutil.Must(t, err)
}

func TestAnIdleConnectionIsClosedButNotOneThatWaits(t *testing.T) {
	s, lofar := startCapped(t, "gateway.idle_timeout = '2s'")
	id := lofar.Submit("verify", s.Archive("lofar/a").Write([]byte("a")), "--hold")
	waiting := lofar.Start("wait", id)
	site.Spawn(t, lofar.With("-N").Command("")).Wait().Want(255)
	site.Spawn(t, lofar.With("-N").Command("")).Wait().Want(255)
	testutil.Until(t, "the log gives the reason for both", func() bool { return len(s.DM.Logged("idle_timeout")) >= 2 })
	lofar.Run("resume", id).Want(0)
	waiting.Wait().Want(0)
}
