package client

import (
	"time"

	"gridms/checksum"
	"gridms/queue/job"
)

// A Job is a job as --json prints it. Scripts depend on the names of its
// fields, and those that do not apply are left out.
type Job struct {
	ID    job.ID    `json:"id"`
	Kind  job.Kind  `json:"kind"`
	State job.State `json:"state"`
	User  string    `json:"user"`
	Group string    `json:"group,omitempty"`
	Class string    `json:"class,omitempty"`
	Name  string    `json:"name,omitempty"`

	FES     string `json:"fes,omitempty"`
	FESPath string `json:"fes_path,omitempty"`
	Path    string `json:"path"`

	// Size and Adler32 are those of the file once it has been read, and until
	// then what the request said.
	Size      *int64            `json:"size,omitempty"`
	BytesDone *int64            `json:"bytes_done,omitempty"`
	Adler32   *checksum.Adler32 `json:"adler32,omitempty"`
	MD5       *checksum.MD5     `json:"md5,omitempty"` // as the request gave it

	// Unverified says that the file was read with no checksum to compare it with.
	// Damaged says that it matched the request's checksum, and not its own record.
	Unverified bool `json:"unverified,omitempty"`
	Damaged    bool `json:"damaged,omitempty"`

	After    []job.ID   `json:"after,omitempty"`
	Boost    int        `json:"boost,omitempty"`
	Node     string     `json:"node,omitempty"`
	Attempts int        `json:"attempts"`
	Reason   string     `json:"reason,omitempty"` // why it waits, or a remark on its outcome
	Error    *job.Error `json:"error,omitempty"`

	SubmittedAt time.Time   `json:"submitted_at"`
	StartedAt   time.Time   `json:"started_at,omitzero"`
	FinishedAt  time.Time   `json:"finished_at,omitzero"`
	History     []job.Event `json:"history,omitempty"` // only from "status ID"
}

// A Refusal is the line that --json prints when a command fails for a reason
// other than the outcome of a job.
type Refusal struct {
	Error *job.Error `json:"error"`
}
