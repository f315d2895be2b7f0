package archive

import (
	"gridms/queue"
	"gridms/queue/job"
)

// A Workload sums up the jobs of a FES node or a group: those that are unfinished, and its finished stores and restores.
type Workload struct {
	queue.Backlog
	Traffic map[job.Kind]queue.Traffic
}

// Groups returns the names of the config's groups, sorted.
func (m *Monitor) Groups() []string { return m.archive.site.Load().groupNames() }

// FESWorkload returns the Workload of a FES node.
func (m *Monitor) FESWorkload(name string) Workload {
	return m.archive.workload(queue.Scope{FES: name})
}

// GroupWorkload returns the Workload of a group.
func (m *Monitor) GroupWorkload(name string) Workload {
	return m.archive.workload(queue.Scope{Group: name})
}

func (a *Archive) workload(scope queue.Scope) Workload {
	census := a.queue.Census()
	w := Workload{census.Backlog(scope), map[job.Kind]queue.Traffic{}}
	for _, kind := range []job.Kind{job.Store, job.Restore} {
		w.Traffic[kind] = census.Traffic(queue.TrafficKey{FES: scope.FES, Group: scope.Group, Kind: kind})
	}
	return w
}
