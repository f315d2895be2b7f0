package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gridms/test/site"
)

func TestAFileGoesToTapeAndComesBack(t *testing.T) {
	s, lofar := start(t, site.Options{})
	f := inPool(s, "run/1/a", 3*miB)

	j := lofar.Do("store", f.source.Path, f.archived, "--adler32", site.Sum(f.data), "--size", len(f.data), "--until", "tape")
	equal(t, "the job", j, site.Job{
		ID: j.ID, Kind: "store", State: "done", User: "lofar", Group: "lofar", Class: "default",
		FES: "pool01", FESPath: f.source.Path, Path: f.archived.Path, Size: 3 * miB, BytesDone: 3 * miB,
		Adler32: site.Sum(f.data), Node: "dm1", Attempts: 1,
		SubmittedAt: j.SubmittedAt, StartedAt: j.StartedAt, FinishedAt: j.FinishedAt,
	})
	if j.SubmittedAt.IsZero() || j.StartedAt.Before(j.SubmittedAt) || j.FinishedAt.Before(j.StartedAt) {
		t.Errorf("the times are out of order: %+v", j)
	}
	equal(t, "DMF's state", s.Tape.State(f.archived), "DUL")
	f.archived.Want(f.data)
	f.source.Want(f.data)
	site.Until(t, "the job is logged", func() bool { return len(s.DM.Logged(f.archived.Path, site.Sum(f.data))) == 1 })

	s.Tape.Offline(f.archived)
	equal(t, "the restored checksum", lofar.Do("restore", f.archived, f.back).Adler32, site.Sum(f.data))
	f.back.Want(f.data)
	s.Tape.Await(f.archived, "OFL")
	s.Settle()
	s.DM.Stop()
}

func TestSizesAroundPacketEdgesSurviveTheRoundTrip(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	var samples []sample
	var there, back strings.Builder
	for _, edge := range []int{1, 32 * kiB, 64 * kiB, 261120, 256 * kiB, 2 * 261120, miB, 2 * miB} {
		for size := edge - 1; size <= edge+1; size++ {
			f := inPool(s, fmt.Sprint(size), size)
			samples = append(samples, f)
			fmt.Fprintln(&there, f.source, f.archived, site.Sum(f.data), size)
			fmt.Fprintln(&back, f.archived, f.back)
		}
	}
	lofar.Input(there.String()).Run("store", "--batch").Want(0)
	lofar.Input(back.String()).Run("restore", "--batch").Want(0)
	for _, f := range samples {
		f.archived.Want(f.data)
		f.back.Want(f.data)
	}
}

func TestAnEmptyFileNeedsNoTape(t *testing.T) {
	s, lofar := start(t, site.Options{})
	f := inPool(s, "empty", 0)
	r := lofar.Run("store", f.source, f.archived, "--size", 0, "--json").Want(0, `"size":0`)
	equal(t, "the checksum", r.Job().Adler32, "00000001")
	lofar.Do("restore", f.archived, f.back)
	f.back.Want(nil)
}

func TestAwkwardNamesStayText(t *testing.T) {
	s, lofar := start(t, site.Options{})
	for _, name := range []string{
		"two  words ", " lead", "-rf", `it's "quoted"`, "$(date);`id`|&", `back\slash\n`, "*?[a]{b,c}", "a:b,c;d=#~%s",
		"данные/観測 🛰", "e\u0301 (OFL) REG", strings.Repeat("n", 255), strings.Repeat("deep/", 60) + "x",
	} {
		f := onTape(s, name, 5000)
		equal(t, "the path", lofar.Do("restore", f.archived, f.back).Path, f.archived.Path)
		f.back.Want(f.data)
	}
}

func TestSumsAreComparedAsNumbers(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	source := s.Pool.File("a").Write([]byte("hello"))
	for i, typed := range []string{"062c0215", "62c0215", "062C0215", "0x62C0215"} {
		equal(t, "the checksum", lofar.Do("store", source, s.Archive(fmt.Sprint("lofar/", i)), "--adler32", typed).Adler32, "062c0215")
	}
	zeros := s.Pool.File("zeros").Write(make([]byte, 0x960))
	lofar.Do("store", zeros, s.Archive("lofar/zeros"), "--adler32", "9600001")
	lofar.Run("store", source, s.Archive("lofar/x"), "--adler32", "0A6862D0").Want(4, "0a6862d0", "062c0215")
	lofar.Run("store", source, s.Archive("lofar/x"), "--adler32", "hello").Want(2, "hello")
}

func TestAFileThatIsNotAsPromisedIsNotArchived(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f := inPool(s, "a", 12)
	j := lofar.Run("store", f.source, f.archived, "--size", 15, "--delete-source", "--json").Want(4).Job()
	equal(t, "the error code", j.Error.Code, "mismatch")
	r := lofar.Run("store", f.source, f.archived, "--adler32", "1", "--delete-source").Want(4, f.source.Path)
	equal(t, "the number of lines on stderr", strings.Count(r.Stderr, "\n"), 1)
	lofar.Run("store", s.Pool.File("missing"), f.archived).Want(3, "missing")
	s.Settle()
	f.archived.WantAbsent()
	f.source.Want(f.data)
}

func TestARepeatedStoreSucceedsAndOtherContentConflicts(t *testing.T) {
	s, lofar := start(t, site.Options{})
	first, second := []byte("run_121"), []byte("run_202")
	equal(t, "the checksum of the look-alike", site.Sum(second), site.Sum(first))
	source, archived := s.Pool.File("a").Write(first), s.Archive("lofar/a")
	lofar.Do("store", source, archived)
	lofar.Do("store", source, archived)

	s.Tape.Offline(archived)
	lofar.Do("store", s.Pool.File("twin").Write(first), archived)
	other := s.Pool.File("other").Write(second)
	lofar.Run("store", other, archived, "--adler32", site.Sum(second), "--delete-source").Want(5, archived.Path)
	other.Want(second)

	must(t, os.WriteFile(source.Path, second, 0o644))
	lofar.Run("store", source, archived).Want(5)
	lofar.Do("restore", archived, s.Pool.File("back"))
	s.Pool.File("back").Want(first)
}

func TestAnOldSuccessIsNotRepeatedOnceTheFileIsGone(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f := onDisk(s, "a", kiB)
	lofar.Do("restore", f.archived, f.back)
	must(t, os.Remove(f.back.Path))
	lofar.Do("restore", f.archived, f.back)
	f.back.Want(f.data)
	must(t, os.Remove(f.archived.Path))
	lofar.Do("store", f.source, f.archived)
	f.archived.Want(f.data)
}

func TestOfTwoSourcesForOneNameExactlyOneWins(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true, FES: 2})
	for round := range 5 {
		name := fmt.Sprint("lofar/", round)
		var calls []*site.Process
		for _, pool := range s.FES {
			pool.File(name).Write(site.Data(pool.Name, miB))
		}
		for _, pool := range s.FES {
			calls = append(calls, lofar.Start("store", pool.File(name), s.Archive(name)))
		}
		winner := 0
		if calls[0].Wait().Exit != 0 {
			winner = 1
		}
		calls[winner].Wait().Want(0)
		calls[1-winner].Wait().Want(5)
		s.Archive(name).Want(site.Data(s.FES[winner].Name, miB))
	}
}

func TestTheSourceIsDeletedOnlyOnceTheFileIsOnTape(t *testing.T) {
	s, lofar := start(t, site.Options{})
	f := inPool(s, "a", kiB)
	mend := breakDMF(s, "dmput")
	id := lofar.Submit("store", f.source, f.archived, "--until", "tape", "--delete-source")
	lofar.Await(id, "archiving")
	f.source.Want(f.data)
	mend()
	lofar.Do("wait", id)
	f.source.WantAbsent()
	equal(t, "DMF's state", s.Tape.State(f.archived), "DUL")
	lofar.Do("store", f.source, f.archived, "--until", "tape", "--delete-source")
}

func TestASourceThatChangedAfterTheCopyIsNotDeleted(t *testing.T) {
	s, lofar := start(t, site.Options{})
	f := inPool(s, "a", kiB)
	mend := breakDMF(s, "dmput")
	id := lofar.Submit("store", f.source, f.archived, "--until", "tape", "--delete-source")
	lofar.Await(id, "archiving")
	newer := site.Data("newer", kiB)
	must(t, os.WriteFile(f.source.Path, newer, 0o644))
	mend()
	lofar.Run("wait", id).Want(5, "not deleted")
	f.source.Want(newer)
	f.archived.Want(f.data)
}

func TestFilesAndDirectoriesGetTheConfiguredUmask(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true, Config: "disk.umask = '007'"})
	f := inPool(s, "new/a", 1)
	must(t, os.Chmod(f.source.Path, 0o666))
	lofar.Do("store", f.source, f.archived)
	for path, want := range map[string]os.FileMode{f.archived.Path: 0o660, filepath.Dir(f.archived.Path): 0o770} {
		info, err := os.Stat(path)
		must(t, err)
		equal(t, "the mode of "+path, info.Mode().Perm(), want)
	}
}

func TestAPlainDiskPromisesNoTape(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f := onDisk(s, "a", kiB)
	lofar.Do("stage", f.archived)
	lofar.Do("restore", f.archived, f.back)
	f.archived.Want(f.data)
	lofar.Run("store", f.source, s.Archive("lofar/b"), "--until", "tape", "--delete-source").Want(7)
	f.source.Want(f.data)
}

func TestARepeatForNewContentDoesNotShareTheSuccessOfTheOld(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f := inPool(s, "a", kiB)
	s.DM.Arm("upload.fsync", site.Pause) // the source has been read and checked
	id := lofar.Submit("store", f.source, f.archived)
	s.DM.Reach("upload.fsync")
	must(t, os.WriteFile(f.source.Path, site.Data("newer", kiB), 0o600))
	equal(t, "the repeat's job", lofar.Submit("store", f.source, f.archived), id)
	s.DM.Release("upload.fsync")
	lofar.Run("wait", id).Want(4, "changed")
	f.archived.WantAbsent()
}

// An empty source is never read, so only the look after the permit can tell.
func TestAnEmptySourceThatIsFilledMeanwhileIsNotArchived(t *testing.T) {
	t.Parallel()
	s := site.Start(t, site.Options{Plain: true})
	source, archived := s.Pool.File("a").Write(nil), s.Archive("lofar/a")
	s.DM.Arm("store.check", site.Pause)
	store := s.As("lofar").Start("store", source, archived)
	s.DM.Reach("store.check")
	source.Write([]byte("late"))
	s.DM.Release("store.check")
	store.Wait().Want(4, "changed")
	archived.WantAbsent()
}
