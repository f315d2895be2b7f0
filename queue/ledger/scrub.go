package ledger

import (
	"time"

	"gridms/queue/job"
	"gridms/queue/sched"
)

// maxScrubFailures is how many failed jobs of one pass stay in the history.
const maxScrubFailures = 1000

// Scrub is the progress of the scrub. A pass goes through the files once, in the order of the walk.
type Scrub struct {
	Began time.Time `json:"began,omitzero"` // when the latest pass began
	Ended time.Time `json:"ended,omitzero"` // zero while that pass is under way

	// Took is how long the last finished pass took.
	Took time.Duration `json:"took,omitempty"`

	// After is the last path that the pass has queued or skipped. ReachedEnd says that no file comes after it.
	After      string `json:"after,omitempty"`
	ReachedEnd bool   `json:"reached_end,omitempty"`

	// Files is how many files the last whole walk found, or 0 before the first has ended.
	Files int64 `json:"files,omitempty"`

	// What has become of the files that the pass has reached.
	Queued       int64 `json:"queued,omitempty"`
	Checked      int64 `json:"checked,omitempty"`
	CheckedBytes int64 `json:"checked_bytes,omitempty"`
	Failed       int64 `json:"failed,omitempty"`
	DiskOnly     int64 `json:"disk_only,omitempty"` // the disk copy is intact, but the tape copy was to be read and was not
	Skipped      int64 `json:"skipped,omitempty"`   // the scrub is not meant to check them
	Missed       int64 `json:"missed,omitempty"`    // they were in use or had moved, or their jobs were cancelled

	// Unreadable is how many directories and files the pass has left out because the walk could not read them.
	Unreadable int64 `json:"unreadable,omitempty"`
}

// Incomplete reports whether the pass has left out a file or a tape copy that it was meant to check.
func (s Scrub) Incomplete() bool { return s.DiskOnly+s.Missed+s.Unreadable > 0 }

// UnderWay reports whether a pass has begun and has not ended.
func (s Scrub) UnderWay() bool { return !s.Began.IsZero() && s.Ended.IsZero() }

func (s *Scrub) endIfDone(now time.Time) {
	if s.UnderWay() && s.ReachedEnd && s.Queued == 0 {
		s.Ended, s.Took = now, now.Sub(s.Began)
	}
}

// BeginScrub begins a pass, unless one is under way or one has begun since the pass Previous.
type BeginScrub struct {
	Previous time.Time `json:"previous,omitzero"` // the Began of the pass that the proposer saw
}

func (*BeginScrub) kind() (string, int) { return "begin-scrub", 2 }

func (c *BeginScrub) apply(t *tx) any {
	if s := t.site.Scrub; !s.UnderWay() && s.Began.Equal(c.Previous) {
		t.site.Scrub = Scrub{Began: t.now, Took: s.Took, Files: s.Files, Queued: s.Queued}
	}
	return nil
}

// AdvanceScrub moves the pass from the path From to the path To, and queues a verify for each of Paths.
// The reply is false, and nothing changes, if the pass does not stand at From.
type AdvanceScrub struct {
	From    string   `json:"from,omitempty"`
	To      string   `json:"to"`
	Paths   []string `json:"paths,omitempty"`
	Skipped int      `json:"skipped,omitempty"` // the other files after From, up to To

	// Unreadable is how many names after From, up to To, the walk could not read.
	Unreadable int `json:"unreadable,omitempty"`

	Class    string `json:"class"`
	FromTape bool   `json:"from_tape,omitempty"`
}

func (*AdvanceScrub) kind() (string, int) { return "advance-scrub", 2 }

func (c *AdvanceScrub) apply(t *tx) any {
	s := &t.site.Scrub
	if !s.UnderWay() || s.ReachedEnd || s.After != c.From || c.To == c.From {
		return false
	}
	s.After = c.To
	s.Skipped += int64(c.Skipped)
	s.Unreadable += int64(c.Unreadable)
	for _, path := range c.Paths {
		// A scrub job is always the first in its path's line; giveWay relies on that.
		if t.busy(path) {
			s.Missed++
			continue
		}
		r := job.Request{Kind: job.Verify, User: job.ScrubUser, Path: path, FromTape: c.FromTape, Scrub: true}
		r.Group, r.Class = job.ScrubUser, c.Class
		new(Submit).create(t, r, identity(&r))
	}
	return true
}

// ScrubWalked records that a whole walk has ended, and found this many Files.
type ScrubWalked struct {
	Files int64 `json:"files,omitempty"`

	// ReachedEnd says that the walk has found no file after Scrub.After. Unreadable is how many names
	// after Scrub.After the walk could not read, and counts only together with ReachedEnd.
	ReachedEnd bool `json:"reached_end,omitempty"`
	Unreadable int  `json:"unreadable,omitempty"`
}

func (*ScrubWalked) kind() (string, int) { return "scrub-walked", 2 }

func (c *ScrubWalked) apply(t *tx) any {
	s := &t.site.Scrub
	s.Files = c.Files
	if c.ReachedEnd && !s.ReachedEnd {
		s.ReachedEnd = true
		s.Unreadable += int64(c.Unreadable)
	}
	s.endIfDone(t.now)
	return nil
}

// countScrub updates the scrub's counters when a job changes from was to j.
func (t *tx) countScrub(was, j *job.Job) {
	s := &t.site.Scrub
	wasQueued, isQueued := was.ID != 0 && !was.State.Finished(), !j.State.Finished()
	if !j.Scrub || wasQueued == isQueued {
		return
	}
	if isQueued {
		s.Queued++
		return
	}
	s.Queued--
	switch {
	case j.State == job.Done && j.FromTape && !j.WasOffline && j.Bytes() > 0:
		s.DiskOnly++
	case j.State == job.Done:
		s.Checked++
		s.CheckedBytes += j.Bytes()
	case j.State == job.Failed:
		s.Failed++
	case j.Error.Code == job.ErrImpossible: // needRecall has cancelled it, since scrub.tape is false
		s.Skipped++
	default:
		s.Missed++
	}
	s.endIfDone(t.now)
}

// routine reports whether j is a scrub job that has found nothing wrong. Such a job is not logged or audited.
func routine(j *job.Job) bool { return j.Scrub && j.State != job.Failed }

// historyStamp returns the time by which the finished job j leaves the history. Most scrub jobs get
// the earliest time, so that they leave at once and do not push users' jobs out.
func (t *tx) historyStamp(j *job.Job) int64 {
	if routine(j) || j.Scrub && t.site.Scrub.Failed > maxScrubFailures {
		return 0
	}
	return stamp(j.Finished)
}

// noteBlocker notes, for giveWay, the job that j waits for.
func (t *tx) noteBlocker(j *job.Job) {
	if t.site.Scrub.Queued > 0 {
		ahead, _ := t.Blocker(j)
		t.blockers = append(t.blockers, ahead)
	}
}

// giveWay keeps users' jobs from waiting behind the scrub's, whose priority is low. It cancels each scrub
// job in t.blockers. One that has released its file must finish, so it moves to the default class instead.
func (t *tx) giveWay() {
	for _, id := range t.blockers {
		switch j := t.load(id); {
		case j == nil || !j.Scrub || j.State.Finished():
		case j.Committed:
			j.Class = sched.DefaultClass
			t.save(j)
		default:
			t.finish(j, job.Cancelled, errorf(job.ErrCancelled, "a user's job wants %s", j.Path))
			t.save(j)
		}
	}
	t.blockers = t.blockers[:0]
}

// idleScrub returns the only job on a path, if that is a scrub job that has not begun. Otherwise it returns 0.
func (v *View) idleScrub(path string) job.ID {
	line := v.inLine(path)
	if len(line) != 1 {
		return 0
	}
	if j, _ := v.Job(line[0]); !j.Scrub || j.State != job.Queued || j.Active || j.Committed {
		return 0
	}
	return line[0]
}

// cancelIdleScrub frees a path at once if only a scrub job that has not begun holds it.
func (t *tx) cancelIdleScrub(path string) {
	if t.site.Scrub.Queued == 0 {
		return
	}
	if j := t.load(t.idleScrub(path)); j != nil {
		t.finish(j, job.Cancelled, errorf(job.ErrCancelled, "%s is wanted by a user, or is to be released", path))
		t.save(j)
	}
}
