package queue

import (
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// An Assignment is an attempt that this DM should be running.
type Assignment struct {
	job.Job
	Rate int64 // its rate limit in bytes/s; 0 for unlimited
}

// Assignments returns this DM's attempts. Every DM works out the same rates from
// the same rows, so a transfer is under its limit from its first byte.
func (q *Queue) Assignments() (mine []Assignment, err error) {
	policy := q.Settings().Policy
	node := q.node
	if policy.Throttles() {
		node = "" // a limit is shared with the jobs of other DMs
	}
	var running []job.Job
	if err := q.Read(func(v *ledger.View) { running = v.Active(node) }); err != nil {
		return nil, err
	}
	var rates map[job.ID]int64
	if policy.Throttles() {
		rates = policy.Rates(rows{active: running}.snapshot(&overview{}))
	}

	// The scheduler sees only one job of each session. The session's jobs split its rate.
	shared, sharers := map[string]int64{}, map[string]int64{}
	for _, j := range running {
		shared[j.Client.Session] += rates[j.ID]
		sharers[j.Client.Session]++
	}
	for _, j := range running {
		rate := rates[j.ID]
		if s := j.Client.Session; j.Attached && shared[s] > 0 {
			rate = max(1, shared[s]/sharers[s])
		}
		if j.Node == q.node {
			mine = append(mine, Assignment{j, rate})
		}
	}
	return mine, nil
}
