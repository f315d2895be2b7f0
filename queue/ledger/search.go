package ledger

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"gridms/queue/job"
)

// MaxSearched is the most jobs that a Search goes through. It does so in searchSteps transactions.
const MaxSearched, searchSteps = 50_000, 10

// A Search selects jobs for a person to look at. Empty fields select all. Unlike a listing, it does
// a bounded amount of work, and so can be repeated every few seconds.
type Search struct {
	User, Group, FES string
	States           []job.State

	Name string
	Path string // this path on the shared disk, or any below it
	Text string // a part of the path or of the name

	Before job.ID // continues a search from Found.Older
	Limit  int    // the most jobs to return
}

// Found is the result of a Search.
type Found struct {
	// Jobs are the first matches in this order: unfinished jobs, the oldest first; then failed jobs, and
	// then the others, both the newest first.
	Jobs []job.Job

	// ByState counts the matches, with those in states that the Search did not ask for.
	ByState map[job.State]int

	// Older is 0 if the search is complete. Otherwise the jobs with lower ids remain to be searched.
	Older job.ID
}

// The ranks of Found.Jobs.
const (
	rankUnfinished = iota
	rankFailed
	rankOther
	ranks
)

func rankOf(s job.State) int {
	switch {
	case !s.Finished():
		return rankUnfinished
	case s == job.Failed:
		return rankFailed
	}
	return rankOther
}

// Search finds jobs. It takes turns with listings, and like them does not see one instant.
func (l *Ledger) Search(ctx context.Context, s Search) (Found, error) {
	read := func(query func(*View)) error { return l.ReadForListing(ctx, query) }
	return searcher{Search: s, read: read, census: l.Census(), step: MaxSearched / searchSteps}.run()
}

type searcher struct {
	Search
	read   func(func(*View)) error
	census *Census
	step   int // how many jobs one transaction goes through

	found Found
	ids   [ranks][]job.ID
}

func (s searcher) run() (Found, error) {
	s.found.ByState = map[job.State]int{}
	find := s.inRows
	if s.Name+s.Path+s.Text == "" {
		find = s.inLanes
	}
	if err := find(); err != nil {
		return Found{}, err
	}
	for rank := range ranks {
		slices.Sort(s.ids[rank])
		if rank != rankUnfinished {
			slices.Reverse(s.ids[rank])
		}
	}
	ids := slices.Concat(s.ids[:]...)
	ids = ids[:min(len(ids), s.Limit)]
	err := s.read(func(v *View) { s.found.Jobs = v.Jobs(ids) })
	slices.SortFunc(s.found.Jobs, func(a, b job.Job) int { return cmp.Compare(slices.Index(ids, a.ID), slices.Index(ids, b.ID)) })
	return s.found, err
}

// count adds n jobs of a lane to ByState if they match, and reports whether they belong in Jobs too.
func (s *searcher) count(lane job.Lane, n int) bool {
	if !matches(job.Filter{User: s.User, Group: s.Group, FES: s.FES}, lane) {
		return false
	}
	s.found.ByState[lane.State] += n
	return len(s.States) == 0 || slices.Contains(s.States, lane.State)
}

// inLanes is the search that lanes alone decide. It is always complete, and reads only the ends of the lanes.
func (s *searcher) inLanes() error {
	var lanes [ranks][]int64
	for _, l := range s.census.Lanes(func(Step) bool { return true }) {
		if s.count(l.Lane, l.Jobs) {
			lanes[rankOf(l.State)] = append(lanes[rankOf(l.State)], l.id)
		}
	}
	return s.read(func(v *View) {
		for rank, order := range [ranks]string{rankUnfinished: "ASC", rankFailed: "DESC", rankOther: "DESC"} {
			s.ids[rank] = column[job.ID](v,
				"SELECT id FROM job INDEXED BY job_lane WHERE lane IN (SELECT value FROM json_each(?)) ORDER BY id "+order+" LIMIT ?",
				v.array(lanes[rank]), s.Limit)
		}
	})
}

// inRows is the search that has to look at each job. It goes from the newest job to the oldest, and
// stops after searchSteps. The indexes spare it the jobs of other names and, mostly, of other paths.
func (s *searcher) inRows() error {
	s.found.Older = cmp.Or(s.Before, math.MaxInt64)
	for i := 0; i < searchSteps && s.found.Older != 0; i++ {
		if err := s.read(s.searchStep); err != nil {
			return err
		}
	}
	return nil
}

// searchStep goes through the next jobs below s.found.Older, and moves that on.
func (s *searcher) searchStep(v *View) {
	next, args := "id < ?", []any{int64(s.found.Older)}
	dir := strings.TrimSuffix(s.Path, "/")
	if s.Name != "" {
		next, args = next+" AND name = ?", append(args, s.Name)
	} else if dir != "" {
		if ids, few := v.findFew(job.Filter{Path: dir}, s.step); few {
			next, args = next+" AND id IN (SELECT value FROM json_each(?))", append(args, v.array(ids))
		}
	}
	// beyond is the newest job that is left for the next step, or 0.
	beyond := one[job.ID](v, "SELECT id FROM job WHERE "+next+" ORDER BY id DESC LIMIT 1 OFFSET ?", append(args, s.step)...)
	where, args := next+" AND id > ?", append(args, int64(beyond))
	s.found.Older = 0
	if beyond != 0 {
		s.found.Older = beyond + 1
	}
	if dir != "" {
		where, args = where+" AND "+pathWithin, append(args, pathBounds(dir)...)
	}
	if s.Text != "" {
		where, args = where+" AND (instr(path, ?) OR instr(name, ?))", append(args, s.Text, s.Text)
	}

	type match struct {
		id   job.ID
		lane int64
	}
	byLane := map[int64][]job.ID{}
	for _, m := range scan(v, func(m *match) []any { return []any{&m.id, &m.lane} }, "SELECT id, lane FROM job WHERE "+where, args...) {
		byLane[m.lane] = append(byLane[m.lane], m.id)
	}
	for _, l := range v.tallies("id IN (SELECT value FROM json_each(?))", v.array(slices.Collect(maps.Keys(byLane)))) {
		if s.count(l.Lane, len(byLane[l.id])) {
			s.ids[rankOf(l.State)] = append(s.ids[rankOf(l.State)], byLane[l.id]...)
		}
	}
}
