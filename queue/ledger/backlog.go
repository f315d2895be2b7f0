package ledger

import (
	"maps"

	"gridms/etc"
	"gridms/queue/job"
)

// A Scope names a part of the unfinished jobs: those of a FES node, of one user on a FES node, or of a group.
type Scope struct{ FES, User, Group string }

// The sorts of Scope.
const (
	ofFES = iota
	ofUserOnFES
	ofGroup
	scopeSorts
)

// scopesOf returns the scope of each sort that an unfinished lane is in, or the zero Scope where it is in none.
func scopesOf(l job.Lane) (scopes [scopeSorts]Scope) {
	if l.FES != "" {
		scopes[ofFES], scopes[ofUserOnFES] = Scope{FES: l.FES}, Scope{FES: l.FES, User: l.User}
	}
	scopes[ofGroup] = Scope{Group: l.Group}
	return scopes
}

// A Load counts unfinished jobs.
type Load struct {
	Jobs    int
	Running int   // of those
	Bytes   int64 // of the jobs whose size is known
}

func (l Load) plus(other Load, sign int) Load {
	return Load{l.Jobs + sign*other.Jobs, l.Running + sign*other.Running, l.Bytes + int64(sign)*other.Bytes}
}

func loadOf(l *Tally) Load {
	load := Load{Jobs: l.Jobs, Bytes: l.Bytes}
	if l.State == job.Running {
		load.Running = l.Jobs
	}
	return load
}

// A Backlog sums up the unfinished jobs of a Scope.
type Backlog struct {
	Load
	ByKind map[job.Kind]Load // only the kinds that have jobs
	Oldest Tally             // the lane whose head was submitted first
}

// scopeLanes are the lanes of one Scope.
type scopeLanes struct {
	byKind          map[job.Kind]Load
	oldest, fullest *etc.Heap[*countedLane]
}

func newScopeLanes(sort int) *scopeLanes {
	return &scopeLanes{
		byKind:  map[job.Kind]Load{},
		oldest:  etc.NewHeap(older, func(l *countedLane, i int) { l.inScope[sort].oldest = i }),
		fullest: etc.NewHeap(fuller, func(l *countedLane, i int) { l.inScope[sort].fullest = i }),
	}
}

func (c *censusRows) addToScopes(l *countedLane) {
	for sort, scope := range scopesOf(l.Lane) {
		if scope == (Scope{}) {
			continue
		}
		if c.scopes[scope] == nil {
			c.scopes[scope] = newScopeLanes(sort)
		}
		lanes := c.scopes[scope]
		lanes.byKind[l.Kind] = lanes.byKind[l.Kind].plus(loadOf(&l.Tally), +1)
		lanes.oldest.Push(l)
		lanes.fullest.Push(l)
	}
}

func (c *censusRows) removeFromScopes(l *countedLane) {
	for sort, scope := range scopesOf(l.Lane) {
		if lanes := c.scopes[scope]; lanes != nil {
			lanes.byKind[l.Kind] = lanes.byKind[l.Kind].plus(loadOf(&l.Tally), -1)
			lanes.oldest.Remove(l.inScope[sort].oldest)
			lanes.fullest.Remove(l.inScope[sort].fullest)
		}
	}
}

// Backlog sums up the unfinished jobs of a scope.
func (c *Census) Backlog(scope Scope) (b Backlog) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	lanes := c.scopes[scope]
	if lanes == nil || len(lanes.oldest.Items()) == 0 {
		return b
	}
	b.ByKind, b.Oldest = maps.Clone(lanes.byKind), lanes.oldest.Items()[0].Tally
	maps.DeleteFunc(b.ByKind, func(_ job.Kind, l Load) bool { return l.Jobs == 0 })
	for _, l := range b.ByKind {
		b.Load = b.plus(l, +1)
	}
	return b
}

// FullestOf returns the n lanes of a scope that have the most jobs.
func (c *Census) FullestOf(scope Scope, n int) []Tally {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if lanes := c.scopes[scope]; lanes != nil {
		return firstOf(lanes.fullest, n)
	}
	return nil
}
