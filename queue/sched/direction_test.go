package sched

import (
	"testing"
	"time"

	"gridms/queue/job"
)

func transfer(kind job.Kind, user string) job.Lane {
	l := store(user, "p")
	l.Kind = kind
	return l
}

// startNext ends the oldest transfer, and returns the job that gets its slot.
func (w *world) startNext() queued {
	w.finish(0)
	return w.jobs[w.plan().Starts[0].ID]
}

func TestOneLoginsStoresAndRestoresShareTheSlots(t *testing.T) {
	for _, kinds := range [][2]job.Kind{{job.Restore, job.Store}, {job.Store, job.Restore}} {
		for _, slots := range []int{1, 2, 8} {
			campaign, newcomer := kinds[0], kinds[1]
			w := newWorld(t, slots, "")
			w.add(transfer(campaign, "a"), 100, gb)
			w.plan()
			w.now = w.now.Add(time.Hour)
			first := w.add(transfer(newcomer, "a"), 100, 9)
			if got := w.startNext(); got.ID != first {
				t.Errorf("with %d slots, the next free one went to job %d, not to the first %s", slots, got.ID, newcomer)
			}
			started := map[string]int{}
			for range 80 {
				started[string(w.startNext().Kind)]++
			}
			wantNear(t, started, map[string]int{"store": 40, "restore": 40}, 1)
		}
	}
}

func TestSharingBetweenDirectionsYieldsToPriorityAndFairshare(t *testing.T) {
	w := newWorld(t, 2, "classes.bulk.priority = -1")
	w.add(transfer(job.Restore, "a"), 10, gb)
	bulk := transfer(job.Store, "a")
	bulk.Class = "bulk"
	w.add(bulk, 10, gb)
	w.plan()
	if got := w.startNext(); got.Kind != job.Restore {
		t.Errorf("a store of lower priority has overtaken the restores")
	}

	w = newWorld(t, 4, "groups = {a.share = 75, b.share = 25}")
	w.add(transfer(job.Restore, "a"), 100, gb)
	w.add(transfer(job.Restore, "b"), 100, gb)
	w.add(transfer(job.Store, "b"), 100, gb)
	wantNear(t, tally(w.run(100)), map[string]int{"a": 75, "b": 25}, 1)
}

func TestAStoreThatCannotStartLeavesTheSlotToRestores(t *testing.T) {
	w := newWorld(t, 3, "")
	w.Room = 0
	w.add(transfer(job.Restore, "a"), 10, gb)
	w.add(transfer(job.Store, "a"), 10, gb)
	w.wantStarts("aaa")
}
