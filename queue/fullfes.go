package queue

import (
	"cmp"
	"slices"

	"gridms/queue/job"
	"gridms/queue/ledger"
)

// A FullFES is a FES node on which a restore has found no room, and has not succeeded since.
type FullFES struct {
	Name string
	Job  job.ID // the oldest such restore that was found
	User string // of Job
}

// retryingRestores returns a bounded number of lanes whose first restores may have had a failed try: a few of
// each FES node that wait out a backoff, and the oldest of those that wait to start.
func (q *Queue) retryingRestores() []Tally {
	const few = 4
	waitsFor := func(waits ...job.Wait) func(Step) bool {
		return func(s Step) bool {
			return s.Kind == job.Restore && s.State == job.Queued && slices.Contains(waits, s.Wait)
		}
	}
	backingOff := q.Census().SomeLanes(waitsFor(job.ForBackoff), func(Step, string) int { return few })
	return append(backingOff, q.Census().Oldest(waitsFor(job.ForProbe, job.ForSlot), few)...)
}

// fullFES finds the full FES nodes from the heads of the lanes retrying. It looks at the active
// jobs too, or a node would seem to have room during each new try.
func fullFES(v *ledger.View, retrying []Tally, active []job.Job) (full []FullFES) {
	consider := func(j *job.Job) {
		if j.FoundFESFull() {
			full = append(full, FullFES{j.FES, j.ID, j.User})
		}
	}
	for _, head := range headsOf(v, retrying) {
		consider(&head.Job)
	}
	for i := range active {
		consider(&active[i])
	}
	slices.SortFunc(full, func(a, b FullFES) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Job, b.Job)) })
	return slices.CompactFunc(full, func(a, b FullFES) bool { return a.Name == b.Name })
}
