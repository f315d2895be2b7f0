package sched

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"gridms/queue/job"
	"gridms/test/testutil"
)

var librarySeeds = flag.Int("library-seeds", 1, "how many shuffles each modelled campaign is run with")

// The figures of LTO-9, and of one large site's files.
const (
	mountTime    = 90 * time.Second
	driveSpeed   = 400e6
	meanFileSize = 3600e6

	// step is how long the drives work before the scheduler learns what they have done.
	step = 45 * time.Second
)

// A library is a world with an HSM. A drive reads all that was asked for on its tape.
// Then it takes the tape that has been wanted longest, or else keeps the one that it has.
type library struct {
	*world
	rand   *rand.Rand
	tapeOf map[job.ID]string
	drives []drive

	asked   []job.ID // and not yet begun
	arrives map[job.ID]time.Time
	mounts  int
	busy    time.Duration
}

type drive struct {
	tape string
	free time.Time
}

// What the scheduler is told of a file.
type knowledge string

const (
	nothing     knowledge = "nothing"
	timeAlone   knowledge = "time alone"
	volumeKnown knowledge = "volumes"
)

func newLibrary(t *testing.T, seed uint64, drives, budget int, config string) *library {
	w := newWorld(t, 8, fmt.Sprintf("Drives = %d\nrecall.files = %d\n%s", drives, budget, config))
	w.Room, w.Capacity = 1e6*gb, 1e6*gb
	return &library{world: w, rand: rand.New(rand.NewPCG(seed, 0)), drives: make([]drive, drives), tapeOf: map[job.ID]string{}, arrives: map[job.ID]time.Time{}}
}

// campaign queues, in random order, the restores of a group's tapes. They were written
// at an even pace, and during the same hours as those of other groups.
func (l *library) campaign(group string, tapes, filesPerTape int, known knowledge) {
	for _, i := range l.rand.Perm(tapes * filesPerTape) {
		tape := fmt.Sprint(group, i/filesPerTape)
		var key job.TapeKey
		switch known {
		case volumeKnown:
			key = job.TapeKey{Volume: tape, Position: int64(1 + i%filesPerTape)}
		case timeAlone:
			key.Archived = time.Unix(1e9+int64(60*i), l.rand.Int64N(60e9))
		case nothing:
		}
		l.tapeOf[l.addOffline(recall(group, "pool"), meanFileSize/2+l.rand.Int64N(meanFileSize), key)] = tape
	}
}

// advance lets the scheduler fill the budget, and the drives work for one step.
func (l *library) advance() {
	l.admit()
	began := l.now
	for l.now = l.now.Add(step); l.moveDrive(began); {
	}
	for i, id := range slices.Clone(l.recalling) {
		if at, begun := l.arrives[id]; begun && !at.After(l.now) {
			e := l.jobs[id]
			l.deliver(id)
			l.countUse(e)
			if i%16 == 0 { // the budget comes free bit by bit
				l.admit()
			}
		}
	}
}

// countUse keeps one row of use for each user, as the ledger does for an hour.
func (l *library) countUse(e queued) {
	i := slices.IndexFunc(l.Use, func(u Use) bool { return u.User == e.User })
	if i < 0 {
		i, l.Use = len(l.Use), append(l.Use, Use{User: e.User, Group: e.Group, Start: l.now})
	}
	l.Use[i].Bytes += e.Size
	l.Use[i].Jobs++
}

func (l *library) admit() { l.asked = append(l.asked, l.plan().Recalls...) }

// moveDrive gives work to the drive that has been free longest, of those that can have any.
func (l *library) moveDrive(notBefore time.Time) bool {
	slices.SortStableFunc(l.drives, func(a, b drive) int { return a.free.Compare(b.free) })
	onShelf := func(id job.ID) bool {
		return !slices.ContainsFunc(l.drives, func(d drive) bool { return d.tape == l.tapeOf[id] })
	}
	for i := range l.drives {
		d := &l.drives[i]
		occupy := func(takes time.Duration) {
			d.free, l.busy = slices.MaxFunc([]time.Time{d.free, notBefore}, time.Time.Compare).Add(takes), l.busy+takes
		}
		if d.free.After(l.now) {
			break
		}
		if k := slices.IndexFunc(l.asked, func(id job.ID) bool { return l.tapeOf[id] == d.tape }); k >= 0 {
			occupy(time.Duration(float64(l.jobs[l.asked[k]].Size) / driveSpeed * float64(time.Second)))
			l.arrives[l.asked[k]] = d.free
			l.asked = slices.Delete(l.asked, k, k+1)
			return true
		}
		if k := slices.IndexFunc(l.asked, onShelf); k >= 0 {
			d.tape, l.mounts = l.tapeOf[l.asked[k]], l.mounts+1
			occupy(mountTime)
			return true
		}
	}
	return false
}

// restoreAll runs the campaigns to their end, and calls observe after each step.
func (l *library) restoreAll(observe func()) {
	for steps := 0; len(l.waiting)+len(l.recalling) > 0; steps++ {
		if steps > 300 {
			l.t.Fatalf("%d jobs are stuck", len(l.waiting))
		}
		l.advance()
		observe()
	}
}

func (l *library) wantMounts(t *testing.T, tapes int, known knowledge) {
	t.Helper()
	factor := map[knowledge]float64{timeAlone: 1.3, volumeKnown: 1.1}[known]
	if t.Logf("%d mounts for %d tapes", l.mounts, tapes); float64(l.mounts) > factor*float64(tapes) {
		t.Errorf("want at most %.1f a tape", factor)
	}
}

// eachLibrary runs a test by time alone and with volumes, each with a few seeds.
func eachLibrary(t *testing.T, test func(t *testing.T, seed uint64, known knowledge)) {
	for _, known := range []knowledge{timeAlone, volumeKnown} {
		for seed := range uint64(*librarySeeds) {
			t.Run(fmt.Sprint(known, "/", seed), func(t *testing.T) { test(t, seed, known) })
		}
	}
}

func TestAShuffledCampaignMountsEachTapeAboutOnce(t *testing.T) {
	testutil.SlowWithoutRaces(t)
	run := func(t *testing.T, seed uint64, known knowledge) *library {
		l := newLibrary(t, seed, 8, 150, "")
		l.campaign("a", 30, 25, known)
		l.restoreAll(func() {})
		return l
	}
	eachLibrary(t, func(t *testing.T, seed uint64, known knowledge) { run(t, seed, known).wantMounts(t, 30, known) })
	if blind := run(t, 0, nothing); blind.mounts < 2*30 {
		t.Errorf("the order of arrival takes only %d mounts, so the campaign is too easy", blind.mounts)
	}
}

func TestACampaignNeedsNoTuningOnASmallerLibrary(t *testing.T) {
	testutil.SlowWithoutRaces(t)
	eachLibrary(t, func(t *testing.T, seed uint64, known knowledge) {
		l := newLibrary(t, seed, 8, 150, "")
		l.drives = l.drives[:4]
		l.campaign("a", 30, 25, known)
		l.restoreAll(func() {})
		l.wantMounts(t, 30, known)
	})
}

// wantShares runs the campaigns of groups a and b to their end, and holds a to 60% of the
// bytes that are back.
func (l *library) wantShares(t *testing.T) {
	t.Helper()
	var shares []float64
	l.restoreAll(func() {
		// Early on, one tape is a large part of all that was restored.
		if len(l.waiting)+len(l.recalling) > len(l.jobs)*6/10 || len(tally(l.usersOf(l.waiting))) < 2 {
			return
		}
		bytes := map[string]float64{}
		for _, u := range l.Use {
			bytes[u.Group] += float64(u.Bytes)
		}
		shares = append(shares, 100*bytes["a"]/(bytes["a"]+bytes["b"]))
	})
	if len(shares) == 0 {
		t.Fatal("all files of one group were admitted before 40% of the campaign was back")
	}
	least, most := slices.Min(shares), slices.Max(shares)
	if t.Logf("a had from %.1f%% to %.1f%% of the bytes", least, most); least < 55 || most > 65 {
		t.Error("want its share within 5 points of 60%")
	}
}

func TestTwoCampaignsKeepTheirShares(t *testing.T) {
	testutil.SlowWithoutRaces(t)
	eachLibrary(t, func(t *testing.T, seed uint64, known knowledge) {
		l := newLibrary(t, seed, 8, 150, "groups = {a.share = 60, b.share = 40}")
		l.campaign("a", 19, 25, known)
		l.campaign("b", 19, 25, known)
		l.wantShares(t)
		l.wantMounts(t, 38, known)
	})
}

func TestALaterCampaignGetsItsShare(t *testing.T) {
	testutil.SlowWithoutRaces(t)
	eachLibrary(t, func(t *testing.T, seed uint64, known knowledge) {
		l := newLibrary(t, seed, 8, 150, "groups = {a.share = 60, b.share = 40}")
		l.campaign("a", 19, 25, known)
		l.admit()
		l.campaign("b", 19, 25, known)
		l.wantShares(t)
		l.wantMounts(t, 38, known)
	})
}

func TestDenseTapesKeepTheDrivesBusy(t *testing.T) {
	testutil.SlowWithoutRaces(t)
	eachLibrary(t, func(t *testing.T, seed uint64, known knowledge) {
		l := newLibrary(t, seed, 10, 120, "")
		l.campaign("a", 20, 60, known)
		began, busy := l.now, 0.0
		l.restoreAll(func() {
			left := map[string]bool{}
			for _, id := range slices.Concat(l.waiting, l.recalling) {
				left[l.tapeOf[id]] = true
			}
			if len(left) >= len(l.drives) {
				busy = l.busy.Seconds() / l.now.Sub(began).Seconds()
			}
		})
		if t.Logf("%.1f drives were busy, with %d mounts", busy, l.mounts); busy < 8 {
			t.Error("want at least 8")
		}
	})
}
