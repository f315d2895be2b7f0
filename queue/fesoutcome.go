package queue

import (
	"fmt"
	"time"

	"gridms/queue/job"
)

// A FESOutcome says how the latest stores and restores of a FES node have ended.
type FESOutcome struct {
	LastSuccess time.Time
	LastFailed  FailedJob // zero if there is none, or if it has been retried or has left the history
}

// A FailedJob is the end of a job that has failed.
type FailedJob struct {
	job.Event // What has the job's id and error
	User      string
	Code      job.Code
}

// FESOutcomes returns the FESOutcome of each named node.
func (q *Queue) FESOutcomes(names []string) (map[string]FESOutcome, error) {
	outcomes := make(map[string]FESOutcome, len(names))
	var ids []job.ID
	for _, name := range names {
		var o FESOutcome
		for _, kind := range []job.Kind{job.Store, job.Restore} {
			traffic := q.Census().Traffic(TrafficKey{FES: name, Kind: kind})
			if traffic.LastSuccess.After(o.LastSuccess) {
				o.LastSuccess = traffic.LastSuccess
			}
			if traffic.LastFailed != 0 {
				ids = append(ids, traffic.LastFailed)
			}
		}
		outcomes[name] = o
	}
	if len(ids) == 0 {
		return outcomes, nil
	}
	failed, err := q.jobs(ids)
	for _, j := range failed {
		if o := outcomes[j.FES]; j.State == job.Failed && j.Error != nil && !j.Finished.Before(o.LastFailed.At) {
			event := job.Event{At: j.Finished, What: fmt.Sprintf("job %d: %v", j.ID, j.Error)}
			o.LastFailed = FailedJob{event, j.User, j.Error.Code}
			outcomes[j.FES] = o
		}
	}
	return outcomes, err
}
