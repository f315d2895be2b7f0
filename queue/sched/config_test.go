package sched

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestBadConfigIsNamed(t *testing.T) {
	for config, want := range map[string]string{
		`slots = 0`:                          `write "auto" or a whole number`,
		`slots = "many"`:                     `slots is "many"`,
		`slots = 2.5`:                        `whole number`,
		`auto = {min = 9, max = 8}`:          "schedule.auto.max",
		`auto.period = "10ms"`:               "schedule.auto.period",
		`weights.user = nan`:                 "schedule.weights.user",
		`caps.size = -1`:                     "schedule.caps.size",
		`fairshare.decay = 2`:                "schedule.fairshare.decay",
		`expected_rate = "5%"`:               "schedule.expected_rate",
		`timezone = "Mars/Olympus"`:          "schedule.timezone",
		`recall.order = "random"`:            "schedule.recall.order",
		`recall.files = 0`:                   "schedule.recall.files",
		`limits.stage.max_running = 1`:       "take no slot",
		`limits.user.max_running = -1`:       "schedule.limits.user",
		`require = "nearby"`:                 "schedule.require: unknown name nearby",
		`require = "load"`:                   "schedule.require: expected bool",
		`rank = "close"`:                     "schedule.rank: expected float64",
		`groups.g.share = -1`:                `share is "-1"`,
		`groups.g.share = "120+"`:            `share is "120+"`,
		`groups.g.share = "NaN"`:             `share is "NaN"`,
		`groups.g.max_bandwidth = "5%"`:      "group g: a bandwidth is bytes a second",
		`classes.c.windows = ["25:00-3:00"]`: `the window "25:00-3:00"`,
		`classes.c.windows = ["Mon-"]`:       `the window "Mon-"`,
		`classes.c.windows = [""]`:           `the window ""`,
		`fes.p.close = ["dm7"]`:              `close names "dm7"`,

		`users.u = {soft_running = 3, max_running = 2}`: "user u: soft_running is above max_running",
	} {
		if _, err := parse(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", config, err, want)
		}
	}
}

func TestSlotsAreANumberOrAuto(t *testing.T) {
	for config, want := range map[string]int{``: 8, `slots = "auto"`: 8, `slots = 3`: 3, `auto.max = 5`: 5, `auto.min = 20`: 20} {
		if got := NewController(newWorld(t, 0, config).policy.Config()).Slots(); got != want {
			t.Errorf("%s: %d slots, want %d", config, got, want)
		}
	}
}

func TestAWindowThatParsesOpens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`((Mon|fri|Sunday|x)([-,](Tue|Sat|))?)? ?([0-2][0-9]:[0-6]0-[0-2][0-9]:[0-6]0)?`).Draw(t, "text")
		var w Window
		if w.UnmarshalText([]byte(text)) != nil {
			return
		}
		start := newWorld(t, 0, "").now
		for minute := 0; minute < 7*minutesPerDay; minute += 10 {
			if w.holds(start.Add(time.Duration(minute) * time.Minute)) {
				return
			}
		}
		t.Fatalf("%q never opens", text)
	})
}
