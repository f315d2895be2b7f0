package checksum

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
)

// maxRuns bounds the memory that a sender can tie up by leaving gaps.
const maxRuns = 1 << 14

// The reasons for which Pieces refuses a piece.
var (
	ErrOverlap   = errors.New("bytes were written twice")
	errScattered = errors.New("too many gaps between the bytes written so far")
	errOffset    = errors.New("offset out of range")
)

// Pieces sums a file whose parts arrive in any order. The zero value is ready
// to use, from any number of goroutines.
type Pieces struct {
	mu   sync.Mutex
	runs []run // in order, with a gap between each two
}

type run struct {
	start, end int64
	sum        Adler32
}

// Add takes in the bytes p at offset off. A refused piece changes nothing.
func (s *Pieces) Add(off int64, p []byte) error { return s.AddSum(off, int64(len(p)), Of(p)) }

// AddSum is Add for n bytes whose sum is known.
func (s *Pieces) AddSum(off, n int64, sum Adler32) error {
	if off < 0 || n < 0 || off > math.MaxInt64-n {
		return fmt.Errorf("%w: %d", errOffset, off)
	}
	if n == 0 {
		return nil
	}
	piece := run{off, off + n, sum}

	s.mu.Lock()
	defer s.mu.Unlock()
	from, _ := slices.BinarySearchFunc(s.runs, off, func(r run, off int64) int { return cmp.Compare(r.start, off) })
	to := from
	if from > 0 && s.runs[from-1].end > piece.start || to < len(s.runs) && s.runs[to].start < piece.end {
		return fmt.Errorf("%w: %d bytes at offset %d", ErrOverlap, n, off)
	}
	if from > 0 && s.runs[from-1].end == piece.start {
		from--
		piece = s.runs[from].join(piece)
	}
	if to < len(s.runs) && s.runs[to].start == piece.end {
		piece = piece.join(s.runs[to])
		to++
	}
	if from == to && len(s.runs) == maxRuns {
		return fmt.Errorf("%w: the limit is %d", errScattered, maxRuns)
	}
	s.runs = slices.Replace(s.runs, from, to, piece)
	return nil
}

// Fill takes in those of the bytes p at offset off that it does not have yet.
func (s *Pieces) Fill(off int64, p []byte) error {
	if off < 0 || off > math.MaxInt64-int64(len(p)) {
		return fmt.Errorf("%w: %d", errOffset, off)
	}
	for {
		start, end := s.firstGap(off, off+int64(len(p)))
		if start >= end {
			return nil
		}
		// An overlap means that another goroutine was quicker, and the gap has changed.
		if err := s.Add(start, p[start-off:end-off]); err != nil && !errors.Is(err, ErrOverlap) {
			return err
		}
	}
}

// firstGap narrows a range to its first missing part, which may be empty.
func (s *Pieces) firstGap(start, end int64) (int64, int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, _ := slices.BinarySearchFunc(s.runs, start, func(r run, off int64) int { return cmp.Compare(r.end, off) })
	if i < len(s.runs) && s.runs[i].start <= start {
		start = s.runs[i].end
		i++
	}
	if i < len(s.runs) {
		end = min(end, s.runs[i].start)
	}
	return start, end
}

func (r run) join(next run) run {
	return run{r.start, next.end, combine(r.sum, next.sum, next.end-next.start)}
}

// Sum returns the sum and size of the bytes from offset 0 up to the first gap,
// and whether those are all the bytes that were added.
func (s *Pieces) Sum() (sum Adler32, size int64, whole bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.runs) == 0 || s.runs[0].start != 0 {
		return Empty, 0, len(s.runs) == 0
	}
	return s.runs[0].sum, s.runs[0].end, len(s.runs) == 1
}
