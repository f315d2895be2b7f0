// Package testdm runs one DM's real queue, mover and steward inside the test's
// process, for tests of the doors.
package testdm

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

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
	"gridms/test/testutil"
)

// A DM has the clients lofar and atlas, each with a directory of its name, the
// viewer watch and the admin ops. It ends with the test.
type DM struct {
	Root    string
	Queue   *queue.Queue
	Disk    *disk.Disk
	Archive *archive.Archive
	Lofar   *archive.Caller

	t      testing.TB
	rights archive.Config
	hook   atomic.Pointer[func(step string) error]
}

// Options say how a DM differs from a lone one on a plain disk, with default settings.
type Options struct {
	HSM        *hsm.Client
	Schedule   func(*sched.Config) // changes the defaults
	Classes    []string            // of jobs, beside the default one
	AbsentPeer bool                // a second DM never starts, so there is no quorum
}

var log = slog.New(slog.DiscardHandler)

// Start returns a DM with no options.
func Start(t testing.TB) *DM {
	t.Helper()
	return StartWith(t, Options{})
}

// StartWith returns a DM that takes jobs, unless it has no quorum.
func StartWith(t testing.TB, o Options) *DM {
	t.Helper()
	dm := &DM{t: t, Root: t.TempDir(), Queue: openQueue(t, o)}
	cfg := disk.DefaultConfig()
	cfg.Root = dm.Root
	dm.Disk = disk.New(cfg, dm.step)
	if o.HSM == nil {
		o.HSM = hsm.PlainDisk()
	}
	tapes := tape.New(tape.Config{Queue: dm.Queue, Disk: dm.Disk, HSM: o.HSM, Log: log})
	m := mover.New(mover.Config{Queue: dm.Queue, Disk: dm.Disk, Tape: tapes, StallTimeout: testutil.Timeout, SyncTimeout: testutil.Timeout, Log: log})
	chores := steward.New(steward.Config{Queue: dm.Queue, Mover: m, Disk: dm.Disk, Tape: tapes, Cluster: "test", Trash: cfg.Trash.D(), Log: log})
	var running sync.WaitGroup
	for _, run := range []func(context.Context){dm.Queue.Run, m.Run, chores.Run} {
		running.Go(func() { run(t.Context()) })
	}
	t.Cleanup(func() {
		running.Wait()
		testutil.Must(t, dm.Queue.Close())
	})

	users := []archive.User{{Name: "watch", Role: archive.Viewer}, {Name: "ops", Role: archive.Admin}}
	for _, name := range []string{"lofar", "atlas"} {
		users = append(users, archive.User{Name: name, Paths: []string{filepath.Join(dm.Root, name)}, FESPaths: []string{}})
		testutil.Must(t, os.Mkdir(filepath.Join(dm.Root, name), 0o755))
	}
	dm.rights = archive.Config{Root: dm.Root, Users: users, Classes: o.Classes}
	dm.Archive = testutil.Value(archive.New(dm.rights, dm.Queue, dm.Disk, m))
	dm.Lofar = dm.Caller("lofar")
	if !o.AbsentPeer {
		testutil.Until(t, "the DM takes jobs", func() bool {
			status, err := dm.Queue.Status(t.Context())
			return err == nil && len(status.Nodes) == 1 && status.Nodes[0].Taking
		})
	}
	return dm
}

func openQueue(t testing.TB, o Options) *queue.Queue {
	membership := cluster.Config{Name: "test", Node: "dm1", Dir: t.TempDir(), Log: log, Members: []cluster.Member{{Name: "dm1"}}}
	if o.AbsentPeer {
		silent := testutil.Value(net.Listen("tcp", "127.0.0.1:0"))
		t.Cleanup(func() { silent.Close() })
		membership.Secret = []byte(strings.Repeat("s", 32))
		membership.Members = []cluster.Member{{Name: "dm1", Address: "127.0.0.1:0"}, {Name: "dm2", Address: silent.Addr().String()}}
	}
	schedule := sched.DefaultConfig()
	if o.Schedule != nil {
		o.Schedule(&schedule)
	}
	classes := map[string]sched.ClassPolicy{}
	for _, name := range o.Classes {
		classes[name] = sched.ClassPolicy{}
	}
	policy := testutil.Value(sched.NewPolicy(schedule, sched.Site{Nodes: map[string]sched.NodePolicy{"dm1": {}}, Classes: classes}))
	return testutil.Value(queue.Open(queue.Config{
		Cluster: membership, Version: "test",
		Settings: queue.Settings{Jobs: queue.DefaultJobs(), Policy: policy, Lease: queue.DefaultLease},
	}))
}

// ChangeRights reloads the users, groups and FES nodes after a change.
func (dm *DM) ChangeRights(change func(*archive.Config)) {
	dm.t.Helper()
	change(&dm.rights)
	testutil.Must(dm.t, dm.Archive.Reload(dm.rights))
	settings := dm.Queue.Settings()
	settings.Groups = dm.rights.OwningGroups()
	dm.Queue.Reload(settings)
}

// Caller logs a user in.
func (dm *DM) Caller(user string) *archive.Caller {
	return testutil.Value(dm.Archive.Caller(user, netip.MustParseAddr("127.0.0.1")))
}

// OnStep has hook called before each labelled step of the disk.
func (dm *DM) OnStep(hook func(step string) error) { dm.hook.Store(&hook) }

func (dm *DM) step(name string) error {
	if hook := dm.hook.Load(); hook != nil {
		return (*hook)(name)
	}
	return nil
}

// Path returns the path of a name in lofar's directory.
func (dm *DM) Path(name string) string { return filepath.Join(dm.Root, "lofar", name) }

// Write makes a file, and its directories, behind the DM's back. It returns the path.
func (dm *DM) Write(name, content string) string {
	dm.t.Helper()
	testutil.Must(dm.t, os.MkdirAll(filepath.Dir(dm.Path(name)), 0o755))
	testutil.Must(dm.t, os.WriteFile(dm.Path(name), []byte(content), 0o644))
	return dm.Path(name)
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
	testutil.Must(dm.t, err)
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
		testutil.Must(dm.t, err)
		jobs = append(jobs, j)
	}
	return jobs
}

// Settle waits until every job has ended and no temporary file is left.
func (dm *DM) Settle() {
	dm.t.Helper()
	testutil.Until(dm.t, "every job has ended", func() bool {
		return !slices.ContainsFunc(dm.Jobs(), func(j job.Job) bool { return j.State == job.Queued || j.State == job.Running })
	})
	testutil.Until(dm.t, "no temporary file is left", func() bool {
		entries, err := os.ReadDir(dm.Path(""))
		testutil.Must(dm.t, err)
		return !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), job.HiddenPrefix) })
	})
}
