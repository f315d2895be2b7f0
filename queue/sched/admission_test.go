package sched

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"gridms/queue/job"
)

// addVolume queues n jobs for the next files of a volume, and returns the id of the first.
func (w *world) addVolume(l job.Lane, volume string, n int) job.ID {
	first := job.ID(len(w.jobs) + 1)
	for i := range job.ID(n) {
		w.addOffline(l, gb, job.TapeKey{Volume: volume, Position: int64(first + i)})
	}
	return first
}

// wantVolumes checks how many files the next plan recalls from which volume, as in "A=2 B=1".
func (w *world) wantVolumes(want string) {
	w.t.Helper()
	var volumes, got []string
	for _, id := range w.plan().Recalls {
		volumes = append(volumes, w.jobs[id].At.Volume)
	}
	for volume, n := range tally(volumes) {
		got = append(got, fmt.Sprint(volume, "=", n))
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		w.t.Fatalf("the plan recalls %v, want %s", got, want)
	}
}

func (w *world) deliverAll() {
	for len(w.recalling) > 0 {
		w.deliver(w.recalling[0])
	}
}

func TestTheOldestJobsOpenAVolumeForEachDriveAndThoseShareTheBudget(t *testing.T) {
	w := newWorld(t, 1, "Drives = 2\nrecall.files = 6")
	for _, volume := range []string{"C", "A", "B"} {
		w.addVolume(recall("a", "p"), volume, 6)
	}
	w.wantVolumes("A=3 C=3")
	w.deliverAll()
	w.wantVolumes("A=3 C=3") // though neither had a recall under way
	w.deliverAll()
	w.wantVolumes("B=6")
}

// wantOpen checks how many stretches each group has open after the next plan.
func (w *world) wantOpen(want map[string]int) {
	w.t.Helper()
	var groups []string
	for _, s := range w.plan().Memory.Open {
		groups = append(groups, s.Owner.Group)
	}
	if got := tally(groups); !maps.Equal(got, want) {
		w.t.Fatalf("the groups have %v stretches open, want %v", got, want)
	}
}

func TestSharesOfTheDrivesAreRoundedToTheNearest(t *testing.T) {
	w := newWorld(t, 1, "Drives = 4\nrecall.files = 8\ngroups = {a.share = 65, b.share = 35}")
	for i := range 4 {
		w.addVolume(recall("a", "p"), fmt.Sprint("A", i), 10)
		w.addVolume(recall("b", "p"), fmt.Sprint("B", i), 10)
	}
	w.wantOpen(map[string]int{"a": 3, "b": 1}) // for 2.6 and 1.4
}

func TestALongVolumeCountsAsOneDrive(t *testing.T) {
	w := newWorld(t, 1, "Drives = 4\nrecall.files = 8")
	for i := range 4 {
		w.addVolume(recall("a", "p"), fmt.Sprint("A", i), 100)
		w.addVolume(recall("b", "p"), fmt.Sprint("B", i), 10)
	}
	w.wantOpen(map[string]int{"a": 2, "b": 2})
}

func TestAGroupWithAllItsJobsInSpansKeepsItsDrives(t *testing.T) {
	w := newWorld(t, 1, "Drives = 8\nrecall.files = 20\ngroups = {a.share = 60, b.share = 40}")
	for group, files := range map[string]int{"a": 15, "b": 200} {
		for i := range files {
			w.addOffline(recall(group, "p"), gb, job.TapeKey{Archived: time.Unix(int64(1e9+i), 0)})
		}
	}
	w.wantOpen(map[string]int{"a": 1, "b": 1})
}

func TestAVolumeGivesItsFilesInOrderWhoeverAskedForThem(t *testing.T) {
	w := newWorld(t, 1, "Drives = 1\nrecall.files = 3\nusers.low.priority = -1")
	at := func(user string, position int64) job.ID {
		return w.addOffline(recall(user, user), gb, job.TapeKey{Volume: "A", Position: position})
	}
	third := at("a", 30)
	w.addVolume(recall("a", "a"), "B", 3)
	first, paused, second := at("low", 10), at("paused", 15), at("b", 20)
	w.Pauses = []Pause{{Group: "paused"}}
	w.wantRecalls(first, second, third)
	w.wantWhy(paused, "paused")
}

func TestAnOpenVolumeTakesNewRequestsAtOnce(t *testing.T) {
	for _, newLeader := range []bool{false, true} {
		w := newWorld(t, 1, "Drives = 1")
		for _, volume := range []string{"A", "B", "C"} {
			w.addVolume(recall("a", "p"), volume, 2)
		}
		w.wantVolumes("A=2 B=2") // the budget has room for a tape to follow the one in the drive
		if newLeader {
			w.Memory = Memory{}
		}
		w.add(job.Lane{Wait: job.ForProbe, Kind: job.Restore, User: "a"}, 1, 0)
		w.addVolume(recall("a", "p"), "A", 1)
		w.wantVolumes("A=1")
	}
}

func TestNewRequestsCannotKeepAVolumeOpenForEver(t *testing.T) {
	w := newWorld(t, 1, "Drives = 1\nrecall.files = 1")
	w.addVolume(recall("a", "p"), "A", 2)
	other := w.addVolume(recall("a", "p"), "B", 1)
	for range allowance(3) + 1 {
		w.addVolume(recall("a", "p"), "A", 1)
		w.plan()
		w.deliverAll()
	}
	if slices.Contains(w.waiting, other) {
		t.Errorf("the job on the other volume still waits: %s", w.why(other))
	}
}

func TestAFileLargerThanTheBudgetIsNotOvertakenForEver(t *testing.T) {
	w := newWorld(t, 1, "Drives = 2\nrecall.bytes = '4GB'")
	w.addVolume(recall("a", "p"), "first", 5)
	large := w.addOffline(recall("a", "p"), 5*gb, job.TapeKey{Volume: "large"})
	for i := 0; slices.Contains(w.waiting, large); i++ {
		if i == 20 {
			t.Fatalf("the large file still waits: %s", w.why(large))
		}
		w.addVolume(recall("a", "p"), fmt.Sprint(i), 5)
		w.plan()
		w.deliver(w.recalling[0])
		w.now = w.now.Add(idleTimeout / 2)
	}
}

func TestAListIsProbedBeforeItIsAdmitted(t *testing.T) {
	w := newWorld(t, 1, "Drives = 8")
	probing := job.Lane{Wait: job.ForProbe, Kind: job.Restore, User: "a", Group: "a"}
	listed, unprobed := w.addVolume(recall("a", "p"), "A", 1), w.add(probing, 1, 0)
	lone := w.addVolume(recall("b", "p"), "B", 1)
	w.wantRecalls(lone)
	w.wantWhy(listed, "the rest of its list is being looked up")

	w.take(unprobed)
	w.now = w.now.Add(listSpread + time.Second)
	w.add(probing, 1, 0) // the next list
	w.wantRecalls(listed)
}

func TestATreeIsListedBeforeItsFilesAreAdmitted(t *testing.T) {
	w := newWorld(t, 1, "Drives = 8")
	tree := w.add(job.Lane{Wait: job.ForListing, Kind: job.Restore, User: "a", Group: "a"}, 1, 0)
	member := w.addVolume(recall("a", "p"), "A", 1)
	w.wantRecalls()
	w.take(tree)
	w.wantRecalls(member)
}

func TestAnUrgentFileFindsRoomInAFullBudget(t *testing.T) {
	for _, budget := range []string{"files = 20", "fes_files = 20", `bytes = "20GB"`, `fes_bytes = "20GB"`} {
		w := newWorld(t, 1, "Drives = 2\nrecall."+budget)
		for _, volume := range []string{"A", "B", "C"} {
			w.addVolume(recall("a", "p"), volume, 20)
		}
		w.wantVolumes("A=9 B=9")
		w.addVolume(recall("b", "p"), "D", 1)
		w.wantRecalls()

		boosted := recall("a", "p")
		boosted.Boost = 1
		w.wantRecalls(w.addVolume(boosted, "A", 1), w.addVolume(boosted, "E", 1))
	}
}

func TestAListOfHigherPriorityDoesNotWaitForADrive(t *testing.T) {
	w := newWorld(t, 1, "Drives = 2\nrecall.files = 6\nusers.high.priority = 1")
	for _, volume := range []string{"A", "B"} {
		w.addVolume(recall("a", "p"), volume, 20)
	}
	w.wantVolumes("A=3 B=3")
	for _, volume := range []string{"C", "D", "E"} {
		w.addVolume(recall("high", "p"), volume, 20)
	}
	w.deliverAll()
	w.wantVolumes("C=3 D=3")
}

func TestALoneFileDoesNotWaitForTheEndOfALongTape(t *testing.T) {
	w := newWorld(t, 1, "Drives = 1\nrecall.files = 4")
	w.addVolume(recall("a", "p"), "A", 100)
	w.wantVolumes("A=4")
	w.addVolume(recall("b", "p"), "B", 1)
	w.deliver(w.recalling[0])
	w.wantVolumes("B=1")
}

func TestABadVolumeHoldsNoDriveAndLittleOfTheBudget(t *testing.T) {
	w := newWorld(t, 1, "Drives = 1\nrecall.files = 20")
	w.bad = map[string]bool{"A": true}
	w.addVolume(recall("a", "p"), "A", 50)
	w.addVolume(recall("a", "p"), "B", 16)
	w.wantVolumes("A=2 B=16")
	w.deliverAll()
	w.wantVolumes("A=10")
}

func TestVolumesThatDeliverNothingDoNotLeaveTheBudgetUnused(t *testing.T) {
	w := newWorld(t, 1, "Drives = 1")
	for _, volume := range []string{"A", "B", "C", "D"} {
		w.addVolume(recall("a", "p"), volume, 2)
	}
	w.wantVolumes("A=2 B=2")
	w.now = w.now.Add(stallTimeout - time.Second)
	w.deliver(1)
	w.wantVolumes("")
	w.now = w.now.Add(time.Second)
	w.wantVolumes("C=2") // in place of B
}

func TestAFESNodeThatHasUsedItsBudgetStopsNoOther(t *testing.T) {
	w := newWorld(t, 1, "Drives = 1\nrecall.fes_files = 2")
	w.addVolume(recall("a", "down"), "A", 2*maxPassedOver)
	w.wantVolumes("A=2")
	w.addVolume(recall("a", "up"), "A", 1)
	w.addVolume(recall("a", "up"), "B", 5)
	w.wantVolumes("A=1 B=1")
}

func TestAFullDiskKeepsToTapeOrder(t *testing.T) {
	w := newWorld(t, 1, "Drives = 1")
	w.Room = gb
	var ids []job.ID
	for _, position := range []int64{3, 2, 1} {
		ids = append(ids, w.addOffline(recall("a", "p"), gb, job.TapeKey{Volume: "A", Position: position}))
	}
	for _, id := range slices.Backward(ids) {
		w.wantRecalls(id)
		w.deliverAll()
	}
}

func TestJobsWithoutAKeyGoInOrderOfArrival(t *testing.T) {
	w := newWorld(t, 1, "Drives = 1\nrecall.files = 4")
	old := w.add(recall("a", "p"), 3, gb)
	keyed := w.addVolume(recall("a", "p"), "A", 2)
	w.wantRecalls(old, old+1, old+2, keyed)
}

func TestOrderByPriorityTakesNoNeighbours(t *testing.T) {
	w := newWorld(t, 1, "Drives = 1\nrecall = {order = 'priority', window = 3}")
	for _, volume := range []string{"A", "B", "C", "A"} {
		w.addVolume(recall("a", "p"), volume, 1)
	}
	w.wantRecalls(1, 2, 3)
}

func TestASpanEndsWhereArchivingPaused(t *testing.T) {
	w := newWorld(t, 1, "Drives = 1\nrecall.files = 100")
	const burst = 75
	for i := range 10 * burst {
		i = (i + 4*burst + 10) % (10 * burst) // the oldest job is for the 11th file of a burst
		w.addOffline(recall("a", "p"), 1, job.TapeKey{Archived: time.Unix(int64(1e9+i+i/burst*3600), 0)})
	}
	span := w.plan().Memory.Open[0]
	if got := time.Duration(span.Last-span.First) * time.Microsecond; got != (burst-1)*time.Second {
		t.Errorf("the first span is %v long, want one burst of %d files", got, burst)
	}
}

func TestADecisionReadsNoMoreOfALongQueue(t *testing.T) {
	rowsRead := func(volumes, filesEach int) int {
		w := newWorld(t, 1, "Drives = 8\nrecall.files = 40")
		for i := range volumes * filesEach {
			w.addVolume(recall("a", fmt.Sprint("pool", i%3)), fmt.Sprint("V", i%volumes), 1)
		}
		for range 3 {
			w.plan()
			w.deliverAll()
		}
		return w.rowsRead + w.reads
	}
	if short, long := rowsRead(20, 50), rowsRead(80, 250); long > 2*short {
		t.Errorf("three plans read %d rows with 1,000 jobs waiting, and %d with 20,000", short, long)
	}
}

func TestWhichVolume(t *testing.T) {
	open := []Volume{{Name: "A", Recalling: Recalled{Files: 2}}, {Name: "B", Bad: true}, {Name: "C"}, {Name: "D"}, {Name: "E"}}
	for want, got := range map[string]string{
		"waiting for volume X":                                                       WhichVolume("X", nil),
		"waiting for volume X, behind 1 open volume (A)":                             WhichVolume("X", open[:2]),
		"waiting for volume X, behind 4 open volumes (A, C, D, ...)":                 WhichVolume("X", open),
		"waiting for volume A, which is open, behind 2 files being recalled from it": WhichVolume("A", open),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
