package sched

import (
	"strings"
	"testing"
	"time"

	"gridms/queue/job"
)

func TestTwo600GBStoresOnOneTB(t *testing.T) {
	w := newWorld(t, 8, "")
	w.add(store("a", "p"), 2, 600*gb)
	w.add(store("a", "p"), 1, 300*gb) // fits, but is behind them in the lane
	w.add(store("b", "p"), 1, 100*gb)
	if plan := w.wantStarts("ab"); plan.Short != 300*gb {
		t.Errorf("short of %d", plan.Short)
	}
	w.wantWhy(2, "needs 600 GB of disk space, and 300 GB is free")
	w.wantWhy(3, "behind job 2")
	if plan := w.wantStarts(""); plan.Short != 300*gb {
		t.Errorf("short of %d in the next plan", plan.Short)
	}
	w.finish(0)
	w.wantStarts("aa")
}

func TestJobsThatNeedNoRoomRunOnAFullDisk(t *testing.T) {
	w := newWorld(t, 8, "")
	w.Room = -gb
	present, restore := store("p", "p"), store("r", "p")
	present.Present, restore.Kind = true, job.Restore
	w.add(present, 1, 2000*gb)
	w.add(restore, 1, 2000*gb)
	w.add(store("e", "p"), 1, 0)
	w.add(store("s", "p"), 1, gb)
	if plan := w.wantStarts("epr"); plan.Short != 2*gb || len(plan.Refusals) > 0 {
		t.Errorf("got %+v", plan)
	}
}

func TestAJobLargerThanTheDiskIsRefusedAtOnce(t *testing.T) {
	for _, l := range []job.Lane{store("a", "p"), recall("a", "p")} {
		w := newWorld(t, 0, "")
		w.Room, w.Capacity = 0, 0
		w.add(l, 1, 1000*gb)
		large := w.add(l, 1, 1000*gb+1)
		if plan := w.plan(); len(plan.Refusals) > 0 {
			t.Fatalf("refused %v with the capacity unknown", plan.Refusals)
		}
		w.Capacity = 1000 * gb
		if r := w.plan().Refusals; len(r) != 1 || r[0].ID != large || !strings.Contains(r[0].Reason, "can ever get is 1.0 TB") {
			t.Errorf("refused %v", r)
		}
	}
}

func TestALargeJobIsNotStarvedBySmallOnes(t *testing.T) {
	for _, large := range []job.Lane{store("large", "p"), recall("large", "p")} {
		w := newWorld(t, 20, `backfill = "200GB"`)
		w.add(store("small", "p"), 200, 50*gb)
		w.plan()
		id := w.add(large, 1, 900*gb)
		passed := 0
		for w.waiting[len(w.waiting)-1] == id {
			w.finish(0)
			passed += tally(w.users(w.plan()))["small"]
			if len(w.Running) == 10 {
				w.wantWhy(w.waiting[0], "disk space is being gathered for job 201")
			}
			if passed > 7 {
				t.Fatalf("%d small jobs have passed a large %s", passed, large.Kind)
			}
		}
		if passed < 4 {
			t.Errorf("only %d small jobs backfilled", passed)
		}
	}
}

func TestAReservationThatNeverComesTrueDoesNotStopTheSite(t *testing.T) {
	w := newWorld(t, 1, `backfill = "2GB"`)
	w.Room = 500 * gb
	w.add(store("l", "p"), 1, 600*gb)
	w.add(store("s", "p"), 9, gb)
	w.wantOrder("ss")
	w.finish(0)
	w.wantStarts("")
	w.now = w.now.Add(9 * time.Minute)
	w.wantStarts("")
	w.now = w.now.Add(time.Minute)
	w.wantOrder("ss")
}

func TestAReservationEndsWhenItsJobCannotRun(t *testing.T) {
	for _, stop := range []func(*world){
		func(w *world) { w.take(1) },
		func(w *world) { w.Pauses = []Pause{{Group: "l"}} },
		func(w *world) { w.Failing["p"] = Failing{9, w.now} },
	} {
		w := newWorld(t, 1, `backfill = 0`)
		w.Room = 500 * gb
		w.add(store("l", "p"), 1, 600*gb)
		w.add(store("s", "q"), 1, gb)
		w.wantStarts("")
		stop(w)
		w.wantStarts("s")
	}
}

func TestRecallBudgets(t *testing.T) {
	for _, c := range []struct {
		config, key string
		want        []job.ID
	}{
		{`recall.files = 3`, "recall.files", []job.ID{1, 2, 3}},
		{`recall.bytes = "2GB"`, "recall.bytes", []job.ID{1, 2}},
		{`recall.fes_files = 2`, "recall.fes_files", []job.ID{1, 2, 5, 6}},
		{`recall.fes_bytes = "1.5GB"`, "recall.fes_bytes", []job.ID{1, 5}},
		{"recall = {order = 'priority', window = 2}\nfes.q.priority = 1", "recall.window", []job.ID{5, 6}},
	} {
		w := newWorld(t, 0, c.config)
		w.add(recall("a", "p"), 4, gb)
		w.add(recall("a", "q"), 4, gb)
		w.wantRecalls(c.want...)
		w.wantRecalls()
		w.wantWhy(4, c.key)
	}
}

func TestTenThousandRecallsOfOneNodeGoAtOnce(t *testing.T) {
	w := newWorld(t, 0, "")
	w.add(recall("a", "p"), 10_000, 1000)
	for w.plan().More {
	}
	if len(w.waiting) > 0 {
		t.Errorf("%d still wait", len(w.waiting))
	}
}

func TestAFileLargerThanTheRecallBudgetGoesAlone(t *testing.T) {
	for _, key := range []string{"bytes", "fes_bytes"} {
		w := newWorld(t, 0, "recall."+key+` = "10GB"`)
		w.add(recall("a", "p"), 1, gb)
		w.add(recall("a", "p"), 1, 50*gb)
		w.add(recall("a", "p"), 1, gb)
		w.wantRecalls(1)
		w.wantWhy(3, "after those of higher priority")
		w.deliver(1)
		w.wantRecalls(2)
		w.deliver(2)
		w.wantRecalls(3)
	}
}

func TestRecallsLeaveTheStoresTheirReserve(t *testing.T) {
	w := newWorld(t, 1, "")
	w.Room = 130 * gb
	w.add(recall("a", "p"), 10, 20*gb)
	if plan := w.wantRecalls(1); plan.Short != (9*20+100-110)*gb {
		t.Errorf("short of %d, want room for all and the reserve", plan.Short)
	}
	w.wantWhy(2, "100 GB of disk space kept for stores")
	w.add(store("s", "p"), 1, 100*gb)
	w.wantStarts("s")
}

func TestTheReserveNeverMakesARestoreImpossible(t *testing.T) {
	for _, size := range []int64{gb, 1000 * gb} {
		w := newWorld(t, 0, "")
		w.Room = size
		w.add(recall("a", "p"), 1, size)
		w.wantRecalls(1)
	}
}
