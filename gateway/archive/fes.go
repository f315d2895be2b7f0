package archive

import (
	"context"
	"fmt"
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
	if f.Pool, err = v.archive.pool(st, r, name); err != nil {
		return f, err
	}
	f.Boost, f.Calls, f.LastError = f.row.Boost, f.row.Calls, f.lastJobError()
	f.Pauses = slices.DeleteFunc(st.Pauses, func(p Pause) bool { return p.FES != "" && p.FES != name })
	st.FES, st.Waits = nil, nil
	st.FullFES = slices.DeleteFunc(st.FullFES, func(full queue.FullFES) bool { return full.Name != name })
	f.Problems = append(f.ownProblems(), Sentences(Judge(st).Problems)...)
	err = v.findBacklog(ctx, &f)
	return f, err
}

func (f *FESStatus) ownProblems() (p []string) {
	if lockedOut(f.row) {
		p = append(p, lockout(f.row))
	}
	if f.Failures > 0 {
		p = append(p, failures(f.row))
	}
	if refused := f.Calls.RefusedCommand; refused.At.After(f.LastSuccess) {
		p = append(p, because("nothing has succeeded since a command from "+f.Name+" was refused "+Ago(refused.At), refused.What))
	}
	if j := f.failed; j != nil && j.Finished.After(f.LastSuccess) && f.Failures == 0 {
		p = append(p, fmt.Sprintf("nothing has succeeded since job %d failed %s: %v", j.ID, Ago(j.Finished), failure(*j)))
	}
	return p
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
