package sched

import (
	"testing"
	"time"

	"gridms/queue/job"
)

const smallSize = 4 << 10

// distantWorld has the FES node p at 50 ms.
func distantWorld(t *testing.T, slots int, config string) *world {
	w := newWorld(t, slots, config)
	w.RoundTrips = map[string]time.Duration{"p": 50 * time.Millisecond}
	return w
}

func TestSmallFilesOfADistantNodeShareSlots(t *testing.T) {
	for name, c := range map[string]struct {
		slots      int
		config     string
		roundTrip  time.Duration
		size       int64
		want, used int
	}{
		"near":             {slots: 2, roundTrip: NearRoundTrip - 1, size: smallSize, want: 2, used: 2},
		"at 10 ms":         {slots: 2, roundTrip: 10 * time.Millisecond, size: smallSize, want: 6, used: 2},
		"at 300 ms":        {slots: 2, roundTrip: 300 * time.Millisecond, size: smallFile - 1, want: 16, used: 2},
		"large":            {slots: 2, roundTrip: time.Second, size: smallFile, want: 2, used: 2},
		"above maxSharing": {slots: 10, roundTrip: time.Second, size: smallSize, want: 66, used: 10},
		"max_running":      {slots: 8, config: "limits.fes.max_running = 9", roundTrip: time.Second, size: smallSize, want: 9, used: 2},
	} {
		w := newWorld(t, c.slots, c.config)
		w.RoundTrips = map[string]time.Duration{"p": c.roundTrip}
		w.add(store("a", "p"), 100, c.size)
		if plan := w.plan(); len(plan.Starts) != c.want || plan.SlotsUsed != c.used || plan.Transfers != c.want {
			t.Errorf("%s: %d starts and %d transfers in %d slots, want %d in %d", name, len(plan.Starts), plan.Transfers, plan.SlotsUsed, c.want, c.used)
		}
		if again := w.plan(); len(again.Starts) > 0 {
			t.Errorf("%s: a second plan starts %d more", name, len(again.Starts))
		}
	}
}

func TestAnAttachedJobTakesAWholeSlot(t *testing.T) {
	w, upload := distantWorld(t, 2, ""), store("a", "p")
	upload.Node = w.Nodes[0].Name
	w.add(upload, 100, 0) // an SFTP client announces no size
	if starts := len(w.plan().Starts) + len(w.plan().Starts); starts != 2 {
		t.Errorf("%d uploads started in 2 slots", starts)
	}
}

func TestSmallFilesDoNotKeepALargeFileFromASlot(t *testing.T) {
	for name, large := range map[string]job.Lane{
		"of another user":        transfer(job.Restore, "b"),
		"of a near node":         store("b", "q"),
		"in the other direction": transfer(job.Store, "a"),
	} {
		w := distantWorld(t, 2, "")
		w.add(transfer(job.Restore, "a"), 100, smallSize)
		w.plan()
		id := w.add(large, 1, gb)
		for range maxPerSlot - 1 {
			w.finish(0)
			if starts := w.plan().Starts; len(starts) > 0 {
				t.Fatalf("%s: job %d started in a part of the slot that job %d waits for", name, starts[0].ID, id)
			}
		}
		if got := w.startNext(); got.ID != id {
			t.Errorf("%s: the free slot went to job %d, not %d", name, got.ID, id)
		}
	}
}

func TestALargeFileWithoutSpaceLeavesTheSlotToSmallFiles(t *testing.T) {
	w := distantWorld(t, 2, "")
	w.Room = 0
	w.add(transfer(job.Restore, "a"), 100, smallSize)
	w.plan()
	w.add(store("b", "q"), 1, gb)
	for range 3 {
		w.finish(0)
		if plan := w.plan(); len(plan.Starts) != 1 {
			t.Fatalf("%d starts after one small file has ended", len(plan.Starts))
		}
	}
}

func TestAHungNodeYieldsEnoughSmallFilesToFreeASlot(t *testing.T) {
	w := distantWorld(t, 2, "")
	w.add(store("a", "p"), 100, smallSize)
	w.plan()
	w.finish(0)
	for i := range w.Running {
		w.Running[i].Idle = time.Hour
	}
	w.add(store("b", "q"), 1, gb)
	if yields := w.plan().Yields; len(yields) != maxPerSlot-1 {
		t.Errorf("%d transfers yield, want %d", len(yields), maxPerSlot-1)
	}
}
