package bench

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"gridms/test/site"
	"gridms/test/testutil"
)

var heldFiles = flag.Int("held-files", 1_000_000, "how many files BenchmarkHoldings counts")

// BenchmarkHoldings counts a large group across a restart of the leader, times holdings, and then
// compares stores during a lap of the walk with stores at a site that has nothing to walk.
func BenchmarkHoldings(b *testing.B) {
	options := site.Options{Parent: memory, Transport: "direct", HSM: "dmf", Config: `
dmf.poll = "1s"
[[group]]
name = "atlas"
paths = ["$ROOT/atlas"]
max_bytes = "1PB"
`}
	walking := site.New(b, options)
	for i := range *heldFiles {
		if i%1000 == 0 {
			testutil.Must(b, os.MkdirAll(walking.Archive(fmt.Sprint("atlas/", i/1000)).Path, 0o755))
		}
		testutil.Must(b, syscall.Mknod(walking.Archive(fmt.Sprint("atlas/", i/1000, "/", i)).Path, syscall.S_IFREG|0o644, 0))
	}

	began, ops := time.Now(), walking.As("ops")
	walking.DM.LaunchShipped()
	walking.DM.Ready()
	time.Sleep(3 * time.Second)
	midLap := ops.Holding("atlas").CountedAt.IsZero()
	walking.DM.Stop()
	walking.DM.LaunchShipped()
	walking.DM.Ready()
	for ops.Holding("atlas").CountedAt.IsZero() {
		time.Sleep(500 * time.Millisecond)
	}
	counted := time.Since(began)
	began = time.Now()
	h := ops.Holding("atlas")
	answered := time.Since(began)
	testutil.Equal(b, "the files counted", h.Files, int64(*heldFiles))
	heading(b, "files", "first count", "restarted mid-lap", "holdings, with its SSH login")
	row(h.Files, counted.Round(time.Second), midLap, answered.Round(time.Millisecond))

	// The lap over the whole disk has now begun, and takes minutes. The two sites take turns, and the
	// one that waits is stopped, so that its walk does not slow the other.
	walking.DM.Signal(syscall.SIGSTOP)
	idle := site.StartShipped(b, options)
	idle.DM.Signal(syscall.SIGSTOP)
	storeWalking, storeIdle := storer(b, walking), storer(b, idle)
	var during, without []time.Duration
	for range *rounds {
		during, without = append(during, storeWalking()), append(without, storeIdle())
	}
	walking.DM.Signal(syscall.SIGCONT)
	idle.DM.Signal(syscall.SIGCONT)
	testutil.Equal(b, "whether the lap has outlasted the stores", ops.Holding("").CountedAt.IsZero(), true)
	slices.Sort(during)
	slices.Sort(without)
	heading(b, "8 stores of 256 MiB", "fastest", "median", "slowest")
	row("during a lap", during[0], during[*rounds/2], during[*rounds-1])
	row("nothing to walk", without[0], without[*rounds/2], without[*rounds-1])
	fmt.Printf("\nthe walk slows the median by %.1f%%\n", 100*(during[*rounds/2].Seconds()/without[*rounds/2].Seconds()-1))
}

// storer returns a function that wakes the stopped DM of s, times some stores, and stops the DM again.
func storer(b *testing.B, s *site.Site) func() time.Duration {
	f := s.InPool("large", 256*miB)
	sum := site.Sum(f.Data)
	return func() time.Duration {
		s.DM.Signal(syscall.SIGCONT)
		defer s.DM.Signal(syscall.SIGSTOP)
		s.As("lofar").Run("status").Want(0)
		began := time.Now()
		for range 8 {
			s.As("lofar").Do("store", f.Source, f.Archived, "--adler32", sum)
			testutil.Must(b, os.Remove(f.Archived.Path))
		}
		return time.Since(began).Round(time.Millisecond)
	}
}
