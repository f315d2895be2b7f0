package checksum

// maxRun is how many bytes are summed between reductions. It keeps every
// accumulator far from overflow, and the assembly, which cannot be preempted,
// short.
const maxRun = 64 << 10

func updatePortable(a Adler32, p []byte) Adler32 {
	for len(p) > 0 {
		run := p[:min(len(p), maxRun)]
		p = p[len(run):]
		low, high := a.halves()
		for ; len(run) >= 4; run = run[4:] {
			b0, b1, b2, b3 := uint64(run[0]), uint64(run[1]), uint64(run[2]), uint64(run[3])
			high += 4*(low+b0) + 3*b1 + 2*b2 + b3
			low += b0 + b1 + b2 + b3
		}
		for _, b := range run {
			low += uint64(b)
			high += low
		}
		a = fromHalves(low, high)
	}
	return a
}
