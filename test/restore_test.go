package test

import (
	"os"
	"testing"

	"gridms/dmf/dmsim"
	"gridms/test/site"
)

func TestRestoringWhatIsNotThereSaysSo(t *testing.T) {
	s, lofar := start(t, site.Options{})
	missing, back := s.Archive("lofar/missing"), s.Pool.File("back")
	lofar.Run("restore", missing, back, "--json").Want(3, `"not_found"`, missing.Path)
	lofar.Run("stage", missing).Want(3)
	lofar.Run("verify", missing).Want(3)
	back.WantAbsent()
}

func TestARestoreReplacesOnlyAnEmptyOrEqualFileUnlessTold(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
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
	s, lofar := start(t, site.Options{})
	data, back := site.Data("old", 9000), s.Pool.File("back")
	old := s.Archive("lofar/old").Write(data)
	s.Tape.Offline(old)
	lofar.Run("restore", old, back, "--adler32", "1").Want(4)
	lofar.Run("restore", old, back, "--size", 9001).Want(4)
	back.WantAbsent()
	lofar.Do("restore", old, back, "--adler32", site.Sum(data), "--size", 9000)
	back.Want(data)
}

func TestVerifyRecordsASumAndLaterFindsDamage(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	data := site.Data("old", 9000)
	old := s.Archive("lofar/old").Write(data)
	equal(t, "the checksum", lofar.Do("verify", old).Adler32, site.Sum(data))

	info, err := os.Stat(old.Path)
	must(t, err)
	data[100]++
	old.Write(data)
	must(t, os.Chtimes(old.Path, info.ModTime(), info.ModTime()))
	lofar.Run("verify", old).Want(4, old.Path)
}

func TestWrongBytesFromTapeAreNeverDelivered(t *testing.T) {
	s, lofar := start(t, site.Options{})
	f := onTape(s, "a", miB)
	s.Tape.Rot(f.archived)
	lofar.Run("restore", f.archived, f.back).Want(4, f.archived.Path)
	s.Settle()
	f.back.WantAbsent()
	site.Until(t, "the log has an error", func() bool { return len(s.DM.Logged("ERROR", f.archived.Path)) > 0 })
}

func TestTwoPoolsShareOneRecallAndOneRelease(t *testing.T) {
	s, lofar := start(t, site.Options{FES: 2, Links: true})
	f := onTape(s, "a", 4*miB)
	quick, slow := s.FES[0].File("b"), s.FES[1].File("b")
	resume := s.Tape.Stall()
	first, second := lofar.Submit("restore", f.archived, quick), lofar.Submit("restore", f.archived, slow)
	lofar.Await(first, "recalling")
	lofar.Await(second, "recalling")
	s.FES[1].Link.FreezeAfter(miB)
	resume()

	lofar.Do("wait", first)
	outlastARelease(s)
	equal(t, "DMF's state while one delivery goes on", s.Tape.State(f.archived), "DUL")
	s.FES[1].Link.Thaw()
	lofar.Do("wait", second)
	quick.Want(f.data)
	slow.Want(f.data)
	s.Tape.Await(f.archived, "OFL")
	equal(t, "the number of recalls", s.Tape.Count(dmsim.Recalled, f.archived), 1)
	equal(t, "the number of releases, ours included", s.Tape.Count(dmsim.Released, f.archived), 2)
}

// outlastARelease restores another file and waits for its release, by when any
// earlier release would have happened too.
func outlastARelease(s *site.Site) {
	f := onTape(s, "witness", kiB)
	s.As("lofar").Do("restore", f.archived, f.back)
	s.Tape.Await(f.archived, "OFL")
}

func TestKeptStagedAndPinnedFilesStayOnDisk(t *testing.T) {
	s, lofar := start(t, site.Options{})
	kept, staged, pinned := onTape(s, "kept", kiB), onTape(s, "staged", kiB), onTape(s, "pinned", kiB)
	lofar.Do("restore", kept.archived, kept.back, "--keep")
	lofar.Do("stage", staged.archived)
	lofar.Do("stage", pinned.archived, "--pin", "1d")
	lofar.Do("restore", pinned.archived, pinned.back)
	outlastARelease(s)
	for _, f := range []sample{kept, staged, pinned} {
		f.archived.Want(f.data)
	}
}

func TestARestoredFileIsReleasedWhenItsPinEnds(t *testing.T) {
	s, lofar := start(t, site.Options{})
	f := onTape(s, "a", kiB)
	lofar.Do("stage", f.archived, "--pin", "2s")
	lofar.Do("restore", f.archived, f.back)
	s.Tape.Await(f.archived, "OFL")
}

func TestAFileThatIsNotOnTapeKeepsItsBlocksAndWaitsForNoRecall(t *testing.T) {
	s, lofar := start(t, site.Options{Config: "schedule.slots = 1"})
	offline, fresh := onTape(s, "offline", kiB), onDisk(s, "fresh", kiB)
	resume := s.Tape.Stall()
	lofar.Await(lofar.Submit("restore", offline.archived, offline.back), "recalling")
	lofar.Do("restore", fresh.archived, fresh.back)
	resume()
	outlastARelease(s)
	fresh.archived.Want(fresh.data)
}

func TestAFileThatFallsOfflineBeforeItsTurnIsRecalledAgain(t *testing.T) {
	s, lofar := start(t, site.Options{Links: true, Config: "schedule.slots = 1"})
	data, back := site.Data("old", 9000), s.Pool.File("back")
	old := s.Archive("lofar/old").Write(data) // with no recorded checksum, zeros would pass
	s.Tape.Offline(old)
	blocker := inPool(s, "blocker", 4*miB)
	midCopy(t, s, lofar, "store", blocker.source, blocker.archived)

	id := lofar.Submit("restore", old, back)
	s.Tape.Await(old, "DUL")
	awaitReason(t, lofar, id, "slot")
	s.Tape.Offline(old)
	s.Pool.Link.Thaw()
	lofar.Do("wait", id)
	back.Want(data)
}
