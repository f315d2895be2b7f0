package ledger

import "gridms/queue/job"

// needRecall makes a job wait for its file to come from tape.
func (t *tx) needRecall(j *row) {
	if j.Scrub && !j.FromTape {
		t.finish(j, job.Cancelled, errorf(job.ErrImpossible, "%s is on tape only, and scrub.tape is false", j.Path))
		return
	}
	switch f := t.File(j.Path); f.Phase {
	case Recalling:
		j.State, j.Wait = job.Recalling, ""
		t.addEvent(j, "recalling from tape")
		return
	case staged: // it went offline again, and needs room in the recall budget again
		t.saveFile(&f, wanted)
	default:
	}
	j.State, j.Wait = job.Queued, job.ForRecall
}

// online advances a job whose file is on disk: a stage is done, and any other job waits for a slot.
func (t *tx) online(j *row) {
	if j.Kind == job.Stage {
		t.succeed(j)
	} else {
		j.State, j.Wait = job.Queued, job.ForSlot
	}
}

// startRecall reserves space for first's file, and moves every job that waits for its recall to recalling.
func (t *tx) startRecall(first *job.Job) {
	f := t.File(first.Path)
	t.saveFile(&f, wanted)
	f.Size, f.FES, f.Tape, f.Release = first.Bytes(), first.FES, first.Tape, true
	t.saveFile(&f, Recalling)
	for _, id := range t.inLine(f.Path) {
		if j := t.load(id); j != nil && j.Wait == job.ForRecall {
			t.needRecall(j)
			t.save(j)
		}
	}
}

func (t *tx) countRecalling(was, j *job.Job) {
	if (was.State == job.Recalling) == (j.State == job.Recalling) {
		return
	}
	f := t.File(j.Path)
	if j.State == job.Recalling {
		f.Jobs++
	} else {
		f.Jobs--
	}
	t.saveFile(&f, f.Phase)
}

// Recalled records how recalls ended, and advances or retries their jobs.
type Recalled struct {
	Files []Recall `json:"files"`
	Retry Retry    `json:"retry"`
}

// A Recall is how one recall ended: with the file Online, with Err, or with neither because no
// job wants the file any more.
type Recall struct {
	Path   string     `json:"path"`
	Online bool       `json:"online,omitempty"`
	Err    *job.Error `json:"error,omitempty"`
}

func (*Recalled) kind() (string, int) { return "recalled", 1 }

func (c *Recalled) apply(t *tx) any {
	for _, r := range c.Files {
		f := t.File(r.Path)
		took := t.now.Sub(f.Since)
		switch {
		case f.Phase != Recalling, !r.Online && r.Err == nil && f.Jobs > 0:
			continue
		case r.Online:
			t.saveFile(&f, staged)
			t.clearUnreadable(r.Path)
		default:
			t.saveFile(&f, wanted)
		}
		for _, id := range t.inLine(r.Path) {
			j := t.load(id)
			if j == nil || j.State != job.Recalling {
				continue
			}
			if r.Online {
				j.Recalled = took
				t.addEvent(j, "recalled")
				t.online(j)
			} else {
				t.setback(j, r.Err, c.Retry)
			}
			t.save(j)
		}
		t.filesToCheck = append(t.filesToCheck, r.Path)
	}
	return nil
}

// unstage takes a file out of the recall budget if only held jobs want it. Otherwise held jobs
// could fill the budget and block all other recalls indefinitely.
func (t *tx) unstage(path string) {
	if f := t.File(path); f.Phase == staged && t.allHeld(path) {
		t.saveFile(&f, wanted)
	}
}

// allHeld reports whether every job in a path's line is held.
func (v *View) allHeld(path string) bool {
	if !v.hasLine(path) {
		return v.anyJobOn(path).State == job.Held
	}
	const other = `id = (SELECT lane FROM turn CROSS JOIN job ON job.id = turn.job
		WHERE turn.path = ? AND lane NOT IN (SELECT value FROM json_each(?)) LIMIT 1)`
	for held := []int64{}; ; {
		lanes := v.tallies(other, path, v.array(held))
		if len(lanes) == 0 || lanes[0].State != job.Held {
			return len(lanes) == 0
		}
		held = append(held, lanes[0].id)
	}
}
