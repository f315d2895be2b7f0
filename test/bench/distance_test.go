package bench

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"gridms/test/site"
)

var distantFiles = flag.Int("distant-files", 600, "how many files BenchmarkDistantSmallFiles moves")

// BenchmarkDistantSmallFiles moves files of 4 KiB to and from a pool that is 50 ms away, beside GridFTP.
func BenchmarkDistantSmallFiles(b *testing.B) {
	bothWays(b, func(b *testing.B, verb string) {
		c := newTrack(b, site.Options{Parent: memory, RoundTrip: 50 * time.Millisecond}).course(verb, *distantFiles, 4*kiB)
		outcomes := compare(b, c.ours("direct"), c.ours("sftp"), c.gridFTP("-r", "-cc", "8", "-pp"))
		globus := outcomes[2]
		heading(b, fmt.Sprintf("%s %d files of 4 KiB at 50 ms", verb, *distantFiles), "seconds", "first round", "peak MiB", "× copy alone", "first round ×")
		for _, o := range outcomes {
			row(o.name, fmt.Sprintf("%.2f", o.alone.Seconds()), fmt.Sprintf("%.2f", o.first.Seconds()), o.peak/miB,
				times(o.took, globus.alone), times(o.first, globus.first))
		}
	})
}
