package bench

import (
	"bytes"
	"fmt"
	"hash/adler32"
	"os/exec"
	"strconv"
	"testing"

	"gridms/checksum"
	"gridms/test/site"
)

// buildAdler compiles testdata/adler.c, and returns the program.
func buildAdler(b *testing.B) string {
	program := b.TempDir() + "/adler"
	run(b, exec.Command(site.Need(b, "gcc"), "-O2", "-o", program, "testdata/adler.c", "-lz", "-ldeflate"))
	return program
}

func run(b *testing.B, cmd *exec.Cmd) site.Result {
	b.Helper()
	return site.Spawn(b, cmd).Wait().Want(0)
}

func BenchmarkAdler32(b *testing.B) {
	const turns = 16 << 10
	buffer, adler := bytes.Repeat([]byte{0xa5}, 256<<10), buildAdler(b)
	var sum checksum.Adler32
	o := compare(b, side{name: "GridMS", run: func() {
		sum = checksum.Empty
		for range turns {
			sum = sum.Update(buffer)
		}
	}}, side{name: "libdeflate", run: func() {
		run(b, exec.Command(adler, "spin", strconv.Itoa(turns))).Want(0, sum.String())
	}}, side{name: "`hash/adler32`", run: func() {
		h := adler32.New()
		for range turns {
			h.Write(buffer)
		}
		if h.Sum32() != uint32(sum) {
			b.Fatalf("the checksums are %v and %08x", sum, h.Sum32())
		}
	}})
	heading(b, "Adler-32 of 256 KiB", "GB/s", "GridMS is faster by")
	for _, peer := range o {
		row(peer.name, fmt.Sprintf("%.1f", turns*float64(len(buffer))/1e9/peer.took.Seconds()), times(o[0].took, peer.took))
	}
}
