package steward

import (
	"testing"
	"testing/synctest"
	"time"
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
