package steward

import (
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"gridms/mover/disk"
	"gridms/queue"
	"gridms/queue/cluster"
	"gridms/queue/sched"
	"gridms/test/testutil"
)

// loneLeader returns a steward that runs no chores, with a queue of one DM and an empty disk.
func loneLeader(t *testing.T) *Steward { return loneScrubber(t, queue.ScrubSettings{}) }

// loneScrubber is loneLeader with settings for the scrub.
func loneScrubber(t *testing.T, scrub queue.ScrubSettings) *Steward {
	log := slog.New(slog.DiscardHandler)
	policy := testutil.Value(sched.NewPolicy(sched.DefaultConfig(), sched.Site{}))
	q := testutil.Value(queue.Open(queue.Config{
		Cluster:  cluster.Config{Name: "test", Node: "dm1", Dir: t.TempDir(), Log: log, Members: []cluster.Member{{Name: "dm1"}}},
		Settings: queue.Settings{Jobs: queue.DefaultJobs(), Policy: policy, Lease: queue.DefaultLease, Scrub: scrub},
	}))
	var running sync.WaitGroup
	running.Go(func() { q.Run(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		testutil.Must(t, q.Close())
	})
	testutil.Must(t, q.Boot(t.Context()))
	cfg := disk.DefaultConfig()
	cfg.Root = t.TempDir()
	s := &Steward{cfg: Config{Queue: q, Disk: disk.New(cfg, nil), Log: log}}
	testutil.Must(t, s.cfg.Disk.Mark("test"))
	return s
}

func TestTheWalkDoesNotListAFileThatWasRemovedOrRepairedSinceItWasSeen(t *testing.T) {
	w := &walk{Steward: loneLeader(t)}
	write := func(name, damage string) string {
		path := filepath.Join(w.cfg.Disk.Root(), name)
		testutil.Must(t, os.WriteFile(path, nil, 0o644))
		f := testutil.Value(w.cfg.Disk.Open(path))
		defer f.Close()
		testutil.Must(t, f.SetRecord(disk.Record{ModTime: f.ModTime, Damage: damage}))
		return path
	}
	var seen []queue.Damage
	for _, name := range []string{"removed", "repaired", "still-damaged"} {
		seen = append(seen, queue.Damage{Path: write(name, "its checksum differs"), Cause: "its checksum differs"})
	}
	want := seen[2].Path
	testutil.Must(t, os.Remove(seen[0].Path))
	write("repaired", "")

	w.addDamage(t.Context(), seen)
	if listed := testutil.Value(w.cfg.Queue.Damaged("", 10)); len(listed) != 1 || listed[0].Path != want {
		t.Errorf("the damaged files are %+v, want only %s", listed, want)
	}
}
