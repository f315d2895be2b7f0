package bench

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gridms/test/site"
	"gridms/test/testutil"
)

var campaignJobs = flag.Int("campaign", 200_000, "the jobs in each campaign of BenchmarkAgainstTheFlow")

// BenchmarkAgainstTheFlow times small jobs while the same login runs a campaign in the other direction.
// The first of them come while the campaign is still being probed.
func BenchmarkAgainstTheFlow(b *testing.B) {
	const files, tries = 1000, 11
	heading(b, fmt.Sprint("9 bytes, during ", *campaignJobs, " jobs the other way"),
		"alone", "median", "slowest", "from submission to start", "a job of the campaign holds its slot", "still queued")
	for _, kinds := range [][2]string{{"restore", "store"}, {"store", "restore"}} {
		s := site.StartShipped(b, site.Options{Plain: true, Parent: memory, Transport: "direct-clear", Config: "schedule.slots = 8"})
		lofar, open := s.As("lofar"), connect(b, s.DM, login(b, s, "lofar"))
		for i := range files {
			s.Archive(fmt.Sprint("lofar/old/", i)).Write([]byte("123456789"))
			s.Pool.File(fmt.Sprint("old/", i)).Write([]byte("123456789"))
		}
		ends := func(kind string, i int) (from, to string) {
			old, name := fmt.Sprint("old/", i%files), fmt.Sprint("new/", inOrder(i))
			if kind == "store" {
				return s.Pool.File(old).String(), s.Archive("lofar/" + name).String()
			}
			return s.Archive("lofar/" + old).String(), s.Pool.File(name).String()
		}
		sent := 0
		measure := func() (took []time.Duration) {
			for range tries {
				sent++
				from, to := ends(kinds[1], sent)
				took = append(took, timed(func() { testutil.Must(b, open.run(1, 1, func(int) []string { return []string{kinds[1], from, to} })) }))
			}
			return took
		}
		alone := measure()

		var list strings.Builder
		for i := range *campaignJobs {
			from, to := ends(kinds[0], i)
			fmt.Fprintf(&list, "%s\t%s\n", from, to)
		}
		lofar.Input(list.String()).Run(kinds[0], "--batch", "--no-wait").Want(0)
		during := measure()

		var waited, held []time.Duration
		for _, j := range lofar.Jobs("--kind", kinds[1], "--state", "done", "--limit", tries) {
			waited = append(waited, j.StartedAt.Sub(j.SubmittedAt))
		}
		for _, j := range lofar.Jobs("--kind", kinds[0], "--state", "done", "--limit", 101) {
			held = append(held, j.FinishedAt.Sub(j.StartedAt))
		}
		round := func(d time.Duration) time.Duration { return d.Round(100 * time.Microsecond) }
		row("a "+kinds[1], round(median(alone)), round(median(during)), round(slices.Max(during)), round(median(waited)), round(median(held)), lofar.Status().Jobs["queued"])
		s.DM.Kill()
	}
}
