package tapes

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gridms/dmf/dmsim"
	"gridms/test/site"
	"gridms/test/testutil"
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
		testutil.Until(t, "status says "+phrase, func() bool { return strings.Contains(statusText(s), phrase) })
	}
}

func awaitNoStatusText(t *testing.T, s *site.Site, phrase string) {
	t.Helper()
	testutil.Until(t, "status no longer says "+phrase, func() bool { return !strings.Contains(statusText(s), phrase) })
}

// awaitLap waits until the walk has gone over the whole disk, from start to end.
// Each lap sweeps an ownerless temporary file as it begins.
func awaitLap(t *testing.T, s *site.Site) {
	t.Helper()
	for range 2 {
		bait := s.Archive(".gridms-999999-1.tmp").Write(nil)
		testutil.Until(t, "the walk comes by", func() bool { return !bait.Exists() })
	}
}

func TestOurFilesGoToTapeOnceTheyAreDue(t *testing.T) {
	s, _ := site.StartParallel(t, site.Options{Config: "dmf.migrate_after = '1s'"})
	foreign := s.Archive("lofar/foreign").Write([]byte("another program's"))
	ours := s.OnDisk("ours", kiB)
	s.Tape.Await(ours.Archived, "DUL")

	s.Configure("dmf.migrate_after = '30m'")
	s.DM.Restart()
	young := s.OnDisk("young", kiB) // though its source is an hour old
	awaitLap(t, s)
	testutil.Equal(t, "the states", s.Tape.State(foreign)+" "+s.Tape.State(ours.Archived)+" "+s.Tape.State(young.Archived), "REG DUL REG")
}

func TestADiskFullOfFilesThatAreNotOnTapeFlowsOrSaysWhyNot(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{DiskSize: 12 * miB})
	old, young, f := s.OnDisk("old", 4*miB), s.OnDisk("young", 4*miB), s.InPool("new", 5*miB)
	mend := s.Tape.Fail("dmput")
	id := lofar.Submit("store", f.Source, f.Archived)
	awaitStatusText(t, s, noRoom, "waiting for tape, and dmput complains")

	mend()
	lofar.Await(id, "done")
	testutil.Equal(t, "the states", s.Tape.State(old.Archived)+" "+s.Tape.State(young.Archived), "OFL DUL")
	awaitNoStatusText(t, s, noRoom)
}

func TestStatusNamesWhatFillsTheDisk(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{DiskSize: 12 * miB})
	pinned, removed, f := s.InPool("pinned", 3*miB), s.OnDisk("removed", 3*miB), s.InPool("new", 5*miB)
	lofar.Do("store", pinned.Source, pinned.Archived, "--until", "tape")
	lofar.Do("stage", pinned.Archived, "--pin", "1h")
	lofar.Do("remove", removed.Archived)
	s.Tape.Set(func(d *dmsim.Settings) { d.MinSize = 4 * miB }) // so that the trash stays on disk
	s.Archive("atlas/foreign").Write(testutil.Data("foreign", 3*miB))
	id := lofar.Submit("store", f.Source, f.Archived)
	awaitStatusText(t, s, noRoom, "pinned or wanted by jobs", "in files that GridMS did not store", "in the trash")

	lofar.Run("cancel", id).Want(0)
	awaitNoStatusText(t, s, noRoom)
}

func TestTheTrashGoesToTapeToMakeRoom(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{DiskSize: 12 * miB})
	removed, f := s.OnDisk("removed", 8*miB), s.InPool("new", 5*miB)
	lofar.Do("remove", removed.Archived)
	lofar.Do("store", f.Source, f.Archived)
	lofar.Do("undelete", removed.Archived)
	lofar.Do("restore", removed.Archived, removed.Back)
	removed.Back.Want(removed.Data)
}

func TestRoomIsMadeBehindAHundredThousandOlderFilesThatStayOnDisk(t *testing.T) {
	const older = 100_000
	s, lofar := site.StartParallel(t, site.Options{DiskSize: 12 * miB, Config: "dmf.batch = 10000"})
	s.Tape.Set(func(d *dmsim.Settings) { d.MinSize = kiB })
	small := s.OnDisk("small", 100)
	for i := range older { // links have its record and its age, and take no room
		name := s.Archive(fmt.Sprintf("lofar/a/%d/%d", i/20_000, i)).Path
		if i%20_000 == 0 {
			testutil.Must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		}
		testutil.Must(t, os.Link(small.Archived.Path, name))
	}
	newer, f := s.InPool("newer", 8*miB), s.InPool("new", 5*miB)
	lofar.Do("store", newer.Source, newer.Archived, "--until", "tape")
	lofar.Await(lofar.Submit("store", f.Source, f.Archived), "done")
	testutil.Equal(t, "the newer file's state", s.Tape.State(newer.Archived), "OFL")
}

func TestATemporaryFileWhoseDirectoryWasMovedIsSwept(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Links: true})
	f := s.InPool("d/a", 4*miB)
	call := lofar.StartMidCopy("store", f.Source, f.Archived)
	testutil.Must(t, os.Rename(s.Archive("lofar/d").Path, s.Archive("lofar/e").Path))
	lofar.Run("cancel", lofar.Newest().ID).Want(0)
	call.Wait()
	s.Settle()
	lofar.Run("rm", "-r", "e").Want(0)
}

func TestTheSweepLeavesTheTemporaryFileOfAJobThatGoesOn(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Links: true, Config: "dmf.migrate_after = '1s'\nqueue.retries = 0"})
	f := s.InPool("a", 4*miB)
	call := lofar.StartMidCopy("store", f.Source, f.Archived)
	awaitLap(t, s)
	testutil.Equal(t, "the number of temporary files", len(s.Temporaries()), 1)
	s.Pool.Link.Thaw()
	call.Wait().Want(0)
	f.Archived.Want(f.Data)
}

func TestTheWalkListsDamageAndKeepsItOffTape(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{DiskSize: 12 * miB})
	cut, rotten, f := s.OnDisk("cut", 4*miB), s.OnTape("rotten", 4*miB), s.InPool("new", 10*miB)
	testutil.Must(t, os.Truncate(cut.Archived.Path, 3*miB))
	s.Tape.Rot(rotten.Archived)
	lofar.Run("verify", rotten.Archived).Want(4)
	lofar.Run("dmput", "-r", cut.Archived).Want(1, "damaged")

	// A new queue knows of neither.
	s.DM.Stop()
	s.DM.Wipe()
	s.Configure("dmf.migrate_after = '1s'")
	s.DM.Launch()
	s.DM.Ready()
	awaitStatusText(t, s, "2 archived files are damaged")
	id := lofar.Submit("store", f.Source, f.Archived)
	awaitStatusText(t, s, noRoom, "damaged, and kept off tape")
	awaitLap(t, s)
	testutil.Equal(t, "the states", s.Tape.State(cut.Archived)+" "+s.Tape.State(rotten.Archived), "REG OFL")

	testutil.Must(t, os.Remove(cut.Archived.Path))
	awaitNoStatusText(t, s, "2 archived files are damaged")
	awaitStatusText(t, s, rotten.Archived.Path)
	lofar.Await(id, "done")
}

func TestAStoreThatIsDamagedWhileItWaitsForTapeFails(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	f := s.InPool("a", kiB)
	mend := s.Tape.Fail("dmput")
	id := lofar.Submit("store", f.Source, f.Archived, "--until", "tape", "--delete-source")
	lofar.Await(id, "archiving")
	info, err := os.Stat(f.Archived.Path)
	testutil.Must(t, err)
	f.Archived.Write(testutil.Data("other", kiB))
	testutil.Must(t, os.Chtimes(f.Archived.Path, info.ModTime(), info.ModTime()))
	lofar.Run("verify", f.Archived).Want(4)
	mend()
	lofar.Await(id, "failed")
	f.Source.Want(f.Data)
	testutil.Equal(t, "the state", s.Tape.State(f.Archived), "REG")
}
