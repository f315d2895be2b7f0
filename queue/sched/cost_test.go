package sched

import (
	"fmt"
	"testing"

	"gridms/queue/job"
)

const manyUsers, manyPools, poolsPerUser = 50, 100, 20

// addManyLanes calls add for each of 1,000 lanes, a user at a time.
func addManyLanes(add func(user, fes string)) {
	for i := range manyUsers * poolsPerUser {
		add(fmt.Sprint("user", i/poolsPerUser), fmt.Sprint("pool", i%manyPools))
	}
}

// Whatever keeps 1,000 lanes waiting, a plan does not look at them one by one.
func TestLanesThatCannotStartCostNothing(t *testing.T) {
	everyPool := func(f func(string)) {
		for i := range manyPools {
			f(fmt.Sprint("pool", i))
		}
	}
	for _, c := range []struct {
		name, config string
		prepare      func(*world)
	}{
		{"outranked", "users.z.priority = 1", func(w *world) { w.Slots = 1 }},
		{"paused by kind", "", func(w *world) { w.Pauses = []Pause{{Kind: job.Store}} }},
		{"paused by FES node", "", func(w *world) { everyPool(func(fes string) { w.Pauses = append(w.Pauses, Pause{FES: fes}) }) }},
		{"outside their window", "classes.night.windows = ['22:00-23:00']", func(*world) {}},
		{"backed off", "", func(w *world) { everyPool(func(fes string) { w.Failing[fes] = Failing{9, w.now} }) }},
		{"at a limit", "limits.store.max_running = 1", func(w *world) { w.Running = []Running{{Lane: store("y", "p"), Node: "dm1"}} }},
		{"short of space", "", func(w *world) { w.Room = gb / 2 }},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, 4, c.config)
			c.prepare(w)
			addManyLanes(func(user, fes string) {
				l := store(user, fes)
				l.Class = "night"
				w.add(l, 2, gb)
			})
			restore := store("z", "free")
			restore.Kind = job.Restore
			w.add(restore, 1, gb)
			if plan := w.wantStarts("z"); plan.Visited > 1+poolsPerUser || w.reads > 0 {
				t.Errorf("the plan has looked at %d lanes, and read %d", plan.Visited, w.reads)
			}
			if len(w.Backlog.suspects) > 0 {
				t.Errorf("the next plan would check %d lanes again", len(w.Backlog.suspects))
			}
		})
	}
}

func TestADecisionLooksAtTheLanesThatItStarts(t *testing.T) {
	w := newWorld(t, 8, "")
	addManyLanes(func(user, fes string) { w.add(store(user, fes), 2, gb) })
	layout := w.Backlog.arrange(w.policy, &w.Snapshot, w.now)
	for range 20 {
		if plan := w.plan(); len(plan.Starts) == 0 || plan.Visited > len(plan.Starts) {
			t.Fatalf("the plan has looked at %d lanes to start %d jobs", plan.Visited, len(plan.Starts))
		}
		w.finish(0)
	}
	if w.Backlog.layout != layout {
		t.Error("the lanes were sorted again")
	}
}

func TestLanesWhoseVolumesAreNotOpenCostNothing(t *testing.T) {
	for _, budget := range []int{5, 1000} { // files; the first is spent before the open volumes are
		w := newWorld(t, 0, fmt.Sprint("Drives = 1\nrecall.files = ", budget))
		n := 0
		addManyLanes(func(user, fes string) {
			w.addOffline(recall(user, fes), gb, job.TapeKey{Volume: fmt.Sprint("V", n/poolsPerUser), Position: int64(1 + n)})
			n++
		})
		w.plan()
		w.deliver(w.recalling[0])
		w.rowsRead = 0
		plan := w.plan()
		if budget == 5 && (len(plan.Recalls) != 1 || w.jobs[plan.Recalls[0]].At.Volume != "V0") {
			t.Errorf("the plan recalls %v, want the next file of the open volume", plan.Recalls)
		}
		if most := 2*maxMisses + 2*poolsPerUser; plan.Visited > most || w.rowsRead > 2*most {
			t.Errorf("with a budget of %d files, the plan has looked at %d lanes and read %d rows", budget, plan.Visited, w.rowsRead)
		}
	}
}
