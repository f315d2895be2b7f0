package checksum

import (
	"errors"
	"math"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

func TestPiecesAgreeWithAMapOfEveryByte(t *testing.T) {
	data := noise(24)
	rapid.Check(t, func(t *rapid.T) {
		var pieces Pieces
		have := make([]bool, len(data)+1)
		for range 40 {
			start := rapid.IntRange(0, len(data)).Draw(t, "start")
			end := min(len(data), start+rapid.IntRange(0, 6).Draw(t, "length"))
			var want error
			if slices.Contains(have[start:end], true) {
				want = ErrOverlap
			} else {
				copy(have[start:end], slices.Repeat([]bool{true}, end-start))
			}
			if err := pieces.Add(int64(start), data[start:end]); !errors.Is(err, want) {
				t.Fatalf("Add gave %v, want %v", err, want)
			}
			gap := slices.Index(have, false)
			sum, size, whole := pieces.Sum()
			if sum != reference(data[:gap]) || size != int64(gap) || whole == slices.Contains(have[gap:], true) {
				t.Fatalf("Sum gave %v, %d, %v with bytes %v", sum, size, whole, have)
			}
		}
	})
}

func TestParallelStreamsSumOneFile(t *testing.T) {
	const streams, block = 4, 1000
	data := noise(400 * block)
	var pieces Pieces
	var wg sync.WaitGroup
	for stream := range streams {
		wg.Go(func() {
			for off := stream * block; off < len(data); off += streams * block {
				if err := pieces.Add(int64(off), data[off:off+block]); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	if sum, size, whole := pieces.Sum(); sum != reference(data) || size != int64(len(data)) || !whole {
		t.Errorf("got %v, %d, %v", sum, size, whole)
	}
}

func TestGapsAndOffsetsAreBounded(t *testing.T) {
	var pieces Pieces
	add := func(off int64, want error) {
		t.Helper()
		if err := pieces.Add(off, []byte{1}); !errors.Is(err, want) {
			t.Fatalf("a byte at %d gave %v, want %v", off, err, want)
		}
	}
	add(-1, errOffset)
	add(math.MaxInt64, errOffset)
	for i := range int64(maxRuns) {
		add(2*i, nil)
	}
	add(2*maxRuns, errScattered)
	add(1, nil)
	add(2*maxRuns, nil)
}

func TestFillTakesEachByteOnce(t *testing.T) {
	data := noise(24)
	rapid.Check(t, func(t *rapid.T) {
		var s Pieces
		for range rapid.IntRange(0, 6).Draw(t, "reads") {
			start := rapid.IntRange(0, len(data)).Draw(t, "start")
			if err := s.Fill(int64(start), data[start:rapid.IntRange(start, len(data)).Draw(t, "end")]); err != nil {
				t.Fatal(err)
			}
		}
		err := s.Fill(0, data)
		if sum, size, whole := s.Sum(); err != nil || sum != Of(data) || size != int64(len(data)) || !whole {
			t.Fatalf("got %v of %d bytes, whole: %v, %v", sum, size, whole, err)
		}
	})
}
