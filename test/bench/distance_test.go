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

// BenchmarkDistantLargeFile moves one file to and from a pool that is 50 and 100 ms away: by sftp beside
// OpenSSH's, and by direct beside GridFTP. The sizes let each peer take about ten seconds at 100 ms.
func BenchmarkDistantLargeFile(b *testing.B) {
	for _, roundTrip := range []time.Duration{50 * time.Millisecond, 100 * time.Millisecond} {
		b.Run(roundTrip.String(), func(b *testing.B) {
			bothWays(b, func(b *testing.B, verb string) {
				o := site.Options{Parent: memory, RoundTrip: roundTrip}
				b.Run("sftp", func(b *testing.B) {
					c := newTrack(b, o).course(verb, 1, 192*miB)
					atADistance(b, c, roundTrip, compare(b, c.ours("sftp"), c.sftp()))
				})
				b.Run("direct", func(b *testing.B) {
					c := newTrack(b, o).course(verb, 1, 768*miB)
					atADistance(b, c, roundTrip, compare(b, c.ours("direct"), c.gridFTP("-p", "4")))
				})
			})
		})
	}
}

// atADistance prints the outcomes of ours and a peer. Only in the first round does GridMS have to open its connections.
func atADistance(b *testing.B, c *course, roundTrip time.Duration, outcomes []outcome) {
	rate := func(took time.Duration) string { return fmt.Sprintf("%.0f", float64(c.bytes())/1e6/took.Seconds()) }
	peer := outcomes[1]
	heading(b, fmt.Sprintf("%s %d MiB at %v", c.verb, c.bytes()/miB, roundTrip), "MB/s", "first round", "peak MiB", "× copy alone", "first round ×")
	for _, o := range outcomes {
		row(o.name, rate(o.alone), rate(o.first), o.peak/miB, times(o.alone, peer.alone), times(o.first, peer.first))
	}
}
