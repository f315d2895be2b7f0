package queue

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"gridms/queue/job"
	"gridms/queue/ledger"
)

// Job returns a job from this DM's replica.
func (q *Queue) Job(id job.ID) (job.Job, error) {
	var (
		j  job.Job
		ok bool
	)
	err := q.Read(func(v *ledger.View) { j, ok = v.Job(id) })
	if err == nil && !ok {
		err = noJob(id)
	}
	return j, err
}

func noJob(id job.ID) error {
	return job.Errorf(job.ErrNotFound, "there is no job %d, or it has left the history", id)
}

// Jobs yields the jobs that match now, by rising ID. It reads them a chunk at a
// time, so each is as it was when its chunk was read. Jobs holds all their ids, and serves
// the daemon's own decisions. To answer a client's question, use List.
func (q *Queue) Jobs(f job.Filter) iter.Seq2[job.Job, error] {
	return func(yield func(job.Job, error) bool) {
		var ids []job.ID
		if err := q.Read(func(v *ledger.View) { ids = v.Find(f) }); err != nil {
			yield(job.Job{}, err)
			return
		}
		for part := range slices.Chunk(ids, Chunk) {
			jobs, err := q.jobs(part)
			if err != nil {
				yield(job.Job{}, err)
				return
			}
			for _, j := range jobs {
				if f.StillMatches(&j) && !yield(j, nil) {
					return
				}
			}
		}
	}
}

// List yields the jobs that match in bounded memory, and takes turns with other listings: see ledger.Ledger.List.
func (q *Queue) List(ctx context.Context, f job.Filter) iter.Seq2[job.Job, error] {
	return func(yield func(job.Job, error) bool) {
		for j, err := range q.ledger.List(ctx, f) {
			if err = listingError(ctx, err); !yield(j, err) || err != nil {
				return
			}
		}
	}
}

// readForListing is like Read, for one step of a client's listing.
func (q *Queue) readForListing(ctx context.Context, f func(*ledger.View)) error {
	return listingError(ctx, q.ledger.ReadForListing(ctx, f))
}

// listingError returns ctx's error if ctx has ended, and otherwise err as job.ErrUnavailable.
func listingError(ctx context.Context, err error) error { return cmp.Or(ctx.Err(), unavailable(err)) }

func (q *Queue) jobs(ids []job.ID) (jobs []job.Job, err error) {
	err = q.Read(func(v *ledger.View) { jobs = v.Jobs(ids) })
	return jobs, err
}

// Active returns the jobs that have an attempt on any DM.
func (q *Queue) Active() (jobs []job.Job, err error) {
	err = q.Read(func(v *ledger.View) { jobs = v.Active("") })
	return jobs, err
}

// A LaneHead is a lane's totals and its first job.
type LaneHead struct {
	Lane Tally
	Job  job.Job
}

// LaneHeads reads the first job of some lanes from the Census.
func (q *Queue) LaneHeads(lanes []Tally) (heads []LaneHead, err error) {
	err = q.Read(func(v *ledger.View) { heads = headsOf(v, lanes) })
	return heads, err
}

// headsOf reads the heads of lanes from the Census. It leaves out a lane that has emptied since.
func headsOf(v *ledger.View, lanes []Tally) (heads []LaneHead) {
	if len(lanes) == 0 {
		return nil
	}
	ids := make([]job.ID, len(lanes))
	for i, lane := range lanes {
		ids[i] = lane.Head.ID
	}
	jobs := v.Jobs(ids)
	heads = make([]LaneHead, 0, len(lanes))
	for _, lane := range lanes {
		i, found := slices.BinarySearchFunc(jobs, lane.Head.ID, func(j job.Job, id job.ID) int { return cmp.Compare(j.ID, id) })
		if found && jobs[i].Lane() == lane.Lane {
			heads = append(heads, LaneHead{lane, jobs[i]})
		} else if next := v.Next(lane, 0, 1); len(next) > 0 {
			heads = append(heads, LaneHead{lane, next[0]})
		}
	}
	return heads
}

// Ages says since when jobs have waited.
type Ages struct {
	Oldest    []Tally   // for each step of unfinished jobs, the lane whose head was submitted first
	Archiving time.Time // when the longest wait for a tape copy began, or the zero time
}

// Ages looks only at the first job of each lane.
func (q *Queue) Ages() Ages {
	return Ages{q.Census().Oldest(func(s Step) bool { return !s.State.Finished() }, 1), q.Census().ArchivingSince()}
}

// OldestRecall returns when the oldest unfinished recall began, or the zero time.
func (q *Queue) OldestRecall() (since time.Time, err error) {
	before := q.Now().Add(time.Hour) // the leader's clock may be ahead
	err = q.Read(func(v *ledger.View) {
		for _, f := range v.Files(ledger.Recalling, before, 1) {
			since = f.Since
		}
	})
	return since, err
}

// Usage is one row of the daily totals.
type Usage = ledger.Usage

// Usage returns the totals of the days (UTC) that begin in [since, until).
func (q *Queue) Usage(ctx context.Context, since, until time.Time) (rows []Usage, err error) {
	err = q.readForListing(ctx, func(v *ledger.View) { rows = v.Usage(since, until) })
	return rows, err
}

// UsageEnd returns the end of the last day that has usage.
func (q *Queue) UsageEnd(ctx context.Context) (end time.Time, err error) {
	err = q.readForListing(ctx, func(v *ledger.View) { end = v.UsageEnd() })
	return end, err
}
