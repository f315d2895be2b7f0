package command

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"gridms/dmf/hsm"
	"gridms/gateway/archive"
	"gridms/gateway/client"
	"gridms/mover"
	"gridms/mover/disk"
	"gridms/mover/fes"
	"gridms/mover/steward"
	"gridms/mover/tape"
	"gridms/queue"
	"gridms/queue/cluster"
	"gridms/queue/job"
	"gridms/queue/sched"
)

const deadline = time.Minute

var loopback = netip.MustParseAddr("127.0.0.1")

// A site is one DM's real queue, mover and steward on a plain disk. Its FES node
// exists only in the rules, so stores and restores are submitted with --hold.
type site struct {
	t       *testing.T
	config  archive.Config
	queue   *queue.Queue
	archive *archive.Archive
}

type options struct {
	schedule   sched.Config
	absentPeer bool // there is a second DM that never starts, and so no quorum
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newSite(t *testing.T, changes ...func(*options)) *site {
	t.Parallel()
	o := options{schedule: sched.DefaultConfig()}
	for _, change := range changes {
		change(&o)
	}
	log := slog.New(slog.DiscardHandler)
	membership := cluster.Config{
		Name: "test", Node: "dm1", Dir: t.TempDir(), Log: log,
		Members: []cluster.Member{{Name: "dm1"}},
	}
	if o.absentPeer {
		silent := must(net.Listen("tcp", "127.0.0.1:0"))
		t.Cleanup(func() { silent.Close() })
		membership.Secret = []byte(strings.Repeat("s", 32))
		membership.Members = []cluster.Member{{Name: "dm1", Address: "127.0.0.1:0"}, {Name: "dm2", Address: silent.Addr().String()}}
	}
	policy := must(sched.NewPolicy(o.schedule, sched.Site{
		Nodes:   map[string]sched.NodePolicy{"dm1": {}},
		Classes: map[string]sched.ClassPolicy{"bulk": {}},
	}))
	s := &site{t: t, config: archive.Config{Root: t.TempDir()}}
	s.queue = must(queue.Open(queue.Config{
		Cluster: membership, Version: "test",
		Settings: queue.Settings{Jobs: queue.DefaultJobs(), Policy: policy, Lease: queue.DefaultLease},
	}))
	diskConfig := disk.DefaultConfig()
	diskConfig.Root = s.config.Root
	shared := disk.New(diskConfig, nil)
	tapes := tape.New(tape.Config{Queue: s.queue, Disk: shared, HSM: hsm.PlainDisk(), Log: log})
	m := mover.New(mover.Config{Queue: s.queue, Disk: shared, Tape: tapes, StallTimeout: deadline, SyncTimeout: deadline, Log: log})
	chores := steward.New(steward.Config{Queue: s.queue, Mover: m, Disk: shared, Tape: tapes, Cluster: "test", Trash: diskConfig.Trash.D(), Log: log})
	var running sync.WaitGroup
	for _, run := range []func(context.Context){s.queue.Run, m.Run, chores.Run} {
		running.Go(func() { run(t.Context()) })
	}
	t.Cleanup(func() {
		running.Wait()
		s.queue.Close()
	})

	s.config.Classes = []string{"bulk"}
	s.config.FES = []fes.Node{{Name: "pool01", Address: "127.0.0.1:22", Paths: []string{"/pool"}}}
	s.config.Users = []archive.User{
		{Name: "lofar", Groups: []string{"lofar", "ops"}, Paths: []string{s.path("lofar")}, FESPaths: []string{"/pool"}},
		{Name: "atlas", Paths: []string{s.path("atlas")}, FESPaths: []string{"/pool"}},
		{Name: "viewer", Role: archive.Viewer},
		{Name: "admin", Role: archive.Admin},
	}
	s.archive = must(archive.New(s.config, s.queue, shared, m))
	if !o.absentPeer {
		until(t, func() bool { n := must(s.queue.Status(t.Context())).Nodes; return len(n) == 1 && n[0].Taking })
	}
	return s
}

func (s *site) reload(change func(*archive.Config)) {
	change(&s.config)
	if err := s.archive.Reload(s.config); err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) path(name string) string { return filepath.Join(s.config.Root, name) }

func (s *site) write(name, data string) string {
	os.MkdirAll(filepath.Dir(s.path(name)), 0o755)
	if err := os.WriteFile(s.path(name), []byte(data), 0o644); err != nil {
		s.t.Fatal(err)
	}
	return s.path(name)
}

// A call is who runs a command, and how. Only the user is needed.
type call struct {
	user, token string
	ctx         context.Context
	stdin       io.Reader
	stdout      io.Writer
	terminal    io.Writer // takes stderr
}

func (s *site) call(c call, args ...string) result {
	ctx, cancel := context.WithTimeout(cmp.Or(c.ctx, s.t.Context()), deadline)
	defer cancel()
	var stdout, stderr strings.Builder
	exit := Run(ctx, must(s.archive.Caller(c.user, loopback)), args, IO{
		Stdin: c.stdin, Stdout: cmp.Or[io.Writer](c.stdout, &stdout), Stderr: cmp.Or[io.Writer](c.terminal, &stderr), Terminal: c.terminal != nil,
	}, c.token)
	return result{s.t, args, exit, stdout.String(), stderr.String()}
}

func (s *site) start(c call, args ...string) <-chan result {
	done := make(chan result, 1)
	go func() { done <- s.call(c, args...) }()
	return done
}

func (s *site) run(user string, args ...string) result { return s.call(call{user: user}, args...) }

func (s *site) pipe(stdin string, args ...string) result {
	return s.call(call{user: "lofar", stdin: strings.NewReader(stdin)}, args...)
}

// held submits a job that does not start, and returns its id.
func (s *site) held(user, command string, args ...string) string {
	s.t.Helper()
	return strings.TrimSpace(s.run(user, append([]string{command, "--hold", "--no-wait"}, args...)...).want(0).stdout)
}

func (s *site) jobs() []client.Job {
	return s.run("viewer", "jobs", "--json", "--limit", "0").want(0).jobs()
}

func (s *site) row(id string) job.Job { return must(s.queue.Job(job.ID(must(strconv.Atoi(id))))) }

type result struct {
	t              *testing.T
	args           []string
	exit           int
	stdout, stderr string
}

func (r result) String() string {
	return fmt.Sprintf("%q: exit %d\nstdout: %.2000s\nstderr: %.2000s", r.args, r.exit, r.stdout, r.stderr)
}

// want checks the exit code, and that the output holds each text.
func (r result) want(exit int, texts ...string) result {
	r.t.Helper()
	if r.exit != exit {
		r.t.Errorf("want exit %d from %v", exit, r)
	}
	for _, text := range texts {
		if !strings.Contains(r.stdout+r.stderr, text) {
			r.t.Errorf("want %q from %v", text, r)
		}
	}
	return r
}

func (r result) wantWidth() result {
	r.t.Helper()
	for line := range strings.SplitSeq(r.stdout, "\n") {
		if utf8.RuneCountInString(line) > screenWidth {
			r.t.Errorf("%q is too wide: %s", r.args, line)
		}
	}
	return r
}

func (r result) jobs() []client.Job { return decode[client.Job](r) }

func (r result) job() client.Job {
	r.t.Helper()
	jobs := r.jobs()
	if len(jobs) != 1 {
		r.t.Fatalf("want one job from %v", r)
	}
	return jobs[0]
}

func decode[T any](r result) (all []T) {
	r.t.Helper()
	for line := range strings.Lines(r.stdout) {
		var v T
		if err := json.Unmarshal([]byte(line), &v); err != nil {
			r.t.Fatalf("%v in %v", err, r)
		}
		all = append(all, v)
	}
	return all
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func until(t *testing.T, ok func() bool) {
	t.Helper()
	for end := time.Now().Add(deadline); !ok(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("waited in vain")
		}
	}
}
