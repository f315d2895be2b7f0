package queue

import (
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// UnfinishedChange looks for an unfinished job that may add, replace or remove a file at or below one of paths,
// or that checks the tape copy of one. The paths are absolute and clean. It returns the first such path and
// its job, or "" if there is none.
func (q *Queue) UnfinishedChange(paths []string) (path string, j job.Job, err error) {
	err = q.Read(func(v *ledger.View) { path, j = v.UnfinishedChange(paths) })
	return path, j, err
}
