package tape

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"gridms/dmf/hsm"
	"gridms/dmf/hsm/hsmtest"
)

func TestARecallThatKeepsFailingIsAskedForLessAndLess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const poll = 10 * time.Second
		var r request
		for began := time.Now(); time.Since(began) < 72*time.Hour; time.Sleep(poll) {
			if !r.due(poll) {
				continue
			}
			if waited := time.Since(r.at); r.times > 0 && (waited > time.Hour || r.times <= 3 && waited > 5*poll) {
				t.Fatalf("request %d came after %v", r.times+1, waited)
			}
			r = request{time.Now(), r.times + 1}
		}
		if r.times < 72 || r.times > 120 {
			t.Errorf("DMF was asked %d times in three days", r.times)
		}
	})
}

func TestAnOutageDoesNotCountAgainstARecall(t *testing.T) {
	marker := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		const limit = 10 * time.Minute
		var fake hsmtest.Fake
		m := New(Config{HSM: fake.Client(hsm.DefaultConfig())})
		m.Chores()
		for _, step := range []struct {
			what    string
			failure error
			lasts   time.Duration
			overdue bool
		}{
			{"an hour's outage", errors.New("down"), time.Hour, false},
			{"the whole limit again", nil, limit, false},
			{"more than that", nil, time.Second, true},
		} {
			fake.Fail(step.failure)
			m.hsm.Probe(t.Context(), marker)
			if time.Sleep(step.lasts); m.hsmHasWorkedFor(limit) != step.overdue {
				t.Fatalf("after %s, want overdue to be %t", step.what, step.overdue)
			}
		}
	})
}
