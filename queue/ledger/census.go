package ledger

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"gridms/etc"
	"gridms/queue/job"
	"gridms/queue/sched"
)

// A Census holds the ledger's lanes, FES nodes and recent use in memory, with their sums. The Ledger updates
// it after each commit, from the rows that changed. So no question to it has to go through all lanes.
//
// A Census may be one commit older or newer than a View. The effect of a command must depend on
// the file alone, and so never on the Census. It is safe for concurrent use. A function passed to it must not call it.
type Census struct {
	mu sync.RWMutex
	censusRows
}

type censusRows struct {
	site       *Site
	lanes      map[int64]*countedLane
	steps      map[Step]*stepLanes
	byUser     map[string]map[Step]Total
	fullest    *etc.Heap[*countedLane] // the lanes of jobs that are neither running nor finished
	unfinished sched.Unfinished
	fes        []FES // by name
	use        map[useKey]sched.Use
	scopes     map[Scope]*scopeLanes
	traffic    map[TrafficKey]Traffic

	unread *unread // nil if the next call of News must return everything
}

// A Step is how far jobs of one kind have come. There are few steps, however many lanes there are.
type Step struct {
	State   job.State
	Wait    job.Wait
	Kind    job.Kind
	Present bool
}

func stepOf(l job.Lane) Step { return Step{l.State, l.Wait, l.Kind, l.Present} }

// A Total counts the jobs at one step.
type Total struct {
	Step
	Jobs  int
	Bytes int64
}

func (t Total) plus(l *Tally, sign int) Total {
	return Total{stepOf(l.Lane), t.Jobs + sign*l.Jobs, t.Bytes + int64(sign)*l.Bytes}
}

type countedLane struct {
	Tally
	inOldest, inFullest int // its indexes in the heaps
	inScope             [scopeSorts]struct{ oldest, fullest int }
}

// stepLanes are the lanes of one step.
type stepLanes struct {
	total  Total
	oldest *etc.Heap[*countedLane]
	byFES  map[string]map[*countedLane]bool
}

func older(a, b *countedLane) bool {
	return cmp.Or(a.Head.Since.Compare(b.Head.Since), cmp.Compare(a.Head.ID, b.Head.ID)) < 0
}

func fuller(a, b *countedLane) bool {
	return cmp.Or(cmp.Compare(b.Jobs, a.Jobs), cmp.Compare(a.id, b.id)) < 0
}

func isWaiting(l job.Lane) bool { return !l.State.Finished() && l.State != job.Running }

// Census returns the ledger's Census.
func (l *Ledger) Census() *Census { return &l.census }

// readCensus reads all that a Census holds.
func readCensus(v *View) censusRows {
	c := censusRows{
		site: new(v.Site()), fes: v.FES(), use: map[useKey]sched.Use{},
		lanes: map[int64]*countedLane{}, steps: map[Step]*stepLanes{}, byUser: map[string]map[Step]Total{},
		fullest: etc.NewHeap(fuller, func(l *countedLane, i int) { l.inFullest = i }),
		scopes:  map[Scope]*scopeLanes{}, traffic: v.readTraffic(),
	}
	for _, l := range v.Lanes() {
		if isLive(l.Lane) {
			v.readHead(&l)
		}
		c.setLane(l)
	}
	for _, u := range v.Recent() {
		c.use[keyOfUse(u)] = u
	}
	return c
}

func (c *Census) replace(rows censusRows) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.censusRows = rows
}

// setLane replaces a lane's row. A Tally without jobs removes it.
func (c *censusRows) setLane(l Tally) {
	if old := c.lanes[l.id]; old != nil {
		c.removeLane(old)
	}
	if l.Jobs > 0 {
		c.addLane(&countedLane{Tally: l})
	}
}

func (c *censusRows) addLane(l *countedLane) {
	c.lanes[l.id] = l
	step := c.steps[stepOf(l.Lane)]
	if step == nil {
		step = &stepLanes{oldest: etc.NewHeap(older, func(l *countedLane, i int) { l.inOldest = i }), byFES: map[string]map[*countedLane]bool{}}
		c.steps[stepOf(l.Lane)] = step
	}
	if step.byFES[l.FES] == nil {
		step.byFES[l.FES] = map[*countedLane]bool{}
	}
	step.byFES[l.FES][l] = true
	step.oldest.Push(l)
	if isWaiting(l.Lane) {
		c.fullest.Push(l)
	}
	if !l.State.Finished() {
		c.addToScopes(l)
	}
	c.sum(&l.Tally, +1)
}

func (c *censusRows) removeLane(l *countedLane) {
	c.sum(&l.Tally, -1)
	if !l.State.Finished() {
		c.removeFromScopes(l)
	}
	if isWaiting(l.Lane) {
		c.fullest.Remove(l.inFullest)
	}
	step := c.steps[stepOf(l.Lane)]
	step.oldest.Remove(l.inOldest)
	if delete(step.byFES[l.FES], l); len(step.byFES[l.FES]) == 0 {
		delete(step.byFES, l.FES)
	}
	delete(c.lanes, l.id)
}

// sum adds a lane to the totals (sign is 1), or removes it (sign is -1).
func (c *censusRows) sum(l *Tally, sign int) {
	step := stepOf(l.Lane)
	c.steps[step].total = c.steps[step].total.plus(l, sign)
	if c.byUser[l.User] == nil {
		c.byUser[l.User] = map[Step]Total{}
	}
	c.byUser[l.User][step] = c.byUser[l.User][step].plus(l, sign)
	if !l.State.Finished() {
		c.unfinished.Add(l.Lane, sign*l.Jobs)
	}
}

func (c *censusRows) findFES(name string) (int, bool) {
	return slices.BinarySearchFunc(c.fes, name, func(f FES, name string) int { return strings.Compare(f.Name, name) })
}

// Totals returns the counts of all jobs, history included, in no order.
func (c *Census) Totals() (totals []Total) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, step := range c.steps {
		if step.total.Jobs > 0 {
			totals = append(totals, step.total)
		}
	}
	return totals
}

// Finished returns the number of jobs that are finished and wait for no chore.
func (c *Census) Finished() (jobs int) {
	for _, t := range c.Totals() {
		if t.State.Finished() && t.Wait == "" {
			jobs += t.Jobs
		}
	}
	return jobs
}

// TotalsOf is like Totals for one user's jobs.
func (c *Census) TotalsOf(user string) []Total {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(c.byUser[user])), func(t Total) bool { return t.Jobs == 0 })
}

// Fullest returns the n lanes that have the most jobs, of those that are neither running nor finished.
func (c *Census) Fullest(n int) []Tally {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return firstOf(c.fullest, n)
}

// Oldest returns, for each step that is wanted, the n lanes whose heads were submitted first.
func (c *Census) Oldest(wanted func(Step) bool, n int) (lanes []Tally) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for step, found := range c.steps {
		if wanted(step) {
			lanes = append(lanes, firstOf(found.oldest, n)...)
		}
	}
	return lanes
}

func firstOf(h *etc.Heap[*countedLane], n int) (lanes []Tally) {
	for l := range h.InOrder() {
		if len(lanes) == n {
			break
		}
		lanes = append(lanes, l.Tally)
	}
	return lanes
}

// Lanes returns the lanes of the steps that are wanted, in no order.
func (c *Census) Lanes(wanted func(Step) bool) []Tally {
	return c.SomeLanes(wanted, func(Step, string) int { return math.MaxInt })
}

// SomeLanes is like Lanes, but returns no more than limit says for each step and FES node. Which
// lanes those are differs from call to call.
func (c *Census) SomeLanes(wanted func(Step) bool, limit func(step Step, fes string) int) (lanes []Tally) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for step, found := range c.steps {
		if !wanted(step) {
			continue
		}
		for fes, ofFES := range found.byFES {
			left := limit(step, fes)
			for l := range ofFES {
				if left == 0 {
					break
				}
				lanes, left = append(lanes, l.Tally), left-1
			}
		}
	}
	return lanes
}

// ArchivingSince returns the earliest time at which the head of a lane began to wait for its tape copy, or the zero time.
func (c *Census) ArchivingSince() (since time.Time) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for step, found := range c.steps {
		if step.State != job.Archiving {
			continue
		}
		for _, l := range found.oldest.Items() {
			if since.IsZero() || !l.due.IsZero() && l.due.Before(since) {
				since = l.due
			}
		}
	}
	return since
}

// Admit returns an error if adding these numbers of jobs, by lane, would exceed a limit of policy on queued jobs.
func (c *Census) Admit(policy *sched.Policy, adding map[job.Lane]int) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return policy.Admit(&c.unfinished, adding)
}

// UnfinishedByFES returns the number of unfinished jobs of each FES node that has some.
func (c *Census) UnfinishedByFES() map[string]int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.unfinished.ByFES()
}

// FES returns every node's row, by name.
func (c *Census) FES() []FES {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Clone(c.fes)
}

// lane returns the row of the lane with this id, or the zero Tally.
func (c *Census) lane(id int64) Tally {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if l := c.lanes[id]; l != nil {
		return l.Tally
	}
	return Tally{}
}
