package client

import (
	"gridms/checksum"
	"gridms/queue/job"
)

// MaxLocate is the most paths that one "locate" takes.
const MaxLocate = 1000

// A Location is a file as "locate --json" prints it. With an Error, it has
// only Asked.
type Location struct {
	Asked   string            `json:"asked"` // the path as the caller spelt it
	Path    string            `json:"path,omitempty"`
	Size    *int64            `json:"size,omitempty"`
	State   string            `json:"state,omitempty"`   // DMF's word for it
	Adler32 *checksum.Adler32 `json:"adler32,omitempty"` // as recorded
	MD5     *checksum.MD5     `json:"md5,omitempty"`     // likewise
	Damaged bool              `json:"damaged,omitempty"` // it is known not to match its record
	Damage  string            `json:"damage,omitempty"`  // and how
	Error   *job.Error        `json:"error,omitempty"`
}
