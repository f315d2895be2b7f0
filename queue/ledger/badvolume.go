package ledger

import (
	"time"

	"gridms/queue/job"
)

const badVolumeSchema = "CREATE TABLE IF NOT EXISTS bad_volume (name TEXT PRIMARY KEY, doc BLOB NOT NULL) WITHOUT ROWID"

// The table doubtful_volume holds the volumes that are no longer listed as bad, although no recall from
// them has succeeded: all the files that failed were repaired or removed. Their other files are untried.
const doubtfulVolumeSchema = "CREATE TABLE IF NOT EXISTS doubtful_volume (name TEXT PRIMARY KEY, doc BLOB NOT NULL) WITHOUT ROWID"

// A BadVolume is a tape from which recalls have failed since its last successful recall. The
// entry with an empty Name covers all tapes whose names are unknown.
type BadVolume struct {
	Name     string    `json:"name"`
	Since    time.Time `json:"since"`
	Failures int       `json:"failures"` // each try of each file counts

	// The last failure.
	Last  time.Time `json:"last"`
	Path  string    `json:"path"`
	Cause string    `json:"cause"`
}

// BadVolumes returns all bad volumes, sorted by name.
func (v *View) BadVolumes() []BadVolume {
	return docs[BadVolume](v, "SELECT doc FROM bad_volume ORDER BY name")
}

// IsBadVolume reports whether a volume is listed as bad.
func (v *View) IsBadVolume(name string) bool {
	return one[bool](v, "SELECT 1 FROM bad_volume WHERE name = ?", name)
}

// DoubtfulVolumes returns the volumes that left the list of bad ones without a successful recall.
func (v *View) DoubtfulVolumes() []BadVolume {
	return docs[BadVolume](v, "SELECT doc FROM doubtful_volume ORDER BY name")
}

// RecallsFailed ends failed recalls like Recalled, and also lists their volumes as bad and their files as unreadable.
type RecallsFailed struct {
	Files []FailedRecall `json:"files"`
	Retry Retry          `json:"retry"`
}

// A FailedRecall is one try that did not bring a file back.
type FailedRecall struct {
	Path   string     `json:"path"`
	Volume string     `json:"volume,omitempty"`
	Cause  string     `json:"cause"`
	Err    *job.Error `json:"error"` // for the file's jobs
}

func (*RecallsFailed) kind() (string, int) { return "recalls-failed", 2 }

// AtBaseLevel returns the level 1 command with the same effect on the jobs. It lists no volume or file.
func (c *RecallsFailed) AtBaseLevel() *Recalled {
	ended := &Recalled{Retry: c.Retry}
	for _, f := range c.Files {
		ended.Files = append(ended.Files, Recall{Path: f.Path, Err: f.Err})
	}
	return ended
}

func (c *RecallsFailed) apply(t *tx) any {
	for _, f := range c.Files {
		if t.File(f.Path).Phase != Recalling {
			continue
		}
		bad := first(docs[BadVolume](t.View, "SELECT doc FROM bad_volume WHERE name = ?", f.Volume))
		if bad.Failures == 0 {
			bad.Name, bad.Since = f.Volume, t.now
		}
		bad.Failures++
		bad.Last, bad.Path, bad.Cause = t.now, f.Path, f.Cause
		t.exec("INSERT OR REPLACE INTO bad_volume VALUES (?, ?)", f.Volume, t.doc(&bad))
		t.listUnreadable(Unreadable(f.Path, f.Volume, f.Cause, t.now))
	}
	return c.AtBaseLevel().apply(t)
}

// ClearVolumes takes volumes off the list of bad ones.
type ClearVolumes struct {
	Names []string `json:"names"`

	// Doubtful says that no recall has shown the volumes to work, so they are remembered as doubtful.
	Doubtful bool `json:"doubtful,omitempty"`
}

func (*ClearVolumes) kind() (string, int) { return "clear-volumes", 2 }

func (c *ClearVolumes) apply(t *tx) any {
	for _, name := range c.Names {
		if c.Doubtful {
			t.exec("INSERT OR REPLACE INTO doubtful_volume SELECT name, doc FROM bad_volume WHERE name = ?", name)
		} else {
			t.exec("DELETE FROM doubtful_volume WHERE name = ?", name)
		}
		t.exec("DELETE FROM bad_volume WHERE name = ?", name)
	}
	return nil
}
