package archive

import (
	"context"
	"slices"

	"gridms/queue"
	"gridms/queue/job"
)

// FES is what the queue knows of a FES node.
type FES = queue.FES

// maxFESLanes is how many lanes of one FES node a FESStatus explains.
const maxFESLanes = 64

// A FESStatus describes the health and the jobs of one FES node.
type FESStatus struct {
	Pool
	Boost    int
	Calls    Calls
	Problems []string // the node's problems, then the site's, which affect the node too
	Pauses   []Pause

	Lanes  []queue.Wait // the fullest lanes of the node's unfinished jobs, the fullest first
	Oldest *job.Job     // of the unfinished jobs, or nil
}

// FESStatus describes a FES node. A client may ask about the nodes that it may use. It sees
// its own jobs, and the times of errors but not their text, which may name other users' files.
func (v *View) FESStatus(ctx context.Context, name string) (f FESStatus, err error) {
	r := v.rights
	if err := r.site.knowsFES(name); err != nil {
		return f, err
	}
	if r.Role == Client && !r.mayUseFES(name) {
		return f, job.Errorf(job.ErrDenied, "%s may not use the FES node %s", r.Name, name)
	}
	st, err := v.siteStatus(ctx)
	if err != nil {
		return f, err
	}
	f.Pool = v.archive.pool(st, r, name)
	f.Boost, f.Calls, f.LastError = f.facts.Boost, f.facts.Calls, f.lastJobError()
	f.Pauses = slices.DeleteFunc(st.Pauses, func(p Pause) bool { return p.FES != "" && p.FES != name })
	st.FullFES, st.Waits = nil, nil
	f.Problems = Sentences(append(f.facts.problems(st.Now), Judge(withoutFES(st)).Problems...))
	err = v.findBacklog(ctx, &f)
	return f, err
}

// findBacklog fills in f.Lanes and f.Oldest. It reads only the first job of a few lanes, so a long queue is cheap.
func (v *View) findBacklog(ctx context.Context, f *FESStatus) error {
	if f.Backlog.Jobs == 0 {
		return nil
	}
	q := v.archive.queue
	oldest, err := q.LaneHeads([]Tally{f.Backlog.Oldest})
	if err != nil {
		return err
	}
	if len(oldest) > 0 {
		f.Oldest = &oldest[0].Job
	}
	heads, err := q.LaneHeads(q.Census().FullestOf(v.rights.scope(f.Name), maxFESLanes))
	why := v.Explainer(ctx)
	for _, head := range heads {
		f.Lanes = append(f.Lanes, head.Wait(why(head.Job)))
	}
	return err
}
