package job

import (
	"slices"
	"time"
)

// A Filter selects jobs. Empty fields select all.
type Filter struct {
	States []State
	Kinds  []Kind
	User   string
	Group  string
	Class  string
	FES    string
	Name   string
	Path   string // this path on the shared disk, or any below it

	Since  time.Time // jobs that have finished since then, and unfinished ones that were queued since: see Job.QueuedAt
	Errors []Code    // jobs that have failed or were cancelled with one of these codes

	// AllUnfinished exempts unfinished jobs from Since.
	AllUnfinished bool

	// Limit keeps only the newest jobs that match; 0 keeps all.
	Limit int
}

// AsksOutcome reports whether f has Since or Errors, which only a job's own row can answer.
func (f Filter) AsksOutcome() bool { return !f.Since.IsZero() || len(f.Errors) > 0 }

// StillMatches reports whether j meets those parts of f that a job may cease to meet: States, Since and Errors.
func (f Filter) StillMatches(j *Job) bool {
	recent := f.AllUnfinished || !j.QueuedAt().Before(f.Since)
	if j.State.Finished() {
		recent = !j.Finished.Before(f.Since)
	}
	return (len(f.States) == 0 || slices.Contains(f.States, j.State)) &&
		recent &&
		(len(f.Errors) == 0 || j.Error != nil && slices.Contains(f.Errors, j.Error.Code))
}
