package sched

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/BurntSushi/toml"

	"gridms/queue/job"
)

const gb = int64(1e9)

// parse reads a policy as the daemon does, with the tables keyed by name.
func parse(text string) (*Policy, error) {
	file := struct {
		Config
		Site
	}{Config: DefaultConfig()}
	file.Timezone = "UTC"
	meta, err := toml.Decode(text, &file)
	if err != nil {
		return nil, err
	}
	if keys := meta.Undecoded(); len(keys) > 0 {
		return nil, job.Errorf(job.ErrUsage, "unknown keys %v", keys)
	}
	return NewPolicy(file.Config, file.Site)
}

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// A world keeps a queue, and applies plans to it.
type world struct {
	Snapshot
	t      failer
	policy *Policy
	now    time.Time

	Use         []Use
	reported    map[job.Lane]Queue // to the Backlog
	reportedUse map[Use]Use        // by user, group and start

	jobs    map[job.ID]queued
	waiting []job.ID
	reads   int // calls of Next

	recalling []job.ID
	bad       map[string]bool // volumes
	rowsRead  int             // from the TapeIndex
}

type queued struct {
	job.Lane
	Waiting
}

func newWorld(t failer, slots int, config string) *world {
	t.Helper()
	p, err := parse(config)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return &world{
		t: t, policy: p, jobs: map[job.ID]queued{},
		now: time.Date(2024, time.January, 1, 12, 0, 0, 0, time.UTC), // a Monday
		Snapshot: Snapshot{
			Backlog: NewBacklog(), Slots: slots, Nodes: []Node{{Name: "dm1"}, {Name: "dm2"}}, Room: 1000 * gb, Capacity: 1000 * gb,
			Recalled: map[string]Recalled{}, Failing: map[string]Failing{},
		},
	}
}

func store(user, fes string) job.Lane {
	return job.Lane{Wait: job.ForSlot, Kind: job.Store, User: user, Group: user, FES: fes}
}

func recall(user, fes string) job.Lane {
	return job.Lane{Wait: job.ForRecall, Kind: job.Restore, User: user, Group: user, FES: fes}
}

// add queues n jobs and returns the id of the first.
func (w *world) add(l job.Lane, n int, size int64) job.ID {
	l.Bucket = job.Bucket(size)
	for range n {
		id := job.ID(len(w.jobs) + 1)
		w.jobs[id], w.waiting = queued{l, Waiting{ID: id, Size: size, Since: w.now}}, append(w.waiting, id)
	}
	return job.ID(len(w.jobs) - n + 1)
}

// snapshot reports to the Backlog what has changed since the last call, as the daemon does.
func (w *world) snapshot() Snapshot {
	s, queues, members := w.Snapshot, map[job.Lane]Queue{}, map[job.Lane][]Waiting{}
	slices.Sort(w.waiting)
	s.Tapes = w.index()
	for i, id := range slices.Concat(w.waiting, w.recalling) {
		e := w.jobs[id]
		if i >= len(w.waiting) {
			e.State, e.Wait, e.Boost, e.Bucket = job.Recalling, "", 0, 0
		}
		members[e.Lane] = append(members[e.Lane], e.Waiting)
		queues[e.Lane] = Queue{e.Lane, len(members[e.Lane]), queues[e.Lane].Bytes + e.Size, members[e.Lane][0]}
	}
	s.Next = func(l job.Lane, after job.ID, n int) []Waiting {
		w.reads++
		return firstMatches(members[l], n, func(j Waiting) bool { return j.ID > after })
	}
	var changed []Queue
	for l, q := range queues {
		if w.reported[l] != q {
			changed = append(changed, q)
		}
	}
	for l, q := range w.reported {
		if queues[l].Jobs == 0 {
			changed = append(changed, Queue{Lane: l, Head: q.Head})
		}
	}
	slices.SortFunc(changed, func(a, b Queue) int { return cmp.Compare(a.Head.ID, b.Head.ID) })
	for _, q := range changed {
		w.Backlog.Set(q)
	}
	w.reported = queues
	w.reportUse()
	return s
}

func (w *world) reportUse() {
	sums := map[Use]Use{}
	for _, u := range w.Use {
		key := Use{User: u.User, Group: u.Group, Start: u.Start}
		u.Bytes, u.Jobs = u.Bytes+sums[key].Bytes, u.Jobs+sums[key].Jobs
		sums[key] = u
	}
	for key, u := range sums {
		if w.reportedUse[key] != u {
			w.Backlog.SetUse(u)
		}
	}
	w.reportedUse = sums
}

func (w *world) take(id job.ID) queued {
	w.t.Helper()
	i := slices.Index(w.waiting, id)
	if i < 0 {
		w.t.Fatalf("the plan names job %d, which is not waiting", id)
	}
	w.waiting = slices.Delete(w.waiting, i, i+1)
	return w.jobs[id]
}

// plan makes a plan and applies it, but for its yields.
func (w *world) plan() Plan {
	w.t.Helper()
	plan := w.policy.Plan(w.snapshot(), w.now)
	w.Memory = plan.Memory
	for _, r := range plan.Refusals {
		w.take(r.ID)
	}
	for _, id := range plan.Recalls {
		e := w.take(id)
		w.Room, w.recalling = w.Room-e.Size, append(w.recalling, id)
		w.Recalled[e.FES] = w.Recalled[e.FES].with(e.Size)
	}
	for _, s := range plan.Starts {
		e := w.take(s.ID)
		if e.Kind == job.Store && !e.Present {
			w.Room -= e.Size
		}
		w.Running = append(w.Running, Running{Lane: e.Lane, ID: s.ID, Node: s.Node, Size: e.Size})
	}
	return plan
}

// finish ends the i-th running job. Its file goes to tape at once.
func (w *world) finish(i int) {
	r := w.Running[i]
	w.Running = slices.Delete(w.Running, i, i+1)
	w.Use = append(w.Use, Use{r.User, r.Group, w.now, r.Size, 1})
	if r.Kind == job.Store && !r.Present {
		w.Room += r.Size
	}
}

// deliver ends a recall and its job.
func (w *world) deliver(id job.ID) {
	e := w.jobs[id]
	w.recalling = slices.DeleteFunc(w.recalling, func(other job.ID) bool { return other == id })
	w.Room += e.Size
	w.Recalled[e.FES] = Recalled{w.Recalled[e.FES].Files - 1, w.Recalled[e.FES].Bytes - e.Size}
}

// run starts n jobs, ending the oldest each second, and returns their users.
func (w *world) run(n int) []string {
	w.t.Helper()
	var users []string
	for {
		if users = append(users, w.users(w.plan())...); len(users) >= n {
			return users[:n]
		}
		if len(w.Running) == 0 {
			w.t.Fatalf("only %d of %d jobs started", len(users), n)
		}
		w.finish(0)
		w.now = w.now.Add(time.Second)
	}
}

func (w *world) users(p Plan) []string {
	var users []string
	for _, s := range p.Starts {
		users = append(users, w.jobs[s.ID].User)
	}
	return users
}

func (w *world) wantOrder(want string) {
	w.t.Helper()
	if got := strings.Join(w.run(len(want)), ""); got != want {
		w.t.Fatalf("jobs ran in the order %s, want %s", got, want)
	}
}

// wantStarts checks whose jobs the next plan starts, in any order.
func (w *world) wantStarts(want string) Plan {
	w.t.Helper()
	plan := w.plan()
	if got := strings.Join(slices.Sorted(slices.Values(w.users(plan))), ""); got != want {
		w.t.Fatalf("the plan starts jobs of %q, want %q", got, want)
	}
	return plan
}

func (w *world) wantRecalls(want ...job.ID) Plan {
	w.t.Helper()
	plan := w.plan()
	if !slices.Equal(plan.Recalls, want) {
		w.t.Fatalf("the plan recalls %v, want %v", plan.Recalls, want)
	}
	return plan
}

func (w *world) why(id job.ID) string {
	return w.policy.Why(w.snapshot(), w.now, w.jobs[id].Lane, w.jobs[id].Waiting)
}

func (w *world) wantWhy(id job.ID, want string) {
	w.t.Helper()
	if got := w.why(id); !strings.Contains(got, want) {
		w.t.Fatalf("job %d waits because %q, want %q", id, got, want)
	}
}

func tally(users []string) map[string]int {
	counts := map[string]int{}
	for _, u := range users {
		counts[u]++
	}
	return counts
}

func wantNear(t *testing.T, got, want map[string]int, slack int) {
	t.Helper()
	for name, n := range want {
		if got[name] < n-slack || got[name] > n+slack {
			t.Fatalf("got %v, want %v within %d", got, want, slack)
		}
	}
}

// addOffline queues one job whose file has a tape key.
func (w *world) addOffline(l job.Lane, size int64, key job.TapeKey) job.ID {
	id := w.add(l, 1, size)
	e := w.jobs[id]
	e.At = key.Storable().Location(l.Group)
	w.jobs[id] = e
	return id
}

func (w *world) usersOf(ids []job.ID) (users []string) {
	for _, id := range ids {
		users = append(users, w.jobs[id].User)
	}
	return users
}
