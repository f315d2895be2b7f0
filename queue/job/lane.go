package job

import "math/bits"

// A Lane is a set of jobs that are the same to the scheduler except for their age. A lane is
// first in, first out. The queue keeps its counts by lane, so the cost of scheduling and of
// status does not grow with the number of jobs.
type Lane struct {
	State State  `json:"state" cbor:"1,keyasint,omitempty"`
	Wait  Wait   `json:"wait,omitempty" cbor:"2,keyasint,omitempty"`
	Kind  Kind   `json:"kind" cbor:"3,keyasint,omitempty"`
	User  string `json:"user" cbor:"4,keyasint,omitempty"`
	Group string `json:"group,omitempty" cbor:"5,keyasint,omitempty"`
	Class string `json:"class,omitempty" cbor:"6,keyasint,omitempty"`
	FES   string `json:"fes,omitempty" cbor:"7,keyasint,omitempty"`

	// The fields below are set only for jobs that wait ForRecall or ForSlot.
	Node    string `json:"node,omitempty" cbor:"8,keyasint,omitempty"` // the only DM that can run them
	Boost   int    `json:"boost,omitempty" cbor:"9,keyasint,omitempty"`
	Bucket  int    `json:"bucket,omitempty" cbor:"10,keyasint,omitempty"`
	Present bool   `json:"present,omitempty" cbor:"11,keyasint,omitempty"` // stores that need no space
	Spare   bool   `json:"spare,omitempty" cbor:"12,keyasint,omitempty"`   // verifies that wait for space for a spare copy
}

// Lane returns the lane that j is in.
func (j *Job) Lane() Lane {
	l := Lane{State: j.State, Wait: j.Wait, Kind: j.Kind, User: j.User, Group: j.Group, Class: j.Class, FES: j.FES}
	if j.Wait == ForRecall || j.Wait == ForSlot {
		l.Node, l.Boost, l.Bucket, l.Present = j.Client.Node, j.Boost, Bucket(j.Bytes()), j.Present
		l.Spare = j.Wait == ForSlot && j.NeedsSpare() && !j.Scrub // a scrub job starts without the space
	}
	return l
}

// Bucket sorts sizes by powers of four: bucket b holds sizes below 4^b.
func Bucket(size int64) int { return (bits.Len64(uint64(size)) + 1) / 2 }
