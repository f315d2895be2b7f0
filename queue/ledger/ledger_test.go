package ledger

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gridms/queue/job"
)

func TestASnapshotIsFrozenAndRestoresWhole(t *testing.T) {
	b := newBench(t)
	id := b.submit(store("/a", 5))
	b.complete(id)
	want, index := b.dump(), b.Applied()
	s, err := b.Snapshot()
	b.must(err)
	b.submit(store("/later", 5))
	data, err := io.ReadAll(s)
	b.must(err)
	b.must(s.Close())

	other := newBench(t)
	other.submit(remove("/other"))
	w := other.Watch([]job.ID{id})
	before := other.dump()
	if err := other.Restore(bytes.NewReader(data[:len(data)/2])); err == nil || other.dump() != before {
		t.Fatalf("half a snapshot gave %v, or changed the ledger", err)
	}
	b.must(other.Restore(bytes.NewReader(data)))
	if got := other.dump(); got != want || other.Applied() != index {
		t.Fatalf("restored to index %d:\n%s\nwant %d:\n%s", other.Applied(), got, index, want)
	}
	if news := w.News(); len(news) != 1 {
		t.Errorf("a waiter heard %v of a job that the snapshot finished", news)
	}
	b.must(other.Reset())
	if other.dump() != newBench(t).dump() || other.Applied() != 0 {
		t.Errorf("after Reset:\n%s", other.dump())
	}
}

func TestADamagedFileStartsEmptyAndANewerOneIsLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "odd ?#% name.db")
	b := openBench(t, path)
	b.submit(store("/a", 5))
	if _, err := Open(path, slog.Default(), nil); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("a second Open gave %v", err)
	}
	b.must(b.Close())
	data, err := os.ReadFile(path)
	b.must(err)
	copy(data[4096:], bytes.Repeat([]byte{0xff}, 3*4096))
	b.must(os.WriteFile(path, data, 0o600))

	if b = openBench(t, path); b.Applied() != 0 {
		t.Fatalf("the damaged file claims index %d", b.Applied())
	}
	b.must(transact(b.writer, "BEGIN", func(v *View) { v.exec(fmt.Sprint("PRAGMA user_version = ", format+1)) }))
	b.must(b.Close())
	for range 2 {
		if _, err := Open(path, slog.Default(), nil); err == nil || !strings.Contains(err.Error(), "upgrade") {
			t.Fatalf("a newer format gave %v", err)
		}
	}
}

func TestCloseUnlocksWhileAChildProcessSharesTheLockFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "queue.db")
	b := openBench(t, path)
	inherited, err := unix.Dup(int(b.lock.Fd())) // as a child has it between its fork and its exec
	b.must(err)
	defer unix.Close(inherited)
	b.must(b.Close())
	b.must(openBench(t, path).Close())
}

func TestAnUnknownCommandHaltsTheReplicaAndChangesNothing(t *testing.T) {
	b := newBench(t)
	good, err := Encode(&Mark{}, Level, b.now)
	b.must(err)
	for _, entry := range []string{"teleport 1 0\n{}", "mark 1000 0\n{}"} {
		if _, err := b.Apply([]Entry{{1, good}, {2, []byte(entry)}}); err == nil || !strings.Contains(err.Error(), "upgrade") || b.site().Marked {
			t.Errorf("%q gave %v and %+v", entry, err, b.site())
		}
	}
}

func TestANewLevelWaitsForEveryMember(t *testing.T) {
	b := newBench(t)
	b.entryLevel = BaseLevel
	members := []string{"dm1", "dm2"}
	for _, node := range members {
		if b.site().CommonLevel(members) != 1 {
			t.Fatalf("level 2 is allowed before %s has announced it", node)
		}
		b.do(&Boot{Node: node, ID: "upgraded", Level: 2}, nil)
	}
	if s := b.site(); s.CommonLevel(members) != 2 || s.CommonLevel(append(members, "new")) != 1 || s.CommonLevel(nil) != 1 {
		t.Fatalf("after the upgrade: %+v", s.Members)
	}
}

func TestRecoveryGivesOutNoOldIDAndHoldsWhatCouldDestroyANewerFile(t *testing.T) {
	var next []job.ID
	for _, later := range []time.Duration{0, time.Hour} {
		b := newBench(t)
		plain, removal := b.submit(store("/a", 5)), b.submit(remove("/b"))
		move := b.submit(job.Request{Kind: job.Move, User: "u", Path: "/d", To: "/e"})
		accept := b.submit(job.Request{Kind: job.Verify, User: "u", Path: "/f", Accept: true})
		b.start(removal)
		b.now = b.now.Add(later)
		b.do(&Recovered{}, nil)
		b.expect(plain, "queued/slot")
		b.expect(removal, "held")
		b.expect(move, "held")
		b.expect(accept, "held")
		next = append(next, b.submit(remove("/c")))
	}
	if next[0] < 1e9 || next[1] < next[0]+1e6 {
		t.Fatalf("two recoveries of one backup go on from the IDs %d", next)
	}
}
