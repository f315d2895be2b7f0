package ledger

import (
	"io/fs"
	"time"

	"gridms/queue/job"
)

// The table tree_entry holds what each tree job has listed. The rows stay for as long as the tree
// job does, even if its members leave the history. So a second listing adds nothing twice, and
// every failure can be named.
const treeSchema = `CREATE TABLE IF NOT EXISTS tree_entry (
	tree    INTEGER,
	kind    INTEGER,          -- see EntryKind
	path    TEXT,             -- below the tree's top directory
	job     INTEGER,          -- the member; 0 if there is none
	size    INTEGER NOT NULL,
	mode    INTEGER NOT NULL,
	seconds INTEGER NOT NULL, -- the mtime
	nanos   INTEGER NOT NULL,
	code    TEXT,             -- of a problem, or while the member is failed or cancelled
	message TEXT,
	PRIMARY KEY (tree, kind, path, job)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS tree_failure ON tree_entry (tree, kind, path, job, code) WHERE code IS NOT NULL`

// An EntryKind says what a TreeEntry is.
type EntryKind int

// The kinds of TreeEntry.
const (
	ProblemEntry   EntryKind = 1 // a name that cannot be handled; it fails the tree job
	FileEntry      EntryKind = 2
	DirectoryEntry EntryKind = 3
)

// A TreeEntry is one name in a tree.
type TreeEntry struct {
	Kind    EntryKind   `json:"kind"`
	Path    string      `json:"path"` // below the top directory, whose own Path is ""
	Size    int64       `json:"size,omitempty"`
	Mode    fs.FileMode `json:"mode,omitempty"`
	ModTime UnixTime    `json:"mtime"`

	// Err is what is wrong with a ProblemEntry, or why a file's job has failed. It names the path.
	Err *job.Error `json:"error,omitempty"`

	// What the steward knows about a file that it submits. None of this is kept in the table.
	Vacant     bool   `json:"vacant,omitempty"`      // as in job.Terms
	InPlace    bool   `json:"in_place,omitempty"`    // an earlier request has done the file's work
	TrashEntry string `json:"trash_entry,omitempty"` // the member's job.Request.Entry

	// Job is the file's member, in an entry that was read from the table. It may have left the history.
	Job job.ID `json:"-"`
}

// A UnixTime is seconds and nanoseconds since 1970. Unlike RFC 3339, it can hold any mtime.
type UnixTime [2]int64

// UnixTimeOf converts t.
func UnixTimeOf(t time.Time) UnixTime { return UnixTime{t.Unix(), int64(t.Nanosecond())} }

// Time converts u back.
func (u UnixTime) Time() time.Time { return time.Unix(u[0], u[1]).UTC() }

// entries returns the rows of tree_entry that the rest of a query selects.
func (v *View) entries(rest string, args ...any) []TreeEntry {
	type columns struct {
		TreeEntry
		mode    int64
		failure job.Error
	}
	rows := scan(v, func(c *columns) []any {
		return []any{&c.Kind, &c.Path, &c.Job, &c.Size, &c.mode, &c.ModTime[0], &c.ModTime[1], &c.failure.Code, &c.failure.Message}
	}, "SELECT kind, path, job, size, mode, seconds, nanos, coalesce(code, ''), coalesce(message, '') FROM tree_entry "+rest, args...)
	all := make([]TreeEntry, len(rows))
	for i, c := range rows {
		all[i] = c.TreeEntry
		all[i].Mode = fs.FileMode(c.mode)
		if c.failure.Code != "" {
			all[i].Err = &c.failure
		}
	}
	return all
}

// TreeFailures returns up to n of a tree job's failures: first its problems, then its failed and
// cancelled files, each by path. It begins behind after, or at the start if after is the zero value.
func (v *View) TreeFailures(tree job.ID, after TreeEntry, n int) []TreeEntry {
	return v.entries("INDEXED BY tree_failure WHERE tree = ? AND code IS NOT NULL AND (kind, path, job) > (?, ?, ?) ORDER BY kind, path, job LIMIT ?",
		int64(tree), int(after.Kind), after.Path, int64(after.Job), n)
}
