package chaos

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gridms/gateway/client"
	"gridms/queue/job"
	"gridms/test/site"
)

// A guarantee is something that the evidence must bear out.
type guarantee struct {
	name  string
	check func(*verdict)
}

var guarantees = []guarantee{
	{"a store that exits 0 is whole", (*verdict).stores},
	{"a restore that exits 0 delivered the same bytes", (*verdict).restores},
	{"no partial file bears a final name", (*verdict).wholeFiles},
	{"nothing archived is destroyed", (*verdict).nothingDestroyed},
	{"an accepted job survives", (*verdict).jobsSurvive},
	{"a request is safe to repeat and is done once", (*verdict).doneOnce},
	{"nothing is promised twice", (*verdict).limits},
	{"a cancelled job delivers nothing", (*verdict).cancels},
	{"a slow copy lives and a stalled one is retried", (*verdict).slowAndStalled},
	{"a key reaches only its own paths", (*verdict).confinement},
	{"damage is never called good", (*verdict).damageIsNeverCalledGood},
	{"no temporary or late file is left", (*verdict).nothingLeftBehind},
}

// A verdict collects the breaches of one guarantee.
type verdict struct {
	*evidence
	t        *testing.T
	breaches int
}

// want fails the guarantee unless ok. s, unless nil, is shown with its jobs.
func (v *verdict) want(ok bool, s *story, format string, args ...any) {
	v.t.Helper()
	const shown = 5
	if ok {
		return
	}
	if v.breaches++; v.breaches > shown {
		return
	}
	text := fmt.Sprintf(format, args...)
	if s != nil {
		text = fmt.Sprintf("%v: %s\n%v", s.file, text, s)
		for _, j := range v.byPath[s.file.Path] {
			for _, event := range j.History {
				text += fmt.Sprintf("job %d  %s  %s\n", j.ID, event.At.Format("15:04:05.000"), event.What)
			}
		}
	}
	v.t.Error(text)
}

// each calls check for every request of a kind, or of all kinds for "".
func (v *verdict) each(kind job.Kind, check func(*story, *round, *request)) {
	n := 0
	for _, s := range v.stories {
		for _, r := range s.rounds {
			for _, q := range r.requests {
				if kind == "" || r.kind == kind {
					check(s, r, q)
					n++
				}
			}
		}
	}
	v.want(n > 0, nil, "the load had no %s", kind)
}

func (v *verdict) stores() {
	v.each(job.Store, func(s *story, r *round, q *request) {
		if q.result.Exit != 0 {
			v.want(q.there == q.content, s, "job %d failed, and its source holds %s", q.job.ID, q.there)
			return
		}
		v.want(r.after == q.content, s, "job %d stored %s, and the name then bore %s", q.job.ID, q.content, r.after)
		v.want(!q.wrongSum, s, "job %d passed with a wrong checksum", q.job.ID)
		v.want(describes(q.job, s.data(q.content)), s, "job %d gave another size or checksum than the file's", q.job.ID)
		v.want(!q.untilTape || r.onTape, s, "job %d was done before its file was on tape", q.job.ID)
		// A source that could not be deleted is owned up to.
		deleted := q.deleteSource && q.job.Reason == ""
		v.want(deleted && q.there == nothing || !deleted && q.there == q.content, s, "job %d left %s at its source", q.job.ID, q.there)
	})
}

func describes(j client.Job, data []byte) bool {
	return j.Size != nil && *j.Size == int64(len(data)) && j.Adler32 != nil && j.Adler32.String() == site.Sum(data)
}

func (v *verdict) restores() {
	v.each(job.Restore, func(s *story, r *round, q *request) {
		if q.result.Exit != 0 {
			v.want(q.there == nothing, s, "job %d failed, and delivered %s", q.job.ID, q.there)
			return
		}
		v.want(q.there == r.before, s, "job %d restored %s, and the pool got %s", q.job.ID, r.before, q.there)
		v.want(!q.wrongSum, s, "job %d passed with a wrong checksum", q.job.ID)
		v.want(describes(q.job, s.data(r.before)), s, "job %d gave another size or checksum than the file's", q.job.ID)
	})
}

func (v *verdict) wholeFiles() {
	v.each("", func(s *story, r *round, q *request) {
		v.want(r.before != garbage && r.after != garbage && q.there != garbage, s, "garbage was seen around job %d", q.job.ID)
	})
	for _, s := range v.stories {
		v.want(len(s.partial) == 0, s, "garbage was seen at %v", s.partial)
		v.want(s.contentAt(s.file.Path) != garbage, s, "it is garbage in the end")
	}
}

// A model is what one name and its trash hold if each request is done exactly once.
type model struct {
	now   content
	trash []content // oldest first
}

// apply returns the exit codes that a request may get.
func (m *model) apply(kind job.Kind, q *request) []int {
	const ok, notFound, mismatch, conflict = 0, 3, 4, 5
	taken := m.now != nothing
	switch {
	case kind == job.Store && taken && m.now != q.content && !q.replace:
		if q.wrongSum {
			return []int{mismatch, conflict}
		}
		return []int{conflict}
	case kind == job.Undelete && len(m.trash) == 0, !taken && (kind == job.Restore || kind == job.Remove):
		return []int{notFound}
	case kind == job.Undelete && taken:
		return []int{conflict}
	case q.wrongSum:
		return []int{mismatch}
	case kind == job.Store && m.now != q.content:
		if taken {
			m.trash = append(m.trash, m.now)
		}
		m.now = q.content
	case kind == job.Remove:
		m.now, m.trash = nothing, append(m.trash, m.now)
	case kind == job.Undelete:
		m.now, m.trash = m.trash[len(m.trash)-1], m.trash[:len(m.trash)-1]
	}
	return []int{ok}
}

// replay returns how a story must end, and the first thing in it that cannot be.
func replay(s *story) (m model, wrong string) {
	m.now = nothing
	note := func(ok bool, format string, args ...any) {
		if !ok && wrong == "" {
			wrong = fmt.Sprintf(format, args...)
		}
	}
	for i, r := range s.rounds {
		note(r.before == m.now, "before round %d it changed by itself from %s to %s", i+1, m.now, r.before)
		// Of two at once, one that succeeded went first.
		requests := slices.Clone(r.requests)
		if requests[0].result.Exit != 0 {
			slices.Reverse(requests)
		}
		for _, q := range requests {
			if r.cancel == nil || r.cancel.Exit != 0 {
				exits := m.apply(r.kind, q)
				note(slices.Contains(exits, q.result.Exit), "round %d got exit %d, want %v", i+1, q.result.Exit, exits)
			}
		}
		note(r.after == m.now, "round %d left %s, want %s", i+1, r.after, m.now)
	}
	return m, wrong
}

func (v *verdict) inTrash(s *story) (found []content) {
	for _, path := range v.trash[s.file.Path] {
		found = append(found, s.contentAt(path))
	}
	slices.Sort(found)
	return found
}

// nothingDestroyed reads files that have been recalled, so it also finds blocks
// that were released without a good copy on tape.
func (v *verdict) nothingDestroyed() {
	v.each(job.Store, func(s *story, r *round, q *request) {
		v.want(q.replace || r.before == nothing || r.after == r.before, s, "job %d overwrote %s without --replace", q.job.ID, r.before)
	})
	for _, s := range v.stories {
		kept := append(v.inTrash(s), s.contentAt(s.file.Path))
		for _, r := range s.rounds {
			v.want(r.after == nothing || slices.Contains(kept, r.after), s, "%s is neither under its name nor in the trash, which hold %v", r.after, kept)
		}
		last := s.rounds[len(s.rounds)-1].after
		v.want(last == nothing || s.contentAt(s.file.Path) == last, s, "%s has lost its name, though nobody asked for that", last)
	}
}

func (v *verdict) jobsSurvive() {
	owners := map[job.ID]*story{}
	v.each("", func(s *story, r *round, q *request) {
		j, found := v.jobs[q.job.ID]
		v.want(q.accepted == 0 || q.accepted == q.job.ID, s, "job %d was accepted, and waiting for it gave\n%v", q.accepted, q.result)
		v.want(found && j.Kind == r.kind && j.Path == s.file.Path, s, "the queue does not hold the job of\n%v", q.result)
		// A step back of the queue's time brings some times from the future to the present.
		sameEnd := j.FinishedAt.Equal(q.job.FinishedAt) || !v.byRightClock(j, j.FinishedAt, q.job.FinishedAt)
		v.want(j.State == q.job.State && sameEnd, s, "job %d was told as %s, and is %s", j.ID, q.job.State, j.State)
		v.want(owners[j.ID] == nil || owners[j.ID] == s, s, "the id %d was given twice", j.ID)
		owners[j.ID] = s
	})
	for _, j := range v.jobs {
		retried := j.User != oldUser // the transfers of old clients are not
		v.want(j.State.Finished() && (j.Error == nil || j.Error.Code.Final() || !retried), nil, "job %d has no proper outcome: %+v", j.ID, j)
	}
}

func (v *verdict) doneOnce() {
	for _, s := range v.stories {
		m, wrong := replay(s)
		v.want(wrong == "", s, "%s", wrong)
		v.want(s.contentAt(s.file.Path) == m.now, s, "it ends as %s, want %s", s.contentAt(s.file.Path), m.now)
		slices.Sort(m.trash)
		v.want(slices.Equal(v.inTrash(s), m.trash), s, "the trash holds %v, want %v", v.inTrash(s), m.trash)

		sent := 0
		for _, r := range s.rounds {
			for _, q := range r.requests {
				sent += q.sent
			}
		}
		v.want(len(v.byPath[s.file.Path]) <= sent, s, "%d requests made %d jobs", sent, len(v.byPath[s.file.Path]))
	}
}

func (v *verdict) limits() {
	var running []attempt
	for _, a := range v.attempts() {
		running = slices.DeleteFunc(append(running, a), func(b attempt) bool { return !b.until.After(a.from) })
		use, writers := tally{}, tally{}
		for _, b := range running {
			if b.job.Kind.Transfers() {
				use["all"]++
				use[b.job.User]++
				use[b.node]++
			}
			if !b.job.Kind.Reads() {
				writers[b.job.Path]++
			}
		}
		v.want(use["all"] <= slots && use["lofar"] <= lofarSlots && use[a.node] <= dmSlots, nil, "job %d started with these slots in use: %v", a.job.ID, map[string]int(use))
		v.want(writers[a.job.Path] <= 1, nil, "job %d started while another was changing %s", a.job.ID, a.job.Path)
	}
	for _, s := range v.snapshots {
		v.want(s.SlotsUsed >= 0 && s.SlotsUsed <= slots && s.Disk.Reserved >= 0, nil, "status showed %+v", s)
	}
	v.want(len(running) > 0 && len(v.snapshots) > 0, nil, "no attempt or no status was seen")
	v.want(v.last.atRest(), nil, "not all slots and space came back: %+v", v.last)
}

func (v *verdict) cancels() {
	v.each("", func(s *story, r *round, q *request) {
		switch {
		case r.cancel == nil:
		case r.cancel.Exit == 0:
			v.want(q.result.Exit == 8, s, "job %d was cancelled, and its waiter got exit %d", q.job.ID, q.result.Exit)
			v.want(r.after == r.before, s, "job %d was cancelled, and changed %s to %s", q.job.ID, r.before, r.after)
			v.want(r.kind != job.Restore || q.there == nothing && !q.remote.Exists(), s, "job %d was cancelled, and delivered", q.job.ID)
			if r.kind == job.Store && r.before != q.content {
				v.want(s.contentAt(s.file.Path) != q.content && !slices.Contains(v.inTrash(s), q.content), s, "job %d was cancelled, and delivered later", q.job.ID)
			}
		default:
			v.want(strings.Contains(r.cancel.Stderr, "too late") && q.result.Exit != 8, s, "job %d ended with exit %d after\n%v", q.job.ID, q.result.Exit, r.cancel)
		}
	})
}

// slowAndStalled relies on the links: every copy over the slow one outlasts the stall
// timeout, and the frozen one thaws only after a DM has given up on it.
func (v *verdict) slowAndStalled() {
	v.each(job.Store, func(s *story, _ *round, q *request) {
		switch j := v.jobs[q.job.ID]; s.pool {
		case v.FES[1]:
			outlived := j.FinishedAt.Sub(j.StartedAt) > stallTimeout || !v.byRightClock(j, j.StartedAt, j.FinishedAt)
			v.want(j.State == job.Done && outlived, s, "no slow attempt outlived the stall timeout")
		case v.FES[2]:
			v.want(j.State == job.Done && j.Attempts > 1, s, "the stalled copy was not retried")
		}
	})
}

func (v *verdict) confinement() {
	v.want(len(v.trespass) > 0, nil, "nothing forbidden was asked for")
	for _, t := range v.trespass {
		v.want(t.result.Exit == 6 || t.shell && t.result.Exit != 0, nil, "want a refusal from %v", t.result)
	}
	others, outside, shell := v.bait()
	v.want(others.Holds(baitData) && outside.Holds(baitData), nil, "a forbidden file was changed")
	v.want(!shell.Exists() && !v.Pool.File("loot").Exists() && !v.Archive("lofar/loot").Exists(), nil, "a forbidden request made a file")
	for _, j := range v.jobs {
		inPool := j.FES == "" || job.Within(j.FESPath, v.Path(j.FES))
		v.want(job.Within(j.Path, filepath.Join(v.Root, j.User)) && inPool, nil, "job %d is outside its user's paths: %+v", j.ID, j)
	}
}

func (v *verdict) nothingLeftBehind() {
	others, _, _ := v.bait()
	known := map[string]bool{others.Path: true, v.Pool.File("bait").Path: true}
	tellers := map[string]*story{}
	v.each("", func(s *story, _ *round, q *request) {
		known[s.file.Path], known[q.remote.Path], tellers[q.remote.Path] = true, q.kept, s
	})
	for _, e := range v.errands {
		known[e.file.Path] = true
	}
	for _, s := range v.damageStories {
		known[s.file.Path] = true
	}
	for i := range cappedFiles + 1 {
		known[v.Archive(fmt.Sprintf("%s/%d", cappedDirectory, i)).Path] = true
	}
	for _, path := range v.files {
		v.want(known[path], tellers[path], "%s should not be there", path)
	}
	for path := range v.trash {
		v.want(known[path], nil, "%s should not be in the trash", path)
	}
}
