package archive

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"gridms/queue"
	"gridms/queue/job"
)

// FES is what the queue knows of a FES node.
type FES = queue.FES

// A FESStatus describes the health and the jobs of one FES node.
type FESStatus struct {
	FES
	Host     string
	Problems []string // the node's problems, then the site's, which affect the node too
	Pauses   []Pause

	Lanes []queue.Wait // the node's unfinished jobs; the lane with most jobs comes first

	// The node's oldest unfinished job, newest done job and newest failed job. Each may be nil.
	Oldest, Done, Failed *job.Job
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
	if i := slices.IndexFunc(st.FES, func(row FES) bool { return row.Name == name }); i >= 0 {
		f.FES = st.FES[i]
	}
	f.Name, f.Host = name, r.site.fes[name].host
	if r.Role == Client {
		f.LastError, f.Calls.Login.What, f.Calls.RefusedLogin.What, f.Calls.RefusedCommand.What = "", "", "", ""
	}
	f.Pauses = slices.DeleteFunc(st.Pauses, func(p Pause) bool { return p.FES != "" && p.FES != name })
	if f.Done, err = v.newest(ctx, name, job.Done); err != nil {
		return f, err
	}
	if f.Failed, err = v.newest(ctx, name, job.Failed); err != nil {
		return f, err
	}
	st.FES, st.Waits = nil, nil
	st.FullFES = slices.DeleteFunc(st.FullFES, func(full queue.FullFES) bool { return full.Name != name })
	f.Problems = append(f.ownProblems(), Sentences(Judge(st).Problems)...)
	err = v.findBacklog(ctx, &f)
	return f, err
}

func (f *FESStatus) ownProblems() (p []string) {
	if f.Done != nil && f.Done.Finished.After(f.LastSuccess) { // scp, SFTP or GridFTP transfers do not update LastSuccess
		f.LastSuccess = f.Done.Finished
	}
	if lockedOut(f.FES) {
		p = append(p, lockout(f.FES))
	}
	if f.Failures > 0 {
		p = append(p, failures(f.FES))
	}
	if refused := f.Calls.RefusedCommand; refused.At.After(f.LastSuccess) {
		p = append(p, because("nothing has succeeded since a command from "+f.Name+" was refused "+Ago(refused.At), refused.What))
	}
	if j := f.Failed; j != nil && j.Finished.After(f.LastSuccess) && f.Failures == 0 {
		p = append(p, fmt.Sprintf("nothing has succeeded since job %d failed %s: %v", j.ID, Ago(j.Finished), failure(*j)))
	}
	return p
}

func (v *View) newest(ctx context.Context, fes string, state job.State) (*job.Job, error) {
	for j, err := range v.Jobs(ctx, job.Filter{FES: fes, States: []job.State{state}, Limit: 1}) {
		return &j, err
	}
	return nil, nil
}

// findBacklog fills in f.Lanes and f.Oldest. It reads only the first job of each lane, so a
// long queue is cheap.
func (v *View) findBacklog(ctx context.Context, f *FESStatus) error {
	heads, err := v.archive.queue.LaneHeads(f.Name, func(l queue.Tally) bool { return v.rights.sees(l.User) })
	why := v.Explainer(ctx)
	for _, head := range heads {
		f.Lanes = append(f.Lanes, head.Wait(why(head.Job)))
		if f.Oldest == nil || head.Job.ID < f.Oldest.ID {
			f.Oldest = &head.Job
		}
	}
	slices.SortStableFunc(f.Lanes, func(a, b queue.Wait) int { return cmp.Compare(b.Jobs, a.Jobs) })
	return err
}
