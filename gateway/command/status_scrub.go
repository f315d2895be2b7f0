package command

import (
	"fmt"
	"time"

	"gridms/etc"
	"gridms/gateway/archive"
)

// scrubJSON is the progress of the scrub's latest pass.
type scrubJSON struct {
	Every int64     `json:"every_seconds"`
	Tape  bool      `json:"tape"`
	Late  bool      `json:"late"`
	Began time.Time `json:"began_at,omitzero"`
	Ended time.Time `json:"ended_at,omitzero"`

	Files        int64 `json:"files,omitempty"`
	Queued       int64 `json:"queued"`
	Checked      int64 `json:"checked"`
	CheckedBytes int64 `json:"checked_bytes"`
	Failed       int64 `json:"failed"`
	Skipped      int64 `json:"skipped"`
	DiskOnly     int64 `json:"disk_only"`
	Missed       int64 `json:"missed"`
	Unreadable   int64 `json:"unreadable"`
}

// publicScrub returns nil if the scrub is off.
func publicScrub(s archive.ScrubStatus) *scrubJSON {
	if !s.On() {
		return nil
	}
	return &scrubJSON{
		Every: int64(s.Every.Seconds()), Tape: s.Tape, Late: s.Late, Began: s.Began, Ended: s.Ended,
		Files: s.Files, Queued: s.Queued, Checked: s.Checked, CheckedBytes: s.CheckedBytes, Failed: s.Failed, Skipped: s.Skipped,
		DiskOnly: s.DiskOnly, Missed: s.Missed, Unreadable: s.Unreadable,
	}
}

func scrubLine(s archive.ScrubStatus) string {
	every := "every " + etc.FormatDuration(s.Every)
	counts := fmt.Sprintf("%d checked (%s), %d failed, %d skipped", s.Checked, etc.FormatBytes(s.CheckedBytes), s.Failed, s.Skipped)
	if s.Incomplete() {
		counts += fmt.Sprintf("; incomplete: %d disk only, %d missed, %d unreadable", s.DiskOnly, s.Missed, s.Unreadable)
	}
	switch {
	case s.Began.IsZero():
		return every + "; it begins with the next walk of the disk"
	case !s.UnderWay():
		return fmt.Sprintf("%s; ended %s: %s", every, archive.Ago(s.Ended), counts)
	case s.Files > 0:
		percent := min(100*(s.Checked+s.Failed+s.Skipped+s.DiskOnly+s.Missed)/s.Files, 99) // files come and go during a pass
		return fmt.Sprintf("%s; began %s, %d%% done: %s", every, archive.Ago(s.Began), percent, counts)
	}
	return fmt.Sprintf("%s; began %s: %s", every, archive.Ago(s.Began), counts)
}
