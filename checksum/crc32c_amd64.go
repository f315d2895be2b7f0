//go:build !purego

package checksum

import (
	"hash/crc32"

	"golang.org/x/sys/cpu"
)

// foldSize is how many bytes four vector registers hold.
const foldSize = 256

// foldMost adds the start of p to crc, and returns the rest. A byte that is
// stored in the clear is summed three times, and hash/crc32 takes half as long again.
func foldMost(crc uint32, p []byte) (uint32, []byte) {
	for cpu.X86.HasAVX512F && cpu.X86.HasAVX512VPCLMULQDQ && len(p) >= 4*foldSize {
		n := min(len(p), maxRun) &^ (foldSize - 1)
		crc, p = ^fold(^crc, p[:n], &foldFactors), p[n:]
	}
	return crc, p
}

// foldFactors carry the two halves of 16 bytes forward by foldSize bytes, where
// they then count for the same.
var foldFactors = [2]uint64{power(8*foldSize+32) << 1, power(8*foldSize-32) << 1}

// power returns xⁿ modulo the polynomial, with the lowest power in bit 31.
func power(n int) uint64 {
	r := uint64(1) << 31
	for range n {
		r = r>>1 ^ r&1*crc32.Castagnoli
	}
	return r
}

// fold returns the remainder of p, which holds two or more times foldSize bytes,
// after the remainder r.
//
//go:noescape
func fold(r uint32, p []byte, factors *[2]uint64) uint32
