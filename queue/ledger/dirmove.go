package ledger

import (
	"maps"
	"slices"

	"gridms/queue/job"
)

// A DirectoryMove is the move of a directory, from its BeginMove until its outcome is known. During
// that time no job may change a file below From or To, and the groups and the walk's position stay
// as they are. So the attempt can work out exactly what the move does to the counters.
type DirectoryMove struct {
	Attempt job.Attempt `json:"attempt"`
	From    string      `json:"from"`
	To      string      `json:"to"`

	// Counted says that CountMove has given the Shifts. Only then may the attempt move the directory.
	Counted bool   `json:"counted,omitempty"`
	Shifts  Shifts `json:"shifts,omitempty"`
}

func (m *DirectoryMove) covers(path string) bool {
	return job.Within(path, m.From) || job.Within(path, m.To)
}

// Shifts say what each group's counters gain or lose by the move of a directory.
type Shifts map[string]Shift

// A Shift is added to one group's counter, and to its sum of the current lap.
type Shift struct {
	Held Count `json:"held,omitzero"`
	Lap  Count `json:"lap,omitzero"`
}

func (t *tx) move(a job.Attempt) *DirectoryMove {
	if i := slices.IndexFunc(t.site.DirectoryMoves, func(m DirectoryMove) bool { return m.Attempt == a }); i >= 0 {
		return &t.site.DirectoryMoves[i]
	}
	return nil
}

func (t *tx) checkNotMoving(path string) *job.Error {
	for _, m := range t.site.DirectoryMoves {
		if m.covers(path) {
			return errorf(job.ErrUnavailable, "%s is busy: job %d is moving a directory above it; try again later", path, m.Attempt.Job)
		}
	}
	return nil
}

// BeginMove begins the DirectoryMove of an attempt. Its reply is a MoveBasis.
type BeginMove struct {
	Attempt job.Attempt `json:"attempt"`
}

// A MoveBasis is what an attempt needs to work out its Shifts. Groups and Walk are set only if the
// Grant allows the move.
type MoveBasis struct {
	Grant
	Groups Groups `json:"groups,omitempty"`
	Walk   Walk   `json:"walk,omitzero"`
}

func (*BeginMove) kind() (string, int) { return "begin-move", 2 }

func (c *BeginMove) apply(t *tx) any {
	j := t.current(c.Attempt)
	if j == nil || j.State != job.Running || j.Kind != job.Move {
		return &MoveBasis{}
	}
	if t.move(c.Attempt) == nil {
		m := DirectoryMove{Attempt: c.Attempt, From: j.Path, To: j.To}
		if other := t.changerWithin(m); other != 0 {
			return &MoveBasis{Grant: Grant{Current: true,
				Err: errorf(job.ErrUnavailable, "%s is busy: job %d is changing files in it or in %s; try again later", m.From, other, m.To)}}
		}
		t.site.DirectoryMoves = append(t.site.DirectoryMoves, m)
		t.site.Walk.Epoch++ // the names that the walk has read ahead may be about to move
	}
	return &MoveBasis{Grant{Current: true}, t.groups(), t.site.Walk}
}

// changerWithin returns a job that has an unsettled change in either directory of m, or 0.
func (t *tx) changerWithin(m DirectoryMove) job.ID {
	for _, other := range t.site.DirectoryMoves {
		if m.covers(other.From) || m.covers(other.To) || other.covers(m.From) || other.covers(m.To) {
			return other.Attempt.Job
		}
	}
	for _, p := range t.allUnsettled() {
		if m.covers(p.Path) {
			return p.Attempt.Job
		}
	}
	return 0
}

// NeedsCount reports whether moving the directory from to the path to can change any counter. If
// not, the attempt need not list the directory's files.
func (b MoveBasis) NeedsCount(from, to string) bool {
	owners := b.Groups.Below(from)
	oneGroup := len(owners) == 1 && slices.Equal(owners, b.Groups.Below(to))
	allBehind := b.Walk.passed() >= keyAfter(from) && b.Walk.passed() >= keyAfter(to)
	noneBehind := b.Walk.passed() <= walkKey(from) && b.Walk.passed() <= walkKey(to)
	return !oneGroup || !allBehind && !noneBehind
}

// AddFile adds to s the move of one file of size bytes, from the path from to the path to.
func (s Shifts) AddFile(b MoveBasis, from, to string, size int64) {
	source, target := b.Groups.Of(from).Name, b.Groups.Of(to).Name
	leaving, arriving := s[source], replacing(Amount{}, OneFile(size))
	if source != target {
		leaving.Held.Amount = leaving.Held.minus(OneFile(size))
	}
	if b.Walk.Behind(from) {
		leaving.Lap.Amount = leaving.Lap.minus(OneFile(size))
	}
	s[source] = leaving

	gaining := s[target]
	if source != target {
		gaining.Held = gaining.Held.Plus(arriving)
	}
	if b.Walk.Behind(to) {
		gaining.Lap = gaining.Lap.Plus(arriving)
	}
	s[target] = gaining
}

// CountMove gives the Shifts of a DirectoryMove, and reserves room for them. Its reply is a Grant.
type CountMove struct {
	Attempt job.Attempt `json:"attempt"`
	Shifts  Shifts      `json:"shifts,omitempty"`
}

func (*CountMove) kind() (string, int) { return "count-move", 2 }

func (c *CountMove) apply(t *tx) any {
	m := t.move(c.Attempt)
	if m == nil || t.current(c.Attempt) == nil {
		return &Grant{}
	}
	growth := map[string]Amount{}
	for group, s := range c.Shifts {
		growth[group] = s.Held.Amount
	}
	err := t.reserve(c.Attempt.Job, m.To, growth)
	if err == nil {
		m.Counted, m.Shifts = true, c.Shifts
	}
	return &Grant{Current: true, Err: err}
}

// settleMove ends the DirectoryMove of attempt a, if there is one.
func (t *tx) settleMove(a job.Attempt, moved bool) {
	m := t.move(a)
	if m == nil {
		return
	}
	if moved {
		for _, group := range slices.Sorted(maps.Keys(m.Shifts)) {
			s := m.Shifts[group]
			t.changeCounters(group, func(c *counters) { c.Held, c.Lap = c.Held.Plus(s.Held), c.Lap.Plus(s.Lap) })
		}
		t.dropSettledPaths() // those in the two directories are out of date, and the new epoch needs none
	}
	t.site.DirectoryMoves = slices.DeleteFunc(t.site.DirectoryMoves, func(m DirectoryMove) bool { return m.Attempt == a })
}
