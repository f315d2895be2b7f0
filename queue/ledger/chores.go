package ledger

import (
	"slices"

	"gridms/queue/job"
)

// Probe records what the steward learned about the files of jobs that wait ForProbe.
type Probe struct {
	Findings []Finding `json:"findings"`
	Retry    Retry     `json:"retry"`
}

// A Finding is the size of one job's file and whether it is on disk, or else Err.
type Finding struct {
	ID          job.ID     `json:"id"`
	Size        int64      `json:"size,omitempty"`
	Present     bool       `json:"present,omitempty"`
	Offline     bool       `json:"offline,omitempty"`
	Err         *job.Error `json:"error,omitempty"`
	Unreachable bool       `json:"unreachable,omitempty"`
	NoLogin     *NoLogin   `json:"no_login,omitempty"`
	Swept       []int      `json:"swept,omitempty"` // attempts whose temporary files were removed

	Tape job.TapeKey `json:"tape,omitzero"` // of an offline file; it must be Storable

	// WhollyOffline says that no part of the file is on disk. It is set only for a verify with FromTape.
	WhollyOffline bool `json:"wholly_offline,omitempty"`
}

func (c *Probe) kind() (string, int) {
	if slices.ContainsFunc(c.Findings, func(f Finding) bool { return f.Tape != job.TapeKey{} || f.WhollyOffline || f.NoLogin != nil }) {
		return "survey", 2
	}
	return "survey", 1
}

func (c *Probe) apply(t *tx) any {
	for _, f := range c.Findings {
		j := t.load(f.ID)
		if j == nil || j.Wait != job.ForProbe {
			continue
		}
		j.TempFiles = without(j.TempFiles, f.Swept)
		if f.Err != nil {
			t.noteContact(j.FES, f.Err, f.Unreachable)
			t.tryAgain(j, f.Err, f.NoLogin, c.Retry)
			t.save(j)
			continue
		}
		j.Size, j.Present, j.Tape = &f.Size, f.Present, f.Tape.Storable()
		j.WasOffline = j.WasOffline || f.WhollyOffline
		if f.Offline {
			t.needRecall(j)
		} else {
			t.online(j)
		}
		t.save(j)
	}
	return nil
}

// A Verdict is the result of a chore for one job. Err is nil for success.
type Verdict struct {
	ID  job.ID     `json:"id"`
	Err *job.Error `json:"error,omitempty"`
}

// Archived finishes stores that wait for their tape copy: each is done, or fails with its Verdict's Err.
type Archived struct {
	Verdicts []Verdict `json:"verdicts"`
}

func (*Archived) kind() (string, int) { return "archived", 1 }

func (c *Archived) apply(t *tx) any {
	for _, v := range c.Verdicts {
		j := t.load(v.ID)
		if j == nil || j.State != job.Archiving {
			continue
		}
		if v.Err != nil {
			t.finish(j, job.Failed, v.Err)
		} else {
			t.succeed(j)
		}
		t.save(j)
	}
	return nil
}

// NoteArchiving sets the note of stores that wait for their tape copy to each Verdict's Err, and adds
// it to their history. A Verdict without an Err clears the note.
type NoteArchiving struct {
	Verdicts []Verdict `json:"verdicts"`
}

func (*NoteArchiving) kind() (string, int) { return "note-archiving", 2 }

func (c *NoteArchiving) apply(t *tx) any {
	for _, v := range c.Verdicts {
		j := t.load(v.ID)
		if j == nil || j.State != job.Archiving {
			continue
		}
		if v.Err == nil {
			j.Note = ""
		} else if j.Note != v.Err.Message {
			j.Note = v.Err.Message
			t.addEvent(j, "%s", j.Note)
		}
		t.save(j)
	}
	return nil
}

// Tidied records that a finished job's source was deleted, or its temporary files removed. If
// Err is set, the steward has given up on that chore.
type Tidied struct {
	Verdict
	Chore     job.Wait `json:"chore"`
	TempFiles []int    `json:"litter,omitempty"` // the attempts that were swept

	// Fails says that Err shows that the archived file may not match the source. The store then
	// changes from done to failed. Without Fails, Err is only noted on the job.
	Fails bool `json:"fails,omitempty"`
}

func (c *Tidied) kind() (string, int) {
	if c.Fails {
		return "tidied", 2
	}
	return "tidied", 1
}

func (c *Tidied) apply(t *tx) any {
	j := t.load(c.ID)
	if j == nil || j.Wait != c.Chore || !j.State.Finished() {
		return nil
	}
	j.Wait = ""
	j.TempFiles = without(j.TempFiles, c.TempFiles)
	switch {
	case c.Err != nil && c.Fails && c.Chore == job.ForDeletion:
		t.finish(j, job.Failed, c.Err)
		t.finished = append(t.finished, j.Job) // announce the job again, now as failed
	case c.Err != nil:
		j.Note = c.Err.Message
		t.addEvent(j, "%s", j.Note)
	case c.Chore == job.ForDeletion:
		t.addEvent(j, "source deleted")
	case releasesDiskCopy(&j.Job) && j.State == job.Failed:
		t.noteDiskCopyKept(j)
	}
	t.save(j)
	return nil
}

func without(attempts, swept []int) []int {
	return slices.DeleteFunc(slices.Clone(attempts), func(n int) bool { return slices.Contains(swept, n) })
}
