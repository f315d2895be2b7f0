package sched

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"gridms/queue/job"
)

// The example in section 5.1.2 of Maui's guide.
func TestMauisWorkedExample(t *testing.T) {
	deficit := func(share string, used float64) float64 {
		a := &account{parent: &account{used: 100}, used: used}
		if err := a.share.UnmarshalText([]byte(share)); err != nil {
			t.Fatal(err)
		}
		a.target = a.share.amount
		return a.deficit()
	}
	got := component(100, 0,
		factor{weight: 10, value: deficit("50", 45)},
		factor{weight: 30, value: deficit("25", 35)},
		factor{weight: 40, value: deficit("10+", 25)}).points()
	if got != -25_000 {
		t.Errorf("got %v, want -25000", got)
	}

	// The same numbers from a config. The floor adds nothing, which leaves the
	// two credentials that we have.
	w := newWorld(t, 0, `
		weights = {fairshare = 100, user_share = 10, group_share = 30, service = 0}
		groups = {g.share = 25, other.share = 75}`)
	a, b := store("a", "p"), store("b", "p")
	a.Group, b.Group = "g", "g"
	id := w.add(a, 1, gb)
	w.add(b, 1, gb)
	w.add(store("other", "p"), 1, gb)
	w.Use = []Use{{"a", "g", w.now, 35 * 45, 0}, {"b", "g", w.now, 35 * 55, 0}, {"other", "other", w.now, 6500, 0}}
	if got := w.priority(id); math.Abs(got+25_000) > 1e-6 {
		t.Errorf("from a config: got %v, want -25000", got)
	}
}

func (w *world) priority(id job.ID) (sum float64) {
	for _, term := range w.policy.Priority(w.snapshot(), w.now, w.jobs[id].Lane, w.jobs[id].Waiting) {
		sum += term.Points
	}
	return sum
}

func TestRanksRunInOrderAndEqualsInterleave(t *testing.T) {
	for _, slots := range []int{1, 3, 20} {
		for _, size := range []int64{0, gb} {
			w := newWorld(t, slots, `users = {a.priority = 500, b.priority = 500, c.priority = 800, d.priority = 1000}`)
			for _, user := range []string{"a", "b", "c", "d"} {
				w.add(store(user, "p"), 3, size)
				w.now = w.now.Add(time.Hour)
			}
			w.wantOrder("dddcccababab")
		}
	}
}

func TestOnePointOfAnyPriorityOutranksFairshareAndAge(t *testing.T) {
	for _, table := range []string{"users.b", "groups.b", "classes.fast", "fes.q"} {
		w := newWorld(t, 1, table+".priority = 1")
		w.add(store("a", "p"), 1, gb)
		w.now = w.now.Add(365 * 24 * time.Hour)
		w.Use = []Use{{"b", "b", w.now, 1e6 * gb, 1}}
		b := store("b", "q")
		b.Class = "fast"
		w.add(b, 2, gb)
		w.wantOrder("bba")
	}
}

func TestShares(t *testing.T) {
	for _, c := range []struct {
		name, config string
		want         map[string]int
	}{
		{"in proportion", `groups = {a.share = 60, b.share = 30, c.share = 10}`, map[string]int{"a": 60, "b": 30, "c": 10}},
		{"that need not make 100", `groups = {a.share = 3, b.share = 1.0}`, map[string]int{"a": 75, "b": 25}},
		{"of an idle group go to the rest", `groups = {idle.share = 60, b.share = 30, c.share = 10}`, map[string]int{"b": 75, "c": 25}},
		{"with a floor", `groups.a.share = "70+"`, map[string]int{"a": 70, "b": 15, "c": 15}},
		{"with a ceiling", `groups.a.share = "10-"`, map[string]int{"a": 10, "b": 45, "c": 45}},
		{"with a ceiling and no rival", `groups.a.share = "10-"`, map[string]int{"a": 100}},
	} {
		t.Run(c.name, func(t *testing.T) {
			for _, slots := range []int{1, 2, 8} {
				w := newWorld(t, slots, c.config)
				for _, user := range []string{"a", "b", "c"} {
					if c.want[user] > 0 {
						w.add(store(user, "pool-"+user), 100, gb)
						w.now = w.now.Add(time.Hour)
					}
				}
				wantNear(t, tally(w.run(100)), c.want, 1)
			}
		})
	}
}

func TestSharesCountBytesNotJobs(t *testing.T) {
	w := newWorld(t, 2, "")
	w.add(store("a", "p"), 100, gb)
	w.add(store("b", "p"), 100, 4*gb)
	wantNear(t, tally(w.run(100)), map[string]int{"a": 80, "b": 20}, 1)
}

func TestUsersShareTheirGroupsPart(t *testing.T) {
	w := newWorld(t, 4, `users.a.share = 4`)
	for _, user := range []string{"a", "b"} {
		l := store(user, "p")
		l.Group = "g"
		w.add(l, 100, gb)
	}
	w.add(store("c", "p"), 100, gb)
	wantNear(t, tally(w.run(100)), map[string]int{"a": 40, "b": 10, "c": 50}, 1)
}

func TestNewcomerGoesToTheTop(t *testing.T) {
	w := newWorld(t, 2, "")
	w.add(store("a", "p"), 50, gb)
	w.add(store("b", "p"), 50, gb)
	w.run(10)
	w.now = w.now.Add(48 * time.Hour)
	w.add(store("n", "p"), 1, gb)
	w.wantOrder("n")
}

func TestUseFadesWindowByWindow(t *testing.T) {
	w := newWorld(t, 1, `
		fairshare = {interval = "1h", depth = 3, decay = 0.5}
		groups = {a.share = 3, idle.share = "20+"}`)
	for hours := range 5 {
		w.Use = append(w.Use, Use{"a", "a", w.now.Add(-time.Duration(hours) * time.Hour), 400, 0})
	}
	w.Use = append(w.Use, Use{"b", "b", w.now, 300, 0})
	w.add(store("b", "p"), 2, gb)
	want := []Share{
		{Group: "a", Share: "3", Target: 60, Used: 70, Bytes: 700},
		{Group: "a", User: "a", Share: "1", Target: 100, Used: 100, Bytes: 700},
		{Group: "b", Share: "1", Target: 20, Used: 30, Bytes: 300, Waiting: 2},
		{Group: "b", User: "b", Share: "1", Target: 100, Used: 100, Bytes: 300, Waiting: 2},
		{Group: "idle", Share: "20+", Target: 20},
	}
	if got := w.policy.Shares(w.snapshot(), w.now); !slices.Equal(got, want) || w.policy.Horizon() != 3*time.Hour {
		t.Errorf("got %+v over %v", got, w.policy.Horizon())
	}
}

func TestEqualsRunFirstInFirstOut(t *testing.T) {
	w := newWorld(t, 1, "")
	for i := range 30 {
		w.add(store("a", fmt.Sprint("pool", i*7%5)), 1, int64(i*i*i%17)<<(i%20))
	}
	for want := job.ID(1); want <= 30; want++ {
		if got := w.plan().Starts[0].ID; got != want {
			t.Fatalf("job %d started before job %d", got, want)
		}
		w.finish(0)
	}
}

func TestSizeAndExpansion(t *testing.T) {
	for config, want := range map[string]string{
		"":                          "mls",
		"size = 1":                  "lms",
		"size = -1":                 "sml",
		"queued = 0, expansion = 1": "sml",
	} {
		w := newWorld(t, 1, "weights = {"+config+"}\nmin_run_time = '1s'")
		w.policy.cfg.Weights.Fairshare = 0
		w.add(store("m", "p"), 1, 10*gb)
		w.add(store("l", "p"), 1, 100*gb)
		w.add(store("s", "p"), 1, gb)
		w.now = w.now.Add(time.Hour)
		w.wantOrder(want)
	}
}

func TestCapsBoundValuesAndComponents(t *testing.T) {
	w := newWorld(t, 1, `
		weights = {credentials = 2, user = 3, service = 1, fairshare = 0}
		caps = {user = 10, service = 45}
		users = {a.priority = 1000, b.priority = -1000}`)
	a, b := w.add(store("a", "p"), 1, gb), w.add(store("b", "p"), 1, gb)
	w.now = w.now.Add(time.Hour)
	if a, b := w.priority(a), w.priority(b); a != 2*3*10+45 || b != -2*3*10+45 {
		t.Errorf("got %v and %v, want 105 and -15", a, b)
	}
}

func TestBoosts(t *testing.T) {
	w := newWorld(t, 1, `users.a.priority = 5`)
	w.add(store("a", "p"), 1, gb)
	boosted := store("b", "p")
	boosted.Boost = 6
	w.add(boosted, 1, gb)
	w.add(store("c", "full"), 2, gb)
	w.Boosts = map[string]int{"full": 7}
	w.wantOrder("ccba")
}

func TestAPlanReadsFewHeads(t *testing.T) {
	w := newWorld(t, 4, `users.top.priority = 1`)
	for i := range 200 {
		w.add(store(fmt.Sprint("user", i), "p"), 5, gb)
	}
	w.add(store("top", "p"), 100, gb)
	if w.wantStarts("toptoptoptop"); w.reads > 3 {
		t.Errorf("%d reads to start 4 jobs of one lane", w.reads)
	}
	w.reads = 0
	if w.wantStarts(""); w.reads > 0 {
		t.Errorf("%d reads with no slot free", w.reads)
	}
}
