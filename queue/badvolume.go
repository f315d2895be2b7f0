package queue

import (
	"iter"
	"slices"

	"gridms/queue/job"
	"gridms/queue/ledger"
)

// A BadVolume is a tape from which recalls fail.
type BadVolume = ledger.BadVolume

// BadVolumes returns all bad volumes, sorted by name.
func (q *Queue) BadVolumes() (all []BadVolume, err error) {
	err = q.Read(func(v *ledger.View) { all = v.BadVolumes() })
	return all, err
}

// ReadsInLanes yields the jobs of each lane of unfinished reads for which wanted returns true.
// It reads them a chunk at a time, so a job that changes lanes meanwhile may come twice or not at all.
func (q *Queue) ReadsInLanes(wanted func(Tally) bool) iter.Seq2[job.Job, error] {
	return func(yield func(job.Job, error) bool) {
		lanes := q.Census().Lanes(func(s Step) bool { return s.Kind.Reads() && !s.State.Finished() })
		var err error
		for _, lane := range slices.DeleteFunc(lanes, func(l Tally) bool { return !wanted(l) }) {
			for after, more := job.ID(0), true; more && err == nil; {
				var chunk []job.Job
				if err = q.Read(func(v *ledger.View) { chunk = v.Next(lane, after, Chunk) }); err != nil {
					break
				}
				for _, j := range chunk {
					if after = j.ID; !yield(j, nil) {
						return
					}
				}
				more = len(chunk) == Chunk
			}
		}
		if err != nil {
			yield(job.Job{}, err)
		}
	}
}
