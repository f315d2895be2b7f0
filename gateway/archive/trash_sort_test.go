package archive

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"gridms/mover/disk"
	"gridms/test/testutil"
)

func TestTheTrashIsSortedWithOneRunInMemory(t *testing.T) {
	const runLength = 7
	random := rand.New(rand.NewPCG(1, 0))
	for n := range 40 {
		sorted := sortedTrash{runLength: runLength}
		var want, got []disk.Entry
		for i := range n {
			e := disk.Entry{ID: fmt.Sprint(i), Path: fmt.Sprint("/a\xff", i), Replaced: i%2 == 0, Removed: time.Unix(random.Int64N(20), 1).UTC()}
			want = append(want, e)
			testutil.Must(t, sorted.add(e))
			if len(sorted.latest) >= runLength {
				t.Fatalf("%d entries are in memory", len(sorted.latest))
			}
		}
		for e, err := range sorted.all() {
			testutil.Must(t, err)
			got = append(got, e)
		}
		sorted.close()
		if slices.SortFunc(want, byRemoval); !slices.Equal(got, want) {
			t.Fatalf("%d entries came back as %v, want %v", n, got, want)
		}
	}
}
