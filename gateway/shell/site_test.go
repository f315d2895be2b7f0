package shell

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"gridms/dmf"
	"gridms/dmf/dmsim"
	"gridms/dmf/hsm"
	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/gateway/command"
	"gridms/mover"
	"gridms/mover/disk"
	"gridms/mover/steward"
	"gridms/mover/tape"
	"gridms/queue"
	"gridms/queue/cluster"
	"gridms/queue/job"
	"gridms/queue/sched"
)

const (
	deadline = time.Minute
	poll     = 100 * time.Millisecond
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "dmsim" {
		os.Exit(dmsim.Main(os.Args[2:], os.Stdin, os.Stdout, os.Stderr))
	}
	os.Setenv("GORACE", "atexit_sleep_ms=0") // or each run of the stand-in takes a second
	os.Exit(m.Run())
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A site is one DM's real queue, mover and steward. It has the clients lofar
// and atlas, each with a directory of its name, the admin ops and the viewer watch.
type site struct {
	t       testing.TB
	root    string
	cfg     Config
	tape    *dmsim.Sim // nil on a plain disk
	queue   *queue.Queue
	disk    *disk.Disk
	archive *archive.Archive
}

const plainDisk, withTape = false, true

func newSite(t *testing.T, taped bool) *site {
	t.Parallel()
	return startSite(t, taped)
}

func startSite(t testing.TB, taped bool) *site {
	s, log := &site{t: t, root: t.TempDir()}, slog.New(slog.DiscardHandler)
	policy := must(sched.NewPolicy(sched.DefaultConfig(), sched.Site{Nodes: map[string]sched.NodePolicy{"dm1": {}}}))
	s.queue = must(queue.Open(queue.Config{
		Cluster:  cluster.Config{Name: "test", Node: "dm1", Dir: t.TempDir(), Log: log, Members: []cluster.Member{{Name: "dm1"}}},
		Settings: queue.Settings{Jobs: queue.DefaultJobs(), Policy: policy, Lease: queue.DefaultLease},
	}))
	client := hsm.PlainDisk()
	if taped {
		s.tape = must(dmsim.Open(t.TempDir()))
		timing := s.tape.Config(must(os.Executable()), "dmsim")
		timing.Poll, timing.Timeout = etc.Duration(poll), etc.Duration(deadline)
		client = dmf.New(timing, log)
	}
	cfg := disk.DefaultConfig()
	cfg.Root = s.root
	s.disk = disk.New(cfg, nil)
	tapes := tape.New(tape.Config{Queue: s.queue, Disk: s.disk, HSM: client, Log: log})
	m := mover.New(mover.Config{Queue: s.queue, Disk: s.disk, Tape: tapes, StallTimeout: deadline, SyncTimeout: deadline, Log: log})
	chores := steward.New(steward.Config{Queue: s.queue, Mover: m, Disk: s.disk, Tape: tapes, Cluster: "test", Trash: cfg.Trash.D(), Log: log})
	var running sync.WaitGroup
	for _, run := range []func(context.Context){s.queue.Run, m.Run, chores.Run} {
		running.Go(func() { run(t.Context()) })
	}
	t.Cleanup(func() {
		running.Wait()
		s.queue.Close()
	})

	users := []archive.User{{Name: "watch", Role: archive.Viewer}, {Name: "ops", Role: archive.Admin}}
	for _, name := range []string{"lofar", "atlas"} {
		users = append(users, archive.User{Name: name, Paths: []string{filepath.Join(s.root, name)}, FESPaths: []string{}})
		check(os.Mkdir(filepath.Join(s.root, name), 0o755))
	}
	s.archive = must(archive.New(archive.Config{Root: s.root, Users: users}, s.queue, s.disk, m))
	s.until("the DM takes jobs", func() bool {
		status, err := s.queue.Status(t.Context())
		return err == nil && len(status.Nodes) == 1 && status.Nodes[0].Taking
	})
	return s
}

func (s *site) until(what string, holds func() bool) {
	s.t.Helper()
	for end := time.Now().Add(deadline); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			s.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// path returns the path of a name in lofar's directory.
func (s *site) path(name string) string { return filepath.Join(s.root, "lofar", name) }

func (s *site) write(name, content string) string {
	check(os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	check(os.WriteFile(s.path(name), []byte(content), 0o644))
	return s.path(name)
}

func (s *site) caller(user string) *archive.Caller {
	return must(s.archive.Caller(user, netip.MustParseAddr("127.0.0.1")))
}

func (s *site) state(name string) hsm.State { return must(s.tape.State(s.t.Context(), s.path(name))) }

func (s *site) jobs(kind job.Kind) (jobs []job.Job) {
	for j, err := range s.queue.Jobs(job.Filter{Kinds: []job.Kind{kind}}) {
		jobs = append(jobs, must(j, err))
	}
	return jobs
}

// snapshot describes all below dir but GridMS's own files.
func snapshot(dir string) string {
	var text strings.Builder
	check(filepath.WalkDir(dir, func(p string, e fs.DirEntry, err error) error {
		if check(err); e.Name() == job.HiddenPrefix {
			return fs.SkipDir
		}
		content, _ := os.ReadFile(p)
		fmt.Fprintf(&text, "%q %v %.20q\n", p[len(dir):], must(e.Info()).Mode(), content)
		return nil
	}))
	return text.String()
}

type result struct {
	t              testing.TB
	line           string
	exit           int
	stdout, stderr string
}

func (s *site) feed(user, line string, stdin io.Reader) result {
	ctx, cancel := context.WithTimeout(s.t.Context(), deadline)
	defer cancel()
	var stdout, stderr strings.Builder
	exit := Run(ctx, s.cfg, s.caller(user), line, command.IO{Stdin: stdin, Stdout: &stdout, Stderr: &stderr})
	return result{s.t, line, exit, stdout.String(), stderr.String()}
}

func (s *site) as(user, line string) result { return s.feed(user, line, nil) }
func (s *site) run(line string) result      { return s.as("lofar", line) }

func (s *site) start(line string) <-chan result {
	done := make(chan result, 1)
	go func() { done <- s.run(line) }()
	return done
}

func (r result) String() string {
	return fmt.Sprintf("%.200q: exit %d\nstdout: %.1500q\nstderr: %.500q", r.line, r.exit, r.stdout, r.stderr)
}

// want checks the exit status and all of stdout.
func (r result) want(exit int, stdout string) result {
	r.t.Helper()
	if r.exit != exit || r.stdout != stdout {
		r.t.Errorf("want exit %d and %.1500q from %v", exit, stdout, r)
	}
	return r
}

func (r result) saying(text string) result {
	r.t.Helper()
	if !strings.Contains(r.stderr, text) {
		r.t.Errorf("want %q on stderr from %v", text, r)
	}
	return r
}
