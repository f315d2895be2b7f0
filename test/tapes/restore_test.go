package tapes

import (
	"os"
	"testing"

	"gridms/dmf/dmsim"
	"gridms/test/site"
	"gridms/test/testutil"
)

func TestRestoringWhatIsNotThereSaysSo(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	missing, back := s.Archive("lofar/missing"), s.Pool.File("back")
	lofar.Run("restore", missing, back, "--json").Want(3, `"not_found"`, missing.Path)
	lofar.Run("stage", missing).Want(3)
	lofar.Run("verify", missing).Want(3)
	back.WantAbsent()
}

func TestARestoreReplacesOnlyAnEmptyOrEqualFileUnlessTold(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	data, lookAlike := []byte("run_121"), []byte("run_202")
	archived := s.Archive("lofar/a")
	lofar.Do("store", s.Pool.File("a").Write(data), archived)
	for _, back := range []site.File{s.Pool.File("empty").Write(nil), s.Pool.File("equal").Write(data)} {
		lofar.Do("restore", archived, back)
		back.Want(data)
	}
	other := s.Pool.File("other").Write(lookAlike)
	lofar.Run("restore", archived, other).Want(5, other.Path)
	other.Want(lookAlike)
	lofar.Do("restore", archived, other, "--replace")
	other.Want(data)
}

func TestAFileOlderThanUsIsCheckedAgainstTheRequest(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	data, back := testutil.Data("old", 9000), s.Pool.File("back")
	old := s.Archive("lofar/old").Write(data)
	s.Tape.Offline(old)
	lofar.Run("restore", old, back, "--adler32", "1").Want(4)
	lofar.Run("restore", old, back, "--size", 9001).Want(4)
	back.WantAbsent()
	lofar.Do("restore", old, back, "--adler32", site.Sum(data), "--size", 9000)
	back.Want(data)
}

func TestVerifyRecordsASumAndLaterFindsDamage(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	data := testutil.Data("old", 9000)
	old := s.Archive("lofar/old").Write(data)
	testutil.Equal(t, "the checksum", lofar.Do("verify", old).Adler32, site.Sum(data))

	info, err := os.Stat(old.Path)
	testutil.Must(t, err)
	data[100]++
	old.Write(data)
	testutil.Must(t, os.Chtimes(old.Path, info.ModTime(), info.ModTime()))
	lofar.Run("verify", old).Want(4, old.Path)
}

func TestWrongBytesFromTapeAreNeverDelivered(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	f := s.OnTape("a", miB)
	s.Tape.Rot(f.Archived)
	lofar.Run("restore", f.Archived, f.Back).Want(4, f.Archived.Path)
	s.Settle()
	f.Back.WantAbsent()
	testutil.Until(t, "the log has an error", func() bool { return len(s.DM.Logged("ERROR", f.Archived.Path)) > 0 })
}

func TestTwoPoolsShareOneRecallAndOneRelease(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{FES: 2, Links: true})
	f := s.OnTape("a", 4*miB)
	quick, slow := s.FES[0].File("b"), s.FES[1].File("b")
	resume := s.Tape.Stall()
	first, second := lofar.Submit("restore", f.Archived, quick), lofar.Submit("restore", f.Archived, slow)
	lofar.Await(first, "recalling")
	lofar.Await(second, "recalling")
	s.FES[1].Link.FreezeAfter(miB)
	resume()

	lofar.Do("wait", first)
	s.AwaitEarlierReleases()
	testutil.Equal(t, "DMF's state while one delivery goes on", s.Tape.State(f.Archived), "DUL")
	s.FES[1].Link.Thaw()
	lofar.Do("wait", second)
	quick.Want(f.Data)
	slow.Want(f.Data)
	s.Tape.Await(f.Archived, "OFL")
	testutil.Equal(t, "the number of recalls", s.Tape.Count(dmsim.Recalled, f.Archived), 1)
	testutil.Equal(t, "the number of releases, ours included", s.Tape.Count(dmsim.Released, f.Archived), 2)
}

func TestKeptStagedAndPinnedFilesStayOnDisk(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	kept, staged, pinned := s.OnTape("kept", kiB), s.OnTape("staged", kiB), s.OnTape("pinned", kiB)
	lofar.Do("restore", kept.Archived, kept.Back, "--keep")
	lofar.Do("stage", staged.Archived)
	lofar.Do("stage", pinned.Archived, "--pin", "1d")
	lofar.Do("restore", pinned.Archived, pinned.Back)
	s.AwaitEarlierReleases()
	for _, f := range []site.Sample{kept, staged, pinned} {
		f.Archived.Want(f.Data)
	}
}

func TestARestoredFileIsReleasedWhenItsPinEnds(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	f := s.OnTape("a", kiB)
	lofar.Do("stage", f.Archived, "--pin", "2s")
	lofar.Do("restore", f.Archived, f.Back)
	s.Tape.Await(f.Archived, "OFL")
}

func TestAFileThatIsNotOnTapeKeepsItsBlocksAndWaitsForNoRecall(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Config: "schedule.slots = 1"})
	offline, fresh := s.OnTape("offline", kiB), s.OnDisk("fresh", kiB)
	resume := s.Tape.Stall()
	lofar.Await(lofar.Submit("restore", offline.Archived, offline.Back), "recalling")
	lofar.Do("restore", fresh.Archived, fresh.Back)
	resume()
	s.AwaitEarlierReleases()
	fresh.Archived.Want(fresh.Data)
}

func TestAFileThatFallsOfflineBeforeItsTurnIsRecalledAgain(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Links: true, Config: site.NeverHung + "schedule.slots = 1"})
	data, back := testutil.Data("old", 9000), s.Pool.File("back")
	old := s.Archive("lofar/old").Write(data) // with no recorded checksum, zeros would pass
	s.Tape.Offline(old)
	blocker := s.InPool("blocker", 4*miB)
	lofar.StartMidCopy("store", blocker.Source, blocker.Archived)

	id := lofar.Submit("restore", old, back)
	s.Tape.Await(old, "DUL")
	lofar.AwaitReason(id, "slot")
	s.Tape.Offline(old)
	s.Pool.Link.Thaw()
	lofar.Do("wait", id)
	back.Want(data)
}
