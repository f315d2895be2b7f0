package ledger

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"gridms/queue/job"
)

const (
	// listingWindow is the most ids that a listing holds, and how many ids one step of its search covers.
	listingWindow = 4096

	// listingChunk is the most jobs that a listing reads in one transaction, and holds.
	listingChunk = 128
)

// List yields the jobs that match f, by rising ID, for a client that may read them slowly or never. Its memory
// does not grow with the number of jobs, and it holds no transaction while the caller handles a job.
//
// Unlike View.Find, List does not see one instant. It yields every job that matches from its start to its end,
// none twice, and none that is submitted after its start. Each job is as it was when its chunk was read.
func (l *Ledger) List(ctx context.Context, f job.Filter) iter.Seq2[job.Job, error] {
	read := func(query func(*View)) error { return l.ReadForListing(ctx, query) }
	return listing{read, f, listingWindow}.jobs
}

// A listing finds the jobs that match a filter, in many short transactions.
type listing struct {
	read   func(func(*View)) error
	filter job.Filter
	window int
}

func (l listing) jobs(yield func(job.Job, error) bool) {
	for ids, err := range l.ids {
		if err != nil {
			yield(job.Job{}, err)
			return
		}
		for chunk := range slices.Chunk(ids, listingChunk) {
			var jobs []job.Job
			if err := l.read(func(v *View) { jobs = v.Jobs(chunk) }); err != nil {
				yield(job.Job{}, err)
				return
			}
			for _, j := range jobs {
				if l.filter.StillMatches(&j) && !yield(j, nil) {
					return
				}
			}
		}
	}
}

// ids yields the ids of the jobs that match, in rising order. If one window can hold them all, one query
// of the indexes finds them. Otherwise ids searches the table of jobs, a window at a time.
func (l listing) ids(yield func([]job.ID, error) bool) {
	var (
		ids      []job.ID
		complete bool
		rest     idRange // what remains to be searched
	)
	err := l.read(func(v *View) {
		ids, complete = v.findFew(l.filter, l.window)
		rest.last = v.Site().LastID
	})
	if err != nil || complete {
		yield(ids, err)
		return
	}
	if l.filter.Limit > 0 {
		if ids, rest.after, err = l.oldestWithinLimit(rest); err != nil {
			yield(nil, err)
			return
		}
	}
	for found := len(ids); yield(ids, err) && err == nil; found += len(ids) {
		if rest.empty() || l.filter.Limit > 0 && found == l.filter.Limit {
			return
		}
		err = l.read(func(v *View) {
			window := v.firstWindow(l.filter.Name, rest, l.window)
			ids, rest.after = v.findIn(l.filter, window), window.last
		})
		if l.filter.Limit > 0 { // more jobs may match now than oldestWithinLimit counted
			ids = ids[:min(len(ids), l.filter.Limit-found)]
		}
	}
}

// oldestWithinLimit counts matches backwards from the end of rest, until it has the filter's Limit. It returns
// the matches within the Limit from the last window that it searched, and the id at which that window ends.
func (l listing) oldestWithinLimit(rest idRange) (ids []job.ID, last job.ID, err error) {
	for wanted := l.filter.Limit; wanted > 0 && !rest.empty() && err == nil; wanted -= len(ids) {
		err = l.read(func(v *View) {
			window := v.lastWindow(l.filter.Name, rest, l.window)
			ids, last, rest.last = v.findIn(l.filter, window), window.last, window.after
		})
		ids = ids[max(0, len(ids)-wanted):]
	}
	return ids, last, err
}

// findFew is Find if that has to look at no more than about most jobs. Otherwise it returns false.
func (v *View) findFew(f job.Filter, most int) (ids []job.ID, ok bool) {
	count := func(query string, args ...any) int {
		return one[int](v, "SELECT count(*) FROM ("+query+" LIMIT ?)", append(args, most+1)...)
	}
	candidates := 0
	if f.Name != "" {
		candidates = count("SELECT 1 FROM job WHERE name = ?", f.Name)
	} else if dir := strings.TrimSuffix(f.Path, "/"); dir != "" {
		candidates = count("SELECT 1 FROM path WHERE "+pathWithin, pathBounds(dir)...)
	}
	if f.AsksOutcome() && candidates <= most { // Find would read each job that meets the rest of f
		rest := f
		rest.Since, rest.Errors, rest.Limit = time.Time{}, nil, most+1
		candidates = len(v.Find(rest))
	}
	if candidates > most {
		return nil, false
	}
	if f.Limit <= 0 || f.Limit > most {
		f.Limit = most + 1
	}
	if ids = v.Find(f); len(ids) > most {
		return nil, false
	}
	return ids, true
}

// An idRange is the job ids above after, up to and including last.
type idRange struct{ after, last job.ID }

func (r idRange) empty() bool { return r.after >= r.last }

// firstWindow returns up to size ids of r, from the first job in r that has the name. An empty name stands
// for any. If r has no such job, the window is empty, and lies at the end of r.
func (v *View) firstWindow(name string, r idRange, size int) idRange {
	id := v.edgeOf(name, r, "ASC")
	if id == 0 {
		return idRange{r.last, r.last}
	}
	return idRange{id - 1, min(id-1+job.ID(size), r.last)}
}

// lastWindow is like firstWindow, but works backwards from the end of r.
func (v *View) lastWindow(name string, r idRange, size int) idRange {
	id := v.edgeOf(name, r, "DESC")
	if id == 0 {
		return idRange{r.after, r.after}
	}
	return idRange{id - min(job.ID(size), id-r.after), id}
}

// edgeOf returns the first job in r that has the name, in the order ASC or DESC. It returns 0 if there is none.
func (v *View) edgeOf(name string, r idRange, order string) job.ID {
	where, args := "id > ? AND id <= ?", []any{int64(r.after), int64(r.last)}
	if name != "" {
		where, args = where+" AND name = ?", append(args, name)
	}
	return one[job.ID](v, "SELECT id FROM job WHERE "+where+" ORDER BY id "+order+" LIMIT 1", args...)
}

// findIn is Find for the jobs in a window, and ignores f.Limit. Its cost grows only with the window's size.
func (v *View) findIn(f job.Filter, window idRange) []job.ID {
	f.Limit = 0
	return v.find(f, &window)
}
