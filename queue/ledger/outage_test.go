package ledger

import (
	"testing"
	"time"

	"gridms/queue/job"
	"gridms/queue/sched"
)

const poolTimeout = 10 * time.Minute

func (b *bench) failLogin(id job.ID) {
	b.start(id)
	b.do(&Report{
		Attempt: b.attempt(id), Err: errorf(job.ErrFailed, "refused"), Unreachable: true,
		NoLogin: &NoLogin{poolTimeout}, Retry: Retry{Backoff: time.Second},
	}, nil)
}

func TestJobsWaitForAFESNodeUntilTheTimeout(t *testing.T) {
	b := newBench(t)
	b.do(&SetClock{}, nil)
	tried, untried, held := b.submit(store("/a", 1)), b.submit(store("/b", 1)), b.submit(store("/c", 1))
	elsewhere := b.submit(restore("/d", "other"))
	b.act(job.Hold, held)
	b.pass(2 * poolTimeout) // the time before the outage does not count
	b.failLogin(tried)
	b.expect(tried, "queued/backoff")

	b.pass(poolTimeout - time.Minute)
	young := b.submit(store("/e", 1))
	giveUp := &GiveUp{IDs: []job.ID{untried, held, elsewhere, young}, Timeout: poolTimeout}
	b.do(&SetClock{Offset: 3 * poolTimeout}, nil) // nor does a jump of the clocks
	b.do(giveUp, nil)
	b.expect(untried, "queued/slot")
	b.do(&SetClock{}, nil)

	b.pass(time.Minute)
	b.do(giveUp, nil)
	b.expect(untried, "failed")
	b.expect(held, "held")
	b.expect(elsewhere, "queued/survey")
	b.expect(young, "queued/slot")
	b.probe(tried, 1, false)
	b.failLogin(tried)
	b.expect(tried, "failed")

	b.act(job.Retry, untried)
	b.act(job.Resume, held)
	b.do(giveUp, nil)
	b.expect(untried, "queued/survey")
	b.expect(held, "queued/survey")

	b.pass(poolTimeout)
	b.do(&TriedLogin{FES: "pool"}, nil)
	b.do(giveUp, nil)
	b.expect(young, "queued/slot")
}

func TestAPausedJobIsNotGivenUpUntilATimeoutAfterThePause(t *testing.T) {
	b := newBench(t)
	tried, running, paused := b.submit(store("/a", 1)), b.submit(store("/b", 1)), b.submit(store("/c", 1))
	b.failLogin(tried)
	b.start(running)
	b.do(&Pause{Scope: sched.Pause{FES: "pool"}, On: true}, nil)
	b.pass(2 * poolTimeout)
	b.do(&Report{
		Attempt: b.attempt(running), Err: errorf(job.ErrFailed, "refused"), Unreachable: true,
		NoLogin: &NoLogin{poolTimeout}, Retry: Retry{Backoff: time.Second},
	}, nil)
	b.expect(running, "queued/backoff")
	giveUp := &GiveUp{IDs: []job.ID{paused}, Timeout: poolTimeout}
	b.do(giveUp, nil)
	b.expect(paused, "queued/slot")

	b.do(&Pause{}, nil)
	b.pass(poolTimeout - time.Minute)
	b.do(giveUp, nil)
	b.expect(paused, "queued/slot")

	b.do(&Pause{Scope: sched.Pause{Kind: job.Restore}, On: true}, nil) // it covers no store
	b.pass(time.Minute)
	b.do(giveUp, nil)
	b.expect(paused, "failed")
}

func TestAJobWhoseDMAloneCannotLogInDoesNotWaitForEver(t *testing.T) {
	b := newBench(t)
	id, began := b.submit(store("/a", 1)), b.now
	for b.failLogin(id); b.job(id).State != job.Failed; b.failLogin(id) {
		b.do(&TriedLogin{FES: "pool"}, nil)
		b.pass(b.job(id).Due.Sub(b.now))
		b.probe(id, 1, false)
		if b.now.Sub(began) > poolTimeout+time.Minute {
			t.Fatalf("the job still waits: %+v", b.job(id))
		}
	}
	if waited := b.now.Sub(began); waited < poolTimeout {
		t.Errorf("the job failed after %v", waited)
	}
}

func TestAFailedLoginSpendsARetryWhileADMOfTheFirstReleaseRemains(t *testing.T) {
	b := newBench(t)
	b.entryLevel = BaseLevel
	id := b.submit(store("/a", 1))
	b.failLogin(id)
	b.expect(id, "failed")
	if _, down := b.Census().OutageOf("pool"); down || len(read(b, (*View).readTraffic)) > 0 {
		t.Error("the ledger holds what the first release does not know")
	}
}
