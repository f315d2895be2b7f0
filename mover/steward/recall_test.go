package steward

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"gridms/dmf"
	"gridms/dmf/hsm"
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
	client := func(dmattr string) *hsm.Client {
		cfg := dmf.DefaultConfig()
		cfg.Dmattr = []string{dmattr}
		return dmf.New(cfg, slog.New(slog.DiscardHandler))
	}
	sound, broken := client("true"), client(t.TempDir()+"/missing")
	if broken.Probe(t.Context(), "/a") == nil {
		t.Fatal("a missing dmattr works")
	}
	synctest.Test(t, func(t *testing.T) {
		const limit = 10 * time.Minute
		s, asked := New(Config{}), time.Now()
		s.calm.Store(&asked)
		for _, step := range []struct {
			what    string
			dmf     *hsm.Client
			lasts   time.Duration
			overdue bool
		}{
			{"an hour's outage", broken, time.Hour, false},
			{"the whole limit again", sound, limit, false},
			{"more than that", sound, time.Second, true},
		} {
			s.cfg.DMF = step.dmf
			if time.Sleep(step.lasts); s.dmfHasWorkedFor(limit) != step.overdue {
				t.Fatalf("after %s, want overdue to be %t", step.what, step.overdue)
			}
		}
	})
}
