package cluster

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sys/unix"

	"gridms/queue/job"
)

func TestOneDMNeedsNoSecretNoPortAndNoTimeout(t *testing.T) {
	d := newSite(t, 1).dms[0]
	d.cfg.Secret, d.cfg.ElectionTimeout = nil, time.Hour
	d.start()
	d.put("a")
	if conn, err := net.Dial("tcp", d.address()); err == nil {
		conn.Close()
		t.Error("it listens for peers")
	}
	says(t, d.Add(within(t, patience), Member{"dm2", freeAddress(t)}), "peer address and the cluster secret")
	says(t, d.Remove(within(t, patience), "dm1"), "last DM with a vote")
	says(t, d.HandOver(within(t, patience), ""), "no other DM")
	if _, err := d.Propose(t.Context(), make([]byte, maxEntry+1)); !errors.Is(err, job.ErrUsage) {
		t.Errorf("an oversized entry gave %v", err)
	}
	d.stop()

	d.start()
	reply, err := d.ProposeAsLeader(within(t, patience), nil)
	for errors.Is(err, errNotLeader) {
		must(t, d.Sync(within(t, patience)))
		reply, err = d.ProposeAsLeader(within(t, patience), nil)
	}
	if err != nil || string(reply) != "2" {
		t.Errorf("the second entry gave %q, %v", reply, err)
	}
	must(t, d.Close())
	if _, err := d.Propose(t.Context(), nil); !errors.Is(err, errClosed) {
		t.Errorf("after Close, Propose gave %v", err)
	}
	if logs := d.logs.String(); strings.Contains(logs, "WARN") || strings.Contains(logs, "ERROR") {
		t.Error("an ordinary life was noisy")
	}
}

func TestBadConfigIsRefused(t *testing.T) {
	good := newSite(t, 2).dms[0].cfg
	for words, spoil := range map[string]func(*Config){
		"needs 32 or more":  func(c *Config) { c.Secret = []byte("short") },
		"needs a secret":    func(c *Config) { c.Secret = nil },
		"not among":         func(c *Config) { c.Node = "dm9" },
		"cannot name a DM":  func(c *Config) { c.Members[1].Name = "a/b" },
		"listed twice":      func(c *Config) { c.Members[1].Name = "dm1" },
		"same peer address": func(c *Config) { c.Members[1].Address = c.Members[0].Address },
		"host:port":         func(c *Config) { c.Members[1].Address = "" },
		"needs a name":      func(c *Config) { c.Name = "" },
		"election timeout":  func(c *Config) { c.ElectionTimeout = time.Millisecond },
	} {
		cfg := good
		cfg.Members = slices.Clone(good.Members)
		spoil(&cfg)
		_, err := Open(cfg, new(list))
		says(t, err, words)
	}
}

func TestStateDirectoryIsGuarded(t *testing.T) {
	d := newSite(t, 1).snapshotEvery(4).start().dms[0]
	d.compacted()
	refused := func(words string, change func(*Config)) {
		t.Helper()
		cfg := d.cfg
		cfg.Members = nil
		change(&cfg)
		_, err := Open(cfg, new(list))
		says(t, err, words)
	}
	same := func(*Config) {}
	refused("in use by another gridmsd", same)
	says(t, Recover(d.cfg, new(list), nil, nil), "in use by another gridmsd")
	must(t, CheckStateDir(d.cfg))
	must(t, CheckStateDir(Config{Dir: filepath.Join(d.cfg.Dir, "not", "there")}))
	d.stop()
	refused(`belongs to cluster "test"`, func(c *Config) { c.Name = "other" })
	refused(`belongs to DM "dm1"`, func(c *Config) { c.Node = "dm2" })
	says(t, checkLocal(d.cfg.Dir, unix.NFS_SUPER_MAGIC), "is on NFS")

	states, _ := filepath.Glob(filepath.Join(d.cfg.Dir, snapshotsDir, "*", "state.bin"))
	must(t, os.WriteFile(states[0], []byte("rotten"), 0o600))
	refused("is damaged (snapshot", same)
	must(t, os.WriteFile(filepath.Join(d.cfg.Dir, logFile), make([]byte, 64<<10), 0o600))
	refused("is damaged (raft.bolt", same)
	must(t, os.Remove(filepath.Join(d.cfg.Dir, logFile)))
	refused("raft.bolt was lost", same)
	must(t, os.WriteFile(filepath.Join(d.cfg.Dir, labelFile), []byte(`{"format":2}`), 0o600))
	refused("has format 2", same)
}

func TestMachineIsBroughtInLineWithTheLog(t *testing.T) {
	s := newSite(t, 1).snapshotEvery(10).start()
	d := s.dms[0]
	d.put("early")
	stale := d.list.copy()
	d.compacted()
	d.put("late")
	want := d.list.copy()

	for _, tc := range []struct {
		name             string
		state            listState
		restores, resets int
	}{
		{"current", want, 0, 0},
		{"missing", listState{}, 1, 0},
		{"stale", stale, 1, 0},
		{"ahead", listState{want.Applied + 1000, []string{"foreign"}}, 1, 1},
	} {
		d.stop()
		d.list = &list{state: tc.state}
		d.start()
		must(t, d.Sync(within(t, patience)))
		if got := d.list.copy(); !slices.Equal(got.Items, want.Items) || d.Index() != want.Applied {
			t.Errorf("%s: got %v, want %v", tc.name, got, want)
		}
		if d.list.restores != tc.restores || d.list.resets != tc.resets {
			t.Errorf("%s: %d restores and %d resets", tc.name, d.list.restores, d.list.resets)
		}
	}

	d.stop()
	must(t, os.RemoveAll(d.cfg.Dir))
	d.start()
	if got := d.list.copy(); got.Applied != 0 {
		t.Errorf("beside an empty log, the machine kept %v", got)
	}
}

func TestSnapshotThatEndsInABarrierIsNotRestoredAgain(t *testing.T) {
	d := newSite(t, 1).start().dms[0]
	d.put("a")
	must(t, d.raft.Barrier(0).Error())
	must(t, d.raft.Snapshot().Error())
	d.stop()
	d.start()
	must(t, d.Sync(within(t, patience)))
	if d.list.restores != 0 {
		t.Error("a machine that held every command was restored")
	}
}

func TestWritesGoOnWhileASnapshotIsRead(t *testing.T) {
	d := newSite(t, 1).snapshotEvery(5).dms[0]
	d.list.gate = make(chan struct{})
	d.start()
	d.put(numbered("a", 10)...)
	eventually(t, "a snapshot is being written", func() bool {
		begun, _ := filepath.Glob(filepath.Join(d.cfg.Dir, snapshotsDir, "*.tmp"))
		return len(begun) > 0
	})
	d.put(numbered("b", 10)...)
	close(d.list.gate)
	d.compacted()
}

func TestCloseWaitsForTheMachine(t *testing.T) {
	d := newSite(t, 1).snapshotEvery(5).dms[0]
	var busy atomic.Bool
	d.at("snapshot.persist", func() error {
		busy.Store(true)
		<-d.ctx.Done()
		time.Sleep(testTimeout)
		busy.Store(false)
		return nil
	})
	d.start()
	d.put(numbered("a", 10)...)
	eventually(t, "a snapshot is being written", busy.Load)
	d.Cluster.stop(errClosed) // as when it is replaced by a recovered cluster
	eventually(t, "Raft is told to stop", func() bool { return d.raft.State() == raft.Shutdown })
	if must(t, d.Close()); busy.Load() {
		t.Error("Close returned while the snapshot was being written")
	}
}

func TestLargeEntriesKeepTheLogFileBounded(t *testing.T) {
	const every, entries = 1000, 60 // so only their bytes can call for a snapshot
	d := newSite(t, 1).snapshotEvery(every).start().dms[0]
	entry := make([]byte, 200<<10)
	for range entries {
		_, err := d.Propose(within(t, patience), entry)
		must(t, err)
		eventually(t, "compaction keeps up", func() bool { return d.replica.bytes.Load() < every<<10 })
	}
	info, err := os.Stat(filepath.Join(d.cfg.Dir, logFile))
	must(t, err)
	if info.Size() > int64(entries*len(entry)/2) {
		t.Errorf("the log file has grown to %d KiB", info.Size()>>10)
	}
}
