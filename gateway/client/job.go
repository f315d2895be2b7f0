package client

import (
	"time"

	"gridms/checksum"
	"gridms/queue/job"
)

// A Job is a job as --json prints it. Scripts depend on the JSON field names. Fields that do not
// apply to a job are left out.
type Job struct {
	ID    job.ID    `json:"id"`
	Kind  job.Kind  `json:"kind"`
	State job.State `json:"state"`
	User  string    `json:"user"`
	Group string    `json:"group,omitempty"`
	Class string    `json:"class,omitempty"`
	Name  string    `json:"name,omitempty"`

	// Key is the fingerprint of the SSH key that first asked for the job, and From is that caller's address.
	Key  string `json:"key,omitempty"`
	From string `json:"from_address,omitempty"` // in a list, "from" names the source

	FES     string `json:"fes,omitempty"`
	FESPath string `json:"fes_path,omitempty"`
	Path    string `json:"path"`

	// Size and Adler32 are the request's expected values until the file has been read, and then the
	// measured ones.
	Size      *int64            `json:"size,omitempty"`
	BytesDone *int64            `json:"bytes_done,omitempty"`
	Adler32   *checksum.Adler32 `json:"adler32,omitempty"`
	MD5       *checksum.MD5     `json:"md5,omitempty"` // as the request gave it

	// Unverified means that the file was read with no checksum to compare it with. Damaged means that the
	// file does not match its recorded checksum, even if it matched the one in the request.
	Unverified bool `json:"unverified,omitempty"`
	Damaged    bool `json:"damaged,omitempty"`

	// Recursive marks a tree job, which is what -r makes, and Tree is then its progress. The job of each
	// file in the tree has the tree job's id in TreeID.
	Recursive bool   `json:"recursive,omitempty"`
	Tree      *Tree  `json:"tree,omitempty"`
	TreeID    job.ID `json:"tree_id,omitempty"`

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

// A Tree is the progress of a tree job. Until Listed is true, Files and Bytes may still rise.
type Tree struct {
	Listed      bool  `json:"listed"`
	Files       int   `json:"files"`
	Bytes       int64 `json:"bytes"`
	DoneFiles   int   `json:"done_files"`
	DoneBytes   int64 `json:"done_bytes"`   // includes what running jobs have moved
	FailedFiles int   `json:"failed_files"` // includes cancelled files
	FailedBytes int64 `json:"failed_bytes"`

	// Of DoneFiles: those that had no checksum to compare with, and those whose source --delete-source did not delete.
	UnverifiedFiles int `json:"unverified_files,omitempty"`
	SourcesKept     int `json:"sources_kept,omitempty"`

	// Problems counts the failures that belong to no file's job, such as links and unreadable directories.
	Problems int `json:"problems,omitempty"`
}

// A TreeFailure is the line that --json prints for a file or directory for which a tree job failed.
type TreeFailure struct {
	ID      job.ID     `json:"id,omitempty"` // of the file's job, if it had one
	TreeID  job.ID     `json:"tree_id"`
	FES     string     `json:"fes,omitempty"`
	FESPath string     `json:"fes_path,omitempty"`
	Path    string     `json:"path"`
	Error   *job.Error `json:"error"`
}

// A Refusal is the line that --json prints when a command fails for a reason
// other than the outcome of a job.
type Refusal struct {
	Error *job.Error `json:"error"`
}
