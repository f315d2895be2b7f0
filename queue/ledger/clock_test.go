package ledger

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"time"

	"gridms/queue/job"
)

func TestNoSeriesOfStepsMakesAnythingOldEarly(t *testing.T) {
	type label struct{ steady, shown time.Time }
	random := rand.New(rand.NewPCG(1, 2))
	anyDuration := func() time.Duration { return time.Second << random.IntN(22) }
	for range 200 {
		clock := Clock{Last: time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)}
		var labels []label
		for range 5 * maxSteps {
			labels = append(labels, label{clock.Last, clock.Last.Add(clock.Offset)})
			if by := anyDuration(); random.IntN(3) == 0 {
				clock.Offset -= by
			} else {
				clock.noteStep()
				clock.Offset += by
			}
			clock.Last = clock.Last.Add(anyDuration())
			keep := anyDuration()
			for _, l := range labels {
				if age := clock.Last.Sub(l.steady); age < keep && clock.WithoutSteps(clock.Last, keep).Sub(l.shown) >= keep {
					t.Fatalf("what is %v old passes for %v old by %+v", age, keep, clock)
				}
			}
		}
		if len(clock.Steps) > maxSteps {
			t.Fatalf("the clock keeps %d steps", len(clock.Steps))
		}
	}
}

func TestTheHistoryWaitsOutAJumpAndNoLonger(t *testing.T) {
	const history = 14 * 24 * time.Hour
	b := newBench(t)
	b.do(&SetClock{}, nil)
	id := b.submit(store("/a", 5))
	b.complete(id)
	b.do(&SetClock{Offset: 2 * history}, nil)
	pass := func(d time.Duration) {
		b.now = b.now.Add(d)
		b.tick(Timers{History: history, HistoryJobs: 100})
	}
	pass(history - time.Second)
	b.expect(id, "done")
	if pass(2 * time.Second); b.job(id).ID != 0 {
		t.Fatal("the job outlives the history")
	}
}

func TestACallThatIsDatedAheadHidesNoLaterOne(t *testing.T) {
	b := newBench(t)
	b.do(&SetClock{}, nil)
	login := func(what string, at time.Time) {
		b.do(&Called{Calls: map[string]Calls{"pool": {Login: job.Event{At: at, What: what}}}}, nil)
	}
	login("first", b.now.Add(24*time.Hour))
	b.pass(time.Minute)
	login("second", b.now)
	if got := read(b, (*View).FES)[0].Calls.Login; got.What != "second" {
		t.Fatalf("the latest login is %+v", got)
	}
}

func TestRestampChangesOnlyTheTime(t *testing.T) {
	at := time.UnixMicro(1234567)
	for _, c := range commands {
		entry, _ := Encode(c, Level, time.Now())
		want, err := Encode(c, Level, at)
		if got := Restamp(entry, at); err != nil || !bytes.Equal(got, want) {
			t.Errorf("got %q, want %q (%v)", got, want, err)
		}
	}
}

func TestAStepBackRevivesNoBackoffThatIsOver(t *testing.T) {
	b := newBench(t)
	b.do(&SetClock{}, nil)
	id := b.submit(remove("/a"))
	b.fail(id, job.ErrFailed)
	b.expect(id, "queued/backoff")
	b.pass(time.Second)
	b.start(id)
	b.do(&SetClock{Offset: -time.Hour}, nil)
	b.do(&Tick{Lost: []job.Attempt{b.attempt(id)}}, nil)
	b.expect(id, "queued/slot")
}
