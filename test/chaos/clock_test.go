package chaos

import (
	"time"

	"gridms/gateway/client"
)

const (
	leastSkew = 20 * time.Minute
	mostSkew  = 3 * 24 * time.Hour
)

var clockSteps = []fault{
	stepClock(leastSkew, "minutes ahead"), stepClock(-leastSkew, "minutes back"),
	stepClock(mostSkew, "days ahead"), stepClock(-mostSkew, "days back"),
}

// stepClock returns a fault that makes one DM's clock wrong, and the others right.
// It lasts until the next, so other faults find it so.
func stepClock(skew time.Duration, name string) fault {
	return func(n *nemesis, d dice) string {
		n.setClocksRight()
		dm := pick(d, n.DMs...)
		if d.oneIn(2) {
			dm = append(n.leader(d), dm)[0]
		}
		dm.SetClock(skew)
		return "a DM's clock stepped " + name
	}
}

func (n *nemesis) setClocksRight() {
	for _, dm := range n.DMs {
		dm.SetClock(0)
	}
}

// byRightClock reports whether these times of a job can be compared with others.
// After all DMs were down, the queue's time is the first leader's until the others
// outvote it. Such a time is far from the life of the job's story, by the test's clock.
func (w *world) byRightClock(j client.Job, times ...time.Time) bool {
	for _, at := range times {
		if at.Sub(w.began[j.Path]).Abs() > leastSkew/2 {
			return false
		}
	}
	return true
}
