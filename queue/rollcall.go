package queue

import (
	"context"
	"time"

	"gridms/etc"
)

// A new leader counts each DM as down, even itself, until it gets that DM's first heartbeat. That
// time is the roll call. A follower detects it from the overview, since older leaders do not announce it.

// SettledStatus is like Status, but first waits for a new leader's roll call, which takes at most
// downAfter. Without that wait, each election would briefly show DMs as down and the quorum as lost.
func (q *Queue) SettledStatus(ctx context.Context) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, downAfter)
	defer cancel()
	for {
		o := q.latestOverview()
		if o.settled(q.cluster.Leader()) || !etc.Sleep(ctx, BeatInterval/10) {
			return q.status(o)
		}
	}
}

// settled reports whether o is from leader, and its roll call is over. Without a leader there is nothing to wait for.
func (o *overview) settled(leader string) bool {
	if leader == "" {
		return true
	}
	return o.Leader == leader && (!o.awaitsFirstHeartbeat() || time.Since(o.rollCall) > downAfter)
}

func (o *overview) awaitsFirstHeartbeat() bool {
	for _, p := range o.Nodes {
		if !p.Up && p.Index == 0 {
			return true
		}
	}
	return false
}

// noteRollCall sets o.rollCall, given the overview that came before o.
func (o *overview) noteRollCall(previous *overview) {
	switch {
	case !o.awaitsFirstHeartbeat():
	case previous.Leader == o.Leader && previous.awaitsFirstHeartbeat():
		o.rollCall = previous.rollCall
	default:
		o.rollCall = o.received
	}
}
