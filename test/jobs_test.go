package test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"gridms/test/site"
)

func TestARepeatJoinsTheUnfinishedJob(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true, Links: true})
	f := inPool(s, "a", 4*miB)
	first := midCopy(t, s, lofar, "store", f.source, f.archived)
	id := lofar.Submit("store", f.source, f.archived)
	first.Kill() // a caller that hangs up does not stop the job
	s.Pool.Link.Thaw()
	equal(t, "the number of attempts", lofar.Do("wait", id).Attempts, 1)
	equal(t, "the number of jobs", len(lofar.Jobs()), 1)
	f.archived.Want(f.data)
}

func TestPollingGivesTenAndThenTheOutcome(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true, Links: true})
	source, archived := s.Pool.File("a"), s.Archive("lofar/a")
	poll := func() site.Result { return lofar.Run("store", source, archived, "--poll", "--json") }
	outcome := func() (r site.Result) {
		site.Until(t, "the poll has an outcome", func() bool { r = poll(); return r.Exit != 10 })
		return r
	}
	s.Pool.Link.FreezeAfter(0)
	id := poll().Want(10).Job().ID
	equal(t, "the second poll's job", poll().Want(10).Job().ID, id)
	s.Pool.Link.Thaw()
	equal(t, "the failed job", outcome().Want(3).Job().ID, id)

	source.Write([]byte("here now"))
	outcome().Want(0)
	poll().Want(0)
	archived.Want([]byte("here now"))
}

func TestALeaseEndsOnlyTheJobThatNobodyWaitsFor(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	watched, forgotten := inPool(s, "watched", 1), inPool(s, "forgotten", 1)
	waiter := lofar.Start("store", watched.source, watched.archived, "--hold", "--lease", "3s")
	site.Until(t, "the first job is accepted", func() bool { return len(lofar.Jobs()) == 1 })
	id := newest(lofar).ID
	lofar.Await(lofar.Submit("store", forgotten.source, forgotten.archived, "--hold", "--lease", "4s"), "cancelled")
	lofar.Run("resume", id).Want(0)
	waiter.Wait().Want(0)
	forgotten.archived.WantAbsent()
}

func TestANamedSetIsHeldResumedAndRetriedAsOne(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	a, other := inPool(s, "a", 1), inPool(s, "other", 1)
	late, archived := s.Pool.File("late"), s.Archive("lofar/late")
	lofar.Submit("store", a.source, a.archived, "--hold", "--name", "night")
	lofar.Submit("store", late, archived, "--hold", "--name", "night")
	bystander := lofar.Submit("store", other.source, other.archived, "--hold", "--name", "day")
	equal(t, "the size of the set", len(lofar.Jobs("--name", "night", "--state", "held")), 2)

	lofar.Run("resume", "--name", "night").Want(0)
	lofar.Run("wait", "--name", "night").Want(3, late.Path)
	a.archived.Want(a.data)
	late.Write([]byte("late"))
	lofar.Run("retry", "--name", "night", "--state", "failed").Want(0)
	lofar.Run("wait", "--name", "night").Want(0)
	archived.Want([]byte("late"))
	equal(t, "the other job's state", lofar.Job(bystander).State, "held")
	equal(t, "the number of jobs on one path", len(lofar.Jobs("--path", archived, "--kind", "store", "--fes", "pool01")), 1)
	equal(t, "a limited list's length", len(site.JSON[site.Job](lofar.Run("jobs", "--limit", 2, "--json"))), 2)
}

func TestOneSlotServesInOrderAndPassesOverHeldJobs(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true, Links: true, Config: "schedule.slots = 1"})
	blocker := inPool(s, "blocker", 4*miB)
	midCopy(t, s, lofar, "store", blocker.source, blocker.archived)
	var ids []int64
	for i := range 4 {
		f := inPool(s, fmt.Sprint(i), 10)
		ids = append(ids, lofar.Submit("store", f.source, f.archived, "--size", 10))
	}
	awaitReason(t, lofar, ids[0], "slot")
	lofar.Run("hold", ids[0]).Want(0)
	status := lofar.Status()
	equal(t, "the status", fmt.Sprintln(status.Leader, status.Slots, status.Nodes, status.Jobs["queued"]), "dm1 1 [{dm1 true 1}] 3\n")

	s.Pool.Link.Thaw()
	previous := lofar.Do("wait", ids[1])
	for _, id := range ids[2:] {
		j := lofar.Do("wait", id)
		if j.StartedAt.Before(previous.FinishedAt) {
			t.Errorf("%+v started before %+v had finished", j, previous)
		}
		previous = j
	}
	equal(t, "the held job's state", lofar.Job(ids[0]).State, "held")
}

func TestACancelInEachStateWakesTheWaiterAndDeliversNothing(t *testing.T) {
	s, lofar := start(t, site.Options{Links: true, Config: "schedule.slots = 1"})
	held, queued, running := inPool(s, "held", 1), inPool(s, "queued", 1), inPool(s, "running", 4*miB)
	recalling, pushed := onTape(s, "recalling", kiB), onDisk(s, "pushed", 4*miB)
	cancel := func(id int64, state string) {
		t.Helper()
		waiter := lofar.Start("wait", id)
		lofar.Await(id, state)
		lofar.Run("cancel", id).Want(0)
		waiter.Wait().Want(8)
	}
	cancel(lofar.Submit("store", held.source, held.archived, "--hold"), "held")
	resume := s.Tape.Stall()
	cancel(lofar.Submit("restore", recalling.archived, recalling.back), "recalling")
	resume()

	for _, command := range [][]any{{"store", running.source, running.archived}, {"restore", pushed.archived, pushed.back}} {
		call := midCopy(t, s, lofar, command...)
		id := newest(lofar).ID
		cancel(lofar.Submit("store", queued.source, queued.archived, "--size", 1), "queued")
		cancel(id, "running")
		call.Wait().Want(8)
		s.Pool.Link.Thaw()
		s.Settle()
	}
	outlastARelease(s)
	for _, f := range []site.File{held.archived, queued.archived, running.archived, recalling.back, pushed.back} {
		f.WantAbsent()
	}

	archiving := inPool(s, "archiving", kiB)
	mend := breakDMF(s, "dmput")
	id := lofar.Submit("store", archiving.source, archiving.archived, "--until", "tape")
	lofar.Await(id, "archiving")
	lofar.Run("cancel", id).Want(1, "too late")
	mend()
	lofar.Do("wait", id)
}

func TestWhenCancelsLeasesAndFinishesRaceTheCountsEqualTheRows(t *testing.T) {
	const files = 150
	s, lofar := start(t, site.Options{Plain: true})
	var list strings.Builder
	for i := range files {
		f := inPool(s, fmt.Sprint(i), 20*kiB)
		fmt.Fprintln(&list, f.source, f.archived)
	}
	lofar.Input(list.String()).Run("store", "--batch", "--no-wait", "--lease", "1s").Want(0)
	site.Until(t, "every job has finished", func() bool {
		lofar.Run("cancel", "--state", "running")
		jobs := lofar.Status().Jobs
		return jobs["done"]+jobs["cancelled"]+jobs["failed"] >= files
	})
	s.Settle()

	rows := map[string]int{}
	for _, j := range lofar.Jobs() {
		rows[j.State]++
		name := strings.TrimPrefix(j.Path, s.Root)
		equal(t, fmt.Sprintf("whether the file of %+v exists", j), s.Archive(name).Exists(), j.State == "done")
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
			s, lofar := start(t, site.Options{Links: true, Config: "queue.retries = 1"})
			recalling, held, running := onTape(s, "recalling", kiB), inPool(s, "held", 1), inPool(s, "running", 4*miB)
			resume := s.Tape.Stall()
			lofar.Await(lofar.Submit("restore", recalling.archived, recalling.back), "recalling")
			id := lofar.Submit("store", held.source, held.archived, "--hold")
			call := midCopy(t, s, lofar, "store", running.source, running.archived)

			end(s.DM)
			call.Wait().Want(map[string]int{"stopped": 75, "killed": 255}[name])
			running.archived.WantAbsent()
			resume()
			s.Pool.Link.Thaw()
			s.DM.Restart()

			equal(t, "the held job's state", lofar.Job(id).State, "held")
			lofar.Run("resume", id).Want(0)
			equal(t, "the number of jobs", len(site.JSON[site.Job](lofar.Run("wait", 1, 2, 3, 4, "--json").Want(0))), 4)
			recalling.back.Want(recalling.data)
			running.archived.Want(running.data)
			equal(t, "the next id", lofar.Submit("verify", held.archived), 5)
			s.Settle()
		})
	}
}

func TestOldJobsAreForgottenUnlessUnfinished(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true, Config: "queue.history = '2s'"})
	held := inPool(s, "held", 1)
	id := lofar.Submit("store", held.source, held.archived, "--hold")
	onDisk(s, "a", 1)
	site.Until(t, "old jobs are forgotten", func() bool { return len(lofar.Jobs("--state", "done")) == 0 })
	lofar.Run("status", id+1).Want(3)
	equal(t, "the held job's state", lofar.Job(id).State, "held")
}
