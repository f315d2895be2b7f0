package queue

import (
	"context"
	"slices"
	"sync"
	"time"

	"gridms/queue/ledger"
)

const (
	// MaxSkew is how far a DM's clock may be from the queue's time without that
	// being a problem.
	MaxSkew = 4 * time.Second

	// The queue's time is stepped when most DMs' clocks are more than minStep from it.
	// A smaller difference may be only the delay of a heartbeat.
	minStep = downAfter

	// An idle leader writes an entry every stampInterval, so that the ledger shows
	// until when the cluster was up.
	stampInterval = time.Minute

	// Status shows a step of more than minJump for the duration jumpMemory.
	minJump    = time.Minute
	jumpMemory = time.Hour
)

// A steadyTime is a reading of the time that leaders stamp entries with. See ledger.Clock.
type steadyTime struct {
	Time  time.Time `json:"time"`
	Epoch int       `json:"epoch"`
}

// A steadyClock advances a reading by the monotonic clock, so a step of the wall
// clock does not move it. Every DM has one, so that any DM can take over as leader.
type steadyClock struct {
	mu      sync.Mutex
	reading steadyTime
	taken   time.Time // zero until there is a reading
}

// read returns the steady time now, and false if the clock has not been set in epoch.
func (c *steadyClock) read(epoch int) (time.Time, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.reading.Time.Add(time.Since(c.taken)), !c.taken.IsZero() && c.reading.Epoch == epoch
}

// set adopts a reading that is at most age old. It changes nothing if the clock is
// ahead of the reading by no more than age.
func (c *steadyClock) set(to steadyTime, age time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ahead := c.reading.Time.Add(time.Since(c.taken)).Sub(to.Time)
	if c.taken.IsZero() || c.reading.Epoch != to.Epoch || ahead < 0 || ahead > age {
		c.reading, c.taken = steadyTime{to.Time.Round(0), to.Epoch}, time.Now()
	}
}

// steadyNow returns the ledger's clock, and the steady time if this DM knows it.
func (q *Queue) steadyNow() (clock ledger.Clock, now time.Time, known bool) {
	clock = q.ledger.Clock()
	now, known = q.steady.read(clock.Epoch)
	return clock, now, known
}

// Now returns the queue's time: the time to compare the ledger's times with, and to
// label things with that will expire. It follows the clocks of most DMs, not this
// DM's. Measure durations with the time package, since the queue's time may step.
func (q *Queue) Now() time.Time {
	clock, steady, known := q.steadyNow()
	if known {
		return steady.Add(clock.Offset)
	}
	return slices.MaxFunc([]time.Time{q.wall().Round(0), clock.Last.Add(clock.Offset)}, time.Time.Compare)
}

// Overdue reports whether limit has passed since a time in the ledger. A step of
// the clocks does not count, nor does the time for which the cluster was down.
func (q *Queue) Overdue(since time.Time, limit time.Duration) bool {
	clock, steady, known := q.steadyNow()
	return known && clock.WithoutSteps(steady, limit).Sub(since) > limit
}

// ExpiryTime returns the time to use as now when destroying what is older than keep. Like
// Overdue, it excludes clock steps and cluster downtime. It is also never ahead of the clocks of
// a majority of the DMs. It is the zero time unless this DM leads and has heard from a majority.
func (q *Queue) ExpiryTime(keep time.Duration) time.Time {
	t := q.term.Load()
	if t == nil {
		return time.Time{}
	}
	clock, steady, known := q.steadyNow()
	atLeast, _, heard := t.majorityOffset()
	if !known || !heard {
		return time.Time{}
	}
	return slices.MinFunc([]time.Time{clock.WithoutSteps(steady, keep), steady.Add(atLeast)}, time.Time.Compare)
}

// stamp gives entries the leader's time, just before they enter the log.
//
// If this leader has not learned the steady time from an earlier leader, it resumes from the
// last entry's stamp, and prepends a SetClock that steps the queue's time to its own wall clock.
// The gap is treated as a step, because the leader cannot know how much of it was real time.
func (q *Queue) stamp(entries [][]byte) (stamped [][]byte, err error) {
	first, err := q.afterLoss()
	if err != nil {
		return nil, err
	}
	clock, now, known := q.steadyNow()
	switch {
	case !known && clock.Started():
		now = clock.Last
		resume := &ledger.SetClock{Offset: q.wall().Sub(now), Epoch: clock.Epoch + 1}
		entry, err := ledger.Encode(resume, ledger.BaseLevel, now)
		if err != nil {
			return nil, err
		}
		stamped = append(stamped, entry)
		q.steady.set(steadyTime{now, resume.Epoch}, 0)
	case !known:
		now = q.wall()
		q.steady.set(steadyTime{Time: now}, 0)
	case now.Before(clock.Last): // our reading lags by the delay of the previous leader's heartbeat reply
		now = clock.Last
		q.steady.set(steadyTime{now, clock.Epoch}, 0)
	}
	for _, entry := range append(first, entries...) {
		stamped = append(stamped, ledger.Restamp(entry, now))
	}
	return stamped, nil
}

// majorityOffset compares the voters' wall clocks with steady time. A majority of them are ahead by atLeast or
// more, and a majority by atMost or less. heard is false unless a majority have reported their time recently.
func (t *term) majorityOffset() (atLeast, atMost time.Duration, heard bool) {
	members := t.q.cluster.Members()
	t.mu.Lock()
	defer t.mu.Unlock()
	var offsets []time.Duration
	voters := 0
	for _, member := range members {
		if !member.Voter {
			continue
		}
		voters++
		if n := t.nodes[member.Name]; n != nil && n.offset != nil && time.Since(n.at) < downAfter {
			offsets = append(offsets, *n.offset)
		}
	}
	majority := voters/2 + 1
	if len(offsets) < majority {
		return 0, 0, false
	}
	slices.Sort(offsets)
	return offsets[len(offsets)-majority], offsets[majority-1], true
}

// keepClock stamps an idle log, and steps the queue's time when most DMs' clocks
// disagree with it. It reports whether this leader knows the time.
func (t *term) keepClock(ctx context.Context) bool {
	clock, steady, known := t.q.steadyNow()
	if !known || clock.Started() && steady.Sub(clock.Last) > stampInterval {
		return t.q.ProposeAsLeader(ctx, &ledger.Tick{}, nil) == nil // any entry gets a stamp
	}
	set := &ledger.SetClock{Offset: clock.Offset, Epoch: clock.Epoch}
	switch atLeast, atMost, heard := t.majorityOffset(); {
	case heard && atLeast-clock.Offset > minStep:
		set.Offset = atLeast
	case heard && clock.Offset-atMost > minStep:
		set.Offset = atMost
	case clock.Started():
		return true
	}
	// While any DM is too old to know SetClock, this fails and the queue's time is not stepped.
	if t.q.ProposeAsLeader(ctx, set, nil) == nil && set.Offset != clock.Offset {
		t.noteStep(set.Offset - clock.Offset)
	}
	return true
}

func (t *term) noteStep(by time.Duration) {
	t.q.log.Warn("stepped the cluster's time, to follow the clocks of most DMs", "by", by.Round(time.Second))
	if by.Abs() > minJump {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.jump, t.jumped = by, time.Now()
	}
}
