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

// awaitReason waits until status gives this reason for a job.
func awaitReason(t *testing.T, c site.Client, id int64, reason string) {
	t.Helper()
	testutil.Until(t, "job "+fmt.Sprint(id)+" says: "+reason, func() bool { return c.Run("status", id).Says(reason) })
}

func TestTreesThatAreLargerThanTheQueueListOnAsRoomAppears(t *testing.T) {
	const limit, trees, files = 6, 6, 3 // the tree jobs alone fill the queue
	s, ops := site.StartPaused(t, site.Options{Plain: true, Config: fmt.Sprint("schedule.max_queued = ", limit)})
	lofar, source := s.As("lofar"), s.Pool.File("obs")
	plant(t, source, files)
	var ids []int64
	for i := range trees {
		ids = append(ids, lofar.Submit("store", "-r", "--hold", source, fmt.Sprint("copy", i)))
	}
	for _, id := range ids {
		lofar.Run("resume", id).Want(0)
		awaitReason(t, lofar, id, "waits for room")
	}
	testutil.Equal(t, "the jobs: each tree and one member", len(lofar.Jobs()), 2*trees)

	ops.Run("unpause").Want(0)
	for i, id := range ids {
		wantWhole(t, lofar.Run("wait", "--json", id), files)
		wantSame(t, s.Archive(fmt.Sprint("lofar/copy", i)), snapshotTree(t, source))
	}
}

func TestARepeatOfAnUnfinishedTreeCoversWhatHasChangedSince(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	store := []any{"store", "-r", "--until", "tape", s.Pool.File("obs"), "obs"}
	s.Pool.File("obs/removed").Write(nil) // an empty file needs no tape, and is done at once
	s.Pool.File("obs/slow").Write([]byte("slow"))
	mend := s.Tape.Fail("dmput")
	id := lofar.Submit(store...)
	awaitReason(t, lofar, id, "each file has a job; 1 of 2 files are done")

	lofar.Run("remove", "obs/removed").Want(0)
	s.Pool.File("obs/late").Write([]byte("late"))
	repeat := lofar.Submit(store...)
	awaitReason(t, lofar, repeat, fmt.Sprintf("it follows job %d, in which 1 of 2 files are done", id))
	mend()
	wantWhole(t, lofar.Run("wait", "--json", repeat), 3)
	s.Archive("lofar/obs/removed").Want(nil)
	s.Archive("lofar/obs/late").Want([]byte("late"))
}

func TestARepeatedRestoreRecallsOnlyTheFilesWhoseCopiesDiffer(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	source, back := s.Pool.File("obs"), s.Pool.File("back")
	names := plant(t, source, 5)
	lofar.Run("store", "-r", source, "obs").Want(0)
	lofar.Run("restore", "-r", "--keep", "obs", back).Want(0)
	s.Tape.Offline(below(t, s, "lofar/obs", names)...)

	wantWhole(t, lofar.Run("restore", "-r", "--json", "obs", back), len(names))
	testutil.Equal(t, "the recalls", len(s.Tape.Events(dmsim.Recalled)), 0)

	rotten := s.Pool.File("back/" + names[1])
	before := testutil.Value(os.Stat(rotten.Path))
	testutil.Must(t, os.Chmod(rotten.Path, 0o600))
	site.Overwrite(t, rotten.Path, 7, []byte("rot"))
	testutil.Must(t, os.Chtimes(rotten.Path, time.Time{}, before.ModTime()))
	lofar.Run("restore", "-r", "obs", back).Want(5, rotten.Path)
	testutil.Equal(t, "the recalls", len(s.Tape.Events(dmsim.Recalled)), 1)
}

func TestDeletingTheSourcesLeavesTheCopyItsDirectoriesTimesEvenAfterARepeat(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	source, archived := s.Pool.File("obs"), s.Archive("lofar/obs")
	names := plant(t, source, 3)
	want := snapshotTree(t, source)
	testutil.Must(t, os.MkdirAll(archived.Path, 0o755)) // a destination that is older than the source
	testutil.Must(t, os.Chtimes(archived.Path, time.Time{}, time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)))
	wantWhole(t, lofar.Run("store", "-r", "--json", "--delete-source", source, archived), len(names))
	wantSame(t, archived, want)
	lofar.Run("store", "-r", "--delete-source", source, archived).Want(0, "WARNING", "stored 0 files")
	wantSame(t, archived, want)
}

func TestTheFilesOfATreeAreAccountedToTheGroupsOfTheirPaths(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true, Config: `
[[group]]
name = "pulsars"
paths = ["$ROOT/lofar/obs/pulsars"]`})
	s.Pool.File("obs/a").Write([]byte("a"))
	s.Pool.File("obs/pulsars/b").Write([]byte("b"))
	lofar.Run("store", "-r", s.Pool.File("obs"), "obs").Want(0)
	jobs := lofar.Jobs("--group", "pulsars")
	testutil.Equal(t, "the jobs of the inner group", len(jobs), 1)
	testutil.Equal(t, "its path", jobs[0].Path, s.Archive("lofar/obs/pulsars/b").Path)
}

func TestWaitingForASubdirectoryFailsIfItsListingWasNotWhole(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	s.Pool.File("obs/whole/a").Write([]byte("a"))
	s.Pool.File("obs/part/a").Write([]byte("a"))
	link := s.Pool.File("obs/part/link").Path
	testutil.Must(t, os.Symlink("a", link))
	store := []any{"store", "-r", s.Pool.File("obs"), "obs"}
	site.WantFailure(t, lofar.Start(store...), link)
	lofar.Run("wait", "--path", "obs/whole").Want(0)
	site.WantFailure(t, lofar.Start("wait", "--path", "obs/part"), link)

	testutil.Must(t, os.Remove(link))
	lofar.Run(store...).Want(0)
	lofar.Run("wait", "--path", "obs/part").Want(0)

	lofar.Run("cancel", lofar.Submit(append(store, "--hold")...)).Want(0) // it has listed nothing
	lofar.Run("wait", "--path", "obs/part").Want(8)
}
