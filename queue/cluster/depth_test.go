package cluster

import (
	"bytes"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

// A countedLog counts the entries that are read from it.
type countedLog struct {
	raft.LogStore
	reads int
}

func (c *countedLog) GetLog(index uint64, entry *raft.Log) error {
	c.reads++
	return c.LogStore.GetLog(index, entry)
}

func TestALargeEntryIsReadOnceAndItsDataIsNotKept(t *testing.T) {
	disk := &countedLog{LogStore: raft.NewInmemStore()}
	data := bytes.Repeat([]byte("x"), largeEntry)
	must(t, disk.StoreLog(&raft.Log{Index: 1, Term: 1, Data: data})) // before the start
	cache := newLogCache(disk)
	must(t, cache.StoreLog(&raft.Log{Index: 2, Term: 1, Data: data}))

	stubs := []*raft.Log{{}, {}}
	for range 3 {
		for i, stub := range stubs {
			must(t, cache.GetLog(uint64(i+1), stub))
			if stub.Data != nil || dataSize(stub) != largeEntry {
				t.Fatalf("entry %d came with %d bytes, and claims %d", stub.Index, len(stub.Data), dataSize(stub))
			}
		}
	}
	if disk.reads != 1 {
		t.Errorf("the disk was read %d times", disk.reads)
	}
	whole, err := cache.withData(stubs)
	must(t, err)
	if !bytes.Equal(whole[0].Data, data) || !bytes.Equal(whole[1].Data, data) {
		t.Error("the entries lack their data")
	}

	must(t, cache.DeleteRange(2, 2))
	says(t, cache.GetLog(2, new(raft.Log)), "not found")
	_, err = cache.withData(stubs)
	says(t, err, "not found")
	must(t, cache.StoreLog(&raft.Log{Index: 2, Term: 2, Data: data}))
	_, err = cache.withData(stubs)
	says(t, err, "replaced")
}

func TestLargeEntriesAreSentAndReplayedInBoundedBatches(t *testing.T) {
	s := newSite(t, 3).calm().start()
	leader, followers := s.roles()
	late := followers[0]
	late.stop()
	var items []string
	for i := range 10 {
		items = append(items, fmt.Sprintf("%-24d", i))
		_, err := leader.Propose(within(t, patience), append([]byte(items[i]), make([]byte, maxBatch/4)...))
		must(t, err)
	}
	late.start()
	s.equal(items...)

	late.stop()
	late.list = new(list) // so it applies its whole log again
	late.start()
	s.equal(items...)
	late.list.with(func() {
		if late.list.largestBatch > maxBatch {
			t.Errorf("%d bytes were applied at once", late.list.largestBatch)
		}
	})
}

func TestTheLogLimitDoesNotGrowWithALargeQueue(t *testing.T) {
	cfg := Config{SnapshotEvery: DefaultSnapshotEvery}
	for snapshot, want := range map[uint64]uint64{0: 32 << 20, 100 << 20: 100 << 20, 5 << 30: 256 << 20} {
		if got := cfg.logLimit(snapshot); got != want {
			t.Errorf("after a snapshot of %d bytes the limit is %d, want %d", snapshot, got, want)
		}
	}
}

// stuckInRestore starts three DMs, of which followers[0] is held in restoring the leader's snapshot until release is called.
func stuckInRestore(t *testing.T) (s *site, leader *dm, followers []*dm, release func()) {
	const every = 10
	s = newSite(t, 3).calm().snapshotEvery(every).start()
	leader, followers = s.roles()
	late := followers[0]
	late.wipe()
	leader.compacted()
	eventually(t, "the leader needs no new snapshot", func() bool {
		if leader.raft.AppliedIndex()-leader.store.compactedIndex.Load() < every/2 {
			return true
		}
		leader.put("filler")
		time.Sleep(2 * pollInterval)
		return false
	})

	var restoring atomic.Bool
	held := make(chan struct{})
	release = sync.OnceFunc(func() { close(held) })
	t.Cleanup(release)
	late.at("snapshot.restore", func() error {
		restoring.Store(true)
		<-held
		return nil
	})
	late.start()
	eventually(t, "it restores the snapshot", restoring.Load)
	return s, leader, followers, release
}

func TestTheLogIsNotKeptWithoutLimitForADMThatIsStuck(t *testing.T) {
	_, leader, _, _ := stuckInRestore(t)
	end := leader.raft.LastIndex()
	eventually(t, "the log is compacted", func() bool {
		leader.replica.bytes.Store(maxKeptBytes)
		leader.put(numbered("filler", 3)...)
		first, _ := leader.store.FirstIndex()
		return first > end+1
	})
}

func TestOneSnapshotIsEnoughForADMThatIsSlowToRestoreIt(t *testing.T) {
	s, leader, followers, release := stuckInRestore(t)
	late := followers[0]
	late.replica.health.mu.Lock()
	late.replica.health.since = time.Now().Add(-2 * applyHangLimit)
	late.replica.health.mu.Unlock()
	late.troubled("still restoring")
	for range 3 { // the other follower shows how often the leader would have cut its log
		followers[1].compacted()
	}
	release()
	s.voting(3)
	s.equal()
	late.list.with(func() {
		if late.list.restores != 1 {
			t.Errorf("it restored %d snapshots", late.list.restores)
		}
	})
	leader.compacted()
}
