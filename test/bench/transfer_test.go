package bench

import (
	"fmt"
	"testing"
	"time"

	"gridms/test/site"
)

func bothWays(b *testing.B, measure func(b *testing.B, verb string)) {
	for _, verb := range []string{"store", "restore"} {
		b.Run(verb, func(b *testing.B) { measure(b, verb) })
	}
}

// costs prints what each side took for so many bytes.
func costs(b *testing.B, work string, bytes int64, outcomes []outcome) {
	rate := func(took time.Duration) string { return fmt.Sprintf("%.0f", float64(bytes)/1e6/took.Seconds()) }
	heading(b, work, "MB/s", "copy alone", "CPU s/GiB", "peak MiB")
	for _, o := range outcomes {
		row(o.name, rate(o.took), rate(o.alone), fmt.Sprintf("%.1f", o.cpu.Seconds()*giB/float64(bytes)), o.peak/miB)
	}
}

// ratios prints how much faster the first of each pair is than the second, and than raw TCP.
func ratios(b *testing.B, raw outcome, pairs ...[2]outcome) {
	heading(b, "ours", "peer", "× copy and sum", "× copy alone", "× raw TCP")
	for _, p := range pairs {
		row(p[0].name, p[1].name, times(p[0].took, p[1].took), times(p[0].took, p[1].alone), times(p[0].took, raw.took))
	}
}

func BenchmarkLargeFile(b *testing.B) {
	bothWays(b, func(b *testing.B, verb string) {
		c := newTrack(b, site.Options{Parent: memory}).course(verb, 1, giB)
		o := compare(b, c.ours("sftp"), c.sftp(), c.scp(), c.ours("direct"), c.ours("direct-clear"), c.gridFTP(), c.ours("gridftp"), c.rawTCP())
		sftp, tuned, scp, direct, clear, globus, gridftp, raw := o[0], o[1], o[2], o[3], o[4], o[5], o[6], o[7]
		costs(b, verb+" 1 GiB", c.bytes(), o)
		ratios(b, raw, [][2]outcome{{sftp, tuned}, {sftp, scp}, {direct, tuned}, {clear, globus}, {gridftp, globus}}...)
	})
}

// ontoDisk returns a track whose source is in memory and whose destination is not.
func ontoDisk(b *testing.B, verb string) *track {
	if verb == "store" {
		return newTrack(b, site.Options{PoolSize: 12 * giB})
	}
	return newTrack(b, site.Options{DiskSize: 12 * giB})
}

func BenchmarkOntoDisk(b *testing.B) {
	bothWays(b, func(b *testing.B, verb string) {
		c := ontoDisk(b, verb).course(verb, 1, giB)
		o := compare(b, c.ours("direct-clear"), c.dd())
		costs(b, verb+" 1 GiB onto the disk", c.bytes(), o)
		fmt.Printf("\n%s × dd\n", times(o[0].took, o[1].took))
	})
}

func BenchmarkSmallFiles(b *testing.B) {
	const files, sample = 1000, 10 // a thousand runs of scp take minutes
	bothWays(b, func(b *testing.B, verb string) {
		t := newTrack(b, site.Options{Parent: memory})
		c, few := t.course(verb, files, miB), t.course(verb, sample, miB)
		o := compare(b, c.ours("sftp"), few.scp(), c.ours("direct"), c.ours("direct-clear"), c.gridFTP("-r", "-cc", "4"), c.rawTCP())
		scp := &o[1]
		scp.took, scp.alone, scp.cpu = scp.took*files/sample, scp.alone*files/sample, scp.cpu*files/sample
		costs(b, verb+" 1,000 files of 1 MiB", c.bytes(), o)
		ratios(b, o[5], [][2]outcome{{o[0], *scp}, {o[2], *scp}, {o[3], *scp}, {o[3], o[4]}}...)
	})
}
