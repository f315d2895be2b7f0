// Package sched decides which jobs start, where, and which files are recalled.
// A Policy turns a Snapshot and a time into a Plan, and reads no clock, disk or
// database. So the same input always gives the same plan. The package also holds the
// Controller, which finds the number of transfers at which the disk does best.
package sched

import (
	"time"

	"gridms/queue/job"
)

// A Snapshot is all that the scheduler knows of the site at one moment.
type Snapshot struct {
	Backlog *Backlog

	// Next returns the first n jobs of a lane with IDs above after, in order.
	Next func(l job.Lane, after job.ID, n int) []Waiting

	Running []Running
	Nodes   []Node // the DMs that may take jobs
	Slots   int

	// Room is how many bytes of the disk may still be reserved, and may be negative. Capacity is
	// the most that one job could ever get, or 0 while unknown.
	Room, Capacity int64

	Tapes TapeIndex // may be nil if no job has a tape key

	Pauses   []Pause
	Recalled map[string]Recalled // by FES node
	Boosts   map[string]int      // by FES node
	Failing  map[string]Failing  // by FES node
	Memory   Memory              // from the last plan

	RoundTrips map[string]time.Duration // by FES node; those below NearRoundTrip may be left out
}

// A Queue is a lane with its totals and its first job.
type Queue struct {
	job.Lane
	Jobs  int
	Bytes int64
	Head  Waiting
}

// Waiting is a job in a Queue.
type Waiting struct {
	ID    job.ID
	Size  int64
	Since time.Time
	At    job.Location // of its file, if it waits ForRecall and has a tape key
}

// Running is an attempt that a DM is working on.
type Running struct {
	job.Lane   // its Node is set if the job is attached
	ID         job.ID
	Node       string // where it runs
	Size, Done int64

	// Idle is how long it has waited for its FES node without progress. It is 0
	// during work that is slow by nature, such as an fsync.
	Idle time.Duration
}

// A Node is a DM.
type Node struct {
	Name string
	Load float64
}

// Use is the work that one user finished for one group in the hour from Start.
type Use struct {
	User, Group string
	Start       time.Time
	Bytes       int64
	Jobs        int // so that empty files count too
}

// A Pause stops the jobs that match all its fields from starting. An empty
// field matches every job.
type Pause struct {
	Kind  job.Kind `json:"kind,omitempty"`
	FES   string   `json:"fes,omitempty"`
	Group string   `json:"group,omitempty"`
}

// Covers reports whether the pause stops the jobs of a lane.
func (p Pause) Covers(l job.Lane) bool {
	return (p.Kind == "" || p.Kind == l.Kind) && (p.FES == "" || p.FES == l.FES) && (p.Group == "" || p.Group == l.Group)
}

// Recalled counts files that are being recalled, or are back and still wanted
// by a job. A file that only a pin keeps on disk does not count.
type Recalled struct {
	Files int
	Bytes int64
}

// Failing counts a FES node's failures since its last success.
type Failing struct {
	Count int
	Last  time.Time
}

// A Plan is what should happen next.
type Plan struct {
	Starts   []Start
	Recalls  []job.ID // in order of priority
	Refusals []Refusal

	// Yields are attempts that are stuck on a silent FES node while other jobs want their slots.
	// They should be abandoned and queued again, without counting against their retry limit. They
	// are named in every plan until they have ended.
	Yields []job.ID

	// Transfers is how many run once the plan is applied, in SlotsUsed slots. Small files may share a slot.
	Transfers, SlotsUsed int

	Short  int64  // how many more bytes of Room the waiting jobs need
	More   bool   // the plan was cut short; make another once it is applied
	Memory Memory // for the next Snapshot

	Visited int // how many lanes the plan has looked at singly, as a measure of its work
}

// A Start puts a job on a DM. The ledger's log stores it.
type Start struct {
	ID   job.ID `json:"id"`
	Node string `json:"node"`
}

// A Refusal names a job that can never run. The ledger's log stores it.
type Refusal struct {
	ID     job.ID `json:"id"`
	Reason string `json:"reason"`
}
