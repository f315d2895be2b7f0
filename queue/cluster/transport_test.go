package cluster

import (
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"pgregory.net/rapid"
)

func TestAppendsAreCutWithoutGaps(t *testing.T) {
	data := make([]byte, maxBatch+1)
	rapid.Check(t, func(t *rapid.T) {
		prev, compactedIndex := rapid.Uint64Range(0, 20).Draw(t, "prev"), rapid.Uint64Range(0, 30).Draw(t, "floor")
		req := raft.AppendEntriesRequest{PrevLogEntry: prev, LeaderCommitIndex: 100}
		for i, size := range rapid.SliceOfN(rapid.IntRange(0, len(data)), 1, 10).Draw(t, "sizes") {
			req.Entries = append(req.Entries, &raft.Log{Index: prev + 1 + uint64(i), Data: data[:size]})
		}
		trimRequest(&req)
		size := 0
		for _, e := range req.Entries {
			size += len(e.Data)
		}
		if n := len(req.Entries); n == 0 || n > 1 && size > maxBatch || req.LeaderCommitIndex != prev+uint64(n) {
			t.Fatalf("%d entries of %d bytes commit up to %d", n, size, req.LeaderCommitIndex)
		}

		want := slices.DeleteFunc(slices.Clone(req.Entries), func(e *raft.Log) bool { return e.Index <= compactedIndex })
		skipCompacted(&req, compactedIndex)
		if !slices.Equal(req.Entries, want) || (req.PrevLogEntry == 0) != (prev <= compactedIndex) {
			t.Fatalf("%d entries are left after %d, want %d", len(req.Entries), req.PrevLogEntry, len(want))
		}
	})
}

// The old leader's log runs past the new leader's snapshot, with entries that
// were never committed.
func TestSnapshotOverAStaleTail(t *testing.T) {
	s := newSite(t, 3).proxy().start()
	old := s.leader()
	eventually(t, "a cut-off leader has a long tail", func() bool {
		old.cut.Store(false)
		old = s.leader()
		old.cut.Store(true)
		end := old.raft.LastIndex() + 100
		var last raft.Future
		for range 100 {
			last = old.raft.Apply([]byte("stale"), 0)
		}
		return last.Error() != nil && old.raft.LastIndex() >= end
	})
	leader := s.leader()
	items := leader.put(numbered("a", 10)...)
	for _, d := range s.live() {
		s.equal()
		d.reconfigureRaft(func(conf *raft.ReloadableConfig) { conf.TrailingLogs = 1 })
		must(t, d.raft.Snapshot().Error())
	}
	items = append(items, leader.put("b")...)
	old.cut.Store(false)
	s.equal(items...)
	if old.list.has("stale") {
		t.Error("an entry that was never committed was applied")
	}
}

func TestSnapshotThatAFollowerHasPassedKeepsItsNewerMembers(t *testing.T) {
	s := newSite(t, 2).calm().start()
	leader, followers := s.roles()
	follower := followers[0]
	leader.put("a")
	must(t, leader.raft.Snapshot().Error())
	snap, err := leader.store.snapshots.newest()
	must(t, err)
	must(t, follower.Add(within(t, patience), Member{"dm3", "127.0.0.1:0"}))
	eventually(t, "the follower knows of dm3", func() bool { return len(follower.Members()) == 3 })

	_, data, err := leader.store.snapshots.Open(snap.ID)
	must(t, err)
	defer data.Close()
	var resp raft.InstallSnapshotResponse
	must(t, leader.trans.InstallSnapshot(follower.store.id, "", &raft.InstallSnapshotRequest{
		RPCHeader:       raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(leader.store.id), Addr: []byte(leader.store.id)},
		SnapshotVersion: snap.Version, Term: leader.raft.CurrentTerm(), LastLogIndex: snap.Index, LastLogTerm: snap.Term,
		Size: snap.Size, Configuration: raft.EncodeConfiguration(snap.Configuration), ConfigurationIndex: snap.ConfigurationIndex,
	}, &resp, data))
	if members := follower.Members(); !resp.Success || len(members) != 3 {
		t.Errorf("success is %v, and the follower's members are %v", resp.Success, members)
	}
}

func TestSnapshotThatWasOvertakenIsNotTakenForTheNewest(t *testing.T) {
	d := newSite(t, 1).start().dms[0]
	begin := func(index uint64) raft.SnapshotSink {
		sink, err := d.store.snapshots.Create(raft.SnapshotVersionMax, index, 1, d.store.soleMember(d.cfg), 1, d.trans)
		must(t, err)
		return sink
	}
	own, leaders := begin(50), begin(100)
	must(t, leaders.Close())
	says(t, own.Close(), "a newer snapshot")
}

func TestEntriesBelowTheLeadersSnapshotAreDroppedOnceThereIsRoom(t *testing.T) {
	d := newSite(t, 1).start().dms[0]
	d.put("a", "b")
	var writes atomic.Int32
	d.at("log.write", func() error {
		if writes.Add(1) == 1 {
			return syscall.ENOSPC
		}
		return nil
	})
	must(t, d.store.installed(2))
	if first, err := d.store.FirstIndex(); first != 3 || writes.Load() < 2 {
		t.Errorf("after %d writes the log begins at %d: %v", writes.Load(), first, err)
	}
}

func defaults(b *testing.B, n int) *site {
	s := newSite(b, n)
	for _, d := range s.dms {
		d.cfg.ElectionTimeout = 0
	}
	return s.start()
}

// BenchmarkPropose compares a follower's forwarded proposals with the leader's own.
func BenchmarkPropose(b *testing.B) {
	for _, tc := range []struct {
		name    string
		forward bool
		callers int
	}{{"leader/1", false, 1}, {"follower/1", true, 1}, {"leader/512", false, 512}, {"follower/512", true, 512}} {
		b.Run(tc.name, func(b *testing.B) {
			d, followers := defaults(b, 3).roles()
			if tc.forward {
				d = followers[0]
			}
			var done atomic.Int64
			var callers sync.WaitGroup
			b.ResetTimer()
			for range tc.callers {
				callers.Go(func() {
					for done.Add(1) <= int64(b.N) {
						if _, err := d.Propose(b.Context(), make([]byte, 400)); err != nil {
							b.Error(err)
						}
					}
				})
			}
			callers.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "commits/s")
		})
	}
}

// BenchmarkFailover times the first write after the leader of four has stopped.
func BenchmarkFailover(b *testing.B) {
	s := defaults(b, 4)
	var worst time.Duration
	for b.Loop() {
		began := time.Now()
		leader, followers := s.roles()
		leader.stop()
		followers[0].put("a")
		worst = max(worst, time.Since(began))
		b.StopTimer()
		leader.start()
		s.equal()
		b.StartTimer()
	}
	b.ReportMetric(worst.Seconds(), "worst-s")
}
