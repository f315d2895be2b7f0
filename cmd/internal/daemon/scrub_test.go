package daemon

import (
	"strings"
	"testing"
	"time"

	"gridms/queue"
)

func TestTheScrubIsOffOrBoundedByTheQueuesLimits(t *testing.T) {
	const daily = "[scrub]\nevery = '1d'\n"
	const day = 24 * time.Hour
	for text, want := range map[string]queue.ScrubSettings{
		"":    {},
		daily: {Every: day, Class: "scrub", MaxQueued: maxScrubQueued},
		daily + "tape = true\n[schedule]\nmax_queued = 5\n":                     {Every: day, Class: "scrub", Tape: true, MaxQueued: 1},
		daily + "[schedule.limits.verify]\nmax_queued = 500\n":                  {Every: day, Class: "scrub", MaxQueued: 50},
		daily + "class = 'night'\n[[class]]\nname = 'night'\nmax_queued = 70\n": {Every: day, Class: "night", MaxQueued: 70},
	} {
		if got := mustLoad(t, minimal+text).settings().Scrub; got != want {
			t.Errorf("%q gives %+v, want %+v", text, got, want)
		}
	}
}

func TestABadScrubTableIsRefused(t *testing.T) {
	noRecords := strings.Replace(minimal, "[disk]\n", "[disk]\nrecords = false\n", 1)
	for text, want := range map[string]string{
		minimal + "[scrub]\n":                               "scrub.every must be",
		minimal + "[scrub]\nevery = '1d'\nclass = 'nite'\n": "no [[class]] has that name",
		minimal + "[scrub]\nevery = '1d'\ntapes = true\n":   "tapes",
		noRecords + "[scrub]\nevery = '1d'\n":               "needs disk.records",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}
