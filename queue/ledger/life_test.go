package ledger

import (
	"fmt"
	"testing"
	"time"

	"gridms/queue/job"
)

func TestARepeatJoinsOnlyTheSameUnfinishedRequest(t *testing.T) {
	b := newBench(t)
	first := b.submit(store("/a", 5))
	for name, tc := range map[string]struct {
		change func(*job.Request)
		joins  bool
	}{
		"the same":      {func(*job.Request) {}, true},
		"another class": {func(r *job.Request) { r.Class = "bulk" }, true},
		"another user":  {func(r *job.Request) { r.User = "v" }, false},
		"another size":  {func(r *job.Request) { r.WantSize = new(int64(6)) }, false},
		"another node":  {func(r *job.Request) { r.FES = "other" }, false},
		"until tape":    {func(r *job.Request) { r.UntilTape = true }, false},
	} {
		r := store("/a", 5)
		tc.change(&r)
		if got := b.submit(r) == first; got != tc.joins {
			t.Errorf("%s: joined = %v", name, got)
		}
	}
	b.complete(first)
	if b.submit(store("/a", 5)) == first {
		t.Error("an old success was repeated without a check")
	}
}

func TestARepeatDoesNotJoinAJobThatALaterOneWillUndo(t *testing.T) {
	b := newBench(t)
	first := b.submit(store("/a", 5))
	b.submit(remove("/a"))
	if b.submit(store("/a", 5)) == first {
		t.Fatal("the repeat would exit 0 for a file that is then removed")
	}
}

func TestAPollIsNotToldOfASuccessThatAQueuedJobWillUndo(t *testing.T) {
	b := newBench(t)
	first := b.submit(store("/a", 5))
	b.complete(first)
	b.submit(remove("/a"))
	if got := b.ticket(Submit{Poll: true}, store("/a", 5)); got.ID == first {
		t.Fatal("the poll would exit 0 for a file that is then removed")
	}
}

func TestEveryNamedSetKeepsItsOwnJobs(t *testing.T) {
	b := newBench(t)
	named := func(name string) job.ID {
		r := store("/a", 5)
		r.Name = name
		return b.submit(r)
	}
	plain, monday, tuesday := named(""), named("monday"), named("tuesday")
	if monday != plain || tuesday == monday || b.job(plain).Name != "monday" {
		t.Fatalf("jobs %d, %d and %d; the first is named %q", plain, monday, tuesday, b.job(plain).Name)
	}
}

func TestATokenFindsItsJobAfterTheNameIsStoredAnew(t *testing.T) {
	b := newBench(t)
	first := b.ticket(Submit{Token: "t"}, remove("/a"))
	b.complete(first.ID)
	b.complete(b.submit(store("/a", 5)))
	if again := b.ticket(Submit{Token: "t"}, remove("/a")); again.ID != first.ID || again.State != job.Done {
		t.Fatalf("the repeat got %+v", again)
	}
	if other := b.ticket(Submit{Token: "t"}, remove("/b")); other.ID == first.ID {
		t.Fatal("a token that was used again gave another request this one's success")
	}
}

func TestAPollIsToldOfAFailureOnceAndMustRecheckASuccess(t *testing.T) {
	b := newBench(t)
	poll := func(avoid ...job.ID) Ticket { return b.ticket(Submit{Poll: true, Avoid: avoid}, store("/a", 5)) }
	first := poll().ID
	b.fail(first, job.ErrMismatch)
	if got := poll(); got.ID != first || got.State != job.Failed {
		t.Fatalf("the poll after the failure got %+v", got)
	}
	second := poll().ID
	b.complete(second)
	if got := poll(); got.ID != second || !got.Recheck || got.Told {
		t.Fatalf("the poll after the success got %+v", got)
	}
	if got := poll(); got.Told {
		t.Fatal("a poll whose list was not finished counts as told")
	}
	b.do(&Collect{IDs: []job.ID{second}}, nil)
	if got := poll(); got.ID != second || !got.Recheck || !got.Told {
		t.Fatalf("the poll after that got %+v", got)
	}
	if got := poll(second); got.ID == second || first == second {
		t.Fatalf("jobs %d, %d and %d should all differ", first, second, got.ID)
	}
}

func TestReadersShareATurnAndWritersTakeTheirs(t *testing.T) {
	b := newBench(t)
	write := b.submit(store("/a", 5))
	read1, read2 := b.submit(restore("/a", "p1")), b.submit(restore("/a", "p2"))
	last := b.submit(remove("/a"))
	b.expect(read1, "queued/turn")
	b.complete(write)
	for _, id := range []job.ID{read1, read2} {
		b.expect(last, "queued/turn")
		b.expect(id, "queued/survey")
		b.probe(id, 5, false)
		b.complete(id)
	}
	b.expect(last, "queued/slot")
}

func TestTwoRestoresToOneNameOnANodeTakeTurns(t *testing.T) {
	b := newBench(t)
	other := restore("/b", "p1")
	other.FESPath = "/pool/a"
	b.submit(restore("/a", "p1"))
	b.expect(b.submit(other), "queued/turn")
}

func TestAFileThatWaitsForTapeMayBeReadButNotRemoved(t *testing.T) {
	b := newBench(t)
	r := store("/a", 5)
	r.UntilTape, r.DeleteSource = true, true
	id := b.submit(r)
	reader, remover := b.submit(restore("/a", "p2")), b.submit(remove("/a"))
	b.complete(id)
	b.expect(id, "archiving")
	b.expect(reader, "queued/survey")
	b.act(job.Cancel, reader)

	b.do(&Archived{Verdicts: []Verdict{{ID: id}}}, nil)
	b.expect(id, "done/deletion")
	b.expect(remover, "queued/turn")
	b.do(&Tidied{Verdict: Verdict{ID: id}, Chore: job.ForDeletion}, nil)
	b.expect(remover, "queued/slot")
}

func TestCancelAndPublishExcludeEachOther(t *testing.T) {
	b := newBench(t)
	early, late := b.submit(store("/a", 5)), b.submit(store("/b", 5))
	b.start(early, late)
	if o := b.act(job.Cancel, early); !o.Changed || b.publish(b.attempt(early)) {
		t.Errorf("a cancelled job may publish: %+v", o)
	}
	if granted, o := b.publish(b.attempt(late)), b.act(job.Cancel, late); !granted || o.Err == nil {
		t.Errorf("a job that may publish was cancelled: %+v", o)
	}
	if s := b.site(); s.Transfers != 2 || s.Promised-s.Landed != 10 {
		t.Errorf("the cancelled attempt has not stopped, yet gave back its slot or space: %+v", s)
	}
	b.do(&Tick{Lost: []job.Attempt{b.attempt(late)}}, nil)
	if o := b.act(job.Cancel, late); o.Err == nil {
		t.Error("a job whose lost attempt may have published was cancelled")
	}
}

func TestAnOlderAttemptCanNeitherPublishNorReport(t *testing.T) {
	b := newBench(t)
	id := b.submit(store("/a", 5))
	b.start(id)
	stale := b.attempt(id)
	b.do(&Boot{Node: "dm1", ID: "again"}, nil)
	b.probe(id, 5, false)
	b.start(id)
	b.do(&Boot{Node: "dm1", ID: "again"}, nil) // a duplicate
	b.do(&Report{Attempt: stale, Err: errorf(job.ErrMismatch, "stale")}, nil)
	b.expect(id, "running")
	if j := b.job(id); b.publish(stale) || j.Failures != 0 || len(j.TempFiles) != 1 {
		t.Fatalf("after a lost attempt: %+v", j)
	}
}

func TestSuccessCountsOnlyAfterTheRightToPublish(t *testing.T) {
	b := newBench(t)
	id := b.submit(store("/a", 5))
	b.start(id)
	b.do(&Report{Attempt: b.attempt(id), Result: &job.Result{Size: 5}}, nil)
	b.expect(id, "failed")
}

func TestOnlyRealFailuresSpendRetries(t *testing.T) {
	b := newBench(t)
	id := b.submit(remove("/a"))
	for range 2 * maxHistory {
		b.fail(id, job.ErrUnavailable)
		b.expect(id, "queued/backoff")
		b.pass(maxFreeBackoff)
	}
	for range patient.Limit + 1 {
		b.expect(id, "queued/slot")
		b.fail(id, job.ErrFailed)
		b.pass(maxBackoff)
	}
	b.expect(id, "failed")
	if h := b.job(id).History; len(h) != maxHistory || h[0].What != "submitted" {
		t.Errorf("history: %v", h)
	}
	b.act(job.Retry, id)
	b.expect(id, "queued/slot")
}

func TestOnlyRealFailuresLengthenTheBackoffOfARealFailure(t *testing.T) {
	for level, want := range map[int][]time.Duration{
		BaseLevel: {maxBackoff, maxBackoff}, // as in the first release
		Level:     {patient.Backoff, 2 * patient.Backoff},
	} {
		b := newBench(t)
		b.entryLevel = level
		id := b.submit(remove("/a"))
		backoffAfter := func(code job.Code) time.Duration {
			b.fail(id, code)
			backoff := b.job(id).Due.Sub(b.now)
			b.pass(backoff)
			return backoff
		}
		for n := range 12 {
			if got, want := backoffAfter(job.ErrUnavailable), min(patient.Backoff<<n, maxFreeBackoff); got != want {
				t.Errorf("level %d: setback %d has a backoff of %v, want %v", level, n+1, got, want)
			}
		}
		for n, want := range want {
			if got := backoffAfter(job.ErrFailed); got != want {
				t.Errorf("level %d: failure %d has a backoff of %v, want %v", level, n+1, got, want)
			}
		}
	}
}

func TestAPlanIsCheckedAgain(t *testing.T) {
	b := newBench(t)
	x, y, z := b.submit(store("/x", 600)), b.submit(store("/y", 600)), b.submit(store("/z", 1))
	stale := b.plan(z)

	p := b.plan(x, y)
	p.Ceiling = 1000
	b.do(p, nil)
	b.expect(x, "running")
	b.expect(y, "queued/slot")

	b.do(stale, nil)
	p = b.plan(z)
	p.Slots = 1
	b.do(p, nil)
	b.expect(z, "queued/slot")

	// The bytes of a finished job count until a later sample raises the ceiling.
	b.publish(b.attempt(x))
	b.do(&Report{Attempt: b.attempt(x), Result: &job.Result{Size: 600}}, nil)
	p = b.plan(y)
	p.Ceiling = 1000
	b.do(p, nil)
	b.expect(y, "queued/slot")
}

func TestALeaseEndsOnlyUnderALeaderThatHasLedThatLong(t *testing.T) {
	b := newBench(t)
	r := store("/a", 5)
	r.Lease = time.Minute
	id := b.submit(r)
	b.pass(50 * time.Second)
	b.ticket(Submit{Poll: true}, r)
	b.pass(50 * time.Second)
	b.now = b.now.Add(time.Hour)
	b.tick(Timers{Leading: 59 * time.Second, History: time.Hour})
	b.expect(id, "queued/slot")
	if due := read(b, func(v *View) int { return one[int](v, "SELECT count(*) FROM job WHERE expires <= ?", stamp(b.now)) }); due != 0 {
		t.Fatal("each tick will look at the spared job again")
	}
	b.pass(time.Second)
	b.expect(id, "cancelled")

	id = b.submit(r)
	b.submit(store("/a", 5)) // a caller who asked for no lease
	b.pass(time.Hour)
	b.expect(id, "queued/slot")
}

func TestFailurePassesDownAChainAndRetryRevivesIt(t *testing.T) {
	b := newBench(t)
	chain := []job.ID{b.submit(remove("/0"))}
	for i := range 3 {
		r := remove(fmt.Sprint("/", i+1))
		r.After = chain[i : i+1]
		chain = append(chain, b.submit(r))
	}
	b.fail(chain[0], job.ErrNotFound)
	b.expect(chain[3], "failed")
	b.do(&Act{Action: job.Retry, IDs: chain}, nil)
	for _, id := range chain[:3] {
		b.expect(id+1, "queued/jobs")
		b.complete(id)
	}
	b.expect(chain[3], "queued/slot")
}

func TestManyDependentsWakeAChunkAtATime(t *testing.T) {
	b := newBench(t)
	parent := b.submit(remove("/parent"))
	c := &Submit{Token: "t"}
	for i := range Chunk + 1 {
		r := remove(fmt.Sprint("/", i))
		r.After = []job.ID{parent}
		c.Requests = append(c.Requests, r)
	}
	b.do(c, nil)
	b.complete(parent)
	b.expect(parent+Chunk+1, "queued/jobs")
	b.pass(0)
	b.expect(parent+Chunk+1, "queued/slot")
}

func TestHistoryIsBoundedAndIDsAreNeverReused(t *testing.T) {
	b := newBench(t)
	waiting := b.submit(remove("/waits"))
	for i := range 5 {
		b.complete(b.submit(store(fmt.Sprint("/", i), 5)))
		b.now = b.now.Add(time.Minute)
	}
	left := func() string { return fmt.Sprint(read(b, func(v *View) []job.ID { return v.Find(job.Filter{}) })) }
	b.tick(Timers{History: time.Hour, HistoryJobs: 1, Grace: 150 * time.Second})
	if got := left(); got != "[1 5 6]" {
		t.Errorf("by count, with a grace: %s", got)
	}
	b.tick(Timers{History: time.Second, HistoryJobs: 100})
	if got, tokens := left(), read(b, func(v *View) int { return one[int](v, "SELECT count(*) FROM token") }); got != "[1]" || tokens != 1 {
		t.Errorf("by age: %s, and %d tokens", got, tokens)
	}
	if id := b.submit(remove("/next")); id != waiting+6 {
		t.Errorf("the next ID is %d", id)
	}
	if u := read(b, func(v *View) []Usage { return v.Usage(time.Time{}, b.now) }); len(u) != 1 || u[0].Files != 5 || u[0].Bytes != 25 {
		t.Errorf("daily totals: %+v", u)
	}
}

func TestFindMatchesPathsByComponent(t *testing.T) {
	b := newBench(t)
	for _, p := range []string{"/a/b", "/a/b/c", "/a/b.old", "/a/bc", "/a/b/d"} {
		b.submit(remove(p))
	}
	b.act(job.Hold, 5)
	for want, f := range map[string]job.Filter{
		"[1 2 5]": {Path: "/a/b"},
		"[1 2]":   {Path: "/a/b", States: []job.State{job.Queued}},
		"[3 4]":   {Path: "/", States: []job.State{job.Queued}, Limit: 2},
		"[]":      {User: "nobody"},
	} {
		if got := fmt.Sprint(read(b, func(v *View) []job.ID { return v.Find(f) })); got != want {
			t.Errorf("%+v finds %s, want %s", f, got, want)
		}
	}
}

func TestARepeatDoesNotReadTheWholeOfALongLine(t *testing.T) {
	b := newBench(t)
	list := &Submit{Token: "one destination by mistake"}
	for size := range int64(100) {
		list.Requests = append(list.Requests, store("/a", size))
	}
	b.do(list, nil)
	if near := b.ticket(Submit{}, list.Requests[90]); near.ID != 91 {
		t.Errorf("a repeat with few jobs behind it got %+v", near)
	}
	if far := b.ticket(Submit{}, list.Requests[0]); far.Joined {
		t.Errorf("a repeat with 99 jobs behind it got %+v", far)
	}
}
