package ledger

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"gridms/queue/job"
)

func (b *bench) listed() int {
	return read(b, func(v *View) int { return one[int](v, "SELECT count(*) FROM path") })
}

func (b *bench) reopen() {
	b.must(b.Close())
	b.Ledger = openBench(b.t, b.path).Ledger
}

func TestAJobIsFoundByItsPathWhateverBecameOfItsRun(t *testing.T) {
	for name, tc := range map[string]struct {
		happen func(*bench)
		listed int
	}{
		"still in it":  {func(*bench) {}, 1},
		"after it":     {func(b *bench) { b.pass(maxRunAge) }, 4},
		"an odd clock": {func(b *bench) { b.pass(-time.Hour) }, 4},
		"a restart":    {(*bench).reopen, 1},
		"a failed commit": {func(b *bench) {
			lost, err := Encode(&Submit{Token: "lost", Requests: []job.Request{store("/d/new", 1)}}, Level, b.now.Add(time.Hour))
			b.must(err)
			if _, err := b.Apply([]Entry{{100, lost}, {101, []byte("teleport 1 0\n{}")}}); err == nil {
				b.t.Fatalf("an unknown command was applied")
			}
		}, 1},
		"a snapshot": {func(b *bench) {
			data := b.snapshot()
			b.submit(store("/d/new", 1))
			b.pass(maxRunAge)
			b.must(b.Restore(bytes.NewReader(data)))
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.submit(store("/first", 1)) // which ends a run that began at no time
			a, below := b.submit(store("/d/a", 1)), b.submit(store("/d/a/b", 1))
			b.submit(store("/d/a.b", 1))
			if tc.happen(b); b.listed() != tc.listed {
				t.Fatalf("%d jobs are listed, want %d", b.listed(), tc.listed)
			}

			if found := read(b, func(v *View) []job.ID { return v.Find(job.Filter{Path: "/d/a"}) }); !slices.Equal(found, []job.ID{a, below}) {
				t.Errorf("found the jobs %v", found)
			}
			if read(b, func(v *View) bool { return v.Releasable("/d/a", b.now) || !v.Releasable("/d/new", b.now) }) {
				t.Error("a wanted file may be released, or one that nobody wants may not")
			}
			if again := b.submit(store("/d/a", 1)); again != a {
				t.Errorf("a repeat of job %d made job %d", a, again)
			}
			var tickets []Ticket
			b.do(&Submit{Token: "list", Requests: []job.Request{remove("/d/a"), remove("/d/new"), remove("/x"), remove("/y")}}, &tickets)
			b.expect(tickets[0].ID, "queued/turn")
			b.expect(tickets[1].ID, "queued/slot")
		})
	}
}

func TestARunEndsWhenItIsLarge(t *testing.T) {
	b := newBench(t)
	long := "/" + strings.Repeat("x", 4000)
	for n := 0; n*len(long) < maxRunBytes*3/2; {
		c := &Submit{Token: fmt.Sprint(n)}
		for ; len(c.Requests) < 100; n++ {
			c.Requests = append(c.Requests, remove(fmt.Sprint(long, n)))
		}
		b.do(c, nil)
	}
	if held := len(b.pendingPaths.byPath); held*len(long) > maxRunBytes || held+b.listed() != int(b.site().LastID) {
		t.Errorf("%d paths are in memory and %d listed, of %d", held, b.listed(), b.site().LastID)
	}
}

func TestAJobThatIsForgottenWithinItsRunLeavesNoPath(t *testing.T) {
	b := newBench(t)
	b.submit(store("/first", 1))
	old := b.submit(store("/a", 1))
	b.complete(old)
	if b.do(&Tick{Forget: []job.ID{old}}, nil); b.listed() != 1 {
		t.Errorf("%d paths are listed for one job", b.listed())
	}
	if reread := read(b, loadPendingPaths); !reflect.DeepEqual(b.pendingPaths, reread) {
		t.Errorf("the writer remembers %v, and after a restart would know %v", b.pendingPaths, reread)
	}
}
