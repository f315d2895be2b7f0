package queue

import "time"

// NotOnTape is what the leader knows of the stored files that have no tape copy.
type NotOnTape struct {
	// The file that has waited longest. Both are zero if every file has a copy.
	Path  string    `json:"path,omitempty"`
	Since time.Time `json:"since,omitzero"`

	// Overdue says that this file has waited far longer than the HSM should need.
	Overdue bool `json:"overdue,omitempty"`

	// Bytes is the size of all such files at the last walk of the disk. It is nil until this leader has ended a walk.
	Bytes *int64 `json:"bytes,omitempty"`
}

// SetNotOnTape tells every DM's status what this leader has found. It does nothing on a follower.
func (q *Queue) SetNotOnTape(found NotOnTape) {
	if t := q.term.Load(); t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.notOnTape = &found
	}
}
