package archive

import (
	"time"

	"gridms/etc"
	"gridms/queue"
)

// ScrubStatus is how far the scrub is.
type ScrubStatus = queue.ScrubStatus

func (f *findings) checkScrub(s ScrubStatus) {
	const late = "the scrub does not keep its period of %s: "
	every := etc.FormatDuration(s.Every)
	switch {
	case !s.Late:
	case s.Took > s.Every:
		f.addf(ScrubLate, "", late+"its last pass took %s", every, etc.FormatDuration(s.Took.Round(time.Second)))
	case s.UnderWay():
		f.addf(ScrubLate, "", late+"its pass began %s, and has not ended", every, Ago(s.Began))
	default:
		f.addf(ScrubLate, "", late+"no pass has begun since the one of %s, and a pass begins with the next walk of the disk", every, Ago(s.Began))
	}
	if s.On() && s.Unreadable > 0 {
		f.addf(ScrubIncomplete, "", "the scrub's latest pass has left out %d directories or files that the walk could not read", s.Unreadable)
	}
}
