package queue

import (
	"testing"
	"time"

	"gridms/queue/ledger"
)

func TestAScrubIsLateWhenItDoesNotKeepItsPeriod(t *testing.T) {
	now := time.Now()
	ago := func(hours int) time.Time { return now.Add(-time.Duration(hours) * time.Hour) }
	for name, c := range map[string]struct {
		pass ledger.Scrub
		late bool
	}{
		"never begun":         {ledger.Scrub{}, false},
		"under way":           {ledger.Scrub{Began: ago(9)}, false},
		"under way too long":  {ledger.Scrub{Began: ago(11)}, true},
		"after a slow pass":   {ledger.Scrub{Began: ago(1), Took: 11 * time.Hour}, true},
		"waiting for a walk":  {ledger.Scrub{Began: ago(11), Ended: ago(10)}, false},
		"a whole period idle": {ledger.Scrub{Began: ago(21), Ended: ago(20)}, true},
	} {
		if got := scrubStatus(ScrubSettings{Every: 10 * time.Hour}, c.pass, now).Late; got != c.late {
			t.Errorf("%s: late is %v", name, got)
		}
		if scrubStatus(ScrubSettings{}, c.pass, now).Late {
			t.Errorf("%s: a scrub that is off is late", name)
		}
	}
}
