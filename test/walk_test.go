package test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gridms/dmf/dmsim"
	"gridms/test/site"
)

const noRoom = "no room can be made"

// statusText returns what status prints, on one line.
func statusText(s *site.Site) string {
	return strings.Join(strings.Fields(s.As("ops").Run("status").Want(0).Stdout), " ")
}

// awaitStatusText waits until what status prints has every one of these phrases.
func awaitStatusText(t *testing.T, s *site.Site, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		site.Until(t, "status says "+phrase, func() bool { return strings.Contains(statusText(s), phrase) })
	}
}

func awaitNoStatusText(t *testing.T, s *site.Site, phrase string) {
	t.Helper()
	site.Until(t, "status no longer says "+phrase, func() bool { return !strings.Contains(statusText(s), phrase) })
}

// awaitLap waits until the walk has gone over the whole disk, from start to end.
// Each lap sweeps an ownerless temporary file as it begins.
func awaitLap(t *testing.T, s *site.Site) {
	t.Helper()
	for range 2 {
		bait := s.Archive(".gridms-999999-1.tmp").Write(nil)
		site.Until(t, "the walk comes by", func() bool { return !bait.Exists() })
	}
}

func TestOurFilesGoToTapeOnceTheyAreDue(t *testing.T) {
	s, _ := start(t, site.Options{Config: "dmf.migrate_after = '1s'"})
	foreign := s.Archive("lofar/foreign").Write([]byte("another program's"))
	ours := onDisk(s, "ours", kiB)
	s.Tape.Await(ours.archived, "DUL")

	s.Configure("dmf.migrate_after = '30m'")
	s.DM.Restart()
	young := onDisk(s, "young", kiB) // though its source is an hour old
	awaitLap(t, s)
	equal(t, "the states", s.Tape.State(foreign)+" "+s.Tape.State(ours.archived)+" "+s.Tape.State(young.archived), "REG DUL REG")
}

func TestADiskFullOfFilesThatAreNotOnTapeFlowsOrSaysWhyNot(t *testing.T) {
	s, lofar := start(t, site.Options{DiskSize: 12 * miB})
	old, young, f := onDisk(s, "old", 4*miB), onDisk(s, "young", 4*miB), inPool(s, "new", 5*miB)
	mend := breakDMF(s, "dmput")
	id := lofar.Submit("store", f.source, f.archived)
	awaitStatusText(t, s, noRoom, "waiting for tape, and dmput complains")

	mend()
	lofar.Await(id, "done")
	equal(t, "the states", s.Tape.State(old.archived)+" "+s.Tape.State(young.archived), "OFL DUL")
	awaitNoStatusText(t, s, noRoom)
}

func TestStatusNamesWhatFillsTheDisk(t *testing.T) {
	s, lofar := start(t, site.Options{DiskSize: 12 * miB})
	pinned, removed, f := inPool(s, "pinned", 3*miB), onDisk(s, "removed", 3*miB), inPool(s, "new", 5*miB)
	lofar.Do("store", pinned.source, pinned.archived, "--until", "tape")
	lofar.Do("stage", pinned.archived, "--pin", "1h")
	lofar.Do("remove", removed.archived)
	s.Tape.Set(func(d *dmsim.Settings) { d.MinSize = 4 * miB }) // so that the trash stays on disk
	s.Archive("atlas/foreign").Write(site.Data("foreign", 3*miB))
	id := lofar.Submit("store", f.source, f.archived)
	awaitStatusText(t, s, noRoom, "pinned or wanted by jobs", "in files that GridMS did not store", "in the trash")

	lofar.Run("cancel", id).Want(0)
	awaitNoStatusText(t, s, noRoom)
}

func TestTheTrashGoesToTapeToMakeRoom(t *testing.T) {
	s, lofar := start(t, site.Options{DiskSize: 12 * miB})
	removed, f := onDisk(s, "removed", 8*miB), inPool(s, "new", 5*miB)
	lofar.Do("remove", removed.archived)
	lofar.Do("store", f.source, f.archived)
	lofar.Do("undelete", removed.archived)
	lofar.Do("restore", removed.archived, removed.back)
	removed.back.Want(removed.data)
}

func TestRoomIsMadeBehindAHundredThousandOlderFilesThatStayOnDisk(t *testing.T) {
	const older = 100_000
	s, lofar := start(t, site.Options{DiskSize: 12 * miB, Config: "dmf.batch = 10000"})
	s.Tape.Set(func(d *dmsim.Settings) { d.MinSize = kiB })
	small := onDisk(s, "small", 100)
	for i := range older { // links have its record and its age, and take no room
		name := s.Archive(fmt.Sprintf("lofar/a/%d/%d", i/20_000, i)).Path
		if i%20_000 == 0 {
			must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		}
		must(t, os.Link(small.archived.Path, name))
	}
	newer, f := inPool(s, "newer", 8*miB), inPool(s, "new", 5*miB)
	lofar.Do("store", newer.source, newer.archived, "--until", "tape")
	lofar.Await(lofar.Submit("store", f.source, f.archived), "done")
	equal(t, "the newer file's state", s.Tape.State(newer.archived), "OFL")
}

func TestATemporaryFileWhoseDirectoryWasMovedIsSwept(t *testing.T) {
	s, lofar := start(t, site.Options{Links: true})
	f := inPool(s, "d/a", 4*miB)
	call := midCopy(t, s, lofar, "store", f.source, f.archived)
	must(t, os.Rename(s.Archive("lofar/d").Path, s.Archive("lofar/e").Path))
	lofar.Run("cancel", newest(lofar).ID).Want(0)
	call.Wait()
	s.Settle()
	lofar.Run("rm", "-r", "e").Want(0)
}

func TestTheSweepLeavesTheTemporaryFileOfAJobThatGoesOn(t *testing.T) {
	s, lofar := start(t, site.Options{Links: true, Config: "dmf.migrate_after = '1s'\nqueue.retries = 0"})
	f := inPool(s, "a", 4*miB)
	call := midCopy(t, s, lofar, "store", f.source, f.archived)
	awaitLap(t, s)
	equal(t, "the number of temporary files", len(s.Temporaries()), 1)
	s.Pool.Link.Thaw()
	call.Wait().Want(0)
	f.archived.Want(f.data)
}

func TestTheWalkListsDamageAndKeepsItOffTape(t *testing.T) {
	s, lofar := start(t, site.Options{DiskSize: 12 * miB})
	cut, rotten, f := onDisk(s, "cut", 4*miB), onTape(s, "rotten", 4*miB), inPool(s, "new", 10*miB)
	must(t, os.Truncate(cut.archived.Path, 3*miB))
	s.Tape.Rot(rotten.archived)
	lofar.Run("verify", rotten.archived).Want(4)
	lofar.Run("dmput", "-r", cut.archived).Want(1, "damaged")

	// A new queue knows of neither.
	s.DM.Stop()
	s.DM.Wipe()
	s.Configure("dmf.migrate_after = '1s'")
	s.DM.Launch()
	s.DM.Ready()
	awaitStatusText(t, s, "2 archived files are damaged")
	id := lofar.Submit("store", f.source, f.archived)
	awaitStatusText(t, s, noRoom, "damaged, and kept off tape")
	awaitLap(t, s)
	equal(t, "the states", s.Tape.State(cut.archived)+" "+s.Tape.State(rotten.archived), "REG OFL")

	must(t, os.Remove(cut.archived.Path))
	awaitNoStatusText(t, s, "2 archived files are damaged")
	awaitStatusText(t, s, rotten.archived.Path)
	lofar.Await(id, "done")
}

func TestANewLeaderGoesOnWithTheWalk(t *testing.T) {
	t.Parallel()
	// Each file costs a dmattr, so the first lap outlasts the test.
	s := site.New(t, site.Options{DMs: 3, Config: "dmf.batch = 1\ndmf.poll = '10ms'"})
	var baits []site.File
	for i := range 2000 {
		s.Archive(fmt.Sprintf("%04d/file", i)).Write([]byte("x"))
		baits = append(baits, s.Archive(fmt.Sprintf("%04d/.gridms-999999-1.tmp", i)).Write(nil))
	}
	for _, dm := range s.DMs {
		dm.Launch()
	}
	for _, dm := range s.DMs {
		dm.Ready()
	}
	swept := func() int { return slices.IndexFunc(baits[1:], site.File.Exists) }
	began := swept()
	site.Until(t, "the walk is under way", func() bool { return swept() > began+3 })

	leader, _ := site.Leader(s.DMs...)
	baits[0].Write(nil)
	leader.Stop()
	stopped := swept()
	site.Until(t, "the walk goes on", func() bool { return swept() > stopped+1 })
	if !baits[0].Exists() {
		t.Error("the new leader began at the start")
	}
}

func TestAStoreThatIsDamagedWhileItWaitsForTapeFails(t *testing.T) {
	s, lofar := start(t, site.Options{})
	f := inPool(s, "a", kiB)
	mend := breakDMF(s, "dmput")
	id := lofar.Submit("store", f.source, f.archived, "--until", "tape", "--delete-source")
	lofar.Await(id, "archiving")
	info, err := os.Stat(f.archived.Path)
	must(t, err)
	f.archived.Write(site.Data("other", kiB))
	must(t, os.Chtimes(f.archived.Path, info.ModTime(), info.ModTime()))
	lofar.Run("verify", f.archived).Want(4)
	mend()
	lofar.Await(id, "failed")
	f.source.Want(f.data)
	equal(t, "the state", s.Tape.State(f.archived), "REG")
}
