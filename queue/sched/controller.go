package sched

import "time"

// A Sample is what the site did since the last one, about a second ago.
type Sample struct {
	At      time.Time
	Bytes   int64 // moved since the last Sample by all transfers, finished ones too
	Running int   // transfers now, not counting those throttled by Rates
}

// A Controller sets the number of slots. It is not safe for concurrent use.
type Controller struct{ slots int }

// NewController returns a Controller for cfg. With a fixed number of slots it
// keeps to that.
func NewController(cfg Config) *Controller {
	if cfg.Slots != AutoSlots {
		return &Controller{int(cfg.Slots)}
	}
	return &Controller{min(max(8, cfg.Auto.Min), cfg.Auto.Max)}
}

// Observe takes the next Sample.
func (c *Controller) Observe(Sample) {}

// Slots returns how many transfers may run.
func (c *Controller) Slots() int { return c.slots }

// Reason says why Slots last changed.
func (c *Controller) Reason() string { return "the starting value" }
