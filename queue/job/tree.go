package job

import (
	"cmp"
	"path"
	"strings"
)

// A Tree is the progress of a tree job, which is a job whose request is Recursive. A tree job moves
// no data. It lists a directory, submits an ordinary job (a "member") for each file below it, waits
// for the members, and finishes the directories.
type Tree struct {
	// The files that have been listed so far, those of them that are done, and those that have
	// failed or were cancelled. The bytes are the files' sizes as they were listed.
	Files       int   `json:"files" cbor:"1,keyasint,omitempty"`
	Bytes       int64 `json:"bytes" cbor:"2,keyasint,omitempty"`
	Done        int   `json:"done" cbor:"3,keyasint,omitempty"`
	DoneBytes   int64 `json:"done_bytes" cbor:"4,keyasint,omitempty"`
	Failed      int   `json:"failed" cbor:"5,keyasint,omitempty"`
	FailedBytes int64 `json:"failed_bytes" cbor:"6,keyasint,omitempty"`

	// Of the files that are done: SourcesKept have a source that --delete-source could not delete, and
	// Unverified had no checksum to compare with.
	SourcesKept int `json:"sources_kept,omitempty" cbor:"8,keyasint,omitempty"`
	Unverified  int `json:"unverified,omitempty" cbor:"9,keyasint,omitempty"`

	// Directories counts the directories to finish, the top one included.
	Directories int `json:"directories,omitempty" cbor:"10,keyasint,omitempty"`

	// Problems counts the failures that belong to no member, such as a link, a refused name or an
	// unreadable directory.
	Problems int `json:"problems,omitempty" cbor:"11,keyasint,omitempty"`

	// Listed says that the listing has ended.
	Listed bool `json:"listed,omitempty" cbor:"12,keyasint,omitempty"`

	// Pass rises each time that the job begins to wait ForListing or ForDirectories. The queue
	// ignores the steward's reports about an earlier pass.
	Pass int `json:"pass,omitempty" cbor:"13,keyasint,omitempty"`
}

// Pending returns the number of listed files whose jobs have not ended.
func (t Tree) Pending() int { return t.Files - t.Done - t.Failed }

// Add adds each of u's counts, times sign, to t.
func (t *Tree) Add(u Tree, sign int) {
	t.Files += sign * u.Files
	t.Bytes += int64(sign) * u.Bytes
	t.Done += sign * u.Done
	t.DoneBytes += int64(sign) * u.DoneBytes
	t.Failed += sign * u.Failed
	t.FailedBytes += int64(sign) * u.FailedBytes
	t.SourcesKept += sign * u.SourcesKept
	t.Unverified += sign * u.Unverified
	t.Directories += sign * u.Directories
	t.Problems += sign * u.Problems
}

// Listing reports whether j is a tree job whose listing is under way, or waits for room.
func (j *Job) Listing() bool { return j.Wait == ForListing || j.Wait == ForRoom }

// InPass reports whether j is a tree job that still waits for the steward's work of that pass.
func (j *Job) InPass(pass int) bool {
	return j.Tree.Pass == pass && (j.Listing() || j.Wait == ForDirectories)
}

// MayRestoreWithoutRecall reports whether the restore r can be done while its file stays on tape,
// provided that the destination is a copy of the file already.
func (r *Request) MayRestoreWithoutRecall() bool {
	return r.Preserve && !r.Replace && !r.Keep && r.Pin == 0
}

// Below returns the part of the path p that is below r.Path, without a leading slash. It is "" for r.Path itself.
func (r *Request) Below(p string) string {
	return strings.TrimPrefix(strings.TrimPrefix(p, r.Path), "/")
}

// A Subgroup is a directory inside a tree whose files are accounted to Group.
type Subgroup struct {
	Path  string `json:"path" cbor:"1,keyasint,omitempty"`
	Group string `json:"group" cbor:"2,keyasint,omitempty"`
}

// Member returns the request for one file of the tree that r names. rel is the file's path below
// the top directory. The member does not inherit After, Hold or Lease, which act on the tree job.
func (r *Request) Member(rel string) Request {
	m := *r
	m.Recursive, m.Subgroups, m.After, m.Hold, m.Lease, m.Vacant = false, nil, nil, false, 0, false
	m.Path = path.Join(r.Path, rel)
	if r.Kind.Remote() {
		m.FESPath = path.Join(r.FESPath, rel)
	}
	m.Group = cmp.Or(InnermostGroup(r.Subgroups, m.Path), r.Group)
	return m
}

// InnermostGroup returns the group of the longest path in dirs that holds p, or "" if none does.
func InnermostGroup(dirs []Subgroup, p string) string {
	var innermost Subgroup
	for _, dir := range dirs {
		if len(dir.Path) > len(innermost.Path) && Within(p, dir.Path) {
			innermost = dir
		}
	}
	return innermost.Group
}
