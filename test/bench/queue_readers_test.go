package bench

import (
	"flag"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"gridms/gateway/client"
	"gridms/test/site"
	"gridms/test/testutil"
)

var listedJobs = flag.Int("listed-jobs", 1_000_000, "the jobs in the queue of BenchmarkReaders")

// BenchmarkReaders measures what careless readers of a deep queue cost the daemon and another user.
func BenchmarkReaders(b *testing.B) {
	const stalled, repeating, tries = 40, 32, 101
	s := site.StartShipped(b, site.Options{Plain: true, Parent: memory, Transport: "direct-clear"})
	s.As("ops").Run("pause", "--group", "lofar").Want(0)
	s.As("lofar").Input(stores(s.Pool, 0, *listedJobs, inOrder)).Run("store", "--batch", "--no-wait", "--name", "big").Want(0)
	wantJobs(b, s, "queued", *listedJobs)
	awaitRest(b, s.DM)
	lofar := login(b, s, "lofar")

	before := watchMemory(func() {}, []int{s.DM.PID()})
	most := watchMemory(func() {
		for range stalled {
			listing := connect(b, s.DM, lofar)
			testutil.Must(b, client.WriteLine(listing.requests, client.Request{ID: 1, Args: []string{"jobs", "--limit", "0", "--json"}}))
			for range 2 { // the greeting, and the first output
				listing.replies.Scan()
			}
		}
		awaitRest(b, s.DM)
	}, []int{s.DM.PID()})
	heading(b, fmt.Sprint(*listedJobs, " jobs"), "without", "with", "cost")
	row(fmt.Sprint("the daemon's MiB, and ", stalled, " listings that nobody reads"), before/miB, most/miB, fmt.Sprint((most-before)/miB, " MiB more"))

	atlas, source, stored := connect(b, s.DM, login(b, s, "atlas")), s.Pool.File("small").Write([]byte("123456789")), 0
	measure := func() (took []time.Duration) {
		for range tries {
			stored++
			store := []string{"store", source.String(), fmt.Sprint(stored)}
			took = append(took, timed(func() { testutil.Must(b, atlas.run(1, 1, func(int) []string { return store })) }))
		}
		return took
	}
	alone := measure()

	var (
		readers errgroup.Group
		ended   atomic.Bool
	)
	for range repeating {
		reader := connect(b, s.DM, lofar)
		readers.Go(func() error {
			err := reader.run(1<<30, 1, func(int) []string { return []string{"status", "--name", "big"} })
			if ended.Load() {
				return nil
			}
			return err
		})
	}
	time.Sleep(time.Second) // for the readers to be under way
	during := measure()
	ended.Store(true)
	s.DM.Kill()
	testutil.Must(b, readers.Wait())

	round := func(d time.Duration) time.Duration { return d.Round(100 * time.Microsecond) }
	row(fmt.Sprint("another user's store, and ", repeating, " clients that repeat `status --name`"),
		round(median(alone)), round(median(during)), times(median(alone), median(during)))
	row("the slowest of those stores", round(slices.Max(alone)), round(slices.Max(during)), times(slices.Max(alone), slices.Max(during)))
}

// awaitRest waits until the daemon uses under a tenth of a core.
func awaitRest(b *testing.B, dm *site.DM) {
	testutil.Until(b, dm.Name+" is at rest", func() bool {
		return daemonCPU(b, dm, func() { time.Sleep(time.Second / 2) }) < time.Second/20
	})
}
