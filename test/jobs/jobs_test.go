package jobs

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

func TestARepeatJoinsTheUnfinishedJob(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true, Links: true})
	f := s.InPool("a", 4*miB)
	first := lofar.StartMidCopy("store", f.Source, f.Archived)
	id := lofar.Submit("store", f.Source, f.Archived)
	first.Kill() // a caller that hangs up does not stop the job
	s.Pool.Link.Thaw()
	testutil.Equal(t, "the number of attempts", lofar.Do("wait", id).Attempts, 1)
	testutil.Equal(t, "the number of jobs", len(lofar.Jobs()), 1)
	f.Archived.Want(f.Data)
}

func TestPollingGivesTenAndThenTheOutcome(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true, Links: true})
	source, archived := s.Pool.File("a"), s.Archive("lofar/a")
	poll := func() site.Result { return lofar.Run("store", source, archived, "--poll", "--json") }
	outcome := func() (r site.Result) {
		testutil.Until(t, "the poll has an outcome", func() bool { r = poll(); return r.Exit != 10 })
		return r
	}
	s.Pool.Link.FreezeAfter(0)
	id := poll().Want(10).Job().ID
	testutil.Equal(t, "the second poll's job", poll().Want(10).Job().ID, id)
	s.Pool.Link.Thaw()
	testutil.Equal(t, "the failed job", outcome().Want(3).Job().ID, id)

	source.Write([]byte("here now"))
	outcome().Want(0)
	poll().Want(0)
	archived.Want([]byte("here now"))
}

func TestALeaseEndsOnlyTheJobThatNobodyWaitsFor(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	watched, forgotten := s.InPool("watched", 1), s.InPool("forgotten", 1)
	waiter := lofar.Start("store", watched.Source, watched.Archived, "--hold", "--lease", "3s")
	testutil.Until(t, "the first job is accepted", func() bool { return len(lofar.Jobs()) == 1 })
	id := lofar.Newest().ID
	lofar.Await(lofar.Submit("store", forgotten.Source, forgotten.Archived, "--hold", "--lease", "4s"), "cancelled")
	lofar.Run("resume", id).Want(0)
	waiter.Wait().Want(0)
	forgotten.Archived.WantAbsent()
}

func TestANamedSetIsHeldResumedAndRetriedAsOne(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	a, other := s.InPool("a", 1), s.InPool("other", 1)
	late, archived := s.Pool.File("late"), s.Archive("lofar/late")
	lofar.Submit("store", a.Source, a.Archived, "--hold", "--name", "night")
	lofar.Submit("store", late, archived, "--hold", "--name", "night")
	bystander := lofar.Submit("store", other.Source, other.Archived, "--hold", "--name", "day")
	testutil.Equal(t, "the size of the set", len(lofar.Jobs("--name", "night", "--state", "held")), 2)

	lofar.Run("resume", "--name", "night").Want(0)
	lofar.Run("wait", "--name", "night").Want(3, late.Path)
	a.Archived.Want(a.Data)
	late.Write([]byte("late"))
	lofar.Run("retry", "--name", "night", "--state", "failed").Want(0)
	lofar.Run("wait", "--name", "night").Want(0)
	archived.Want([]byte("late"))
	testutil.Equal(t, "the other job's state", lofar.Job(bystander).State, "held")
	testutil.Equal(t, "the number of jobs on one path", len(lofar.Jobs("--path", archived, "--kind", "store", "--fes", "pool01")), 1)
	testutil.Equal(t, "a limited list's length", len(site.JSON[site.Job](lofar.Run("jobs", "--limit", 2, "--json"))), 2)
}

func TestOneSlotServesInOrderAndPassesOverHeldJobs(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true, Links: true, Config: site.NeverHung + "schedule.slots = 1"})
	blocker := s.InPool("blocker", 4*miB)
	lofar.StartMidCopy("store", blocker.Source, blocker.Archived)
	var ids []int64
	for i := range 4 {
		f := s.InPool(fmt.Sprint(i), 10)
		ids = append(ids, lofar.Submit("store", f.Source, f.Archived, "--size", 10))
	}
	lofar.AwaitReason(ids[0], "slot")
	lofar.Run("hold", ids[0]).Want(0)
	status := lofar.Status()
	testutil.Equal(t, "the status", fmt.Sprintln(status.Leader, status.Slots, status.Nodes, status.Jobs["queued"]), "dm1 1 [{dm1 true 1}] 3\n")

	s.Pool.Link.Thaw()
	previous := lofar.Do("wait", ids[1])
	for _, id := range ids[2:] {
		j := lofar.Do("wait", id)
		if j.StartedAt.Before(previous.FinishedAt) {
			t.Errorf("%+v started before %+v had finished", j, previous)
		}
		previous = j
	}
	testutil.Equal(t, "the held job's state", lofar.Job(ids[0]).State, "held")
}

func TestACancelInEachStateWakesTheWaiterAndDeliversNothing(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Links: true, Config: "schedule.slots = 1"})
	held, queued, running := s.InPool("held", 1), s.InPool("queued", 1), s.InPool("running", 4*miB)
	recalling, pushed := s.OnTape("recalling", kiB), s.OnDisk("pushed", 4*miB)
	cancel := func(id int64, state string) {
		t.Helper()
		waiter := lofar.Start("wait", id)
		lofar.Await(id, state)
		lofar.Run("cancel", id).Want(0)
		waiter.Wait().Want(8)
	}
	cancel(lofar.Submit("store", held.Source, held.Archived, "--hold"), "held")
	resume := s.Tape.Stall()
	cancel(lofar.Submit("restore", recalling.Archived, recalling.Back), "recalling")
	resume()

	for _, command := range [][]any{{"store", running.Source, running.Archived}, {"restore", pushed.Archived, pushed.Back}} {
		call := lofar.StartMidCopy(command...)
		id := lofar.Newest().ID
		cancel(lofar.Submit("store", queued.Source, queued.Archived, "--size", 1), "queued")
		cancel(id, "running")
		call.Wait().Want(8)
		s.Pool.Link.Thaw()
		s.Settle()
	}
	s.AwaitEarlierReleases()
	for _, f := range []site.File{held.Archived, queued.Archived, running.Archived, recalling.Back, pushed.Back} {
		f.WantAbsent()
	}

	archiving := s.InPool("archiving", kiB)
	mend := s.Tape.Fail("dmput")
	id := lofar.Submit("store", archiving.Source, archiving.Archived, "--until", "tape")
	lofar.Await(id, "archiving")
	lofar.Run("cancel", id).Want(1, "too late")
	mend()
	lofar.Do("wait", id)
}

func TestWhenCancelsLeasesAndFinishesRaceTheCountsEqualTheRows(t *testing.T) {
	const files = 150
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	var list strings.Builder
	for i := range files {
		f := s.InPool(fmt.Sprint(i), 20*kiB)
		fmt.Fprintln(&list, f.Source, f.Archived)
	}
	lofar.Input(list.String()).Run("store", "--batch", "--no-wait", "--lease", "1s").Want(0)
	testutil.Until(t, "every job has finished", func() bool {
		lofar.Run("cancel", "--state", "running")
		jobs := lofar.Status().Jobs
		return jobs["done"]+jobs["cancelled"]+jobs["failed"] >= files
	})
	s.Settle()

	rows := map[string]int{}
	for _, j := range lofar.Jobs() {
		rows[j.State]++
		name := strings.TrimPrefix(j.Path, s.Root)
		testutil.Equal(t, fmt.Sprintf("whether the file of %+v exists", j), s.Archive(name).Exists(), j.State == "done")
	}
	counts := lofar.Status().Jobs
	maps.DeleteFunc(counts, func(_ string, n int) bool { return n == 0 })
	if !maps.Equal(counts, rows) || rows["done"]+rows["cancelled"] != files {
		t.Errorf("status counts %v, and the rows are %v", counts, rows)
	}
}

func TestJobsOutliveTheDaemon(t *testing.T) {
	for name, end := range map[string]func(*site.DM){"stopped": (*site.DM).Stop, "killed": func(dm *site.DM) { dm.Kill() }} {
		t.Run(name, func(t *testing.T) {
			s, lofar := site.StartParallel(t, site.Options{Links: true, Config: "queue.retries = 1"})
			recalling, held, running := s.OnTape("recalling", kiB), s.InPool("held", 1), s.InPool("running", 4*miB)
			resume := s.Tape.Stall()
			lofar.Await(lofar.Submit("restore", recalling.Archived, recalling.Back), "recalling")
			id := lofar.Submit("store", held.Source, held.Archived, "--hold")
			call := lofar.StartMidCopy("store", running.Source, running.Archived)

			end(s.DM)
			call.Wait().Want(map[string]int{"stopped": 75, "killed": 255}[name])
			running.Archived.WantAbsent()
			resume()
			s.Pool.Link.Thaw()
			s.DM.Restart()

			testutil.Equal(t, "the held job's state", lofar.Job(id).State, "held")
			lofar.Run("resume", id).Want(0)
			testutil.Equal(t, "the number of jobs", len(site.JSON[site.Job](lofar.Run("wait", 1, 2, 3, 4, "--json").Want(0))), 4)
			recalling.Back.Want(recalling.Data)
			running.Archived.Want(running.Data)
			testutil.Equal(t, "the next id", lofar.Submit("verify", held.Archived), 5)
			s.Settle()
		})
	}
}

func TestOldJobsAreForgottenUnlessUnfinished(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true, Config: "queue.history = '2s'"})
	held := s.InPool("held", 1)
	id := lofar.Submit("store", held.Source, held.Archived, "--hold")
	s.OnDisk("a", 1)
	testutil.Until(t, "old jobs are forgotten", func() bool { return len(lofar.Jobs("--state", "done")) == 0 })
	lofar.Run("status", id+1).Want(3)
	testutil.Equal(t, "the held job's state", lofar.Job(id).State, "held")
}
