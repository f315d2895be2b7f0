// Package testdm runs one DM's real queue, mover and steward on a plain disk,
// inside the test's process, for tests of the doors.
package testdm

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gridms/dmf/hsm"
	"gridms/gateway/archive"
	"gridms/mover"
	"gridms/mover/disk"
	"gridms/mover/steward"
	"gridms/mover/tape"
	"gridms/queue"
	"gridms/queue/cluster"
	"gridms/queue/job"
	"gridms/queue/sched"
)

// Timeout is how long anything may take before a test gives up on it.
const Timeout = time.Minute

// A DM has the clients lofar and atlas, each with a directory of its name, and the
// viewer watch. It ends with the test.
type DM struct {
	Root    string
	Queue   *queue.Queue
	Archive *archive.Archive
	Lofar   *archive.Caller

	t    testing.TB
	hook atomic.Pointer[func(step string) error]
}

// Start returns a DM that takes jobs.
func Start(t testing.TB) *DM {
	t.Helper()
	dm := &DM{t: t, Root: t.TempDir()}
	log := slog.New(slog.DiscardHandler)
	policy, err := sched.NewPolicy(sched.DefaultConfig(), sched.Site{Nodes: map[string]sched.NodePolicy{"dm1": {}}})
	dm.Must(err)
	dm.Queue, err = queue.Open(queue.Config{
		Cluster:  cluster.Config{Name: "test", Node: "dm1", Dir: t.TempDir(), Log: log, Members: []cluster.Member{{Name: "dm1"}}},
		Settings: queue.Settings{Jobs: queue.DefaultJobs(), Policy: policy, Lease: queue.DefaultLease},
	})
	dm.Must(err)
	cfg := disk.DefaultConfig()
	cfg.Root = dm.Root
	shared := disk.New(cfg, func(step string) error {
		if hook := dm.hook.Load(); hook != nil {
			return (*hook)(step)
		}
		return nil
	})
	tapes := tape.New(tape.Config{Queue: dm.Queue, Disk: shared, HSM: hsm.PlainDisk(), Log: log})
	m := mover.New(mover.Config{Queue: dm.Queue, Disk: shared, Tape: tapes, StallTimeout: Timeout, SyncTimeout: Timeout, Log: log})
	chores := steward.New(steward.Config{Queue: dm.Queue, Mover: m, Disk: shared, Tape: tapes, Cluster: "test", Trash: cfg.Trash.D(), Log: log})
	var running sync.WaitGroup
	for _, run := range []func(context.Context){dm.Queue.Run, m.Run, chores.Run} {
		running.Go(func() { run(t.Context()) })
	}
	t.Cleanup(func() {
		running.Wait()
		dm.Must(dm.Queue.Close())
	})

	users := []archive.User{{Name: "watch", Role: archive.Viewer}}
	for _, name := range []string{"lofar", "atlas"} {
		users = append(users, archive.User{Name: name, Paths: []string{filepath.Join(dm.Root, name)}, FESPaths: []string{}})
		dm.Must(os.Mkdir(filepath.Join(dm.Root, name), 0o755))
	}
	dm.Archive, err = archive.New(archive.Config{Root: dm.Root, Users: users}, dm.Queue, shared, m)
	dm.Must(err)
	dm.Lofar = dm.Caller("lofar")
	dm.Until("the DM takes jobs", func() bool {
		status, err := dm.Queue.Status(t.Context())
		return err == nil && len(status.Nodes) == 1 && status.Nodes[0].Taking
	})
	return dm
}

// Caller logs a user in.
func (dm *DM) Caller(user string) *archive.Caller {
	c, err := dm.Archive.Caller(user, netip.MustParseAddr("127.0.0.1"))
	dm.Must(err)
	return c
}

// OnStep has hook called before each labelled step of the disk.
func (dm *DM) OnStep(hook func(step string) error) { dm.hook.Store(&hook) }

// Path returns the path of a name in lofar's directory.
func (dm *DM) Path(name string) string { return filepath.Join(dm.Root, "lofar", name) }

// Write makes a file, and its directories, behind the DM's back.
func (dm *DM) Write(name, content string) {
	dm.t.Helper()
	dm.Must(os.MkdirAll(filepath.Dir(dm.Path(name)), 0o755))
	dm.Must(os.WriteFile(dm.Path(name), []byte(content), 0o644))
}

// Absent is what Read returns for a name that nothing bears.
const Absent = "(no such file)"

// Read returns the content of a file.
func (dm *DM) Read(name string) string {
	dm.t.Helper()
	content, err := os.ReadFile(dm.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return Absent
	}
	dm.Must(err)
	return string(content)
}

// Want fails the test unless a file has this content.
func (dm *DM) Want(name, content string) {
	dm.t.Helper()
	if got := dm.Read(name); got != content {
		dm.t.Errorf("%s holds %.60q (%d bytes), want %.60q (%d bytes)", name, got, len(got), content, len(content))
	}
}

// Jobs returns all jobs, the oldest first.
func (dm *DM) Jobs() (jobs []job.Job) {
	for j, err := range dm.Queue.Jobs(job.Filter{}) {
		dm.Must(err)
		jobs = append(jobs, j)
	}
	return jobs
}

// Settle waits until every job has ended and no temporary file is left.
func (dm *DM) Settle() {
	dm.t.Helper()
	dm.Until("every job has ended", func() bool {
		return !slices.ContainsFunc(dm.Jobs(), func(j job.Job) bool { return j.State == job.Queued || j.State == job.Running })
	})
	dm.Until("no temporary file is left", func() bool {
		entries, err := os.ReadDir(dm.Path(""))
		dm.Must(err)
		return !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), job.HiddenPrefix) })
	})
}

// Until waits for a condition, and ends the test if it never holds.
func (dm *DM) Until(what string, holds func() bool) {
	dm.t.Helper()
	for end := time.Now().Add(Timeout); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(end) {
			dm.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Must ends the test on an error.
func (dm *DM) Must(err error) {
	dm.t.Helper()
	if err != nil {
		dm.t.Fatal(err)
	}
}
