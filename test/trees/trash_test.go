package trees

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gridms/test/site"
	"gridms/test/testutil"
)

// plantAfterARemoval plants a tree of n files in the archive. One more file in it was removed on purpose just before.
func plantAfterARemoval(t *testing.T, s *site.Site, lofar site.Client, n int) (root site.File, want treeSnapshot) {
	t.Helper()
	lofar.Do("remove", s.Archive("lofar/set/on purpose").Write([]byte("unwanted")))
	root = s.Archive("lofar/set")
	plant(t, root, n)
	return root, snapshotTree(t, root)
}

type trashLine struct{ Entry, Path string }

func inTrash(c site.Client, dir site.File) []trashLine {
	return site.JSON[trashLine](c.Run("trash", dir, "--json").Want(0))
}

func TestUndeleteUndoesARecursiveRemoveAndNothingEarlier(t *testing.T) {
	const n = 40
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	root, want := plantAfterARemoval(t, s, lofar, n)
	wantWhole(t, lofar.Run("remove", "-r", root, "--json"), n)
	root.WantAbsent()
	site.AwaitAudit(t, s.DM.AuditLog(), "event", "removal", "path", root.Path, "user", "lofar")
	s.As("atlas").Run("undelete", "-r", root).Want(6)

	wantWhole(t, lofar.Run("undelete", "-r", root, "--json"), n)
	wantSame(t, root, want)
	lofar.Run("undelete", "-r", root).Want(0, "left in the trash: 1")
	wantSame(t, root, want)

	wantWhole(t, lofar.Run("undelete", "-r", root, "--since", "1h", "--json"), 1)
	s.Archive("lofar/set/on purpose").Want([]byte("unwanted"))
	lofar.Run("undelete", "-r", s.Archive("lofar/never")).Want(3)
}

func TestUndeleteUndoesAnRmThatWasInterruptedAndRepeated(t *testing.T) {
	const n = 20
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	root, want := plantAfterARemoval(t, s, lofar, n)
	s.DM.Arm("remove.syncdirs", site.Kill)
	site.WantFailure(t, lofar.Start("rm", "-r", root))
	s.DM.Release("remove.syncdirs")
	s.DM.Restart()
	if len(inTrash(lofar, root)) < 2 || !root.Exists() {
		t.Fatal("the first rm was not stopped half-way")
	}
	lofar.Run("rm", "-rf", root).Want(0)
	root.WantAbsent()

	wantWhole(t, lofar.Run("undelete", "-r", root, "--json"), n)
	wantSame(t, root, want)
}

func TestANewLeaderFinishesTheSameUndelete(t *testing.T) {
	testutil.Slow(t)
	const n = 150 // more than the first batch of members
	s, leader, followers := site.StartCluster(t, site.Options{Plain: true})
	lofar := s.As("lofar").On(followers[0])
	root, want := plantAfterARemoval(t, s, lofar, n)
	lofar.Run("remove", "-r", root).Want(0)

	leader.Arm("tree.listed", site.Pause)
	id := lofar.Submit("undelete", "-r", root)
	leader.Reach("tree.listed")
	testutil.Until(t, "some files are back", func() bool { return len(inTrash(lofar, root)) < n })
	leader.Kill()
	site.Leader(followers...)
	lofar.Run("wait", id).Want(0)
	wantSame(t, root, want)
}

func TestUndeleteUndoesAnSFTPClientsFileByFileRemoval(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	root, want := plantAfterARemoval(t, s, lofar, 3)
	var lines []string
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(want))) {
		verb := map[bool]string{true: "rmdir", false: "rm"}[strings.HasPrefix(want[name], "d")]
		if name != "." {
			lines = append(lines, fmt.Sprintf(`%s "%s"`, verb, filepath.Join(root.Path, name)))
		}
	}
	site.NewCopier(t, "sftp", lofar).Batch(append(lines, "rmdir "+root.Path)...).Wait().Want(0)
	root.WantAbsent()

	wantWhole(t, lofar.Run("undelete", "-r", root, "--json"), 3)
	wantSame(t, root, want)
}

func TestRemoveKeepsALinkAndUndeleteKeepsANewFile(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	root, a, b := s.Archive("lofar/set"), s.Archive("lofar/set/a").Write([]byte("a")), s.Archive("lofar/set/sub/b").Write([]byte("b"))
	link := s.Archive("lofar/set/link")
	testutil.Must(t, os.Symlink("a", link.Path))
	site.WantFailure(t, lofar.Start("remove", "-r", root), link.Path)
	s.Archive("lofar/set/sub").WantAbsent()

	a.Write([]byte("newer"))
	lofar.Run("undelete", "-r", root).Want(5, a.Path)
	a.Want([]byte("newer"))
	b.Want([]byte("b"))
	testutil.Equal(t, "the entries left", len(inTrash(lofar, root)), 1)
	lofar.Run("remove", "-r", s.Archive("lofar")).Want(6)
	b.Want([]byte("b"))
}

func TestTheTrashCanBePipedToUndelete(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	for _, flags := range [][]any{nil, {"--json"}} {
		dir := s.Archive(fmt.Sprint("lofar/set", len(flags)))
		var files []site.File
		for _, name := range awkwardNames {
			files = append(files, s.Archive(fmt.Sprint("lofar/set", len(flags), "/", name)).Write([]byte("listed")))
		}
		lofar.Run("rm", "-r", dir).Want(0)
		listed := lofar.Run(append([]any{"trash", dir}, flags...)...).Want(0).Stdout
		lofar.Do("remove", files[0].Write([]byte("removed after the listing")))

		lofar.Input(listed).Run("undelete", "--batch").Want(0)
		for _, f := range files {
			f.Want([]byte("listed"))
		}
		testutil.Equal(t, "the entries left", len(inTrash(lofar, dir)), 1)
	}
}

func TestAPurgeNeedsAnAdminsYesAndWaitsForNoUndelete(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	ops, root, data := s.As("ops"), s.Archive("lofar/set"), testutil.Data("purged", 3000)
	f, beside := s.Archive("lofar/set/sub/a").Write(data), s.Archive("lofar/set2/a").Write([]byte("kept"))
	lofar.Run("rm", "-r", root, beside).Want(0)

	lofar.Run("trash", "--purge", root, "--yes").Want(6)
	ops.Run("trash", "--purge", "--yes").Want(2, "needs a path")
	ops.Run("trash", "--purge", root).Want(2, f.Path, "add --yes")
	for _, undelete := range [][]any{{f}, {"-r", s.Archive("lofar")}} {
		id := lofar.Submit(append([]any{"undelete", "--hold"}, undelete...)...)
		ops.Run("trash", "--purge", root, "--yes").Want(5, fmt.Sprintf("job %d is to undelete", id))
		lofar.Run("cancel", id).Want(0)
	}
	if !s.AnywhereOnDisk(data) {
		t.Fatal("a refused purge has destroyed the file")
	}

	ops.Run("trash", "--purge", root, "--yes").Want(0, f.Path, "destroyed 1 file")
	if s.AnywhereOnDisk(data) {
		t.Error("the file is still on the disk")
	}
	site.AwaitAudit(t, s.DM.AuditLog(), "event", "purge", "path", f.Path, "user", "ops", "removed_by", "lofar")
	lofar.Run("undelete", "-r", root).Want(3)
	lofar.Do("undelete", beside)
}

func TestTheSizeOfTheTrashFollowsJobsPurgesAndExpiry(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	type size struct{ Files, Bytes int64 }
	shown := func() *size { return site.JSON[struct{ Trash *size }](lofar.Run("status", "--json"))[0].Trash }
	wantSize := func(after string, want size) {
		t.Helper()
		testutil.Until(t, fmt.Sprintf("the trash holds %v after %s", want, after), func() bool {
			got := shown()
			return got != nil && *got == want
		})
	}
	wantSize("the start", size{})
	a, b, c := s.OnDisk("a", 100), s.OnDisk("b", 2000), s.InPool("c", 30)
	lofar.Do("remove", a.Archived)
	lofar.Do("store", c.Source, b.Archived, "--replace")
	wantSize("a remove and a replace", size{2, 2100})
	lofar.Run("status").Want(0, "2 files, 2.1 kB")
	testutil.Equal(t, "the metric", s.DM.Metrics()["gridms_cluster_trash_bytes"], 2100)

	lofar.Do("undelete", a.Archived)
	lofar.Run("mv", a.Archived, b.Archived).Want(0)
	wantSize("an undelete and a move over a file", size{2, 2030})

	s.AgeInTrash(b.Data, 15*24*time.Hour)
	s.DM.Stop()
	s.DM.Restart()
	wantSize("an entry has expired", size{1, 30})
	s.As("ops").Run("trash", "--purge", s.Archive("lofar"), "--yes").Want(0)
	wantSize("a purge", size{})
}

func TestRemoveKeepsWhatArrivesAfterTheCommand(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	file := func(name string) site.File { return s.Archive("lofar/" + name).Write([]byte(name)) }
	root, old, replaced := s.Archive("lofar/set"), file("set/old"), file("set/replaced")
	link, stored, source := s.Archive("lofar/set/link"), s.Archive("lofar/set/stored"), s.Pool.File("new").Write([]byte("new"))
	testutil.Must(t, os.Link(old.Path, link.Path))
	file("outside/moved")

	s.DM.Arm("tree.list", site.Pause)
	id := lofar.Submit("remove", "-r", root)
	s.DM.Reach("tree.list")
	lofar.Do("store", "--replace", source, replaced)
	lofar.Do("store", "-p", source, stored)
	lofar.Run("mv", s.Archive("lofar/outside"), s.Archive("lofar/set/dir")).Want(0)
	s.DM.Kill()
	s.DM.Release("tree.list")
	s.DM.Restart() // the tree is listed again

	lofar.Run("wait", id).Want(5, stored.Path, replaced.Path, "set/dir/moved", "after remove -r was given")
	stored.Want([]byte("new"))
	replaced.Want([]byte("new"))
	s.Archive("lofar/set/dir/moved").Want([]byte("outside/moved"))
	old.WantAbsent()
	link.WantAbsent()
	lofar.Run("remove", "-r", root).Want(0)
}
