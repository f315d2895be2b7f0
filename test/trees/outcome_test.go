package trees

import (
	"fmt"
	"os"
	"testing"
	"time"

	"gridms/dmf/dmsim"
	"gridms/test/site"
	"gridms/test/testutil"
)

// changeUnseen changes a byte of f, and keeps its size and mtime.
func changeUnseen(t *testing.T, f site.File) {
	t.Helper()
	before := testutil.Value(os.Stat(f.Path))
	site.Overwrite(t, f.Path, 0, []byte("?"))
	testutil.Must(t, os.Chtimes(f.Path, time.Time{}, before.ModTime()))
}

func TestARepeatedTreeReadsEveryFile(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	source, back, data := s.Pool.File("obs"), s.Pool.File("back"), []byte("content")
	for _, name := range []string{"same", "offline", "rotten", "rewritten", "offline-rewritten"} {
		s.Pool.File("obs/" + name).Write(data)
	}
	lofar.Run("store", "-r", source, "obs").Want(0)
	lofar.Run("restore", "-r", "--keep", "obs", back).Want(0)
	changeUnseen(t, s.Pool.File("back/same"))
	lofar.Run("restore", "-r", "--keep", "obs", back).Want(5, "back/same", "1 failed")

	s.Tape.Offline(s.Archive("lofar/obs/offline"), s.Archive("lofar/obs/offline-rewritten"))
	rotten := s.Archive("lofar/obs/rotten")
	rewritten, offlineRewritten := s.Pool.File("obs/rewritten"), s.Pool.File("obs/offline-rewritten")
	for _, f := range []site.File{rotten, rewritten, offlineRewritten} {
		changeUnseen(t, f)
	}
	lofar.Run("store", "-r", source, "obs").Want(5, rewritten.Path, offlineRewritten.Path, "2 failed")
	rotten.Want(data)
	testutil.Equal(t, "the recalls", len(s.Tape.Events(dmsim.Recalled)), 0)

	testutil.Must(t, os.Remove(rewritten.Path))
	testutil.Must(t, os.Remove(offlineRewritten.Path))
	lofar.Run("store", "-r", "--until", "tape", source, "obs").Want(0)
	testutil.Equal(t, "the state of a file that was stored without --until", s.Tape.State(s.Archive("lofar/obs/same")), "DUL")
}

func TestAStoreFailsIfItsSourceChangesDuringTheWaitForTape(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	old, longer := []byte("content"), []byte("more content")
	for _, name := range []string{"same", "grown", "touched", "deleted"} {
		s.Pool.File("kept/" + name).Write(old)
	}
	for _, name := range []string{"same", "grown", "rewritten"} {
		s.Pool.File("moved/" + name).Write(old)
	}
	mend := s.Tape.Fail("dmput")
	kept := lofar.Submit("store", "-r", "--until", "tape", s.Pool.File("kept"), "kept")
	moved := lofar.Submit("store", "-r", "--until", "tape", "--delete-source", s.Pool.File("moved"), "moved")
	lofar.AwaitJobs(7, "archiving")

	testutil.Must(t, os.Remove(s.Pool.File("kept/deleted").Path))
	testutil.Must(t, os.Chtimes(s.Pool.File("kept/touched").Path, time.Time{}, time.Now()))
	changeUnseen(t, s.Pool.File("moved/rewritten"))
	written := []string{"kept/grown", "kept/sub/late", "moved/grown", "moved/late"}
	for _, name := range written {
		s.Pool.File(name).Write(longer)
	}
	mend()

	lofar.Run("wait", moved).Want(5, "moved/grown", "moved/rewritten")
	s.Pool.File("moved/same").WantAbsent()
	s.Pool.File("moved/rewritten").Want([]byte("?ontent"))
	for _, name := range written {
		s.Pool.File(name).Want(longer)
	}
	lofar.Run("wait", kept).Want(5, "kept/grown has changed", "kept/touched has changed", "kept/sub/late has appeared", "4 other errors")

	testutil.Must(t, os.Remove(s.Pool.File("kept/grown").Path))
	lofar.Run("retry", kept).Want(0)
	lofar.Run("wait", kept).Want(0)
	s.Archive("lofar/kept/sub/late").Want(longer)
}

func TestASourceThatChangesBeforeItsCopyIsStoredAsItIsThen(t *testing.T) {
	s, ops := site.StartPaused(t, site.Options{Plain: true})
	lofar, source := s.As("lofar"), s.Pool.File("obs/a").Write([]byte("as listed"))
	id := lofar.Submit("store", "-r", s.Pool.File("obs"), "obs")
	awaitReason(t, lofar, id, "each file has a job")
	source.Write([]byte("later"))
	ops.Run("unpause").Want(0)
	lofar.Run("wait", id).Want(0)
	s.Archive("lofar/obs/a").Want([]byte("later"))
}

func TestWhatWasNotCheckedIsNotCalledGood(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	testutil.Must(t, os.MkdirAll(s.Archive("lofar/empty/sub").Path, 0o755))
	for _, command := range []string{"verify", "stage"} {
		lofar.Run(command, "-r", "empty").Want(3, "holds no file")
	}
	lofar.Run("restore", "-r", "empty", s.Pool.File("back")).Want(0, "WARNING", "restored 0 files")

	list := lofar.Run("locate", "--json", onDiskAndTape(s, "a").Archived, "missing").Want(3).Stdout
	lofar.Input(list).Run("locate", "--batch", "--expect", "tape").Want(2, "line 2", "error message")
	lofar.Input(list).Run("verify", "--batch").Want(2, "line 2", "nothing was queued")
}

func TestStoresThatWaitForTheHSMTakeNoSlot(t *testing.T) {
	const files = 4
	s, lofar := site.StartParallel(t, site.Options{Config: "schedule.slots = 1"})
	for i := range files {
		s.Pool.File(fmt.Sprint("obs/", i)).Write([]byte("content"))
	}
	lofar.Run("store", "-r", s.Pool.File("obs"), "obs").Want(0)
	mend := s.Tape.Fail("dmattr")
	lofar.Run("locate", "obs/0").Want(75) // the DM now knows of the outage

	repeat := lofar.Submit("store", "-r", "--name", "again", s.Pool.File("obs"), "obs")
	testutil.Until(t, "each file has waited for the HSM", func() bool {
		waited := 0
		for _, j := range lofar.Jobs("--name", "again") {
			if lofar.Run("status", j.ID).Says("will try again") {
				waited++
			}
		}
		return waited == files
	})
	lofar.Do("store", s.Pool.File("new").Write([]byte("new")), "new")
	for _, j := range lofar.Jobs("--name", "again") {
		testutil.Equal(t, "the attempts of "+j.Path, j.Attempts, 0)
	}
	mend()
	lofar.Run("wait", repeat).Want(0)
}

func TestNobodyIsGivenTheBytesOfARottenTapeThatIsBeingChecked(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Config: quickTapes})
	f, other := onDiskAndTape(s, "d/a"), onDiskAndTape(s, "d/b")
	s.Tape.Rot(f.Archived)
	expectTape := func(exit int) {
		t.Helper()
		lofar.Run("locate", "--expect", "tape", f.Archived).Want(exit)
		lofar.Run("locate", "--expect", "tape", "-r", "d").Want(exit)
	}
	resume := s.Tape.Stall()
	id := lofar.Submit("verify", "--from-tape", f.Archived)
	lofar.Await(id, "recalling")
	s.DM.Arm("verify.start", site.Pause)
	resume()
	s.DM.Reach("verify.start")
	testutil.Equal(t, "the recalled bytes are good", f.Archived.Holds(f.Data), false)

	downloaded := s.Pool.File("downloaded")
	restore := lofar.Start("restore", "--keep", f.Archived, f.Back)
	download := site.NewCopier(t, "scp", lofar).Get(f.Archived, downloaded)
	lofar.AwaitJobs(2, "queued")
	expectTape(10)
	lofar.Run("locate", "--expect", "tape", other.Archived).Want(0)

	mend := s.Tape.Fail("dmput")
	s.DM.Release("verify.start")
	lofar.Run("wait", id).Want(4)
	expectTape(10) // the good copy is back, and is not yet on tape
	restore.Wait().Want(0)
	f.Back.Want(f.Data)
	download.Wait().Want(0)
	downloaded.Want(f.Data)

	// A file that was offline has no good copy to put back.
	mend()
	s.Tape.Offline(other.Archived)
	s.Tape.Rot(other.Archived)
	lofar.Run("verify", "--from-tape", other.Archived).Want(4)
	lofar.Run("locate", "--expect", "tape", other.Archived).Want(4)
	lofar.Run("restore", other.Archived, other.Back).Want(4)
	site.WantFailure(t, site.NewCopier(t, "scp", lofar).Get(other.Archived, other.Back))
}
