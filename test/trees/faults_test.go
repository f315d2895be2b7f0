package trees

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"gridms/dmf/dmsim"
	"gridms/test/site"
	"gridms/test/testutil"
)

var treeFiles = flag.Int("tree-files", 300, "how many files go to tape and back past dead leaders")

// listedSome is the labelled step at which some of a tree's files have jobs, and the listing is not yet whole.
const listedSome = "tree.listed"

// killLeaderTwice runs a command with -r. It kills the leader in the listing, and the next leader while that DM
// copies one of the files. It restarts both, and returns the result of the command.
func killLeaderTwice(t *testing.T, s *site.Site, kind string, args ...any) site.Result {
	t.Helper()
	copying := kind + ".check" // the data is in a temporary file, and is not yet published
	first, rest := site.Leader(s.DMs...)
	for _, dm := range s.DMs {
		dm.Arm(listedSome, site.Pause)
		dm.Arm(copying, site.Pause)
	}
	// The client calls the first leader, so it loses its connection too.
	call := s.Gridms("lofar", append([]*site.DM{first}, rest...), append([]any{kind, "-r", "--json", "--name", kind}, args...)...)
	first.Reach(listedSome)
	first.Kill()
	ops := s.As("ops").On(rest[0])
	ops.Run("pause").Want(0) // succeeds once there is a new leader
	wantUnfinished(t, ops, kind)

	for _, dm := range s.DMs {
		dm.Release(listedSome)
	}
	first.Restart()
	second, others := site.Leader(s.DMs...)
	for _, dm := range others {
		dm.Release(copying)
	}
	ops.Run("unpause").Want(0)
	second.Reach(copying)
	second.Kill()
	second.Release(copying)
	second.Restart()

	// Each step of 500 files has the usual time limit, so that the wait grows with the tree.
	ops = ops.On(others[0])
	id := treeNamed(t, ops, kind).ID
	for done := int64(500); done < int64(*treeFiles); done += 500 {
		testutil.Until(t, "more files are done", func() bool {
			time.Sleep(time.Second)
			return !call.Running() || treeOf(t, ops.Run("status", "--json", id)).Tree.DoneFiles >= done
		})
	}
	return call.Wait()
}

// treeNamed returns the only tree job of this name.
func treeNamed(t *testing.T, c site.Client, name string) treeLine {
	t.Helper()
	jobs := site.JSON[treeLine](c.Run("jobs", "--json", "--limit", 0, "--name", name).Want(0))
	jobs = slices.DeleteFunc(jobs, func(j treeLine) bool { return !j.Recursive })
	testutil.Equal(t, "the number of tree jobs", len(jobs), 1)
	return jobs[0]
}

// wantUnfinished ends the test unless the named set shows that its listing is not whole.
func wantUnfinished(t *testing.T, c site.Client, name string) {
	t.Helper()
	if j := treeNamed(t, c, name); j.Tree.Listed || !j.FinishedAt.IsZero() {
		t.Fatalf("want a tree whose listing is not whole, got %+v", j)
	}
	if r := c.Run("status", "--name", name).Want(0, "so far"); r.Says("100%") {
		t.Fatalf("the set looks complete: %v", r)
	}
}

func TestATreeGoesToTapeAndBackPastDeadLeaders(t *testing.T) {
	testutil.Slow(t)
	s, _, _ := site.StartCluster(t, site.Options{Config: "cluster.lease = '3s'"})
	source, archived, back := s.Pool.File("obs"), s.Archive("lofar/obs"), s.Pool.File("back")
	files := plant(t, source, *treeFiles)
	want := snapshotTree(t, source)

	wantWhole(t, killLeaderTwice(t, s, "store", "--until", "tape", source, archived), len(files))
	wantSame(t, archived, want)
	onTape := below(t, s, "lofar/obs", files)
	s.Tape.Offline(onTape...)

	wantWhole(t, killLeaderTwice(t, s, "restore", archived, back), len(files))
	s.Settle()
	wantSame(t, back, want)
	if recalls := len(s.Tape.Events(dmsim.Recalled)); recalls < len(onTape) {
		t.Fatalf("only %d of %d files came from tape", recalls, len(onTape))
	}
}

func TestAClientThatIsLostInTheListingLeavesNoSetThatLooksComplete(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	source, archived := s.Pool.File("obs"), s.Archive("lofar/obs")
	files := plant(t, source, 10)
	store := []any{"store", "-r", "--json", "--name", "run1", source, archived}
	s.DM.Arm(listedSome, site.Pause)
	call := lofar.Start(store...)
	s.DM.Reach(listedSome)
	call.Kill()

	// Every job that the listing has made so far is done, and yet the set is not.
	lofar.AwaitJobs(len(lofar.Jobs())-1, "done")
	wantUnfinished(t, lofar, "run1")
	lofar.Run(append(store, "--poll")...).Want(10)
	wait := lofar.Start("wait", "--json", "--name", "run1")
	s.DM.Release(listedSome)
	wantWhole(t, wait.Wait(), len(files))
	wantSame(t, archived, snapshotTree(t, source))
}

func TestAPoolThatIsLostInTheListingLeavesNoSetThatLooksComplete(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true, Links: true})
	source, archived := s.Pool.File("obs"), s.Archive("lofar/obs")
	files := plant(t, source, 100)
	lofar.Do("store", s.Pool.File("first").Write([]byte("logs in")), "first")
	s.Pool.Link.FreezeAfter(8 << 10) // less than the listing needs
	call := lofar.Start("store", "-r", "--json", "--name", "run1", source, archived)
	testutil.Until(t, "the listing is stuck", s.Pool.Link.Frozen)
	wantUnfinished(t, lofar, "run1")

	s.Pool.Link.Cut()
	s.Pool.Link.Thaw()
	wantWhole(t, call.Wait(), len(files))
	wantSame(t, archived, snapshotTree(t, source))
}

func TestASourceThatStaysSetAsideFailsAStore(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	source, archived := s.Pool.File("obs"), s.Archive("lofar/obs")
	s.Pool.File("obs/b").Write([]byte("b"))
	s.DM.Arm("store.delete-aside", site.Pause)
	id := lofar.Submit("store", "--delete-source", s.Pool.File("obs/a").Write([]byte("a")), s.Archive("lofar/a"))
	s.DM.Reach("store.delete-aside")
	lofar.Run("store", "-r", source, archived).Want(0) // the job is still deleting its source

	// The source changes under its temporary name, and another file takes its name.
	aside := s.Pool.File(fmt.Sprintf("obs/.gridms-%v-0.tmp", id)).Write([]byte("the only copy"))
	s.Pool.File("obs/a").Write([]byte("another"))
	s.DM.Release("store.delete-aside")
	lofar.Start("wait", id).Wait()
	lofar.Run("store", "-r", source, archived).Want(5, aside.Path, "may be the only copy")
	aside.Want([]byte("the only copy"))
}

func TestAStoreLeavesAUsersTopDirectoryAsItIs(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	source, top := s.Pool.File("obs"), s.Archive("lofar")
	s.Pool.File("obs/a").Write([]byte("a"))
	s.Archive("lofar/other").Write([]byte("other"))
	testutil.Must(t, errors.Join(os.Chmod(source.Path, 0o777), os.Chmod(top.Path, 0o750)))
	lofar.Run("store", "-r", source, top).Want(0)
	testutil.Equal(t, "the mode", testutil.Value(os.Stat(top.Path)).Mode().Perm(), 0o750)
}

func TestANewLeaderDeletesTheRestOfTheSources(t *testing.T) {
	testutil.Slow(t)
	const files = 60
	s, leader, followers := site.StartCluster(t, site.Options{Plain: true, Config: "cluster.lease = '3s'"})
	source, archived := s.Pool.File("obs"), s.Archive("lofar/obs")
	names := plant(t, source, files)
	want := snapshotTree(t, source)
	leader.Arm("store.delete-aside", site.Pause)
	call := s.Gridms("lofar", append([]*site.DM{leader}, followers...), "store", "-r", "--json", "--delete-source", source, archived)
	leader.Reach("store.delete-aside") // one source has its temporary name
	leader.Kill()

	wantWhole(t, call.Wait(), files)
	for _, name := range names {
		s.Pool.File("obs/" + name).WantAbsent()
	}
	testutil.Equal(t, "the temporary files", len(s.Temporaries()), 0)
	wantSame(t, archived, want)
}
