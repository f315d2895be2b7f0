package sched

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"gridms/queue/job"
)

func TestHardLimitsHoldAndSoftOnesYield(t *testing.T) {
	for table, name := range map[string]string{
		"users.a": "user a", "groups.a": "group a", "classes.bulk": "class bulk",
		"limits.store": "kind store", "fes.p": "FES node p", "nodes.dm1": "DM dm1",
	} {
		t.Run(table, func(t *testing.T) {
			a, b := store("a", "p"), store("b", "q")
			a.Class, a.Node, b.Kind, b.Node = "bulk", "dm1", job.Restore, "dm2"

			w := newWorld(t, 5, table+".max_running = 2")
			w.add(a, 9, gb)
			w.wantStarts("aa")
			w.wantWhy(9, name+" is at its limit of 2 running jobs")

			w = newWorld(t, 5, "users.b.priority = -1\n"+table+".soft_running = 2")
			w.add(a, 9, gb)
			w.add(b, 2, gb)
			w.wantStarts("aaabb")
			w.wantWhy(9, name+" is at its soft limit")
		})
	}
}

func TestOwnLimitsOverrideTheDefaults(t *testing.T) {
	w := newWorld(t, 9, "limits.user.max_running = 1\nusers.b.max_running = 3\nusers.c.max_queued = 9")
	for _, user := range []string{"a", "b", "c"} {
		w.add(store(user, "p"), 5, gb)
	}
	w.wantStarts("abbbc")
}

func TestRates(t *testing.T) {
	for _, c := range []struct {
		name, config, users string
		want                map[job.ID]int64
	}{
		{"no limit", ``, "ab", nil},
		{"split evenly", `users.a.max_bandwidth = 90`, "aaab", map[job.ID]int64{1: 30, 2: 30, 3: 30}},
		{"the rest goes to others", "users.a.max_bandwidth = 20\nfes.p.max_bandwidth = 100", "aab", map[job.ID]int64{1: 10, 2: 10, 3: 80}},
		{"soft and alone", `users.a = {soft_bandwidth = 10, max_bandwidth = 50}`, "aa", map[job.ID]int64{1: 25, 2: 25}},
		{"soft with a rival", `users.a = {soft_bandwidth = 10, max_bandwidth = 50}`, "aab", map[job.ID]int64{1: 5, 2: 5}},
		{"each DM", `limits.node.max_bandwidth = 10`, "aaa", map[job.ID]int64{1: 5, 2: 10, 3: 5}},
		{"never zero", `users.a.max_bandwidth = 1`, "aa", map[job.ID]int64{1: 1, 2: 1}},
	} {
		w := newWorld(t, 9, c.config)
		for _, user := range c.users {
			w.add(store(string(user), "p"), 1, gb)
		}
		w.plan()
		if got := w.policy.Rates(w.snapshot()); !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}

func TestThrottledJobsLeaveSlotsToOthers(t *testing.T) {
	w := newWorld(t, 5, `users.a = {priority = 1, max_bandwidth = "150MB"}`)
	w.add(store("a", "p"), 9, gb)
	w.add(store("b", "p"), 9, gb)
	w.wantStarts("aabbb")
}

func TestLimitsOnQueuedJobs(t *testing.T) {
	unfinished := func(l job.Lane, jobs int) *Unfinished {
		u := new(Unfinished)
		u.Add(l, jobs)
		return u
	}
	l := store("a", "p")
	l.Node = "dm1"
	for _, table := range []string{"", "users.a.", "groups.a.", "classes.default.", "limits.store.", "fes.p.", "nodes.dm1.", "limits.user."} {
		p := newWorld(t, 1, table+"max_queued = 10").policy
		for adding, want := range map[int]error{4: nil, 5: job.ErrUnavailable, 11: job.ErrImpossible} {
			if err := p.Admit(unfinished(l, 6), map[job.Lane]int{l: adding}); !errors.Is(err, want) {
				t.Errorf("%smax_queued, adding %d: got %v, want %v", table, adding, err, want)
			}
		}
	}
	p := newWorld(t, 1, "users.b.max_queued = 1").policy
	if err := p.Admit(unfinished(store("b", "p"), 9_000_000), map[job.Lane]int{l: 1_000_000}); err != nil {
		t.Errorf("ten million jobs: %v", err)
	}
}

func TestPauses(t *testing.T) {
	for pause, want := range map[Pause]string{
		{}: "", {Kind: job.Store}: "c", {FES: "p"}: "bc", {Group: "b"}: "ac", {Group: "b", FES: "p"}: "abc",
	} {
		w := newWorld(t, 9, "")
		w.Pauses = []Pause{pause}
		w.add(store("a", "p"), 1, gb)
		w.add(store("b", "q"), 1, gb)
		w.add(job.Lane{Wait: job.ForSlot, Kind: job.Remove, User: "c"}, 1, 0)
		w.wantStarts(want)
		for _, id := range w.waiting {
			w.wantWhy(id, "are paused")
		}
	}
	w := newWorld(t, 9, "")
	w.Pauses = []Pause{{Kind: job.Restore}}
	w.add(recall("a", "p"), 1, gb)
	w.wantRecalls()
}

func TestClassWindows(t *testing.T) {
	for at, want := range map[string]string{
		"Mon 2024-01-01 12:00": "", "Mon 2024-01-01 21:00": "a", "Mon 2024-01-01 03:00": "", "Tue 2024-01-02 04:59": "a",
		"Tue 2024-01-02 05:00": "", "Sat 2024-01-06 03:00": "a", "Sat 2024-01-06 12:00": "", "Sun 2024-01-07 12:00": "a",
	} {
		w := newWorld(t, 1, `classes.night.windows = ["Mon-Fri 22:00-06:00", "sunday"]`)
		w.policy.zone = time.FixedZone("CET", 3600)
		w.now, _ = time.Parse("Mon 2006-01-02 15:04", at)
		l := store("a", "p")
		l.Class = "night"
		w.add(l, 1, gb)
		if w.wantStarts(want); want == "" {
			w.wantWhy(1, "class night starts jobs only during Mon-Fri 22:00-06:00 or sunday")
		}
		if !slices.Equal(w.policy.Classes(), []string{"default", "night"}) {
			t.Errorf("the classes are %v", w.policy.Classes())
		}
	}
}

func TestJobsThatMoveNoDataTakeNoSlot(t *testing.T) {
	w := newWorld(t, 1, "")
	w.add(job.Lane{Wait: job.ForSlot, Kind: job.Remove, User: "r"}, 100, 2000*gb)
	w.add(store("a", "p"), 2, gb)
	w.wantStarts("a" + strings.Repeat("r", 2*choresPerNode))
	w.wantWhy(100, "no DM is free")
	w.wantWhy(102, "waiting for a slot: 1 of 1 in use")
}

func TestAFailingNodeIsBackedOff(t *testing.T) {
	w := newWorld(t, 8, `fes.bad.priority = 9`)
	w.add(store("a", "bad"), 20, gb)
	w.Failing["bad"] = Failing{5, w.now}
	w.now = w.now.Add(3 * time.Second)
	w.wantStarts("")
	w.wantWhy(1, "has failed 5 times in a row; the next try is in 1s")

	w.now = w.now.Add(time.Second)
	w.wantStarts("a")
	w.wantWhy(2, "one job at a time")

	w.Failing["bad"] = Failing{1, w.now}
	w.add(store("b", "good"), 20, gb)
	w.wantStarts("abbbbbb")

	if got := DefaultConfig().Backoff.pause(1 << 40); got != 30*time.Second {
		t.Errorf("the longest pause is %v", got)
	}
}

func TestAHungNodeGivesItsSlotsBack(t *testing.T) {
	w := newWorld(t, 4, `fes.hung.priority = 9`)
	w.add(store("a", "hung"), 20, gb)
	w.wantStarts("aaaa")
	wantYields := func(want ...job.ID) {
		t.Helper()
		if got := w.wantStarts("").Yields; !slices.Equal(got, want) {
			t.Fatalf("jobs %v yield, want %v", got, want)
		}
	}
	for i := range w.Running {
		w.Running[i].Idle = time.Minute
	}
	w.Running[1].Done = 1
	wantYields() // nobody else wants the slots

	w.add(store("b", "well"), 1, gb)
	wantYields(4)
	w.add(store("b", "well"), 9, gb)
	wantYields(1, 3, 4)

	w.Running[0].Idle = time.Second
	wantYields() // slow, but alive

	w.Running = w.Running[1:2]
	w.wantStarts("bbb")
	w.wantWhy(5, "FES node hung has moved no data for 1m")
}

func TestABacklogDoesNotWinANodeEverySlot(t *testing.T) {
	w := newWorld(t, 4, "")
	w.add(store("a", "early"), 100, gb)
	w.now = w.now.Add(time.Hour)
	late := w.add(store("a", "late"), 1, gb)
	if starts := w.plan().Starts; starts[3].ID != late {
		t.Errorf("started %v, want job %d in the last slot", starts, late)
	}
}
