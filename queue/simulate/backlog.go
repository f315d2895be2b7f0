package simulate

import (
	"cmp"
	"slices"
	"time"

	"gridms/queue/job"
	"gridms/queue/sched"
)

// A task is an unfinished job.
type task struct {
	request
	sched.Waiting
	source *source  // submits a new job when this one finishes; nil in a replay or campaign
	line   *line    // where it waits, or nil
	file   tapeFile // in a campaign
}

// A line holds the waiting jobs of one lane, by id.
type line struct {
	queue sched.Queue
	jobs  []sched.Waiting
}

func (l *line) find(id job.ID) int {
	i, _ := slices.BinarySearchFunc(l.jobs, id, func(w sched.Waiting, id job.ID) int { return cmp.Compare(w.ID, id) })
	return i
}

// A backlog holds the waiting jobs and the recent use, as the ledger does in the daemon.
type backlog struct {
	tasks  map[job.ID]*task
	byLane map[job.Lane]*line
	use    []sched.Use // by hour
	lanes  *sched.Backlog
}

func newBacklog() *backlog {
	return &backlog{tasks: map[job.ID]*task{}, byLane: map[job.Lane]*line{}, lanes: sched.NewBacklog()}
}

func (b *backlog) add(t *task, wait job.Wait) {
	t.lane.State, t.lane.Wait, t.lane.Bucket = job.Queued, wait, job.Bucket(t.size)
	l := b.byLane[t.lane]
	if l == nil {
		l = &line{queue: sched.Queue{Lane: t.lane}}
		b.byLane[t.lane] = l
	}
	l.jobs = slices.Insert(l.jobs, l.find(t.ID), t.Waiting)
	l.queue.Jobs++
	l.queue.Bytes += t.size
	b.tasks[t.ID], t.line = t, l
	b.report(l)
}

func (b *backlog) take(id job.ID) *task {
	t := b.tasks[id]
	l := t.line
	l.jobs = deleteAt(l.jobs, l.find(id))
	l.queue.Jobs--
	l.queue.Bytes -= t.size
	delete(b.tasks, id)
	b.report(l)
	return t
}

// report tells the scheduler that l has changed.
func (b *backlog) report(l *line) {
	if len(l.jobs) > 0 {
		l.queue.Head = l.jobs[0]
	}
	b.lanes.Set(l.queue)
}

// next is the scheduler's Snapshot.Next.
func (b *backlog) next(lane job.Lane, after job.ID, n int) []sched.Waiting {
	l := b.byLane[lane]
	rest := l.jobs[l.find(after+1):]
	return rest[:min(n, len(rest))]
}

// charge counts a finished job towards fairshare, and forgets use that is older than horizon.
func (b *backlog) charge(t *task, now time.Time, horizon time.Duration) {
	hour := now.Truncate(time.Hour)
	for ; len(b.use) > 0 && hour.Sub(b.use[0].Start) > horizon; b.use = b.use[1:] {
		b.lanes.SetUse(sched.Use{User: b.use[0].User, Group: b.use[0].Group, Start: b.use[0].Start})
	}
	i := len(b.use) - 1
	for i >= 0 && b.use[i].Start.Equal(hour) && (b.use[i].User != t.lane.User || b.use[i].Group != t.lane.Group) {
		i--
	}
	if i < 0 || !b.use[i].Start.Equal(hour) {
		i, b.use = len(b.use), append(b.use, sched.Use{User: t.lane.User, Group: t.lane.Group, Start: hour})
	}
	b.use[i].Bytes += t.size
	b.use[i].Jobs++
	b.lanes.SetUse(b.use[i])
}

// deleteAt removes one element of s, by moving those on its shorter side.
func deleteAt[S ~[]E, E any](s S, i int) S {
	if i > len(s)/2 {
		return slices.Delete(s, i, i+1)
	}
	copy(s[1:], s[:i])
	return s[1:]
}
