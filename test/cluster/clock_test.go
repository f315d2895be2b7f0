package cluster

import (
	"slices"
	"strings"
	"testing"
	"time"

	"gridms/test/site"
	"gridms/test/testutil"
)

// fifteenDays is longer than the trash and the history last in these tests.
const fifteenDays = 15 * 24 * time.Hour

const twoWeeksKept = "disk.trash = '14d'\nqueue.history = '14d'\n"

func setClocks(offset time.Duration, dms ...*site.DM) {
	for _, dm := range dms {
		dm.SetClock(offset)
	}
}

// removeSample stores a file and removes it, and returns the job that removed it.
func removeSample(s *site.Site, name string) (site.Sample, int64) {
	f := s.OnDisk(name, 100)
	return f, s.As("lofar").Do("remove", f.Archived).ID
}

// outlastAPurge returns once the leader has emptied the trash of what it takes to
// be old. It makes an entry that is old by any clock, and restarts the DMs, since a
// new leader empties the trash at once.
func outlastAPurge(t *testing.T, s *site.Site) {
	t.Helper()
	ancient, _ := removeSample(s, "ancient")
	s.AgeInTrash(ancient.Data, 1000*24*time.Hour)
	for _, dm := range s.DMs {
		dm.Kill()
	}
	for _, dm := range s.DMs {
		dm.Launch()
	}
	site.Leader(s.DMs...)
	testutil.Until(t, "the trash has been emptied", func() bool {
		return slices.ContainsFunc(s.DMs, func(dm *site.DM) bool { return len(dm.Logged("purged from the trash", ancient.Archived.Path)) > 0 })
	})
}

func awaitStatus(t *testing.T, c site.Client, phrase string) {
	t.Helper()
	testutil.Until(t, "status says "+phrase, func() bool { return strings.Contains(c.Run("status").Stdout, phrase) })
}

func TestClocksThatJumpAheadDestroyNothing(t *testing.T) {
	for name, dms := range map[string]int{"a lone DM": 1, "all of three": 3} {
		t.Run(name, func(t *testing.T) {
			s, lofar := site.StartParallel(t, site.Options{DMs: dms, Plain: true, Config: twoWeeksKept})
			site.Leader(s.DMs...)
			f, id := removeSample(s, "a")
			setClocks(fifteenDays, s.DMs...)
			outlastAPurge(t, s)
			lofar.Do("undelete", f.Archived)
			f.Archived.Want(f.Data)
			testutil.Equal(t, "the state of the job from before the jump", lofar.Job(id).State, "done")
			setClocks(0, s.DMs...)
			lofar.Run("usage").Want(0, "undelete") // booked on a day that is yet to come
		})
	}
}

func TestALeaderWhoseClockIsAheadDestroysNothing(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{DMs: 3, Plain: true, Config: twoWeeksKept})
	ahead, ops := s.DMs[0], s.As("ops")
	ahead.SetClock(fifteenDays)
	for _, dm := range s.DMs {
		dm.Launch()
	}
	site.Leader(s.DMs...)
	ancient, _ := removeSample(s, "ancient")
	f, id := removeSample(s, "a")
	s.AgeInTrash(f.Data, 13*24*time.Hour)

	// It has to lead afresh, since a new leader empties the trash at once.
	ops.Run("drain", ahead.Name, "--wait").Want(0)
	s.AgeInTrash(ancient.Data, fifteenDays)
	ops.Run("undrain", ahead.Name).Want(0)
	for _, dm := range s.DMs[1:] {
		ops.Run("drain", dm.Name).Want(0)
	}
	testutil.Until(t, "the DM that is ahead leads, and what is truly old is gone", func() bool {
		return ops.Status().Leader == ahead.Name && !s.AnywhereOnDisk(ancient.Data)
	})
	s.As("lofar").Do("undelete", f.Archived)
	f.Archived.Want(f.Data)
	if finished := ops.Job(id).FinishedAt; time.Since(finished) > time.Hour {
		t.Errorf("the job is said to have finished at %v", finished)
	}
}

func TestTheTrashGoesByTheClustersTimeAndNotByTheDisks(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Plain: true, Config: twoWeeksKept})
	s.DM.SetClock(fifteenDays) // so the times of files are that far behind
	s.DM.Restart()
	f, _ := removeSample(s, "a")
	outlastAPurge(t, s)
	s.As("lofar").Do("undelete", f.Archived)
	f.Archived.Want(f.Data)
}

func TestAStepOfTheClocksEndsNoLeaseThatIsRenewed(t *testing.T) {
	for name, c := range map[string]struct{ dms, stepping int }{"a lone DM": {1, 1}, "the leader": {3, 1}, "all of three": {3, 3}} {
		t.Run(name, func(t *testing.T) {
			s, lofar := site.StartParallel(t, site.Options{DMs: c.dms, Plain: true})
			leader, followers := site.Leader(s.DMs...)
			all := append([]*site.DM{leader}, followers...)
			watched := s.InPool("watched", 1)
			waiter := lofar.On(all[len(all)-1]).Start("store", watched.Source, watched.Archived, "--hold", "--lease", "5s")
			testutil.Until(t, "the job is accepted", func() bool { return len(lofar.Jobs()) == 1 })
			id := lofar.Newest().ID
			for _, offset := range []time.Duration{10 * time.Minute, 0} {
				forgotten := s.InPool("forgotten"+offset.String(), 1)
				unwatched := lofar.Submit("store", forgotten.Source, forgotten.Archived, "--hold", "--lease", "6s")
				setClocks(offset, all[:c.stepping]...)
				lofar.Await(unwatched, "cancelled")
				testutil.Equal(t, "the state of the job that has a waiter", lofar.Job(id).State, "held")
			}
			lofar.Run("resume", id).Want(0)
			waiter.Wait().Want(0)
		})
	}
}

func TestAStepBackDoesNotLengthenABackoff(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true, Config: "queue.retry_backoff = '5s'"})
	f := s.InPool("a", 100)
	s.DM.Arm("upload.fsync", site.Fail)
	id := lofar.Submit("store", f.Source, f.Archived)
	testutil.Until(t, "the first attempt has failed", func() bool {
		j := lofar.Job(id)
		return j.Attempts > 1 || j.Attempts == 1 && j.State == "queued"
	})
	s.DM.SetClock(-10 * time.Minute)
	lofar.Await(id, "done")

	awaitStatus(t, s.As("ops"), "the cluster's time has jumped within the last hour, to 10m behind")
	if jump := s.DM.Metrics()["gridms_cluster_clock_jump_seconds"]; jump < -610 || jump > -590 {
		t.Errorf("the metric has a jump of %v s", jump)
	}
}

func TestASlowDMKeepsItsLeasesAndIsShown(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{DMs: 3, Plain: true})
	leader, followers := site.Leader(s.DMs...)
	slow, ops := followers[0], s.As("ops")
	slow.SetClock(-25 * time.Second)

	watched, forgotten := s.InPool("watched", 1), s.InPool("forgotten", 1)
	waiter := lofar.On(slow).Start("store", watched.Source, watched.Archived, "--hold", "--lease", "5s")
	testutil.Until(t, "the job is accepted", func() bool { return len(lofar.Jobs()) == 1 })
	id := lofar.Newest().ID
	lofar.Await(lofar.On(leader).Submit("store", forgotten.Source, forgotten.Archived, "--hold", "--lease", "6s"), "cancelled")
	testutil.Equal(t, "the state of the job that has a waiter", lofar.Job(id).State, "held")
	lofar.Run("resume", id).Want(0)
	waiter.Wait().Want(0)

	awaitStatus(t, ops, "the clock of "+slow.Name+" is 25s behind")
	testutil.Until(t, "nodes and the metric show the skew", func() bool {
		skew := leader.Metrics()[`gridms_cluster_node_clock_skew_seconds{node="`+slow.Name+`"}`]
		return skew > -26 && skew < -24 && strings.Contains(ops.Run("nodes").Stdout, " -25s\n") &&
			testutil.ContainsAny(ops.Run("nodes", "--json").Stdout, `"clock_skew_seconds":-25`, `"clock_skew_seconds":-24.`)
	})
	if r := leader.Tool("check"); !strings.Contains(r.Stdout, "s behind this DM's") || !strings.Contains(r.Stdout, "its clock agrees") {
		t.Errorf("check says %v", r)
	}
	slow.SetClock(0)
	testutil.Until(t, "the problem is gone", func() bool { return !strings.Contains(ops.Run("status").Stdout, "clock") })
}

func TestARecallAndAReleaseFollowAStepOfTheClocks(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	f := s.OnTape("a", 100)
	s.DM.SetClock(fifteenDays)
	awaitStatus(t, s.As("ops"), "has jumped")
	lofar.Await(lofar.Submit("restore", f.Archived, f.Back), "done")
	f.Back.Want(f.Data)
	s.Tape.Await(f.Archived, "OFL")
}
