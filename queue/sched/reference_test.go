package sched

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gridms/queue/job"
)

// A reference is the documented policy, done the plain way: for each decision it works out the priority of every
// lane from the world's jobs. It shares with Plan only the checks of one job against limits, DMs and disk space.
type reference struct {
	*planner
	w       *world
	charged map[Owner]float64 // in the current race
	out     map[*lane]bool
	all     []*lane
}

func referencePlan(w *world) Plan {
	s := w.snapshot()
	s.Backlog = NewBacklog()
	for _, q := range w.reported {
		s.Backlog.Set(q)
	}
	r := &reference{planner: w.policy.newPlanner(&s, w.now), w: w}
	for _, e := range s.Backlog.lanes {
		r.all = append(r.all, r.lane(e))
	}
	r.refuseHopeless()
	r.honourReservation()
	steps := []func(){r.startTransfers, r.startRecalls}
	if r.space.Lane.Wait == job.ForSlot {
		slices.Reverse(steps)
	}
	for _, step := range steps {
		r.charged = map[Owner]float64{}
		step()
	}
	r.plan.Short, r.plan.Memory = r.short(), r.space.Memory
	r.plan.Transfers, r.plan.SlotsUsed = r.allTransfers, r.slotsUsed()
	return r.plan
}

// deficits returns how far the group of l, and its user within that group, are below their targets.
func (r *reference) deficits(l job.Lane) (group, user float64) {
	used, busy := map[Owner]float64{}, map[Owner]bool{}
	add := func(o Owner, bytes float64) { used[o] += bytes; used[Owner{Group: o.Group}] += bytes }
	for _, u := range r.w.Use {
		f := r.cfg.Fairshare
		if window := int(r.now.Sub(u.Start) / f.Interval.D()); window < f.Depth {
			add(Owner{u.User, u.Group}, float64(u.Bytes+jobCharge*int64(u.Jobs))*math.Pow(f.Decay, float64(window)))
		}
	}
	for o, bytes := range r.charged {
		add(o, bytes)
	}
	for _, j := range r.Running {
		add(Owner{j.User, j.Group}, float64(j.Size+jobCharge))
		busy[Owner{j.User, j.Group}], busy[Owner{Group: j.Group}] = true, true
	}
	for _, id := range r.w.waiting {
		j := r.w.jobs[id]
		busy[Owner{j.User, j.Group}], busy[Owner{Group: j.Group}] = true, true
	}
	shareOf := func(o Owner) Target {
		if o.User == "" {
			return r.site.Groups[o.Group].Share
		}
		return r.site.Users[o.User].Share
	}
	deficit := func(me Owner, isPeer func(Owner) bool, total float64) float64 {
		var bounded, plain, percent float64
		for o := range busy {
			if isPeer(o) && shareOf(o).bound != "" {
				bounded += shareOf(o).weight()
			} else if isPeer(o) {
				plain += shareOf(o).weight()
			}
		}
		if total > 0 {
			percent = 100 * used[me] / total
		}
		switch share := shareOf(me); share.bound {
		case floor:
			return max(0, share.weight()-percent)
		case ceiling:
			return min(0, share.weight()-percent)
		default:
			return max(0, 100-bounded)*share.weight()/plain - percent
		}
	}
	var ofSite float64
	for o := range busy {
		if o.User == "" {
			ofSite += used[o]
		}
	}
	return deficit(Owner{Group: l.Group}, func(o Owner) bool { return o.User == "" }, ofSite),
		deficit(Owner{l.User, l.Group}, func(o Owner) bool { return o.User != "" && o.Group == l.Group }, used[Owner{Group: l.Group}])
}

func (r *reference) isBarred(l job.Lane) bool {
	windows := r.site.Classes[classOf(l)].Windows
	return slices.ContainsFunc(r.Pauses, func(p Pause) bool { return p.Covers(l) }) ||
		len(windows) > 0 && !slices.ContainsFunc(windows, func(w Window) bool { return w.holds(r.now) })
}

// best returns the open lane whose head has the highest priority.
func (r *reference) best(open func(*lane) bool) (winner *lane, head Waiting) {
	var best bid
	for _, l := range r.all {
		w, ok := l.head()
		if !ok || r.out[l] || r.isBarred(l.Lane) || !open(l) {
			continue
		}
		weights := r.cfg.Weights
		group, user := r.deficits(l.Lane)
		merit := r.credentials(l.Lane)[0].points() + r.boost(r.Boosts, l.Lane)[0].points() + r.size(l.Lane).points()
		merit += component(weights.Fairshare, 0, factor{weight: weights.GroupShare, value: group}, factor{weight: weights.UserShare, value: user}).points()
		service := r.service(l.Lane, r.now.Sub(w.Since))[0].points()
		if r.crowds(l.Lane) {
			service = min(0, service)
		}
		if b := (bid{merit + service, r.crowds(l.Lane), w.ID}); winner == nil || b.beats(best) {
			winner, head, best = l, w, b
		}
	}
	return winner, head
}

func (r *reference) startTransfers() {
	for _, soft := range []bool{true, false} {
		r.out = map[*lane]bool{}
		open := func(l *lane) bool { return l.Wait == job.ForSlot && r.blocked(l.Lane, soft) == nil }
		for r.mayFillSlots() {
			l, w := r.best(open)
			if l == nil {
				break
			}
			l.account.servedLast = r.w.Backlog.account(l.Group, l.User).servedLast
			if r.isAhead(l) && r.lacksSpace(l.Lane, w) == nil && r.place(l.Lane, w.Size, soft) != "" {
				other, head := r.best(func(o *lane) bool { return open(o) && flowOf(o.Lane) == flowOf(l.Lane).opposite() && o.rank >= l.rank })
				if other != nil {
					l, w = other, head
				}
			}
			node := r.place(l.Lane, w.Size, soft)
			if node != "" && r.lacksSpace(l.Lane, w) == nil && r.waitForSlot(&l.Lane, w.Size) {
				break
			}
			if node != "" && r.claimSpace(l, w) {
				r.charged[Owner{l.User, l.Group}] += float64(w.Size + jobCharge)
				r.start(l, w, node)
			} else {
				r.out[l] = true
			}
		}
	}
}

// startRecalls admits files that have no tape key.
func (r *reference) startRecalls() {
	if r.recalls.exceeded("", 0, false) != nil {
		return
	}
	for _, id := range slices.Concat(r.w.waiting, r.w.recalling) {
		if j := r.w.jobs[id]; j.Kind.Reads() && (j.Wait == job.ForSlot || slices.Contains(r.w.recalling, id)) {
			r.charged[Owner{j.User, j.Group}] += float64(j.Size + jobCharge)
		}
	}
	r.out = map[*lane]bool{}
	stopped := map[string]bool{}
	open := func(l *lane) bool {
		return l.Wait == job.ForRecall && !stopped[l.FES] && r.recalls.exceededByFES(l.FES, 0, false) == nil
	}
	for l, w := r.best(open); l != nil; l, w = r.best(open) {
		switch {
		case r.recalls.exceededByFES(l.FES, w.Size, false) != nil:
			stopped[l.FES] = true
		case r.recalls.exceeded(l.FES, w.Size, false) != nil:
			return
		case r.claimSpace(l, w):
			r.charged[Owner{l.User, l.Group}] += float64(w.Size + jobCharge)
			r.recall(l, w)
		default:
			r.out[l] = true
		}
	}
}

func drawPolicy(t *rapid.T) string {
	one := func(name string, from ...any) any { return rapid.SampledFrom(from).Draw(t, name) }
	return fmt.Sprintf(`
		backfill = "%d%%"
		require = %q
		recall = {files = %d, fes_files = %d}
		fairshare = {interval = "1h", depth = 3}
		weights = {size = %d, service = %v, expansion = %d, fairshare = %d}
		users = {a = {priority = %d, share = %q, soft_running = %d}, b.share = 3}
		groups = {g.share = %q, h.max_running = %d}
		classes.night.windows = ["13:00-15:00"]
		fes = {p.priority = %d, q.max_running = %d}
		limits = {store.max_running = %d, node.max_running = %d, fes.soft_running = %d}`,
		one("backfill", 100, 0), one("require", "", "", "size < 1e9 or node == 'dm2'"), one("files", 100, 3), one("fes_files", 100, 2),
		one("size", 0, 0, 1, -1), one("service", 0.001, 0.001, 1000, -1), one("expansion", 0, 0, 1), one("fairshare", 10, 10, 0),
		one("priority", 0, 0, 1), one("user share", "1", "30+", "30-"), one("soft", 0, 1), one("group share", "1", "4", "60+", "10-"), one("group", 0, 2),
		one("fes priority", 0, 0, 1), one("fes", 0, 1), one("stores", 0, 2), one("node", 0, 0, 2), one("fes soft", 0, 2))
}

// disturb changes one thing about the world at random.
func (w *world) disturb(t *rapid.T) {
	one := func(name string, from ...string) string { return rapid.SampledFrom(from).Draw(t, name) }
	n := func(name string, most int) int { return rapid.IntRange(0, most).Draw(t, name) }
	switch one("event", "submit", "submit", "submit", "submit", "end", "end", "end", "wait", "cancel", "pause", "boost", "fail", "reload", "shrink") {
	case "submit":
		user, group := one("user", "a", "a", "b", "c"), one("group", "g", "g", "h")
		for range 1 + n("lanes", 4) {
			l := job.Lane{
				Wait: job.ForSlot, Kind: job.Kind(one("kind", "store", "store", "restore")), User: user, Group: group,
				Class: one("class", "", "", "", "night"), FES: one("fes", "p", "q", "r"), Node: one("node", "", "", "", "dm1"), Boost: n("boost", 9) / 9,
			}
			if l.Kind == job.Restore && n("offline", 1) == 1 {
				l.Wait = job.ForRecall
			}
			w.add(l, 1+n("jobs", 2), rapid.SampledFrom(append(anySize, 2*gb, 400*gb)).Draw(t, "size"))
		}
	case "end":
		if i := n("which", len(w.Running)); i < len(w.Running) {
			w.finish(i)
		} else if len(w.recalling) > 0 {
			w.deliver(w.recalling[0])
		}
	case "wait":
		w.now = w.now.Add(time.Duration(n("minutes", 90)) * time.Minute)
	case "cancel":
		if len(w.waiting) > 0 {
			w.take(w.waiting[n("which", len(w.waiting)-1)])
		}
	case "pause":
		w.Pauses = append(w.Pauses[:n("kept", len(w.Pauses))], Pause{job.Kind(one("kind", "", "store")), one("fes", "p", "q", ""), one("group", "", "g")})
	case "boost":
		w.Boosts = map[string]int{one("fes", "p", "q"): n("boost", 1)}
	case "fail":
		w.Failing[one("fes", "p", "r")] = Failing{n("failures", 4), w.now}
	case "reload":
		w.policy = newWorld(t, 0, drawPolicy(t)).policy
	case "shrink":
		w.Capacity = int64(300+n("capacity", 700)) * gb
	}
}

func TestPlansEqualThoseOfThePlainReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, rapid.IntRange(1, 6).Draw(t, "slots"), drawPolicy(t))
		w.RoundTrips = map[string]time.Duration{"p": time.Duration(rapid.IntRange(0, 3).Draw(t, "distance")) * NearRoundTrip}
		for range 40 {
			if w.disturb(t); rapid.IntRange(0, 2).Draw(t, "plan") == 2 {
				continue
			}
			want := referencePlan(w)
			got := w.plan()
			if got.SlotsUsed >= w.Slots || len(w.recalling) > 0 || w.policy.require != nil {
				want.Short = got.Short // Plan may count lanes that wait for space, but that the reference did not get to
			}
			if want.Visited = got.Visited; !reflect.DeepEqual(got, want) {
				t.Fatalf("the plan is\n%+v, and the reference's is\n%+v", got, want)
			}
		}
	})
}
