// Package job defines a job: what was asked, the states it passes through, and
// the errors that end it. The queue stores these types as JSON and as CBOR, so a
// field's JSON name and CBOR number are never changed or used again.
// docs/dev/formats.md says how to add a field.
package job

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"gridms/checksum"
)

// An ID names a job. IDs rise in the order of submission and are never reused.
type ID int64

func (id ID) String() string { return strconv.FormatInt(int64(id), 10) }

// An Attempt is one start of a job. Numbers begin at 1.
type Attempt struct {
	Job ID  `json:"job" cbor:"1,keyasint,omitempty"`
	N   int `json:"n" cbor:"2,keyasint,omitempty"`
}

// TempName is the hidden file that the attempt writes beside its destination. Any DM can
// compute the name, and remove the file so that the attempt cannot publish ("fencing").
func (a Attempt) TempName() string {
	return HiddenPrefix + "-" + a.Job.String() + "-" + strconv.Itoa(a.N) + ".tmp"
}

// ParseTempName returns the attempt whose TempName is name, and reports whether there is one.
func ParseTempName(name string) (a Attempt, ok bool) {
	if !strings.HasPrefix(name, HiddenPrefix) {
		return a, false
	}
	_, err := fmt.Sscanf(name, HiddenPrefix+"-%d-%d.tmp", &a.Job, &a.N)
	return a, err == nil && a.TempName() == name
}

// A Kind says what a job does.
type Kind string

// The kinds of job.
const (
	Store    Kind = "store"
	Restore  Kind = "restore"
	Stage    Kind = "stage"
	Verify   Kind = "verify"
	Remove   Kind = "remove"
	Undelete Kind = "undelete"
	Move     Kind = "move"
)

// Kinds lists every kind.
func Kinds() []Kind { return []Kind{Store, Restore, Stage, Verify, Remove, Undelete, Move} }

// Reads reports whether jobs of this kind need the archived file on disk.
func (k Kind) Reads() bool { return k == Restore || k == Stage || k == Verify }

// Remote reports whether jobs of this kind have a second path, on a FES node.
func (k Kind) Remote() bool { return k == Store || k == Restore }

// Transfers reports whether jobs of this kind move data, and so take a slot.
func (k Kind) Transfers() bool { return k == Store || k == Restore || k == Verify }

// A Request is what a caller asks for. Paths are absolute, clean and already
// checked against the caller's rights.
type Request struct {
	Kind    Kind   `json:"kind" cbor:"1,keyasint,omitempty"`
	User    string `json:"user" cbor:"2,keyasint,omitempty"`
	Path    string `json:"path" cbor:"3,keyasint,omitempty"` // on the shared disk
	FES     string `json:"fes,omitempty" cbor:"4,keyasint,omitempty"`
	FESPath string `json:"fes_path,omitempty" cbor:"5,keyasint,omitempty"`

	// The size and checksums that the caller expects; nil if not given.
	WantSize *int64            `json:"want_size,omitempty" cbor:"6,keyasint,omitempty"`
	WantSum  *checksum.Adler32 `json:"want_sum,omitempty" cbor:"7,keyasint,omitempty"`
	WantMD5  *checksum.MD5     `json:"want_md5,omitempty" cbor:"8,keyasint,omitempty"`

	UntilTape    bool          `json:"until_tape,omitempty" cbor:"9,keyasint,omitempty"`
	DeleteSource bool          `json:"delete_source,omitempty" cbor:"10,keyasint,omitempty"`
	Replace      bool          `json:"replace,omitempty" cbor:"11,keyasint,omitempty"`
	Keep         bool          `json:"keep,omitempty" cbor:"12,keyasint,omitempty"`
	Accept       bool          `json:"accept,omitempty" cbor:"13,keyasint,omitempty"` // for a verify: record the file's current content as correct
	Pin          time.Duration `json:"pin,omitempty" cbor:"14,keyasint,omitempty"`
	Entry        string        `json:"entry,omitempty" cbor:"15,keyasint,omitempty"` // the trash entry to undelete; empty for the newest
	After        []ID          `json:"after,omitempty" cbor:"16,keyasint,omitempty"`
	To           string        `json:"to,omitempty" cbor:"17,keyasint,omitempty"` // where a move takes Path

	// Attached says that an scp, SFTP or GridFTP client carries the data itself. The job ends
	// when that client's connection does.
	Attached bool `json:"attached,omitempty" cbor:"18,keyasint,omitempty"`

	Terms `cbor:"19,keyasint,omitzero"`

	// Recursive makes a tree job: Path and FESPath are directories, and each file below gets a job. See Tree.
	Recursive bool `json:"recursive,omitempty" cbor:"20,keyasint,omitempty"`

	// Preserve gives the copy that a store or restore makes the mode and mtime of the original.
	Preserve bool `json:"preserve,omitempty" cbor:"21,keyasint,omitempty"`

	// Since makes a recursive undelete cover every removal from that time on.
	Since time.Time `json:"since,omitzero" cbor:"22,keyasint,omitzero"`

	// FromTape makes a verify check the tape copy: it releases the disk copy, and reads what the HSM recalls.
	FromTape bool `json:"from_tape,omitempty" cbor:"26,keyasint,omitempty"`

	// Scrub marks a verify that the scrub has queued. Unless FromTape is set too, it recalls nothing.
	Scrub bool `json:"scrub,omitempty" cbor:"27,keyasint,omitempty"`
}

// ScrubUser is the user and the group of the scrub's jobs.
const ScrubUser = "gridms-scrub"

// HasChecksum reports whether the caller gave a checksum of the file.
func (r *Request) HasChecksum() bool { return r.WantSum != nil || r.WantMD5 != nil }

// Terms are the parts of a request that cannot change its outcome. Requests
// that differ only in these may share a job.
type Terms struct {
	Group string        `json:"group,omitempty" cbor:"1,keyasint,omitempty"`
	Class string        `json:"class,omitempty" cbor:"2,keyasint,omitempty"`
	Name  string        `json:"name,omitempty" cbor:"3,keyasint,omitempty"`
	Hold  bool          `json:"hold,omitempty" cbor:"4,keyasint,omitempty"`
	Lease time.Duration `json:"lease,omitempty" cbor:"5,keyasint,omitempty"`

	// Vacant says that the submitter saw no file at Path. A store whose size is given can then
	// start without waiting for the steward's probe.
	Vacant bool `json:"vacant,omitempty" cbor:"6,keyasint,omitempty"`

	Client Client `json:"client,omitzero" cbor:"7,keyasint,omitzero"`

	// Subgroups lists the directories below a tree job's Path whose files are not accounted to Group.
	Subgroups []Subgroup `json:"subgroups,omitempty" cbor:"8,keyasint,omitempty"`

	// Removal is the id of the "rm -r" or "remove -r" that this remove is part of. The file's label in the
	// trash keeps the id, so that "undelete -r" brings back exactly the files of one removal.
	Removal string `json:"removal,omitempty" cbor:"14,keyasint,omitempty"`

	// Origin is that of the request that made the job; a request that joins it changes nothing. It
	// is nil for a local account. The requests of one caller share it, so it must not be changed.
	Origin *Origin `json:"origin,omitempty" cbor:"15,keyasint,omitzero"`
}

// A Client is the connection that an attached job belongs to.
type Client struct {
	Node    string `json:"node" cbor:"1,keyasint,omitempty"`    // the DM that it is connected to
	Session string `json:"session" cbor:"2,keyasint,omitempty"` // the jobs of one session share a slot
	Handle  string `json:"handle" cbor:"3,keyasint,omitempty"`  // identifies the call that waits for this job
}

// A Source is a file on a FES node as it was when it was copied.
type Source struct {
	FES     string    `json:"fes" cbor:"1,keyasint,omitempty"`
	Path    string    `json:"path" cbor:"2,keyasint,omitempty"`
	ModTime time.Time `json:"mtime" cbor:"3,keyasint,omitzero"`

	// CRC32C is a second checksum of the content, since Adler-32 collides easily.
	CRC32C uint32 `json:"crc32c,omitempty" cbor:"4,keyasint,omitempty"`

	// Fresh says that the file was copied very soon after ModTime. ModTime has whole seconds
	// only, so the file could change again and keep the same ModTime. It is always set for a restore.
	Fresh bool `json:"fresh,omitempty" cbor:"5,keyasint,omitempty"`
}

// A Result describes the file that a job delivered or checked.
type Result struct {
	Size    int64            `json:"size" cbor:"1,keyasint,omitempty"`
	Sum     checksum.Adler32 `json:"sum" cbor:"2,keyasint,omitempty"`
	ModTime time.Time        `json:"mtime" cbor:"3,keyasint,omitzero"`           // of the archived file
	Remote  Source           `json:"remote,omitzero" cbor:"4,keyasint,omitzero"` // the copy on the FES node

	// Unverified says that a file was read with no checksum to compare it with. Damaged says that
	// the file matched the request's checksum, but not the checksum recorded when it was archived.
	Unverified bool `json:"unverified,omitempty" cbor:"5,keyasint,omitempty"`
	Damaged    bool `json:"damaged,omitempty" cbor:"6,keyasint,omitempty"`
}

// Caveat returns a warning for a result that is unverified or marked as damaged, and otherwise "".
func (r *Result) Caveat() string {
	switch {
	case r.Unverified:
		return "unverified: there was no checksum to compare it with"
	case r.Damaged:
		return "it matches the checksum given, but not its record, and stays marked as damaged"
	}
	return ""
}

// A Checkpoint records how much of an attempt's temporary file has been fsynced.
type Checkpoint struct {
	// Attempt wrote the temporary file. It is set to 0 when the attempt wins the right to publish,
	// because the temporary name may then be a hard link to the archived file, and must not be resumed.
	Attempt int `json:"attempt" cbor:"1,keyasint,omitempty"`

	// Shared says that the attempt was not seen to stop, and may yet write.
	Shared bool `json:"shared,omitempty" cbor:"2,keyasint,omitempty"`

	// The length and checksums of the part that has been copied.
	Offset int64            `json:"offset" cbor:"3,keyasint,omitempty"`
	Sum    checksum.Adler32 `json:"sum" cbor:"4,keyasint,omitempty"`
	CRC32C uint32           `json:"crc32c" cbor:"5,keyasint,omitempty"`

	// The source file. Fresh is as in Source.
	Size    int64     `json:"size" cbor:"6,keyasint,omitempty"`
	ModTime time.Time `json:"mtime" cbor:"7,keyasint,omitzero"`
	Fresh   bool      `json:"fresh,omitempty" cbor:"8,keyasint,omitempty"`
}

// An Event is one line of a job's history.
type Event struct {
	At   time.Time `json:"at" cbor:"1,keyasint,omitzero"`
	What string    `json:"what" cbor:"2,keyasint,omitempty"`
}

// A Job is an accepted request and what has become of it.
type Job struct {
	ID      ID `json:"id" cbor:"1,keyasint,omitempty"`
	Request `cbor:"2,keyasint,omitzero"`

	State State `json:"state" cbor:"3,keyasint,omitempty"`
	Wait  Wait  `json:"wait,omitempty" cbor:"4,keyasint,omitempty"`
	Boost int   `json:"boost,omitempty" cbor:"5,keyasint,omitempty"`

	// Awaits lists the jobs of After that are not yet done. Once it is empty, the job queues for
	// the lock on each of its paths. Turn is its position in those queues, or 0.
	Awaits []ID  `json:"awaits,omitempty" cbor:"6,keyasint,omitempty"`
	Turn   int64 `json:"turn,omitempty" cbor:"7,keyasint,omitempty"`

	// Size is in bytes, and nil until it is known. Present says that a store found a file already
	// at Path, so that it will only compare the two files and needs no space.
	Size    *int64 `json:"size,omitempty" cbor:"8,keyasint,omitempty"`
	Present bool   `json:"present,omitempty" cbor:"9,keyasint,omitempty"`

	// Attempts counts starts. Setbacks counts the errors after which the job was tried again, and Failures
	// the errors that count against its limit of retries. Node ran the last attempt. While Active, that
	// attempt holds its slot, its space and its path locks, even if the job was cancelled meanwhile.
	Attempts int    `json:"attempts,omitempty" cbor:"10,keyasint,omitempty"`
	Failures int    `json:"failures,omitempty" cbor:"11,keyasint,omitempty"`
	Setbacks int    `json:"setbacks,omitempty" cbor:"12,keyasint,omitempty"`
	Node     string `json:"node,omitempty" cbor:"13,keyasint,omitempty"`
	Active   bool   `json:"active,omitempty" cbor:"14,keyasint,omitempty"`

	// Committed says that an attempt has won the right to publish. From then on
	// the job cannot be cancelled or held.
	Committed bool `json:"committed,omitempty" cbor:"15,keyasint,omitempty"`

	// TempFiles lists the attempts that may have left a temporary file.
	TempFiles  []int       `json:"litter,omitempty" cbor:"16,keyasint,omitempty"`
	Checkpoint *Checkpoint `json:"checkpoint,omitempty" cbor:"17,keyasint,omitempty"`

	// Polled says that a caller polls for the outcome. Told says that a poll has received it.
	Polled bool `json:"polled,omitempty" cbor:"18,keyasint,omitempty"`
	Told   bool `json:"told,omitempty" cbor:"19,keyasint,omitempty"`

	Result  *Result `json:"result,omitempty" cbor:"20,keyasint,omitempty"`
	Error   *Error  `json:"error,omitempty" cbor:"21,keyasint,omitempty"` // why it failed or was cancelled
	Note    string  `json:"note,omitempty" cbor:"22,keyasint,omitempty"`  // the last setback, or a remark on the outcome
	History []Event `json:"history,omitempty" cbor:"23,keyasint,omitempty"`

	// Recalled is how long the HSM took to recall the file, if the job waited for that.
	Recalled time.Duration `json:"recalled,omitempty" cbor:"24,keyasint,omitempty"`

	Submitted time.Time `json:"submitted" cbor:"25,keyasint,omitzero"`
	Started   time.Time `json:"started,omitzero" cbor:"26,keyasint,omitzero"`
	Finished  time.Time `json:"finished,omitzero" cbor:"27,keyasint,omitzero"`
	Due       time.Time `json:"due,omitzero" cbor:"28,keyasint,omitzero"`     // when its backoff ends, or its wait for tape began
	Expires   time.Time `json:"expires,omitzero" cbor:"29,keyasint,omitzero"` // when its lease ends

	// Requeued is when the job was last retried or resumed, if it ever was.
	Requeued time.Time `json:"requeued,omitzero" cbor:"45,keyasint,omitzero"`

	// Tape is where the last probe found the file, if it was offline.
	Tape TapeKey `json:"tape,omitzero" cbor:"30,keyasint,omitzero"`

	// WasOffline says that a probe for a verify with FromTape has found all of the file on tape only.
	WasOffline bool `json:"was_offline,omitempty" cbor:"37,keyasint,omitempty"`

	// NoRoomForSpare says that the disk had no space for a spare copy when the latest attempt of this scrub
	// job started. That attempt checks only the disk copy.
	NoRoomForSpare bool `json:"no_room_for_spare,omitempty" cbor:"38,keyasint,omitempty"`

	// Tree is the progress of a tree job.
	Tree Tree `json:"tree,omitzero" cbor:"31,keyasint,omitzero"`

	// Parent is the tree job that this job is a member of, or 0. ListedSize is the file's size in
	// bytes when Parent listed it, which is what Parent's progress counts.
	Parent     ID    `json:"parent,omitempty" cbor:"32,keyasint,omitempty"`
	ListedSize int64 `json:"listed_size,omitempty" cbor:"33,keyasint,omitempty"`
}

// Attempt returns the job's latest attempt.
func (j *Job) Attempt() Attempt { return Attempt{j.ID, j.Attempts} }

// QueuedAt returns when the job was last submitted, retried or resumed.
func (j *Job) QueuedAt() time.Time {
	if j.Requeued.IsZero() {
		return j.Submitted
	}
	return j.Requeued
}

// Bytes returns the job's size, or 0 while that is unknown.
func (j *Job) Bytes() int64 {
	if j.Size == nil {
		return 0
	}
	return *j.Size
}

// Space returns the bytes of the shared disk that an attempt has yet to fill.
func (j *Job) Space() int64 {
	switch {
	case j.Kind == Store && !j.Present:
		return max(0, j.Bytes()-j.Saved())
	case j.NeedsSpare() && !j.NoRoomForSpare:
		return j.Bytes()
	}
	return 0
}

// NeedsSpare reports whether j is a verify with FromTape that has yet to write a spare copy of its file.
func (j *Job) NeedsSpare() bool { return j.FromTape && !j.WasOffline && !j.Committed }

// Saved returns how many bytes an attempt need not copy again.
func (j *Job) Saved() int64 {
	if j.Checkpoint == nil {
		return 0
	}
	return j.Checkpoint.Offset
}

// Settled reports whether there is nothing left to wait for: the job is finished, and no
// deletion of its source is pending. A verify with FromTape also waits for its sweep, which may
// have to put the file's disk copy back.
func (j *Job) Settled() bool {
	return j.State.Finished() && j.Wait != ForDeletion && (!j.FromTape || j.Wait != ForSweep)
}
