package job

import "math/bits"

// A Lane is a set of jobs that the scheduler cannot tell apart but by age. It
// is first in, first out, and the queue keeps its counts by lane, so that
// neither a decision nor a status screen costs more with more jobs.
type Lane struct {
	State State  `json:"state"`
	Wait  Wait   `json:"wait,omitempty"`
	Kind  Kind   `json:"kind"`
	User  string `json:"user"`
	Group string `json:"group,omitempty"`
	Class string `json:"class,omitempty"`
	FES   string `json:"fes,omitempty"`

	// The rest is set only for jobs that wait ForRecall or ForSlot.
	Node    string `json:"node,omitempty"` // the only DM that can run them
	Boost   int    `json:"boost,omitempty"`
	Bucket  int    `json:"bucket,omitempty"`
	Present bool   `json:"present,omitempty"` // stores that need no space
}

// Lane returns the lane that j is in.
func (j *Job) Lane() Lane {
	l := Lane{State: j.State, Wait: j.Wait, Kind: j.Kind, User: j.User, Group: j.Group, Class: j.Class, FES: j.FES}
	if j.Wait == ForRecall || j.Wait == ForSlot {
		l.Node, l.Boost, l.Bucket, l.Present = j.Client.Node, j.Boost, Bucket(j.Bytes()), j.Present
	}
	return l
}

// Bucket sorts sizes by powers of four: bucket b holds sizes below 4^b.
func Bucket(size int64) int { return (bits.Len64(uint64(size)) + 1) / 2 }
