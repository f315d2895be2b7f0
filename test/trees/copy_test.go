package trees

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"gridms/dmf/dmsim"
	"gridms/test/site"
	"gridms/test/testutil"
)

func TestATreeGoesThereAndBackOnEveryTransport(t *testing.T) {
	for _, transport := range []string{"sftp", "direct", "direct-clear", "gridftp"} {
		t.Run(transport, func(t *testing.T) {
			s, lofar := site.StartParallel(t, site.Options{Plain: true, Transport: transport})
			source, archived, back := s.Pool.File("obs"), s.Archive("lofar/new/obs"), s.Pool.File("new/back")
			files := plant(t, source, 21)
			want := snapshotTree(t, source)

			stored := wantWhole(t, lofar.Run("store", "-r", "--json", source, archived), len(files))
			wantSame(t, archived, want)
			wantWhole(t, lofar.Run("restore", "-r", "--json", archived, back), len(files))
			wantSame(t, back, want)
			wantSame(t, source, want)

			testutil.Equal(t, "the jobs with the tree's name", len(lofar.Jobs("--name", stored.Name)), len(files)+1)
			site.AwaitAudit(t, s.DM.AuditLog(), "event", "job", "id", stored.ID, "recursive", true, "files", len(files), "state", "done")
			testutil.Equal(t, "the audit lines of the files", len(site.Audited(t, s.DM.AuditLog(), "tree_id", stored.ID)), len(files))
		})
	}
}

func inodeOf(t *testing.T, p string) uint64 {
	t.Helper()
	var st syscall.Stat_t
	testutil.Must(t, syscall.Stat(p, &st))
	return st.Ino
}

func TestARepeatedTreeCopiesOnlyWhatIsMissing(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	source, archived := s.Pool.File("obs"), s.Archive("lofar/obs")
	files := plant(t, source, 10)
	wantWhole(t, lofar.Run("store", "-r", "--json", source, archived), len(files))
	inodes := map[site.File]uint64{}
	offline := below(t, s, "lofar/obs", files)
	for _, f := range offline {
		inodes[f] = inodeOf(t, f.Path)
	}
	s.Tape.Offline(offline...)

	data := testutil.Data("late", 100)
	s.Pool.File("obs/empty/late").Write(data)
	// DEST is the copy of SRC, however the two are spelt.
	wantWhole(t, lofar.Run("store", "-r", "--json", source.String()+"/", archived.String()+"/"), len(files)+1)
	s.Archive("lofar/obs/empty/late").Want(data)
	s.Archive("lofar/obs/obs").WantAbsent()
	for f, inode := range inodes {
		testutil.Equal(t, "the inode of "+f.Path, inodeOf(t, f.Path), inode)
	}
	testutil.Equal(t, "the recalls", len(s.Tape.Events(dmsim.Recalled)), 0)

	back := s.Pool.File("back")
	wantWhole(t, lofar.Run("restore", "-r", "--json", archived, back), len(files)+1)
	kept := filepath.Join(back.Path, files[1])
	inode := inodeOf(t, kept)
	testutil.Must(t, os.Remove(back.Path+"/empty/late"))
	wantWhole(t, lofar.Run("restore", "-r", "--json", archived, back), len(files)+1)
	s.Pool.File("back/empty/late").Want(data)
	testutil.Equal(t, "the inode of a file that was already restored", inodeOf(t, kept), inode)
}

func TestLinksAndSpecialFilesAreNamedAfterTheRestIsStored(t *testing.T) {
	for _, transport := range []string{"sftp", "direct", "gridftp"} {
		t.Run(transport, func(t *testing.T) {
			s, lofar := site.StartParallel(t, site.Options{Plain: true, Transport: transport})
			data := testutil.Data("good", 100)
			good, outside := s.Pool.File("obs/sub/good").Write(data), s.Pool.File("outside/secret").Write(data)
			source := s.Pool.File("obs")
			testutil.Must(t, os.Symlink(outside.Path, source.Path+"/file-link"))
			testutil.Must(t, os.Symlink(filepath.Dir(outside.Path), source.Path+"/sub/dir-link"))
			testutil.Must(t, syscall.Mkfifo(source.Path+"/fifo", 0o644))
			s.Pool.File("obs/not-utf8-\xff").Write(data)

			site.WantFailure(t, lofar.Start("store", "-r", "--delete-source", source, s.Archive("lofar/obs")), "file-link", "dir-link", "fifo", "not-utf8-")
			s.Archive("lofar/obs/sub/good").Want(data)
			good.WantAbsent()
			outside.Want(data)
			for _, name := range []string{"file-link", "sub/dir-link", "fifo", "not-utf8-\xff"} {
				s.Archive("lofar/obs/" + name).WantAbsent()
				testutil.Equal(t, name+" is still in the pool", s.Pool.File("obs/"+name).Exists(), true)
			}
		})
	}
}

func TestATreeWithAFailedFileFailsEverywhereUntilItIsRetried(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	data := testutil.Data("file", 1000)
	stored, refused := s.Pool.File("obs/a").Write(data), s.Pool.File("obs/sub/taken").Write(data)
	other := s.Archive("lofar/obs/sub/taken").Write([]byte("other content"))
	store := []any{"store", "-r", "--delete-source", "--name", "run1", s.Pool.File("obs"), s.Archive("lofar/obs")}

	lofar.Run(store...).Want(5, other.Path, "1 of 2 files", "1 failed")
	stored.WantAbsent()
	refused.Want(data)
	id := lofar.Jobs("--name", "run1")[0].ID
	lofar.Run("wait", id).Want(5, other.Path)
	r := lofar.Run("wait", "--name", "run1", "--json").Want(5)
	if lines := site.JSON[treeLine](r); len(lines) != 2 || lines[0].Path != other.Path || lines[0].TreeID != id || treeOf(t, r).Tree.FailedFiles != 1 {
		t.Fatalf("want the failed file and then the tree from %v", r)
	}
	lofar.Run("status", id).Want(0, "failed: store -r", " 50% ", "1 failed", other.Path)
	lofar.Run("status", "--name", "run1").Want(0, " 50% ", "1 failed")
	lofar.Run("jobs", "--name", "run1").Want(0, "store -r")

	testutil.Must(t, os.Remove(other.Path))
	lofar.Run("retry", "--name", "run1").Want(0)
	lofar.Run("wait", "--name", "run1").Want(0)
	lofar.Run("status", "--name", "run1").Want(0, "100%")
	other.Want(data)
	refused.WantAbsent()
}

func TestARepeatThatSucceedsMakesTheSetSucceed(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	s.Pool.File("obs/taken").Write([]byte("new content"))
	other := s.Archive("lofar/obs/taken").Write([]byte("other content"))
	store := []any{"store", "-r", "--json", "--name", "run1", s.Pool.File("obs"), s.Archive("lofar/obs")}
	lofar.Run(store...).Want(5)
	testutil.Must(t, os.Remove(other.Path))
	wantWhole(t, lofar.Run(store...), 1)
	wantWhole(t, lofar.Run("wait", "--json", "--name", "run1"), 1)
	lofar.Run("status", "--name", "run1").Want(0, "100%")
}

func TestUntilTapeCoversTheWholeTree(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	source := s.Pool.File("obs")
	files := plant(t, source, 10)
	mend := s.Tape.Fail("dmput")
	store := []any{"store", "-r", "--until", "tape", "--delete-source", "--poll", source, s.Archive("lofar/obs")}
	lofar.Run(store...).Want(10)
	lofar.AwaitJobs(len(files)-1, "archiving") // one file is empty, and needs no tape
	lofar.Run(store...).Want(10, "of 10 files")
	testutil.Equal(t, "a source is kept until it is on tape", s.Pool.File("obs/"+files[1]).Exists(), true)

	mend()
	testutil.Until(t, "the poll succeeds", func() bool {
		r := lofar.Run(store...)
		return r.Exit != 10 && r.Want(0, "10 files").Exit == 0
	})
	for _, f := range below(t, s, "lofar/obs", files) {
		testutil.Equal(t, "the state of "+f.Path, s.Tape.State(f), "DUL")
	}
	for _, name := range files {
		s.Pool.File("obs/" + name).WantAbsent()
	}
}

func TestCancellingATreeCancelsItsFiles(t *testing.T) {
	s, ops := site.StartPaused(t, site.Options{Plain: true})
	lofar, source, archived := s.As("lofar"), s.Pool.File("obs"), s.Archive("lofar/obs")
	files := plant(t, source, 5)
	store := lofar.Start("store", "-r", "--name", "run1", source, archived)
	testutil.Until(t, "the tree is listed", func() bool { return len(lofar.Jobs("--name", "run1")) == len(files)+1 })
	id := lofar.Jobs("--name", "run1")[0].ID
	lofar.Run("top").Want(0, "store -r", "0 of 5 files")
	if _, page := s.DM.Get("/", site.WebPassword); !strings.Contains(page, "<td>store -r</td>") || !strings.Contains(page, "of 5 files") {
		t.Fatalf("the dashboard lacks the tree:\n%s", page)
	}
	s.As("atlas").Run("cancel", id).Want(3)
	if r := s.As("atlas").Run("top").Want(0); r.Says("store -r") {
		t.Fatalf("another client sees the tree: %v", r)
	}

	lofar.Run("cancel", id).Want(0)
	store.Wait().Want(8)
	lofar.AwaitJobs(len(files)+1, "cancelled")
	ops.Run("unpause").Want(0)
	lofar.Run("wait", "--name", "run1").Want(8)
	for _, name := range files {
		s.Archive("lofar/obs/" + name).WantAbsent()
	}

	lofar.Run("retry", id).Want(0)
	wantWhole(t, lofar.Run("wait", "--json", "--name", "run1"), len(files))
	wantSame(t, archived, snapshotTree(t, source))
}

func TestCancellingATreeFailsIfItIsTooLateForAFile(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	s.Tape.Fail("dmput")
	s.Pool.File("obs/a").Write([]byte("data"))
	id := lofar.Submit("store", "-r", "--until", "tape", s.Pool.File("obs"), "obs")
	lofar.AwaitJobs(1, "archiving")
	lofar.Run("cancel", id).Want(1, "too late for 1 file")
	lofar.Run("wait", id).Want(8)
}

func TestStageAndVerifyCoverATree(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	source, archived := s.Pool.File("obs"), s.Archive("lofar/obs")
	names := plant(t, source, 10)
	lofar.Run("store", "-r", source, archived).Want(0, "done: store -r", "10 files")
	files := below(t, s, "lofar/obs", names)
	s.Tape.Offline(files...)

	wantWhole(t, lofar.Run("stage", "-r", "--json", "--pin", "1h", archived), len(names))
	for _, f := range files {
		testutil.Equal(t, "the state of "+f.Path, s.Tape.State(f), "DUL")
	}
	wantWhole(t, lofar.Run("verify", "-r", "--json", archived), len(names))
	site.Overwrite(t, files[2].Path, 7, []byte("rot"))
	lofar.Run("verify", "-r", archived).Want(4, files[2].Path, "1 failed")
}

// Whoever waits for a store takes exit 0 as permission to delete the sources.
func TestWaitingForAStoredTreeFailsOnceAFileIsKnownToBeDamaged(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	s.Pool.File("obs/a").Write(testutil.Data("a", 100))
	stored := wantWhole(t, lofar.Run("store", "-r", "--json", s.Pool.File("obs"), s.Archive("lofar/obs")), 1)
	damaged := s.Archive("lofar/obs/a")
	site.Overwrite(t, damaged.Path, 7, []byte("rot"))
	lofar.Run("verify", damaged).Want(4)
	lofar.Run("wait", stored.ID).Want(4, damaged.Path, "keep the source")
	lofar.Run("wait", "--name", stored.Name).Want(4, damaged.Path, "keep the source")
}

func TestPreserveKeepsTheModeAndMtimeOfOneFile(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	source, archived, back := s.Pool.File("a").Write([]byte("data")), s.Archive("lofar/a"), s.Pool.File("back")
	testutil.Must(t, os.Chmod(source.Path, 0o666))
	testutil.Must(t, os.Chtimes(source.Path, time.Time{}, time.Date(2012, 3, 4, 5, 6, 7, 0, time.UTC)))
	lofar.Do("store", "-p", source, archived)
	lofar.Do("restore", "-p", archived, back)
	wantSame(t, archived, snapshotTree(t, source))
	wantSame(t, back, snapshotTree(t, source))
}

func TestAFileAndADirectoryAreNotMistakenForEachOther(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	file := s.Pool.File("obs/a").Write([]byte("data"))
	archived := s.Archive("lofar/obs/a").Write([]byte("data"))
	dir := filepath.Dir(archived.Path)
	lofar.Run("store", s.Pool.File("obs"), "new").Want(2, "-r takes a whole directory")
	lofar.Run("restore", dir, s.Pool.File("back")).Want(2, "-r takes a whole directory")
	for _, command := range []string{"stage", "verify", "remove"} {
		lofar.Run(command, dir).Want(2, "-r takes a whole directory")
	}
	lofar.Run("store", "-r", file, "new").Want(2, "not a directory")
	lofar.Run("verify", "-r", archived).Want(5, "is a file")
	lofar.Run("store", "-r", s.Pool.File("missing"), "new").Want(3)
	lofar.Run("verify", "-r", "missing").Want(3)
	s.Archive("lofar/new").WantAbsent()
}

func TestTheClientDrawsATreesProgressByFilesAndBytes(t *testing.T) {
	s, ops := site.StartPaused(t, site.Options{Plain: true})
	for i := range 3 {
		s.Pool.File(fmt.Sprint("obs/", i)).Write(testutil.Data("file", 1000))
	}
	screen, exit := s.Failover("lofar", testutil.Timeout, s.DM).StartOnTerminal(t.Context(), "store", "-r", s.Pool.File("obs"), "obs")
	testutil.Until(t, "the bar is drawn", func() bool { return strings.Contains(screen.String(), "0% 0 of 3 files, 0 B of 3") })
	ops.Run("unpause").Want(0)
	testutil.Equal(t, "the exit code", testutil.Receive(t, exit), 0)
	testutil.Equal(t, "the summary is shown", strings.Contains(screen.String(), "done: store -r"), true)
}
