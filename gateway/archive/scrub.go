package archive

import (
	"time"

	"gridms/etc"
	"gridms/queue"
)

// ScrubStatus is how far the scrub is.
type ScrubStatus = queue.ScrubStatus

func scrubProblems(s ScrubStatus) (p problemGroup) {
	const late = "the scrub does not keep its period of %s: "
	const advice = "; give its class more room, or raise scrub.every"
	every := etc.FormatDuration(s.Every)
	switch {
	case !s.Late:
	case s.Took > s.Every:
		p.addf(late+"its last pass took %s"+advice, every, etc.FormatDuration(s.Took.Round(time.Second)))
	case s.UnderWay():
		p.addf(late+"its pass began %s, and has not ended"+advice, every, Ago(s.Began))
	default:
		p.addf(late+"no pass has begun since the one of %s; a pass begins with the next walk of the disk", every, Ago(s.Began))
	}
	if s.On() && s.Unreadable > 0 {
		p.addf("the scrub's latest pass has left out %d directories or files that the walk could not read; see the leader's log", s.Unreadable)
	}
	return p
}
