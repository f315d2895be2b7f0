package simulate

import (
	"maps"
	"slices"

	"gridms/queue/sched"
)

// emptySite returns the snapshot of a site with all its DMs up, an empty disk and the jobs of b.
func emptySite(site sched.Site, b *backlog) sched.Snapshot {
	state := sched.Snapshot{Backlog: b.lanes, Next: b.next, Room: diskBytes, Capacity: diskBytes, Recalled: map[string]sched.Recalled{}}
	for _, name := range slices.Sorted(maps.Keys(site.Nodes)) {
		state.Nodes = append(state.Nodes, sched.Node{Name: name})
	}
	return state
}

// hold reserves (sign is 1) or frees (sign is -1) t's disk space and its part of the recall budget.
func hold(state *sched.Snapshot, t *task, sign int) {
	state.Room -= int64(sign) * t.size
	if t.lane.Kind.Reads() {
		state.Recalled[t.lane.FES] = plus(state.Recalled[t.lane.FES], sign, t.size)
	}
}

// plus adds to r the given number of files, of size bytes each.
func plus(r sched.Recalled, files int, size int64) sched.Recalled {
	return sched.Recalled{Files: r.Files + files, Bytes: r.Bytes + int64(files)*size}
}
