package main

import (
	"bufio"
	"errors"
	"io/fs"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"gridms/gateway/client"
	"gridms/test/testutil"
)

// The test binary is gridmsd when it is started with a command and not a flag.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-") {
		main()
	}
	os.Exit(m.Run())
}

func gridmsd(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), testutil.Value(os.Executable()), args...)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	return cmd
}

// expect runs gridmsd, and checks its exit status and patterns in its output.
func expect(t *testing.T, cmd *exec.Cmd, exit int, patterns ...string) {
	t.Helper()
	out, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != exit {
		t.Fatalf("%s: exit %d, want %d:\n%s", cmd.Args[1], got, exit, out)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).Match(out) {
			t.Errorf("%s: no %q in:\n%s", cmd.Args[1], pattern, out)
		}
	}
}

// A trial is what init writes, moved to a port that the kernel picks.
type trial struct {
	*testing.T
	dir    string
	daemon *exec.Cmd
}

func newTrial(t *testing.T) *trial {
	s := &trial{T: t, dir: t.TempDir()}
	expect(t, gridmsd(t, "init", s.dir), 0)
	s.edit("127.0.0.1:2222", "127.0.0.1:0")
	s.edit(`peer = "127.0.0.1:2223"`, "#peer")
	return s
}

func (s *trial) path(name string) string { return filepath.Join(s.dir, name) }

func (s *trial) edit(old, text string) {
	s.Helper()
	config := string(testutil.Value(os.ReadFile(s.path("gridms.toml"))))
	if !strings.Contains(config, old) {
		s.Fatalf("no %q in the config", old)
	}
	testutil.Must(s.T, os.WriteFile(s.path("gridms.toml"), []byte(strings.Replace(config, old, text, 1)), 0o600))
}

func (s *trial) tool(name string, args ...string) *exec.Cmd {
	return gridmsd(s.T, append([]string{name, "--config", s.path("gridms.toml")}, args...)...)
}

func (s *trial) serve() (address string) {
	s.daemon = s.tool("serve", "--reload-socket", s.path("reload.sock"))
	log := testutil.Value(os.Create(s.path("log")))
	defer log.Close()
	s.daemon.Stderr = log
	testutil.Must(s.T, s.daemon.Start())
	daemon := s.daemon
	s.Cleanup(func() { _ = daemon.Wait() })
	return s.logs(`msg=serving ssh=(\S+)`)[1]
}

func (s *trial) stop() {
	testutil.Must(s.T, errors.Join(s.daemon.Process.Signal(syscall.SIGTERM), s.daemon.Wait()))
	s.logs("msg=stopped")
}

// logs waits for a pattern in the daemon's log.
func (s *trial) logs(pattern string) []string {
	s.Helper()
	for end := time.Now().Add(testutil.Timeout); ; time.Sleep(5 * time.Millisecond) {
		log := string(testutil.Value(os.ReadFile(s.path("log"))))
		if match := regexp.MustCompile(pattern).FindStringSubmatch(log); match != nil {
			return match
		} else if time.Now().After(end) {
			s.Fatalf("no %q in the log:\n%s", pattern, log)
		}
	}
}

// gridms runs a command as user with init's key, or on the local socket.
func (s *trial) gridms(user, address string, args ...string) (string, int) {
	cfg := testutil.Value(client.LoadConfig(s.path("client.toml")))
	cfg.User, cfg.DMs, cfg.Socket = user, strings.Fields(address), s.path("state/"+client.SocketName)
	pinned := strings.Replace(string(testutil.Value(os.ReadFile(cfg.KnownHosts))), ":2222", strings.TrimPrefix(address, "127.0.0.1"), 1)
	cfg.KnownHosts = s.path("pinned")
	testutil.Must(s.T, os.WriteFile(cfg.KnownHosts, []byte(pinned), 0o600))
	var out strings.Builder
	exit, _ := testutil.Value(client.New(cfg)).Run(s.Context(), client.Command{Args: args, Stdout: &out, Stderr: &out})
	return out.String(), exit
}

func (s *trial) succeeds(args ...string) string {
	s.Helper()
	out, exit := s.gridms("", "", args...)
	if exit != 0 {
		s.Fatalf("%q: exit %d: %s", args, exit, out)
	}
	return out
}

func contents(dir string) map[string]string {
	files := map[string]string{}
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path)
		files[path] = string(content)
		return nil
	})
	return files
}

func TestInitOverwritesNothingAndCheckChangesNothing(t *testing.T) {
	s := newTrial(t)
	before := contents(s.dir)
	testutil.Must(t, os.Remove(s.path("keys/admin")))
	expect(t, gridmsd(t, "init", s.dir), 0, `kept +gridms.toml`, `wrote +keys/admin`)
	expect(t, s.tool("check"), 0, `warn +disk .* no marker yet`, `ok +state .* will be created`)
	if !maps.Equal(before, contents(s.dir)) {
		t.Error("the directory has changed")
	}
	for _, name := range []string{"host_key", "mover_key", "admin_key", "cluster.key", "web_password"} {
		if mode := testutil.Value(os.Stat(s.path(name))).Mode(); mode != 0o600 {
			t.Errorf("%s has mode %v", name, mode)
		}
	}
}

func TestCheckNamesEveryFault(t *testing.T) {
	s := newTrial(t)
	rude := testutil.Value(net.Listen("tcp", "127.0.0.1:0"))
	defer rude.Close()
	go func() {
		for conn, err := rude.Accept(); err == nil; conn, err = rude.Accept() {
			conn.Close()
		}
	}()
	taken := `"` + rude.Addr().String() + `"`
	s.edit(`"127.0.0.1:0"`, taken+"\npeer = '127.0.0.1:0'")
	s.edit("#[dmf]", "[dmf]\ndmget = ['./no-dmget']")
	s.edit("#[[fes]]", "[[fes]]\nname = 'pool01'\nlogin = 'x'\npaths = ['/pool']\naddress = "+taken+
		"\n[[node]]\nname = 'dm2'\nssh = ':0'\nstate_dir = 'dm2'\npeer = "+taken)
	testutil.Must(t, errors.Join(os.Remove(s.path("archive")), os.WriteFile(s.path("state"), nil, 0o600),
		os.WriteFile(s.path("keys/admin"), []byte("\nnonsense\n"), 0o600), os.Chmod(s.path("cluster.key"), 0o644)))
	expect(t, s.tool("check", "--node", "dm1"), 1, `warn +keys .*admin:2`, `warn +secret .*chmod`, `FAULT +ssh .*in use`, `FAULT +state`,
		`FAULT +disk .*mounted`, `FAULT +dmf .*no-dmget`, `FAULT +peer dm2`, `FAULT +fes pool01`)

	s.edit("keep_free", "keepfree")
	expect(t, s.tool("serve"), 2, `line \d+.*keep_free`)
}

func TestServeReloadsAndStops(t *testing.T) {
	t.Parallel()
	s := newTrial(t)
	address := s.serve()
	if out, exit := s.gridms("admin", address, "status"); exit != 0 {
		t.Fatalf("status: exit %d: %s", exit, out)
	}
	expect(t, s.tool("serve"), 1, "in use by another")
	s.succeeds("status") // the second daemon left the socket alone

	expect(t, gridmsd(t, "reload", "--socket", s.path("state/"+client.SocketName)), 1, "nothing is reloaded")

	s.edit("#[[user]]", "[[user]]\nname = 'new'\nauthorized_keys = 'keys/new'\npaths = []\nfes_paths = []")
	s.edit(`name = "admin"`, `name = "renamed"`)
	testutil.Must(t, s.daemon.Process.Signal(syscall.SIGHUP))
	s.logs("old config stays.*keys/new")
	if out, exit := s.gridms("admin", address, "jobs"); exit != 0 {
		t.Errorf("after a bad reload: exit %d: %s", exit, out)
	}

	s.edit("keys/new", "keys/admin")
	s.edit(`trash = "14d"`, `trash = "1d"`)
	testutil.Must(t, s.daemon.Process.Signal(syscall.SIGHUP))
	s.logs(`(?s)need a restart.*changed=\[disk\].*msg=reloaded digest=\w+\*`)
	for user, want := range map[string]int{"new": 0, "admin": 6} {
		if out, exit := s.gridms(user, address, "jobs"); exit != want {
			t.Errorf("%s after the reload: exit %d: %s", user, exit, out)
		}
	}

	testutil.Must(t, os.WriteFile(s.path("keys/admin"), []byte("nonsense\n"), 0o600))
	expect(t, gridmsd(t, "reload", "--socket", s.path("reload.sock")), 0, "keys/admin:1: not a public key")
	for _, flags := range [][]string{nil, {"--json"}} {
		if out := s.succeeds(append([]string{"reload"}, flags...)...); !strings.Contains(out, "keys/admin:1: not a public key") {
			t.Errorf("reload %s does not name the skipped line: %s", flags, out)
		}
	}
	s.stop()
	if _, err := os.Lstat(s.path("state/" + client.SocketName)); err == nil {
		t.Error("the socket is left behind")
	}
}

func TestABackupBringsBackTheQueue(t *testing.T) {
	testutil.Slow(t)
	t.Parallel()
	s := newTrial(t)
	s.serve()
	testutil.Must(t, os.WriteFile(s.path("archive/precious"), []byte("data"), 0o600))
	s.succeeds("verify", "--hold", "--no-wait", "precious")
	expect(t, s.tool("backup", s.path("live")), 0)
	expect(t, s.tool("recover"), 1, "is running")
	s.stop()
	expect(t, s.tool("backup", s.path("cold")), 0)
	expect(t, s.tool("backup", s.path("state/queue.db")), 2, "state directory")
	testutil.Must(t, os.Symlink("cold", s.path("link")))
	expect(t, s.tool("backup", s.path("link")), 2, "no link")
	expect(t, s.tool("recover", "--from", s.path("live")), 1, "holds a queue")

	for _, from := range []string{"", s.path("live"), s.path("cold")} {
		if from != "" {
			testutil.Must(t, os.RemoveAll(s.path("state")))
			before := contents(s.dir)
			if expect(t, s.tool("backup", from), 1); !maps.Equal(before, contents(s.dir)) {
				t.Error("a failed backup changed files")
			}
		}
		expect(t, s.tool("recover", "--from", from), 0)
		s.serve()
		if jobs := s.succeeds("jobs", "--state", "held"); !strings.Contains(jobs, "precious") {
			t.Errorf("recovered from %q: %s", from, jobs)
		}
		s.stop()
	}
}

func TestACutBackupIsRefusedAndTheEmptyQueueItLeavesIsNotBackedUp(t *testing.T) {
	t.Parallel()
	s := newTrial(t)
	s.serve()
	expect(t, s.tool("backup", s.path("whole")), 0)
	s.stop()
	whole := testutil.Value(os.ReadFile(s.path("whole")))
	testutil.Must(t, os.WriteFile(s.path("cut"), whole[:len(whole)-1], 0o600))
	testutil.Must(t, os.RemoveAll(s.path("state")))

	expect(t, s.tool("recover", "--from", s.path("cut")), 1, "damaged", "should have")
	expect(t, s.tool("backup", s.path("whole")), 1, "holds no queue")
	expect(t, s.tool("recover", "--from", s.path("whole")), 0)
}

func TestRootRecoversIntoADirectoryOfTheArchivesOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("it needs root")
	}
	t.Parallel()
	s := newTrial(t)
	s.serve()
	s.succeeds("pause")
	s.stop()
	expect(t, s.tool("backup", s.path("copy")), 0)
	testutil.Must(t, os.RemoveAll(s.path("state")))
	testutil.Must(t, os.Chmod(filepath.Dir(s.dir), 0o711))
	expect(t, exec.CommandContext(t.Context(), "chown", "-R", "nobody", s.dir), 0)

	expect(t, s.tool("recover", "--from", s.path("copy")), 0)
	if got, want := ownerOf(s.path("state/queue.db")), ownerOf(s.path("archive")); got != want {
		t.Errorf("the queue belongs to %q, and the archive to %q", got, want)
	}
}

func TestTheDemoKeepsItsPromises(t *testing.T) {
	testutil.Slow(t)
	t.Parallel()
	temp := filepath.Join(t.TempDir(), "it's here")
	testutil.Must(t, os.Mkdir(temp, 0o700))
	demo := gridmsd(t, "demo", "--keep")
	demo.Env, demo.Stderr = append(demo.Env, "TMPDIR="+temp, "PATH="), os.Stderr
	lines := bufio.NewScanner(testutil.Value(demo.StdoutPipe()))
	testutil.Must(t, demo.Start())
	var shown string
	for lines.Scan() && !strings.Contains(lines.Text(), "The config is") {
		shown += lines.Text() + "\n"
	}
	invitations := regexp.MustCompile(`(?m)^ +ssh -F .*`).FindAllString(shown, -1)
	if strings.Count(shown, " equal\n") != 6 || !strings.Contains(shown, "at attempt 2") || len(invitations) == 0 {
		t.Errorf("the demo showed:\n%s", shown)
	}
	t.Run("its ssh lines work as pasted", func(t *testing.T) {
		if _, err := exec.LookPath("ssh"); err != nil {
			t.Skip("OpenSSH's ssh is not installed")
		}
		for _, line := range invitations {
			if out, err := exec.Command("sh", "-c", line).CombinedOutput(); err != nil {
				t.Errorf("%s: %v: %s", line, err, out)
			}
		}
	})
	testutil.Must(t, errors.Join(demo.Process.Signal(os.Interrupt), demo.Wait()))
	if left := testutil.Value(os.ReadDir(temp)); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	for _, pid := range regexp.MustCompile(`pid (\d+)`).FindAllStringSubmatch(shown, -1) {
		if _, err := os.Stat("/proc/" + pid[1]); err == nil {
			t.Errorf("process %s lives on", pid[1])
		}
	}
	expect(t, gridmsd(t, "demo", "--dir", filepath.Dir(temp)), 2, "not empty")
}

func TestCheckLinesKnowsTheSitesOwnCommands(t *testing.T) {
	t.Parallel()
	s := newTrial(t)
	s.edit("#[dmf]", "[[alias]]\nname = 'getsum'\nrun = ['adler32']")
	with, without := s.tool("check-lines"), gridmsd(t, "check-lines")
	with.Stdin, without.Stdin = strings.NewReader("getsum a\n"), strings.NewReader("getsum a\n")
	expect(t, with, 0, "accepted")
	expect(t, without, 1, "line 1: getsum")
}

func TestAFirstMistakeSaysWhatToDo(t *testing.T) {
	t.Parallel()
	expect(t, gridmsd(t, "sevre"), 2, "see gridmsd --help")
	expect(t, gridmsd(t, "init"), 2, "see gridmsd init --help")
	expect(t, gridmsd(t, "check", "--config", filepath.Join(t.TempDir(), "none")), 2, "gridmsd init")
}
