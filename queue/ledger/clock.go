package ledger

import (
	"slices"
	"time"

	"gridms/queue/job"
)

// maxSteps is how many forward steps a Clock remembers separately.
const maxSteps = 8

// A Clock turns steady time into the queue's time, in which all the times in the ledger are given.
//
// Leaders stamp entries with steady time. It never jumps, and it stands still while the whole
// cluster is down. The queue's time is steady time plus Offset, and SetClock changes Offset so
// that it matches the DMs' wall clocks.
type Clock struct {
	// Last is the stamp of the latest entry. It is zero until the first SetClock.
	Last   time.Time     `json:"last"`
	Offset time.Duration `json:"offset,omitempty"`

	// Epoch counts the times that steady time has stood still. A reading of steady time is valid
	// only in the epoch in which it was taken.
	Epoch int `json:"epoch,omitempty"`

	Steps []step `json:"steps,omitempty"` // the forward steps of Offset, oldest first
}

// A step records that Offset was raised at the steady time At, and was as low as From before.
type step struct {
	At   time.Time     `json:"at"`
	From time.Duration `json:"from"`
}

// Started reports whether the ledger has had a SetClock.
func (c Clock) Started() bool { return !c.Last.IsZero() }

// WithoutSteps returns the queue's time at steady, minus the forward steps made in the
// preceding period. So if a time in the ledger is period older than the result, that much real
// time has passed, even if the wall clocks have jumped.
func (c Clock) WithoutSteps(steady time.Time, period time.Duration) time.Time {
	lowest := c.Offset
	for _, s := range c.Steps {
		if steady.Sub(s.At) <= period {
			lowest = min(lowest, s.From)
		}
	}
	return steady.Add(lowest)
}

// noteStep records a forward step that is about to be made. Beyond maxSteps, it merges the two adjacent
// steps whose gap is smallest relative to their age. Merging can delay an expiry, but never hasten one.
func (c *Clock) noteStep() {
	c.Steps = append(c.Steps, step{c.Last, c.Offset})
	if len(c.Steps) <= maxSteps {
		return
	}
	gap := func(i int) float64 {
		return c.Steps[i+1].At.Sub(c.Steps[i].At).Seconds() / (c.Last.Sub(c.Steps[i].At).Seconds() + 1)
	}
	closest := 0
	for i := range maxSteps {
		if gap(i) < gap(closest) {
			closest = i
		}
	}
	c.Steps[closest+1].From = min(c.Steps[closest+1].From, c.Steps[closest].From)
	c.Steps = slices.Delete(c.Steps, closest, closest+1)
}

// Clock returns the clock as of the last entry applied.
func (l *Ledger) Clock() Clock { return l.site.Load().Clock }

// setTime sets the time as of which an entry takes effect.
func (t *tx) setTime(entry decoded) {
	clock := &t.site.Clock
	_, recovered := entry.Command.(*Recovered)
	switch {
	case !clock.Started():
		t.now = entry.now
	case recovered: // no leader stamped this entry, so it carries a wall-clock time
		t.setOffset(entry.now.Sub(clock.Last))
	default:
		clock.Last, t.now = entry.now, entry.now.Add(clock.Offset)
	}
}

// SetClock steps the queue's time. Backoffs, leases and pins keep the time that
// they have left.
type SetClock struct {
	Offset time.Duration `json:"offset"`
	Epoch  int           `json:"epoch"`
}

func (*SetClock) kind() (string, int) { return "clock", 2 }

func (c *SetClock) apply(t *tx) any {
	if !t.site.Clock.Started() {
		t.site.Clock.Last = t.now
	}
	t.site.Clock.Epoch = c.Epoch
	t.setOffset(c.Offset)
	return nil
}

func (t *tx) setOffset(offset time.Duration) {
	clock := &t.site.Clock
	offset = offset.Truncate(time.Microsecond) // as stamps are
	by := offset - clock.Offset
	if by > 0 {
		clock.noteStep()
	}
	clock.Offset, t.now = offset, clock.Last.Add(offset)
	if by != 0 {
		t.flush()
		t.moveDeadlines(by)
	}
	if by < 0 {
		t.restartWaits()
	}
}

func (t *tx) moveDeadlines(by time.Duration) {
	// Left to itself, SQLite would read every job twice to save the sort.
	const timed = `SELECT id FROM job INDEXED BY job_due WHERE due IS NOT NULL
		UNION SELECT id FROM job INDEXED BY job_expires WHERE expires IS NOT NULL ORDER BY 1`
	for _, id := range column[job.ID](t.View, timed) {
		if j := t.load(id); j != nil {
			if j.Wait == job.ForBackoff {
				j.Due = j.Due.Add(by)
			}
			if leased(&j.Job) {
				j.Expires = j.Expires.Add(by)
			}
			t.save(j)
		}
	}
	for _, f := range docs[File](t.View, "SELECT doc FROM file ORDER BY path") {
		if !f.Pin.IsZero() {
			f.Pin = f.Pin.Add(by)
			t.saveFile(&f, f.Phase)
		}
	}
}

// restartWaits follows a step back. Each wait that now seems to begin in the future
// begins now instead. Moving all starts back by the step would be wrong when the step
// undoes a jump forward: waits that began before that jump would seem older than they are.
func (t *tx) restartWaits() {
	for _, lane := range t.LiveLanes() {
		if lane.State != job.Archiving && lane.Wait != job.ForDeletion && lane.Wait != job.ForSweep {
			continue
		}
		for _, j := range t.Next(lane, 0, -1) {
			if r := (&row{Job: j, was: j}); t.capAtNow(&r.Due, &r.Finished) {
				t.save(r)
			}
		}
	}
	for _, f := range docs[File](t.View, "SELECT doc FROM file ORDER BY path") {
		if t.capAtNow(&f.Since, &f.Evicted) {
			t.saveFile(&f, f.Phase)
		}
	}
	for _, node := range t.FES() {
		t.changeFES(node.Name, func(f *FES) {
			t.capAtNow(&f.LastFailure, &f.Outage.Since, &f.Outage.LastTry, &f.Outage.Unpaused, &f.Recovered)
			t.capAtNow(&f.Calls.Login.At, &f.Calls.RefusedLogin.At, &f.Calls.RefusedCommand.At)
		})
	}
	t.capAtNow(&t.site.Walk.Ended)
}

// capAtNow replaces times in the future with the present.
func (t *tx) capAtNow(times ...*time.Time) (changed bool) {
	for _, at := range times {
		if at.After(t.now) {
			*at, changed = t.now, true
		}
	}
	return changed
}
