package ledger

import (
	"slices"
	"time"

	"gridms/queue/job"
)

// A Phase is what is happening to a file's blocks.
type Phase string

// The phases. A file that needs nothing done has no row.
const (
	Recalling Phase = "recalling" // its space is reserved, and the HSM is being asked for it
	staged    Phase = "staged"    // recalled, and counted in the budget until its jobs end
	wanted    Phase = "wanted"    // jobs hold or wait for the lock on its path
	Resting   Phase = "resting"   // no job wants it; it waits for its release or the end of its pin
	Releasing Phase = "releasing" // the release holds the lock on its path, and the HSM is freeing its blocks
)

// A File is the recall, pin and pending release that the jobs on a path share.
type File struct {
	Path  string    `json:"path" cbor:"1,keyasint,omitempty"`
	Phase Phase     `json:"phase" cbor:"2,keyasint,omitempty"`
	Since time.Time `json:"since" cbor:"3,keyasint,omitzero"`

	Size int64  `json:"size,omitempty" cbor:"4,keyasint,omitempty"`
	FES  string `json:"fes,omitempty" cbor:"5,keyasint,omitempty"`  // the node whose recall budget it counts against
	Jobs int    `json:"jobs,omitempty" cbor:"6,keyasint,omitempty"` // the number of its jobs in the state recalling

	Pin     time.Time `json:"pin,omitzero" cbor:"7,keyasint,omitzero"`
	Release bool      `json:"release,omitempty" cbor:"8,keyasint,omitempty"`
	Keep    bool      `json:"keep,omitempty" cbor:"9,keyasint,omitempty"` // a current job asked to keep it on disk, which overrides Release

	// Evicted is when a user last asked that the file go to tape and be released. Jobs submitted
	// before then cannot set Keep.
	Evicted time.Time `json:"evicted,omitzero" cbor:"10,keyasint,omitzero"`

	// Tape is the key of the job for which the last recall began.
	Tape job.TapeKey `json:"tape,omitzero" cbor:"11,keyasint,omitzero"`
}

// File returns the row of a path. Its Phase is empty if there is none.
func (v *View) File(path string) File {
	f := first(docs[File](v, "SELECT doc FROM file WHERE path = ?", path))
	f.Path = path
	return f
}

// Files returns up to n files that entered phase no later than before, oldest first. A negative
// n means all. A pinned file counts as entering Resting when its pin ends.
func (v *View) Files(phase Phase, before time.Time, n int) []File {
	return docs[File](v, "SELECT doc FROM file WHERE phase = ? AND due <= ? ORDER BY due LIMIT ?", string(phase), stamp(before), n)
}

// saveFile stores f with the given phase, or deletes its row if phase is empty. It updates the
// reserved space and the recall budget to match.
func (t *tx) saveFile(f *File, phase Phase) {
	reserved := func(p Phase) int64 {
		if p == Recalling {
			return f.Size
		}
		return 0
	}
	budgeted := func(p Phase) int {
		if p == Recalling || p == staged {
			return 1
		}
		return 0
	}
	t.site.reserve(reserved(f.Phase), reserved(phase))
	if n := budgeted(phase) - budgeted(f.Phase); n != 0 {
		t.changeFES(f.FES, func(s *FES) {
			s.RecalledFiles += n
			s.RecalledBytes += int64(n) * f.Size
		})
	}
	if phase != f.Phase {
		f.Phase, f.Since = phase, t.now
	}
	if phase == "" {
		t.exec("DELETE FROM file WHERE path = ?", f.Path)
		return
	}
	due := f.Since
	if phase == Resting && f.Pin.After(due) {
		due = f.Pin
	}
	t.exec("INSERT OR REPLACE INTO file (path, phase, due, doc) VALUES (?, ?, ?, ?)", f.Path, string(phase), stamp(due), t.doc(f))
}

// noteFileUse records whether the successful job j wants its file pinned, kept on disk or released.
func (t *tx) noteFileUse(j *job.Job) {
	if j.Kind == job.Verify && !j.Keep && !releasesDiskCopy(j) || j.Kind == job.Store && !j.Replace {
		return
	}
	f := t.File(j.Path)
	switch {
	case !j.Kind.Reads(): // j replaced, moved or removed the file that the row described
		f.Pin, f.Evicted, f.Release = time.Time{}, time.Time{}, false
	case j.Pin > 0:
		f.Release = true
		if until := t.now.Add(j.Pin); until.After(f.Pin) {
			f.Pin = until
		}
	case j.Keep || j.Kind == job.Stage || releasesDiskCopy(j):
		f.keepFor(j)
	default:
		f.Release = true
	}
	t.want(&f)
}

func (f *File) keepFor(j *job.Job) { f.Keep = f.Keep || j.Submitted.After(f.Evicted) }

// want stores f in a phase in which it is not released. restFile ends that phase.
func (t *tx) want(f *File) {
	if f.Phase == "" || f.Phase == Resting {
		t.saveFile(f, wanted)
	} else {
		t.saveFile(f, f.Phase)
	}
}

// checkFiles updates the phase of each file that may have lost its last active job.
func (t *tx) checkFiles() {
	slices.Sort(t.filesToCheck)
	for _, path := range slices.Compact(t.filesToCheck) {
		if t.File(path).Phase != "" {
			t.restFile(path)
			t.unstage(path)
		}
	}
	t.filesToCheck = t.filesToCheck[:0]
}

// restFile handles a file that no job locks any more: it moves to Resting if a release or pin
// is pending, and otherwise its row is deleted.
func (t *tx) restFile(path string) {
	f := t.File(path)
	if f.Phase != staged && f.Phase != wanted || t.busy(path) {
		return
	}
	f.Release, f.Keep = f.Release && !f.Keep, false
	if f.Release || f.Pin.After(t.now) {
		t.saveFile(&f, Resting)
	} else {
		t.saveFile(&f, "")
	}
}
