package ledger

import (
	"io/fs"
	"strings"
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
	ModTime UnixTime    `json:"mtime,omitzero"`

	// Err is what is wrong with a ProblemEntry, or why a file's job has failed. It names the path.
	Err *job.Error `json:"error,omitempty"`

	// What the steward knows about a file that it submits. None of this is kept in the table.
	Vacant      bool   `json:"vacant,omitempty"`       // as in job.Terms
	LooksCopied bool   `json:"looks_copied,omitempty"` // a restore's destination has the file's size and mtime
	TrashEntry  string `json:"trash_entry,omitempty"`  // the member's job.Request.Entry
	Removal     string `json:"removal,omitempty"`      // as in job.Terms

	// Job is the file's member, in an entry that was read from the table. It may have left the history.
	Job job.ID `json:"job,omitempty"`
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

// failureCodes returns up to two of the different codes among a tree job's failures.
func (v *View) failureCodes(tree job.ID) []job.Code {
	return column[job.Code](v, "SELECT DISTINCT code FROM tree_entry INDEXED BY tree_failure WHERE tree = ? AND code IS NOT NULL LIMIT 2", int64(tree))
}

// entriesAfter is TreeFailures for all of a tree job's entries.
func (v *View) entriesAfter(tree job.ID, after TreeEntry, n int) []TreeEntry {
	return v.entries("WHERE tree = ? AND (kind, path, job) > (?, ?, ?) ORDER BY kind, path, job LIMIT ?",
		int64(tree), int(after.Kind), after.Path, int64(after.Job), n)
}

// TreeDirectories returns up to n of a tree job's directories by falling path, so each comes after those
// below it. It begins behind after, or at the start if after is the zero value.
func (v *View) TreeDirectories(tree job.ID, after TreeEntry, n int) []TreeEntry {
	const order = " ORDER BY path DESC LIMIT ?"
	if after.Kind == 0 {
		return v.entries("WHERE tree = ? AND kind = ?"+order, int64(tree), int(DirectoryEntry), n)
	}
	return v.entries("WHERE tree = ? AND kind = ? AND path < ?"+order, int64(tree), int(DirectoryEntry), after.Path, n)
}

// LastEntry returns the newest of a tree job's entries with e's kind and path, or the zero value.
func (v *View) LastEntry(tree job.ID, e TreeEntry) TreeEntry {
	return first(v.entries("WHERE tree = ? AND kind = ? AND path = ? ORDER BY job DESC LIMIT 1", int64(tree), int(e.Kind), e.Path))
}

// TreeHasFile reports whether a tree job has listed a file at rel, a path below the tree's top directory.
func (v *View) TreeHasFile(tree job.ID, rel string) bool {
	return v.LastEntry(tree, TreeEntry{Kind: FileEntry, Path: rel}).Kind == FileEntry
}

// IsNewEntry reports whether a tree job has yet to handle e. That is so if no listing has found the
// name, or if the file has changed and its member is too far along to notice. IsNewEntry serves a job
// that lists again, after a failover or a retry. It does not prove that a file's copy is still in place.
func (v *View) IsNewEntry(tree job.ID, e TreeEntry) bool {
	old := v.LastEntry(tree, e)
	switch {
	case old.Kind == 0:
		return true
	case e.Kind != FileEntry, old.Err != nil, old.Size == e.Size && old.ModTime == e.ModTime && old.Mode == e.Mode:
		return false
	}
	member, known := v.Job(old.Job)
	return !known || member.Committed || member.State == job.Done
}

func (t *tx) insertEntry(tree job.ID, e TreeEntry) {
	var code, message any
	if e.Err != nil {
		code, message = string(e.Err.Code), e.Err.Message
	}
	t.exec("INSERT INTO tree_entry VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		int64(tree), int(e.Kind), e.Path, int64(e.Job), e.Size, int64(e.Mode), e.ModTime[0], e.ModTime[1], code, message)
}

const entryKey = " WHERE tree = +? AND kind = +? AND path = +? AND job = +?"

func (t *tx) deleteEntry(tree job.ID, e TreeEntry) {
	t.exec("DELETE FROM tree_entry"+entryKey, int64(tree), int(e.Kind), e.Path, int64(e.Job))
}

// setEntryError copies a member's error to its entry, or clears it there if the member has none.
func (t *tx) setEntryError(member *job.Job) {
	tree, known := t.Job(member.Parent)
	if !known {
		return
	}
	var code, message any
	if err := member.Error; err != nil {
		code, message = string(err.Code), err.Message
		if !strings.Contains(err.Message, member.Path) && (member.FES == "" || !strings.Contains(err.Message, member.FESPath)) {
			message = member.Path + ": " + err.Message
		}
	}
	t.exec("UPDATE tree_entry SET code = ?, message = ?"+entryKey,
		code, message, int64(tree.ID), int(FileEntry), tree.Below(member.Path), int64(member.ID))
}
