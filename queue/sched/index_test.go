package sched

import (
	"cmp"
	"maps"
	"slices"

	"gridms/queue/job"
)

// A worldIndex is the TapeIndex of a world. It searches all jobs for each answer.
type worldIndex struct {
	*world
	inOrder []Neighbour // those that wait
	volumes map[string]Volume
}

func (w *world) index() *worldIndex {
	x := &worldIndex{world: w, volumes: map[string]Volume{}}
	for i, id := range slices.Concat(w.waiting, w.recalling) {
		e := w.jobs[id]
		if e.Wait != job.ForRecall || e.At == (job.Location{}) {
			continue
		}
		v := x.Volume(e.At.Volume)
		if i < len(w.waiting) {
			v.Waiting, x.inOrder = v.Waiting.with(e.Size), append(x.inOrder, Neighbour{e.Waiting, e.Lane})
		} else {
			v.Recalling = v.Recalling.with(e.Size)
		}
		x.volumes[v.Name] = v
	}
	slices.SortFunc(x.inOrder, func(a, b Neighbour) int { return cmp.Or(compareLocations(a.At, b.At), cmp.Compare(a.ID, b.ID)) })
	return x
}

func compareLocations(a, b job.Location) int {
	return cmp.Or(cmp.Compare(a.Volume, b.Volume), cmp.Compare(a.Place, b.Place))
}

func firstMatches[T any](all []T, n int, match func(T) bool) (found []T) {
	for i := 0; i < len(all) && len(found) < n; i++ {
		if match(all[i]) {
			found = append(found, all[i])
		}
	}
	return found
}

func (x *worldIndex) find(all []Neighbour, n int, match func(Neighbour) bool) []Neighbour {
	found := firstMatches(all, n, match)
	x.rowsRead += 1 + len(found)
	return found
}

func (x *worldIndex) Open() (open []Volume) {
	for _, name := range slices.Sorted(maps.Keys(x.volumes)) {
		if v := x.volumes[name]; name != "" && v.Recalling.Files > 0 {
			open = append(open, x.Volume(name))
		}
	}
	return open
}

func (x *worldIndex) Volume(name string) Volume {
	v := x.volumes[name]
	v.Name, v.Bad = name, x.bad[name]
	return v
}

func (x *worldIndex) Recalling(group string, first, last int64) (r Recalled) {
	span := Stretch{Group: group, First: first, Last: last}
	for _, id := range x.recalling {
		if e := x.jobs[id]; span.holds(e.At) {
			r = r.with(e.Size)
		}
	}
	return r
}

func (x *worldIndex) After(at job.Location, id job.ID, n int) []Neighbour {
	return x.find(x.inOrder, n, func(j Neighbour) bool {
		return j.At.Volume == at.Volume && j.At.Group == at.Group && (j.At.Place > at.Place || j.At == at && j.ID > id)
	})
}

func (x *worldIndex) Before(at job.Location, n int) []Neighbour {
	backward := slices.Clone(x.inOrder)
	slices.Reverse(backward)
	return x.find(backward, n, func(j Neighbour) bool {
		return j.At.Volume == at.Volume && j.At.Group == at.Group && j.At.Place < at.Place
	})
}

func (x *worldIndex) Lanes(at job.Location, last int64) (lanes []job.Lane) {
	in := Stretch{Volume: at.Volume, Group: at.Group, First: at.Place, Last: last}
	for _, j := range x.find(x.inOrder, len(x.inOrder), func(j Neighbour) bool { return in.holds(j.At) }) {
		lanes = append(lanes, j.Lane)
	}
	return lanes
}

func (x *worldIndex) InLane(l job.Lane, at job.Location, n int) (found []Waiting) {
	for _, j := range x.find(x.inOrder, n, func(j Neighbour) bool { return j.Lane == l && compareLocations(j.At, at) >= 0 }) {
		found = append(found, j.Waiting)
	}
	return found
}
