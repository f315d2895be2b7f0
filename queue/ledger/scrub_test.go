package ledger

import (
	"testing"
	"time"

	"gridms/queue/job"
	"gridms/queue/sched"
	"gridms/test/testutil"
)

// scrub begins a pass, queues a job for each path, and returns the first job's id.
func (b *bench) scrub(fromTape bool, paths ...string) job.ID {
	first := b.site().LastID + 1
	advance := &AdvanceScrub{To: paths[len(paths)-1], Paths: paths, Class: "scrub", FromTape: fromTape}
	b.apply(&BeginScrub{}, advance, &BeginScrub{}, advance) // a proposer that loses the answer proposes again
	return first
}

func TestAPassCountsEachFileOnceAndKeepsOnlyFailuresInTheHistory(t *testing.T) {
	b := newBench(t)
	users := b.submit(remove("/busy"))
	id := b.scrub(false, "/a", "/b", "/c", "/busy")
	b.do(&ScrubWalked{Files: 4, ReachedEnd: true}, nil)
	b.probe(id, 10, false)
	b.complete(id)
	b.probe(id+1, 10, false)
	b.fail(id+1, job.ErrMismatch)
	if !b.site().Scrub.UnderWay() {
		t.Error("the pass has ended before its last job")
	}
	b.probe(id+2, 10, true) // it was released since the walk saw it, and must not be recalled
	if s := b.site().Scrub; s.UnderWay() || s.Checked != 1 || s.CheckedBytes != 10 || s.Failed != 1 || s.Skipped != 1 || s.Missed != 1 || !s.Incomplete() || s.Queued != 0 {
		t.Errorf("the pass is %+v", s)
	}

	b.complete(users)
	b.now = b.now.Add(time.Hour)
	b.tick(Timers{History: 1000 * time.Hour, HistoryJobs: 2, Fairshare: time.Hour})
	if left := read(b, func(v *View) []job.ID { return v.Find(job.Filter{}) }); len(left) != 2 || left[0] != users || left[1] != id+1 {
		t.Errorf("the history holds the jobs %v", left)
	}
}

func TestAScrubJobGivesWayToAUsersJobOrARelease(t *testing.T) {
	b := newBench(t)
	id := b.scrub(true, "/a", "/b", "/c", "/d", "/e")
	b.expect(b.submit(remove("/a")), "queued/slot")
	b.expect(id, "cancelled")

	b.probe(id+1, 10, false)
	b.start(id + 1)
	b.publish(b.attempt(id + 1))
	b.expect(b.submit(restore("/b", "p1")), "queued/turn")
	if j := b.job(id + 1); j.State != job.Running || j.Class != sched.DefaultClass {
		t.Errorf("the job that has released its file is %+v", j)
	}

	var won []File
	if b.do(&Claim{Paths: []string{"/b", "/c"}, Short: true}, &won); len(won) != 1 || won[0].Path != "/c" {
		t.Errorf("a full disk may release %+v", won)
	}
	b.expect(id+2, "cancelled")
	b.expect(id+3, "queued/survey")

	// An SFTP session that has a file open cannot wait for a second one.
	b.start(b.attach("s1", job.Store, "/other"))
	b.expect(b.attach("s1", job.Store, "/d"), "running")

	b.do(&Probe{Findings: []Finding{{ID: id + 4, Err: errorf(job.ErrNotFound, "moved")}}}, nil)
	b.expect(id+4, "cancelled")
	if s := b.site().Scrub; s.Missed != 4 || s.Skipped != 0 {
		t.Errorf("the pass is %+v, want 4 missed", s)
	}
}

func TestAFailedVerifyFromTapeKeepsItsPathUntilTheSpareIsBack(t *testing.T) {
	b := newBench(t)
	id := b.submit(job.Request{Kind: job.Verify, User: "u", Path: "/a", FromTape: true})
	b.probe(id, 10, false)
	b.start(id)
	b.publish(b.attempt(id))
	reader := b.submit(restore("/a", "p1"))
	if b.act(job.Cancel, id).Err == nil {
		t.Error("the job was cancelled after it had released its file")
	}
	b.do(&Report{Attempt: b.attempt(id), Err: errorf(job.ErrMismatch, "rotten"), TempFiles: []int{0}, Retry: patient}, nil)
	b.expect(id, "failed/sweep")
	b.expect(reader, "queued/turn")
	if b.act(job.Retry, id).Err == nil {
		t.Error("the job was retried during its sweep")
	}
	b.do(&Tidied{Verdict: Verdict{ID: id}, Chore: job.ForSweep, TempFiles: []int{0}}, nil)
	b.expect(reader, "queued/survey")
}

func TestSpareCopiesShareNoSpace(t *testing.T) {
	b := newBench(t)
	startWithRoom := func(room int64, ids ...job.ID) {
		plan := b.plan(ids...)
		plan.Ceiling = b.site().Landed + room
		b.do(plan, nil)
	}
	first := b.submit(job.Request{Kind: job.Verify, User: "u", Path: "/a", FromTape: true})
	second := b.submit(job.Request{Kind: job.Verify, User: "u", Path: "/b", FromTape: true})
	scrub := b.scrub(true, "/c", "/d")
	for id := first; id <= scrub+1; id++ {
		b.probe(id, 10, false)
	}
	startWithRoom(15, first, second, scrub)
	b.expect(first, "running")
	b.expect(second, "queued/slot")
	b.expect(scrub, "running")
	testutil.Equal(t, "the first scrub job has no room", b.job(scrub).NoRoomForSpare, true)
	testutil.Equal(t, "the bytes reserved", b.site().Promised-b.site().Landed, 10)

	startWithRoom(25, scrub+1, second)
	b.expect(second, "queued/slot")
	testutil.Equal(t, "the second scrub job has no room", b.job(scrub+1).NoRoomForSpare, false)
	b.publish(b.attempt(first))
	testutil.Equal(t, "the bytes reserved once a spare is written", b.site().Promised-b.site().Landed, 10)
}
