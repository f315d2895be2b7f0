package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gridms/queue/job"
	"gridms/queue/sched"
)

// anyKey returns a key with a volume, one with only a time, or none.
func (m *model) anyKey(t *rapid.T) job.TapeKey {
	return job.TapeKey{Volume: pick(t, "", "V1", "V2"), Position: pick[int64](t, 0, 1, 2), Archived: pick(t, time.Time{}, time.Unix(5, 0), time.Unix(7, 0))}.Storable()
}

// checkVolumes works out from the jobs alone what the tape index should answer.
func (m *model) checkVolumes(t *rapid.T, jobs []job.Job) {
	volumes, waiting := map[string]*WantedVolume{}, map[job.Location][]sched.Neighbour{}
	for _, j := range jobs { // oldest first
		if !j.Tape.Known() || j.Wait != job.ForRecall && j.State != job.Recalling {
			continue
		}
		name := j.Tape.Volume
		if volumes[name] == nil {
			volumes[name] = &WantedVolume{Oldest: j.Submitted}
			volumes[name].Name, volumes[name].Bad = name, read(m.bench, func(v *View) bool { return v.IsBadVolume(name) })
		}
		count := &volumes[name].Recalling
		if j.Wait == job.ForRecall {
			count, volumes[name].NewestWaiting = &volumes[name].Waiting, j.ID
			start := job.Location{Volume: name, Group: j.Location().Group, Place: math.MinInt64}
			waiting[start] = append(waiting[start], sched.Neighbour{Waiting: sched.Waiting{ID: j.ID, Size: j.Bytes(), At: j.Location()}, Lane: j.Lane()})
		}
		count.Files, count.Bytes = count.Files+1, count.Bytes+j.Bytes()
	}
	var want []WantedVolume
	for _, name := range slices.Sorted(maps.Keys(volumes)) {
		want = append(want, *volumes[name])
	}
	if got := read(m.bench, (*View).Volumes); !reflect.DeepEqual(got, want) {
		t.Fatalf("the volumes are %+v, want %+v", got, want)
	}
	index := NewTapeIndex(m.Read, m.Census())
	for start, want := range waiting {
		slices.SortStableFunc(want, func(a, b sched.Neighbour) int { return cmp.Compare(a.At.Place, b.At.Place) })
		if got := index.After(start, 0, -1); !slices.Equal(got, want) {
			t.Fatalf("%+v has %+v waiting, want %+v", start, got, want)
		}
	}
}

func (b *bench) onTape(r job.Request, key job.TapeKey) job.ID {
	id := b.submit(r)
	b.do(&Probe{Findings: []Finding{{ID: id, Size: 10, Offline: true, Tape: key}}}, nil)
	return id
}

func TestTheTapeIndexFindsNeighbours(t *testing.T) {
	b := newBench(t)
	add := func(group, fes string, key job.TapeKey) job.ID {
		r := restore(fmt.Sprint("/", len(b.log)), fes)
		r.Group = group
		return b.onTape(r, key)
	}
	second := func(n int64) job.TapeKey { return job.TapeKey{Archived: time.Unix(n, 0)} }
	v2, v1 := add("g", "p", job.TapeKey{Volume: "V", Position: 2}), add("h", "p", job.TapeKey{Volume: "V", Position: 1})
	unplaced, w := add("g", "q", job.TapeKey{Volume: "V", Archived: time.Unix(9, 0)}), add("g", "p", job.TapeKey{Volume: "W"})
	late, early, twin, recalled := add("g", "p", second(3)), add("g", "q", second(1)), add("g", "p", second(1)), add("g", "p", second(2))
	add("h", "p", second(2))
	add("g", "p", job.TapeKey{})
	b.recall(recalled, w)

	x := NewTapeIndex(b.Read, b.Census())
	at := func(id job.ID) job.Location { return new(b.job(id)).Location() }
	want := func(what string, found []sched.Neighbour, ids ...job.ID) {
		t.Helper()
		if !slices.EqualFunc(found, ids, func(n sched.Neighbour, id job.ID) bool { return n.ID == id }) {
			t.Errorf("%s: got %+v, want jobs %v", what, found, ids)
		}
	}
	want("a volume", x.After(at(unplaced), 0, 9), unplaced, v1, v2)
	want("a group's later files", x.After(at(early), early, 9), twin, late)
	want("a group's earlier files", x.Before(at(late), 9), twin, early)
	if got := x.InLane(new(b.job(late)).Lane(), at(late), 9); len(got) != 2 || got[0].ID != late || got[1].ID != v2 {
		t.Errorf("the lane has %+v, want jobs %d and %d", got, late, v2)
	}
	if got := x.Recalling("g", at(early).Place, at(late).Place); got != (sched.Recalled{Files: 1, Bytes: 10}) {
		t.Errorf("the span has %+v under way, want one file", got)
	}
	if open := x.Open(); len(open) != 1 || open[0].Name != "W" || b.file(b.job(w).Path).Tape.Volume != "W" {
		t.Errorf("%+v are open, want W, with its key on the file", open)
	}
}

func TestAJobFromLevel1IsRecalledWithoutAKey(t *testing.T) {
	b := newBench(t)
	b.entryLevel = BaseLevel
	old := b.onTape(restore("/old", "p"), job.TapeKey{})
	if b.Level() != BaseLevel {
		t.Fatal("a probe without keys raised the level")
	}
	b.onTape(restore("/new", "p"), job.TapeKey{Volume: "V"})
	if b.Level() == BaseLevel {
		t.Fatal("a probe with a key did not raise the level")
	}
	b.recall(old)
	b.expect(old, "recalling")
}

func TestAStageCountsForFairshareIfItRecalledItsFile(t *testing.T) {
	for level, want := range map[int]int64{BaseLevel: 0, Level: 10} {
		b := newBench(t)
		b.entryLevel = level
		b.probe(b.submit(job.Request{Kind: job.Stage, Path: "/online"}), 100, false)
		b.recall(b.onTape(job.Request{Kind: job.Stage, Path: "/offline"}, job.TapeKey{}))
		b.now = b.now.Add(time.Minute)
		b.do(&Recalled{Files: []Recall{{Path: "/offline", Online: true}}}, nil)
		if got := first(read(b, (*View).Recent)).Bytes; got != want {
			t.Errorf("at level %d, %d bytes count, want %d", level, got, want)
		}
	}
}

func TestAFileWithAnAbsurdMtimeHasAKeyThatCanBeStored(t *testing.T) {
	b := newBench(t)
	for _, seconds := range []int64{-1 << 40, 0, 1 << 40} {
		id := b.onTape(restore(fmt.Sprint("/", seconds), "p"), job.TapeKey{Archived: time.Unix(seconds, 0)}.Storable())
		if j := b.job(id); j.Location() == (job.Location{}) {
			t.Errorf("an mtime of %d s gave no location: %+v", seconds, j.Tape)
		}
	}
}
