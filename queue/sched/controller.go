package sched

import (
	"fmt"
	"math"
	"time"

	"gridms/etc"
)

// A Sample is what the site did since the last one, about a second ago.
type Sample struct {
	At      time.Time
	Bytes   int64 // moved since the last Sample by all transfers, finished ones too
	Running int   // the most transfers at once meanwhile, less those throttled by Rates
}

const firstSlots = 8

// Steps and gains are natural logarithms of ratios: 0.1 is about 10%.
var (
	widestStep = 0.45
	finestStep = 0.08

	// price is the gain that a step up must bring, as a part of the step. It
	// keeps the count from wandering upwards where throughput is level.
	price = 0.05

	// A trial wins or loses when its gain is this many standard errors from 0.
	winAt, loseAt = 1.6, -0.5
	mostRounds    = 5

	longestRest = 16 // periods
)

// A Controller finds the number of slots at which the disk moves the most.
//
// Throughput alone cannot tell it that, because DMF loads the same disk unseen.
// So it experiments: it measures a trial count between two measurements of the
// count it holds, which cancels whatever else is drifting, and repeats that
// until the difference stands out from the noise. Steps narrow and trials grow
// rare as they fail, but never stop.
//
// A Controller is not safe for concurrent use.
type Controller struct {
	auto  Auto
	fixed bool
	meter meter

	slots  int // home, or the count on trial
	reason string

	home     int
	homeRate float64 // when last measured; 0 if that is stale
	noise    float64 // the standard deviation of one measurement

	trial trial
	step  float64 // of the next trial; negative is down
	lost  int     // trials since the last win
	rest  int     // periods until the next trial
}

// A trial compares one count with the home count.
type trial struct {
	slots  int     // 0 if there is no trial
	rate   float64 // measured, and waiting for the home rate after it
	gain   float64 // summed over the rounds
	rounds int
}

// NewController returns a Controller for cfg. With a fixed number of slots it
// keeps to that.
func NewController(cfg Config) *Controller {
	if cfg.Slots != AutoSlots {
		return &Controller{fixed: true, slots: int(cfg.Slots), reason: "set in the config"}
	}
	n := min(max(firstSlots, cfg.Auto.Min), cfg.Auto.Max)
	return &Controller{
		auto: cfg.Auto, meter: meter{period: cfg.Auto.Period.D()},
		slots: n, home: n, noise: 0.08, step: widestStep,
		reason: "the starting value; it moves once all slots are in use",
	}
}

// Slots returns how many transfers may run.
func (c *Controller) Slots() int { return c.slots }

// Reason says why Slots last changed.
func (c *Controller) Reason() string { return c.reason }

// Observe takes the next Sample.
func (c *Controller) Observe(s Sample) {
	if c.fixed {
		return
	}
	switch rate, done := c.meter.add(s, c.slots); {
	case !done:
	case rate == 0:
		c.abandon()
	case c.slots != c.home:
		c.trial.rate = rate
		c.set(c.home, "back at %d, to compare with the %s that %d gave", c.home, perSecond(rate), c.slots)
	default:
		c.measuredHome(rate)
	}
}

func (c *Controller) set(slots int, format string, args ...any) {
	c.slots, c.reason = slots, fmt.Sprintf(format, args...)
	c.meter.restart()
}

// abandon ends a period that says nothing about the disk.
func (c *Controller) abandon() {
	if c.slots != c.home {
		c.set(c.home, "back at %d: there was too little work to try %d", c.home, c.slots)
		c.lose()
	}
	c.homeRate, c.trial = 0, trial{}
}

func (c *Controller) measuredHome(rate float64) {
	before := c.homeRate
	c.homeRate = rate
	if before > 0 {
		// A jump far beyond the noise is other load coming or going. It spoils
		// the round, and must not pass for noise either.
		jump, limit := math.Abs(math.Log(rate/before))/math.Sqrt2, 2.5*c.noise
		c.noise = max(0.01, math.Sqrt(0.9*c.noise*c.noise+0.1*math.Pow(min(jump, limit), 2)))
		if c.trial.rate > 0 && jump <= limit && c.judge(math.Sqrt(before*rate)) {
			return
		}
	}
	if c.trial.slots == 0 {
		if c.rest--; c.rest >= 0 {
			return
		}
		c.trial.slots = c.nextTrial()
	}
	if c.trial.rate = 0; c.trial.slots != 0 {
		c.set(c.trial.slots, "trying %d, against %s with %d", c.trial.slots, perSecond(rate), c.home)
	}
}

// judge scores a round, and reports whether the trial count has become home.
func (c *Controller) judge(homeRate float64) bool {
	t := &c.trial
	step := math.Log(float64(t.slots) / float64(c.home))
	t.rounds++
	t.gain += math.Log(t.rate/homeRate) - price*step
	rounds := float64(t.rounds)
	switch score := t.gain / (c.noise * math.Sqrt(1.5*rounds)); {
	case score >= winAt && (t.rounds > 1 || math.Abs(step) > 3*c.noise):
		change := 100 * math.Expm1(t.gain/rounds+price*step)
		c.set(t.slots, "moved from %d to %d, which changed throughput by %+.0f%% to %s", c.home, t.slots, change, perSecond(t.rate))
		c.step = math.Copysign(min(widestStep, 1.5*math.Abs(c.step)), step)
		c.home, c.homeRate, c.trial, c.lost = t.slots, 0, trial{}, 0
		return true
	case score <= loseAt || t.rounds >= mostRounds:
		c.lose()
	}
	return false
}

// lose turns to the other side, with a narrower step or after a longer rest.
func (c *Controller) lose() {
	c.trial = trial{}
	c.lost++
	finest := max(finestStep, 1/float64(c.home+1))
	if math.Abs(c.step) <= finest {
		c.rest = min(2*c.lost, longestRest)
	}
	c.step = math.Copysign(max(finestStep, 0.65*math.Abs(c.step)), -c.step)
}

// nextTrial returns the count to try, or 0 if the bounds leave none.
func (c *Controller) nextTrial() int {
	for range 2 {
		n := int(math.Round(float64(c.home) * math.Exp(c.step)))
		if n == c.home {
			n += int(math.Copysign(1, c.step))
		}
		if n = min(max(n, c.auto.Min), c.auto.Max); n != c.home {
			return n
		}
		c.step = -c.step
	}
	return 0
}

func perSecond(rate float64) string { return etc.FormatBytes(int64(rate)) + "/s" }
