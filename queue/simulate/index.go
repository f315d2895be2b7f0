package simulate

import (
	"cmp"
	"maps"
	"slices"

	"gridms/queue/job"
	"gridms/queue/sched"
)

// tapeOrder holds tasks by location, and then by id.
type tapeOrder []*task

func compareInTapeOrder(a, b sched.Waiting) int {
	return cmp.Or(cmp.Compare(a.At.Volume, b.At.Volume), cmp.Compare(a.At.Group, b.At.Group), cmp.Compare(a.At.Place, b.At.Place), cmp.Compare(a.ID, b.ID))
}

// find returns the index of the first task that sorts at or after (at, id).
func (o tapeOrder) find(at job.Location, id job.ID) int {
	i, _ := slices.BinarySearchFunc(o, sched.Waiting{ID: id, At: at}, func(t *task, w sched.Waiting) int { return compareInTapeOrder(t.Waiting, w) })
	return i
}

func (o tapeOrder) with(t *task) tapeOrder    { return slices.Insert(o, o.find(t.At, t.ID), t) }
func (o tapeOrder) without(t *task) tapeOrder { return deleteAt(o, o.find(t.At, t.ID)) }

// A tapeIndex is a sched.TapeIndex in memory. Like the ledger's, it leaves out jobs that have no tape key.
type tapeIndex struct {
	waiting, recalling tapeOrder
	byLane             map[job.Lane]tapeOrder // of the waiting
	volumes            map[string]sched.Volume
}

// newTapeIndex returns the index of tasks that all wait for a recall.
func newTapeIndex(tasks []*task) *tapeIndex {
	x := &tapeIndex{byLane: map[job.Lane]tapeOrder{}, volumes: map[string]sched.Volume{}}
	x.waiting = slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return !t.hasKey() })
	slices.SortFunc(x.waiting, func(a, b *task) int { return compareInTapeOrder(a.Waiting, b.Waiting) })
	for _, t := range x.waiting {
		x.byLane[t.lane] = append(x.byLane[t.lane], t)
		x.count(t, 1, 0)
	}
	return x
}

func (t *task) hasKey() bool { return t.At != job.Location{} }

// take removes a waiting job, when it is admitted or refused.
func (x *tapeIndex) take(t *task) {
	if t.hasKey() {
		x.waiting, x.byLane[t.lane] = x.waiting.without(t), x.byLane[t.lane].without(t)
		x.count(t, -1, 0)
	}
}

func (x *tapeIndex) beginRecall(t *task) {
	if t.hasKey() {
		x.recalling = x.recalling.with(t)
		x.count(t, 0, 1)
	}
}

func (x *tapeIndex) endRecall(t *task) {
	if t.hasKey() {
		x.recalling = x.recalling.without(t)
		x.count(t, 0, -1)
	}
}

func (x *tapeIndex) count(t *task, waiting, recalling int) {
	v := x.Volume(t.At.Volume)
	v.Waiting, v.Recalling = plus(v.Waiting, waiting, t.size), plus(v.Recalling, recalling, t.size)
	x.volumes[v.Name] = v
}

func (x *tapeIndex) Open() []sched.Volume {
	open := slices.DeleteFunc(slices.Collect(maps.Values(x.volumes)), func(v sched.Volume) bool { return v.Name == "" || v.Recalling.Files == 0 })
	slices.SortFunc(open, func(a, b sched.Volume) int { return cmp.Compare(a.Name, b.Name) })
	return open
}

func (x *tapeIndex) Volume(name string) sched.Volume {
	v := x.volumes[name]
	v.Name = name
	return v
}

func (x *tapeIndex) Recalling(group string, first, last int64) (sum sched.Recalled) {
	for _, t := range x.recalling[x.recalling.find(job.Location{Group: group, Place: first}, 0):] {
		if t.At.Volume != "" || t.At.Group != group || t.At.Place > last {
			break
		}
		sum = plus(sum, 1, t.size)
	}
	return sum
}

func (x *tapeIndex) After(at job.Location, id job.ID, n int) (found []sched.Neighbour) {
	for _, t := range x.waiting[x.waiting.find(at, id+1):] {
		if len(found) == n || t.At.Volume != at.Volume || t.At.Group != at.Group {
			break
		}
		found = append(found, sched.Neighbour{Waiting: t.Waiting, Lane: t.lane})
	}
	return found
}

func (x *tapeIndex) Before(at job.Location, n int) (found []sched.Neighbour) {
	for _, t := range slices.Backward(x.waiting[:x.waiting.find(at, 0)]) {
		if len(found) == n || t.At.Volume != at.Volume || t.At.Group != at.Group {
			break
		}
		found = append(found, sched.Neighbour{Waiting: t.Waiting, Lane: t.lane})
	}
	return found
}

func (x *tapeIndex) Lanes(at job.Location, last int64) (lanes []job.Lane) {
	for _, t := range x.waiting[x.waiting.find(at, 0):] {
		if t.At.Volume != at.Volume || t.At.Group != at.Group || t.At.Place > last {
			break
		}
		if !slices.Contains(lanes, t.lane) {
			lanes = append(lanes, t.lane)
		}
	}
	return lanes
}

func (x *tapeIndex) InLane(l job.Lane, at job.Location, n int) (found []sched.Waiting) {
	at.Group = ""
	if at.Volume == "" {
		at.Group = l.Group
	}
	rest := x.byLane[l][x.byLane[l].find(at, 0):]
	for _, t := range rest[:min(n, len(rest))] {
		found = append(found, t.Waiting)
	}
	return found
}
