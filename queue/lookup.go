package queue

import (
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
// time, so each is as it was when its chunk was read.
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
				if (len(f.States) == 0 || slices.Contains(f.States, j.State)) && !yield(j, nil) {
					return
				}
			}
		}
	}
}

func (q *Queue) jobs(ids []job.ID) (jobs []job.Job, err error) {
	err = q.Read(func(v *ledger.View) { jobs = v.Jobs(ids) })
	return jobs, err
}

// Usage is one row of the daily totals.
type Usage = ledger.Usage

// Usage returns the totals of the days (UTC) that begin in [since, until).
func (q *Queue) Usage(since, until time.Time) (rows []Usage, err error) {
	err = q.Read(func(v *ledger.View) { rows = v.Usage(since, until) })
	return rows, err
}
