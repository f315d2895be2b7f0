package trees

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

// quotaOf returns a config in which the group lofar has the given keys.
func quotaOf(keys string) string {
	return "[[group]]\nname = 'lofar'\npaths = ['$ROOT/lofar']\n" + keys + "\n"
}

// awaitHolding waits until holdings shows these figures for a group.
func awaitHolding(t *testing.T, c site.Client, group string, files, bytes int64) {
	t.Helper()
	testutil.Until(t, fmt.Sprintf("%q holds %d files of %d bytes", group, files, bytes), func() bool {
		h := c.Holding(group)
		return !h.CountedAt.IsZero() && h.Files == files && h.Bytes == bytes
	})
}

func wantHolding(t *testing.T, c site.Client, group string, files, bytes int64) {
	t.Helper()
	h := c.Holding(group)
	testutil.Equal(t, "the files and bytes of "+group, [2]int64{h.Files, h.Bytes}, [2]int64{files, bytes})
}

// startLine sends a command line as it is, for the DM's shell to split.
func startLine(t *testing.T, c site.Client, line string) *site.Process {
	return site.Spawn(t, c.Command(line))
}

func problems(c site.Client) string {
	type status struct{ Problems []string }
	return strings.Join(site.JSON[status](c.Run("status", "--json").Want(0))[0].Problems, "\n")
}

func TestEveryDoorRefusesAFileBeyondTheQuotaBeforeItsEnd(t *testing.T) {
	s, lofar := site.StartForCopying(t, site.Options{Plain: true, Config: quotaOf("max_bytes = '100kB'")})
	s.OnDisk("held", 60_000)
	large, fits := s.InPool("large", 40_001), s.InPool("fits", 40_000)

	s.DM.Arm("upload.record", site.Fail) // the first step after the last byte
	lofar.Run("store", large.Source, large.Archived).Want(7, "quota exceeded", "max_bytes")
	site.WantFailure(t, site.NewCopier(t, "scp", lofar).Put(large.Source, large.Archived), "quota exceeded")
	site.WantFailure(t, site.NewCopier(t, "sftp", lofar).Put(large.Source, large.Archived), "quota exceeded")
	site.WantFailure(t, startLine(t, lofar.Input(string(large.Data)), "cat > large"), "quota exceeded")
	t.Run("GridFTP", func(t *testing.T) {
		site.WantFailure(t, site.NewGlobusClient(t, lofar).Start("", site.FileURL(large.Source), site.SSHFTPURL(large.Archived)), "quota exceeded")
	})
	testutil.Equal(t, "whether an upload came to its end", s.DM.Reached("upload.record"), false)
	large.Archived.WantAbsent()

	s.DM.Release("upload.record")
	site.NewCopier(t, "sftp", lofar).Put(fits.Source, fits.Archived).Wait().Want(0)
	wantHolding(t, lofar, "lofar", 2, 100_000)

	// A full group can still repeat a store, replace a file, and rename one.
	lofar.Do("store", fits.Source, fits.Archived)
	startLine(t, lofar.Input(strings.Repeat("x", 39_000)), "cat > fits").Wait().Want(0)
	lofar.Run("mv", "fits", "renamed").Want(0)
	wantHolding(t, lofar, "lofar", 2, 99_000)
}

func TestRacingStoresFillAQuotaExactly(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true, Config: "schedule.slots = 16\n" + quotaOf("max_files = 10")})
	s.Backlog("lofar", s.Pool, "d", 30, 1000)
	lofar.AwaitJobs(10, "done")
	for _, j := range lofar.AwaitJobs(20, "failed") {
		testutil.Equal(t, "the error code", j.Error.Code, "impossible")
	}
	testutil.Equal(t, "the files on the disk", len(testutil.Value(os.ReadDir(s.Archive("lofar/d").Path))), 10)
	wantHolding(t, lofar, "lofar", 10, 10_000)
}

func TestMovesAndUndeletesKeepToTheQuotaOfANestedGroup(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true,
		Config: quotaOf("") + "[[group]]\nname = 'inner'\npaths = ['$ROOT/lofar/in/ner']\nmax_files = 2"})
	for _, name := range []string{"d/a", "d/sub/b", "e/ner/a", "e/other", "c"} {
		s.OnDisk(name, 100)
	}
	removed := s.OnDisk("in/ner/removed", 100)
	lofar.Do("remove", removed.Archived)
	lofar.Run("mv", "d", "in/ner/d").Want(0)
	wantHolding(t, lofar, "inner", 2, 200)

	lofar.Run("mv", "c", "in/ner/c").Want(1, "quota exceeded")
	lofar.Run("mv", "e", "in/ner/e").Want(1, "quota exceeded")
	lofar.Run("undelete", removed.Archived).Want(7, "quota exceeded")
	lofar.Run("mv", "in/ner/d", "in/ner/renamed").Want(0)

	// The parent of the inner group's path leaves, and another directory takes its name.
	startLine(t, lofar, "mv in gone && mv e in").Wait().Want(0)
	wantHolding(t, lofar, "inner", 1, 100)
	lofar.Do("undelete", removed.Archived)
	wantHolding(t, lofar, "inner", 2, 200)
	awaitHolding(t, lofar, "lofar", 4, 400)
}

func TestAChangeWhoseReportIsLostIsCountedOnce(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true, Config: quotaOf("max_bytes = 1000")})
	f := s.InPool("d/a", 1000)
	crashAt := func(step string, words ...any) {
		s.DM.Arm(step, site.Pause)
		call := lofar.Start(words...)
		s.DM.Reach(step)
		s.DM.Kill()
		call.Wait()
		s.DM.Release(step)
		s.DM.Launch()
		s.DM.Ready()
		s.Settle()
	}
	crashAt("store.report", "store", f.Source, f.Archived)
	lofar.AwaitJobs(1, "done")
	wantHolding(t, lofar, "lofar", 1, 1000)
	crashAt("move.report", "mv", "d", "e")
	crashAt("remove.report", "remove", s.Archive("lofar/e/a"))
	lofar.AwaitJobs(2, "done")
	wantHolding(t, lofar, "lofar", 0, 0)
	lofar.Do("store", f.Source, f.Archived) // so no reservation is left
}

func TestAGroupSeesItsQuotaAndIsAProblemNearIt(t *testing.T) {
	s, lofar := site.StartForCopying(t, site.Options{Plain: true, Config: quotaOf("max_bytes = '1000KiB'\nmax_files = 50")})
	s.OnDisk("a", 899<<10)
	testutil.Equal(t, "the problems", problems(s.As("ops")), "")
	s.OnDisk("b", 1<<10)
	for user, sees := range map[string]bool{"ops": true, "lofar": true, "atlas": false} {
		testutil.Equal(t, "whether "+user+" sees the problem", strings.Contains(problems(s.As(user)), "the group lofar holds"), sees)
		testutil.Equal(t, "whether "+user+" sees the group", s.As(user).Run("holdings").Want(0).Says("lofar"), sees)
	}

	words := func(r site.Result) string { return strings.Join(strings.Fields(r.Want(0).Stdout), " ") }
	dir := s.Archive("lofar").Path
	testutil.Equal(t, "df", words(startLine(t, lofar, "df -k . | tail -n 1; df -i . | tail -n 1").Wait()), "gridms 1000 900 100 90% "+dir+" gridms 50 2 48 4% "+dir)
	statvfs := words(site.NewCopier(t, "sftp", lofar).Batch("df", "df -i").Wait())
	if !strings.Contains(statvfs, "1000 900 100 100 90%") || !strings.Contains(statvfs, "50 2 48 48 4%") {
		t.Errorf("sftp's df shows %s", statvfs)
	}
	metrics := s.DM.Metrics()
	for name, want := range map[string]float64{"files": 2, "bytes": 900 << 10, "max_files": 50, "max_bytes": 1000 << 10, "counted": 1} {
		testutil.Equal(t, name, metrics[`gridms_cluster_group_`+name+`{group="lofar"}`], want)
	}
}

func TestOneWalkFindsWhatAnotherProgramHasDoneWhileTheHSMIsDown(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Config: "dmf.migrate_after = '1s'\n" + quotaOf("max_files = 10")})
	removed := s.OnDisk("removed", 5000)
	s.OnTape("offline", 3000)
	testutil.Until(t, "the walk sees the tape copies", func() bool { h := lofar.Holding("lofar"); return h.Bytes == 8000 && h.NotOnTapeBytes == 0 })

	defer s.Tape.Fail("dmattr")()
	testutil.Until(t, "the HSM is down", func() bool { return problems(s.As("ops")) != "" })
	testutil.Must(t, os.Remove(removed.Archived.Path))
	s.Archive("lofar/added/a").Write(make([]byte, 70))
	s.Archive("nobody's").Write(make([]byte, 9))
	for range 2 { // the first lap to end may have begun before these changes
		last := lofar.Holding("lofar").CountedAt
		testutil.Until(t, "a lap ends", func() bool { return lofar.Holding("lofar").CountedAt.After(last) })
	}
	wantHolding(t, lofar, "lofar", 2, 3070)
	wantHolding(t, s.As("ops"), "", 1, 9)
}

func TestAReloadCountsANewGroupAndEnforcesItsQuota(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	s.OnDisk("a", 100)
	f := s.InPool("b", 100)
	reload := func(keys string) {
		before := len(s.DM.Logged("msg=reloaded"))
		s.Configure(quotaOf(keys))
		s.DM.Signal(syscall.SIGHUP)
		testutil.Until(t, "the DM has reloaded", func() bool { return len(s.DM.Logged("msg=reloaded")) > before })
	}
	reload("max_files = 1")
	lofar.Run("store", f.Source, f.Archived).Want(7, "max_files is 1")
	reload("max_files = 2")
	lofar.Do("store", f.Source, f.Archived)

	for keys, fault := range map[string]string{"max_files = 0": "max_files is 0", "max_files = 1\nmax_bytes = '10%'": `max_bytes is "10%"`} {
		s.Configure(quotaOf(keys))
		if check := s.DM.Tool("check"); check.Exit == 0 || !check.Says(fault) {
			t.Errorf("want %q from %v", fault, check)
		}
		s.Configure(quotaOf("max_bytes = 1"))
	}
}

func TestTheCountGoesOnAcrossAnElectionWhileJobsChangeBothSidesOfTheWalk(t *testing.T) {
	testutil.Slow(t)
	t.Parallel()
	s := site.New(t, site.Options{DMs: 3, Config: "dmf.batch = 2\ndmf.poll = '10ms'\n" + quotaOf("")})
	for i := range 8 {
		s.Archive(fmt.Sprintf("lofar/%d/file", i)).Write(make([]byte, 10))
	}
	// The walk sweeps temporary files that no job owns, and the first leader is held at this one.
	s.Archive("lofar/4/.gridms-999999-1.tmp").Write(nil)
	for _, dm := range s.DMs {
		dm.Arm("sweep.start", site.Pause)
		dm.Launch()
	}
	leader, followers := site.Leader(s.DMs...)
	leader.Reach("sweep.start")
	lofar := s.As("lofar").On(followers[0])
	startLine(t, lofar, "echo 1234 > 0/new && echo 1234 > 7/new && mv 1 9 && mv 6 0/6 && mv 5/file 0/5 && rm 2/file 7/file").Wait().Want(0)
	s.Archive("lofar/0/unseen").Write([]byte("behind the walk, so only a lap that began anew would count it"))

	leader.Kill()
	for _, dm := range followers {
		dm.Release("sweep.start")
	}
	site.Leader(followers...)
	var first site.Holding
	testutil.Until(t, "the lap ends", func() bool { first = lofar.Holding("lofar"); return !first.CountedAt.IsZero() })
	testutil.Equal(t, "the files and bytes", [2]int64{first.Files, first.Bytes}, [2]int64{8, 6*10 + 2*5})
}
