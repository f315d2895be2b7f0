package checksum

import (
	"hash/crc32"
	"math/rand/v2"
	"testing"
)

func TestCRC32CIsTheLibrarysAtAnyLengthAndAlignment(t *testing.T) {
	data, random := noise(300<<10), rand.New(rand.NewPCG(1, 2))
	if _, rest := foldMost(0, data); len(rest) == len(data) {
		t.Skip("without AVX-512, CRC32C is the library's own")
	}
	for n := range 5000 {
		length, crc := n, random.Uint32()
		if n > 3000 {
			length = random.IntN(len(data) - 64)
		}
		p := data[random.IntN(64):][:length]
		if got, want := CRC32C(crc, p), crc32.Update(crc, castagnoli, p); got != want {
			t.Fatalf("%d bytes after %08x gave %08x, want %08x", length, crc, got, want)
		}
	}
}

func BenchmarkCRC32C(b *testing.B) {
	p := make([]byte, 256<<10)
	for name, sum := range map[string]func(){
		"ours":       func() { CRC32C(0, p) },
		"hash/crc32": func() { crc32.Update(0, castagnoli, p) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(p)))
			for b.Loop() {
				sum()
			}
		})
	}
}
