package archive

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"gridms/queue"
	"gridms/queue/job"
)

// How long a command waits for the leader. A read can fall back on stale data. A change needs
// a leader, so its timeout must outlast an election.
const (
	readTimeout   = 2 * time.Second
	changeTimeout = 6 * time.Second
)

// A View is the part of the queue that a caller may see, for one command.
type View struct {
	rights  rights
	archive *Archive
	caller  *Caller // for a listing, which may last so long that the rights change
	stale   error
}

// View returns a view of everything committed so far. If no leader answers within readTimeout, it is Stale.
func (c *Caller) View(ctx context.Context) (*View, error) { return c.view(ctx, readTimeout) }

// Current returns a view that is not stale, or ErrUnavailable.
func (c *Caller) Current(ctx context.Context) (*View, error) {
	v, err := c.view(ctx, changeTimeout)
	if err == nil && v.stale != nil {
		return nil, v.stale
	}
	return v, err
}

// LocalView returns a view at once, without asking the leader. The view includes the caller's
// changes made through this DM, but may lack other recent changes.
func (c *Caller) LocalView() (*View, error) {
	r, err := c.rights()
	if err != nil {
		return nil, err
	}
	return &View{rights: r, archive: c.archive, caller: c}, nil
}

func (c *Caller) view(ctx context.Context, timeout time.Duration) (*View, error) {
	v, err := c.LocalView()
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if c.archive.queue.Sync(limited) != nil {
		v.stale = job.Errorf(job.ErrUnavailable, `no leader answers, so this DM's copy of the queue may be stale; see "status", and repeat the command`)
	}
	return v, ctx.Err()
}

// Stale returns why the view may lack recent changes, or nil.
func (v *View) Stale() error { return v.stale }

// Job returns the job with this id. A job that the caller may not see gives the same error as a missing one.
func (v *View) Job(id job.ID) (job.Job, error) {
	j, err := v.archive.queue.Job(id)
	switch {
	case err == nil && v.rights.sees(j.User):
		return j, nil
	case err != nil && !errors.Is(err, job.ErrNotFound):
		return job.Job{}, err
	case v.stale != nil:
		return job.Job{}, v.stale
	}
	return job.Job{}, job.Errorf(job.ErrNotFound, "there is no job %d for %s; old jobs leave the history", id, v.rights.Name)
}

// Jobs yields the jobs that match f, by rising id, until ctx ends.
func (v *View) Jobs(ctx context.Context, f job.Filter) iter.Seq2[job.Job, error] {
	return func(yield func(job.Job, error) bool) {
		f := f
		if f.Path != "" {
			var err error
			if f.Path, err = v.rights.absolute(f.Path); err != nil {
				yield(job.Job{}, err)
				return
			}
		}
		if v.rights.Role == Client {
			if f.User != "" && f.User != v.rights.Name {
				return
			}
			f.User = v.rights.Name
		}
		v.archive.queue.List(ctx, f)(yield)
	}
}

// Progress returns the bytes that running jobs had moved at the last heartbeat.
func (v *View) Progress(ctx context.Context) map[job.ID]int64 { return v.archive.queue.Progress(ctx) }

// Explainer returns a function that says why a job waits.
func (v *View) Explainer(ctx context.Context) func(job.Job) string {
	return v.archive.queue.Explainer(ctx)
}

// Usage totals the jobs of one kind that a user finished on one day.
type Usage = queue.Usage

// Usage yields the totals of the days (UTC) that begin in [since, until). A zero until sets no limit. A client gets only its own totals.
func (v *View) Usage(ctx context.Context, since, until time.Time) iter.Seq2[Usage, error] {
	// The daily totals are never pruned, so read them three months at a time to bound memory.
	const step = 92 * 24 * time.Hour
	return func(yield func(Usage, error) bool) {
		end, err := v.archive.queue.UsageEnd(ctx)
		if err != nil {
			yield(Usage{}, err)
			return
		}
		if until.IsZero() || until.After(end) {
			until = end
		}
		for from := since; from.Before(until); from = from.Add(step) {
			rows, err := v.archive.queue.Usage(ctx, from, from.Add(min(step, until.Sub(from))))
			if err != nil {
				yield(Usage{}, err)
				return
			}
			for _, row := range rows {
				if v.rights.sees(row.User) && !yield(row, nil) {
					return
				}
			}
		}
	}
}

// Running returns the jobs that run now.
func (v *View) Running() (jobs []job.Job, err error) {
	jobs, err = v.archive.queue.Active()
	return slices.DeleteFunc(jobs, func(j job.Job) bool { return j.State != job.Running || !v.rights.sees(j.User) }), err
}

// HasDMF reports whether this DM is configured with an HSM that has tapes.
func (v *View) HasDMF() bool { return v.archive.mover.Tape().HasTape() }

// A Set holds the ids of jobs that a caller may see. Only this package can fill a Set, after
// checking rights, so Wait need not check up to a million jobs again.
type Set struct {
	ids      []job.ID
	byFilter bool // a filter chose the jobs, not a list of ids
	hasTrees bool
}

func newSet(ids []job.ID) Set {
	slices.Sort(ids)
	return Set{ids: slices.Compact(ids)}
}

// IDs returns the jobs of the set, each once, by rising id.
func (s Set) IDs() iter.Seq[job.ID] { return slices.Values(s.ids) }

// Has reports whether a job is in the set.
func (s Set) Has(id job.ID) bool {
	_, ok := slices.BinarySearch(s.ids, id)
	return ok
}

// HasTrees reports whether Find or Select put a tree job into the set.
func (s Set) HasTrees() bool { return s.hasTrees }

// Len returns the number of jobs.
func (s Set) Len() int { return len(s.ids) }

// Find returns the set of the given jobs. It leaves out each id for which Job fails, and passes it to missing.
func (v *View) Find(ids []job.ID, missing func(job.ID, error)) Set {
	var s Set
	for id := range newSet(slices.Clone(ids)).IDs() {
		if j, err := v.Job(id); err != nil {
			missing(id, err)
		} else {
			s.add(&j)
		}
	}
	return s
}

func (s *Set) add(j *job.Job) {
	s.ids, s.hasTrees = append(s.ids, j.ID), s.hasTrees || j.Recursive
}

// Select returns the set of the Outermost jobs that match f. It fails on a stale view, because the
// caller would mistake an incomplete set for a complete one. The set counts against budget.
func (v *View) Select(ctx context.Context, f job.Filter, budget *MemoryBudget) (Set, error) {
	if v.stale != nil {
		return Set{}, v.stale
	}
	s := Set{byFilter: true}
	for j, err := range v.Outermost(ctx, f) {
		if err == nil {
			err = budget.Take(jobOverhead)
		}
		if err != nil {
			return Set{}, err
		}
		s.add(&j)
	}
	slices.Sort(s.ids)
	return s, nil
}
