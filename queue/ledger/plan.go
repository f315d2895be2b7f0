package ledger

import (
	"gridms/queue/job"
	"gridms/queue/sched"
)

// Plan starts jobs and admits recalls. The leader made it from a view that may be stale by now,
// so it is checked again. Its reply is whether any part of it was applied.
type Plan struct {
	// Basis is Site.Plans in that view. Only plans use up slots and limits, so if no other plan
	// was applied since, the scheduler's checks of the limits are still valid.
	Basis int64 `json:"basis"`

	Slots   int   `json:"slots"`   // what Site.Transfers may rise to; above the number of slots if small files share some
	Ceiling int64 `json:"ceiling"` // what Site.Promised may rise to

	Starts   []sched.Start   `json:"starts,omitempty"`
	Recalls  []job.ID        `json:"recalls,omitempty"`
	Refusals []sched.Refusal `json:"refusals,omitempty"`
}

// NewPlan returns the command for up to Chunk each of p's starts, recalls and refusals, or nil if p has none.
func NewPlan(p sched.Plan, basis int64, slots int, ceiling int64) *Plan {
	c := &Plan{Basis: basis, Slots: slots, Ceiling: ceiling, Starts: chunk(p.Starts), Recalls: chunk(p.Recalls), Refusals: chunk(p.Refusals)}
	if len(c.Starts)+len(c.Recalls)+len(c.Refusals) == 0 {
		return nil
	}
	return c
}

func chunk[T any](all []T) []T { return all[:min(len(all), Chunk)] }

func (*Plan) kind() (string, int) { return "plan", 1 }

func (c *Plan) apply(t *tx) any {
	if c.Basis != t.site.Plans {
		return false
	}
	t.site.Plans++
	held := false
	fits := func(space int64) bool { return space == 0 || space <= c.Ceiling-t.site.Promised }
	for _, s := range c.Starts {
		j := t.load(s.ID)
		if j == nil || j.Wait != job.ForSlot {
			continue
		}
		// A scrub job does not wait for space: waiting would hold stores back, and have other files released.
		j.NoRoomForSpare = j.Scrub && j.NeedsSpare() && !fits(j.Bytes())
		if t.site.Members[s.Node].Draining || j.Attached && j.Client.Node != s.Node ||
			j.Kind.Transfers() && t.site.Transfers >= c.Slots || !fits(j.Space()) {
			continue
		}
		if t.cascading(j.Parent, job.Hold) || t.cascading(j.Parent, job.Cancel) {
			continue
		}
		t.start(j, s.Node)
		t.save(j)
		held = true
	}
	for _, id := range c.Recalls {
		if j := t.load(id); j != nil && j.Wait == job.ForRecall && fits(j.Bytes()) {
			t.startRecall(&j.Job)
			held = true
		}
	}
	for _, r := range c.Refusals {
		if j := t.load(r.ID); j != nil && (j.Wait == job.ForSlot || j.Wait == job.ForRecall) {
			t.finish(j, job.Failed, errorf(job.ErrImpossible, "%s: %s", j.Path, r.Reason))
			t.save(j)
			held = true
		}
	}
	return held
}

func (t *tx) start(j *row, node string) {
	j.Attempts++
	j.State, j.Wait, j.Node, j.Active, j.Started = job.Running, "", node, true, t.now
	t.addEvent(j, "attempt %d started on %s", j.Attempts, node)
}
