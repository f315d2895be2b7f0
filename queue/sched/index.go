package sched

import "gridms/queue/job"

// A TapeIndex holds the jobs that have a tape key and wait ForRecall or are being
// recalled, in tape order: by Location, and then by ID.
type TapeIndex interface {
	// Open returns the named volumes that have jobs in the state recalling, sorted by name.
	Open() []Volume

	// Volume returns the counts of one volume.
	Volume(name string) Volume

	// Recalling counts a group's jobs in the state recalling that have no known volume,
	// and a Place from first to last.
	Recalling(group string, first, last int64) Recalled

	// After returns up to n waiting jobs that sort after (at, id), and have at's Volume and
	// Group. With id 0, jobs at the location itself are included.
	After(at job.Location, id job.ID, n int) []Neighbour

	// Before returns up to n waiting jobs that lie just before at, and have its Volume and Group.
	// The nearest comes first.
	Before(at job.Location, n int) []Neighbour

	// Lanes returns the lanes of the waiting jobs that have at's Volume and Group, and a Place from at's to last.
	Lanes(at job.Location, last int64) []job.Lane

	// InLane returns the first n waiting jobs of a lane at or after a location, on
	// that volume or on later ones. The location's Group is ignored.
	InLane(l job.Lane, at job.Location, n int) []Waiting
}

// A Neighbour is a waiting job that was found by where its file lies. Its Since is not set.
type Neighbour struct {
	Waiting
	Lane job.Lane
}

// A Volume counts the jobs that want the files of one tape.
type Volume struct {
	Name      string
	Waiting   Recalled
	Recalling Recalled
	Bad       bool // its recalls have been failing
}
