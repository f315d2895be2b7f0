package ledger

import (
	"path"
	"slices"

	"gridms/queue/job"
)

// UnfinishedChange looks for an unfinished job that may add, replace or remove a file at or below one of paths,
// or that checks the tape copy of one. The paths are absolute and clean. It returns the first such path and
// its job, or "" if there is none.
func (v *View) UnfinishedChange(paths []string) (string, job.Job) {
	changes := job.Filter{
		Kinds:  slices.DeleteFunc(job.Kinds(), job.Kind.Reads),
		States: slices.DeleteFunc(job.States(), job.State.Finished),
		Limit:  1,
	}
	verifies := job.Filter{Kinds: []job.Kind{job.Verify}}
	lanes := slices.DeleteFunc(v.LiveLanes(), func(l Tally) bool { return l.Kind != job.Verify && !matches(changes, l.Lane) })
	if len(lanes) == 0 {
		return "", job.Job{}
	}
	for _, l := range lanes {
		if l.Kind == job.Verify && !slices.Contains(verifies.States, l.State) {
			verifies.States = append(verifies.States, l.State)
		}
	}
	// The table path has the source of a move, but not its destination.
	moves := v.Jobs(v.InLanes(slices.DeleteFunc(lanes, func(l Tally) bool { return l.Kind != job.Move })))
	searched := map[string]bool{} // directories above paths
	for _, p := range paths {
		changes.Path, verifies.Path = p, p
		candidates := v.Jobs(v.Find(changes))
		if len(verifies.States) > 0 {
			candidates = v.appendTapeCheck(candidates, verifies)
		}
		for dir := path.Dir(p); !searched[dir]; dir = path.Dir(dir) {
			searched[dir] = true
			candidates = append(candidates, v.jobsOn(dir)...)
		}
		for _, move := range moves {
			if job.Within(move.To, p) || job.Within(p, move.To) {
				candidates = append(candidates, move)
			}
		}
		for _, j := range candidates {
			if !j.Kind.Reads() && !j.State.Finished() || checksTape(&j) {
				return p, j
			}
		}
	}
	return "", job.Job{}
}

// appendTapeCheck appends to jobs the first job that matches f and checks a tape copy, if there is one.
func (v *View) appendTapeCheck(jobs []job.Job, f job.Filter) []job.Job {
	for ids := range slices.Chunk(v.Find(f), Chunk) {
		for _, j := range v.Jobs(ids) {
			if checksTape(&j) {
				return append(jobs, j)
			}
		}
	}
	return jobs
}

// jobsOn returns the jobs whose path is exactly p.
func (v *View) jobsOn(p string) []job.Job {
	return v.Jobs(append(column[job.ID](v, "SELECT job FROM path WHERE path = ?", p), v.inRun(p, p+"\x00")...))
}
