package queue

import (
	"time"

	"gridms/queue/ledger"
)

// ScrubSettings say how files are scrubbed. The zero value turns the scrub off.
type ScrubSettings struct {
	Every     time.Duration // each file is checked once in this period
	Class     string        // of the scrub's jobs
	Tape      bool          // check tape copies too
	MaxQueued int           // the most unfinished jobs that the scrub may have
}

// On reports whether files are scrubbed.
func (s ScrubSettings) On() bool { return s.Every > 0 }

// ScrubStatus is how far the scrub is.
type ScrubStatus struct {
	ScrubSettings
	ledger.Scrub

	// Late says that the scrub does not keep its period: this pass or the last has taken longer
	// than Every, or the next has been due for that long and has not begun.
	Late bool
}

func scrubStatus(settings ScrubSettings, pass ledger.Scrub, now time.Time) ScrubStatus {
	s := ScrubStatus{ScrubSettings: settings, Scrub: pass}
	if !s.On() || s.Began.IsZero() {
		return s
	}
	overdueBy := now.Sub(s.Began) - s.Every
	s.Late = s.Took > s.Every || s.UnderWay() && overdueBy > 0 || overdueBy > s.Every
	return s
}
