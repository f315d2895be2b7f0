package ledger

import (
	"cmp"
	"slices"

	"gridms/queue/job"
)

// running mirrors the jobs that have an active attempt. A DM asks for its own after
// every commit, and would spend more on reading their rows than on the commit's.
// No command reads it.
type running map[job.ID]*job.Job

// note takes a job as it now is.
func (r running) note(j *job.Job) {
	if j.Active {
		r[j.ID] = j
	} else {
		delete(r, j.ID)
	}
}

// Running is View.Active without a query. The jobs are shared, and must not be changed.
func (l *Ledger) Running(node string) (jobs []*job.Job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, j := range l.running {
		if node == "" || j.Node == node {
			jobs = append(jobs, j)
		}
	}
	slices.SortFunc(jobs, func(a, b *job.Job) int { return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.ID, b.ID)) })
	return jobs
}
