package client

import (
	"time"

	"gridms/checksum"
	"gridms/queue/job"
)

// MaxLocate is the most paths that one "locate" takes on its command line.
const MaxLocate = 1000

// A Location is a file as "locate --json" prints it. If Error is set, the only other field set is Asked.
type Location struct {
	Asked   string            `json:"asked"` // the path as the caller spelt it
	Path    string            `json:"path,omitempty"`
	Size    *int64            `json:"size,omitempty"`
	State   string            `json:"state,omitempty"`   // the HSM state in DMF's words, such as DUL or OFL
	Adler32 *checksum.Adler32 `json:"adler32,omitempty"` // the recorded checksum, if any
	MD5     *checksum.MD5     `json:"md5,omitempty"`     // the recorded checksum, if any
	Damaged bool              `json:"damaged,omitempty"` // the file is known not to match its recorded checksum
	Damage  string            `json:"damage,omitempty"`  // describes the damage
	Error   *job.Error        `json:"error,omitempty"`

	// OnTape says whether the file has a whole tape copy that is not known to be bad. It is false if the
	// file's volume is unknown while some volume is bad. It is nil if the HSM gave no answer; State is then INV.
	OnTape    *bool     `json:"on_tape,omitempty"`
	Volume    string    `json:"volume,omitempty"`    // the tape that holds the copy, if known
	CheckedAt time.Time `json:"checked_at,omitzero"` // when the file was last read whole and matched its record

	// Changed says that the file's mtime is not the recorded one, so Adler32 and MD5 may describe older content.
	Changed bool `json:"changed,omitempty"`
}

// A LocationSummary is what "locate --summary --json" prints.
type LocationSummary struct {
	Files        int   `json:"files"`
	Bytes        int64 `json:"bytes"`
	OnTapeFiles  int   `json:"on_tape_files"`
	OnTapeBytes  int64 `json:"on_tape_bytes"`
	DamagedFiles int   `json:"damaged_files"`
	UnknownFiles int   `json:"unknown_files,omitempty"` // those about which the HSM gave no answer
}

// Add counts l, whose Error must be nil.
func (s *LocationSummary) Add(l *Location) {
	s.Files++
	s.Bytes += *l.Size
	if l.OnTape == nil {
		s.UnknownFiles++
	} else if *l.OnTape {
		s.OnTapeFiles++
		s.OnTapeBytes += *l.Size
	}
	if l.Damaged {
		s.DamagedFiles++
	}
}
