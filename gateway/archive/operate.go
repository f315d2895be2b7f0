package archive

import (
	"context"
	"maps"
	"net"
	"slices"

	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/sched"
)

type (
	// Status summarizes the site's DMs, disk and jobs.
	Status = queue.Status
	// NodeStatus is one DM in a Status.
	NodeStatus = queue.NodeStatus
	// Wait is a lane of unfinished jobs, with the reason why they wait.
	Wait = queue.Wait
	// Term is one part of a job's priority.
	Term = sched.Term
	// Pause names the jobs that may not start.
	Pause = sched.Pause
)

// Status returns a summary of the site. A client sees the health of the DMs, but only its own jobs.
func (v *View) Status(ctx context.Context) (Status, error) {
	s, _, err := v.StatusAndHealth(ctx)
	return s, err
}

// StatusAndHealth is Status with its Health. Every caller gets the same verdict, but a client
// gets only the problems that it may see.
func (v *View) StatusAndHealth(ctx context.Context) (Status, Health, error) {
	s, err := v.archive.status(ctx)
	health := Judge(s)
	if err != nil || v.rights.Role != Client {
		return s, health, err
	}
	if s, err = v.redact(ctx, s); err != nil {
		return Status{}, Health{}, err
	}
	s.Waits = slices.DeleteFunc(s.Waits, func(w queue.Wait) bool { return !v.rights.sees(w.User) })
	s.Totals = v.archive.queue.Census().TotalsOf(v.rights.Name)
	s = withoutFES(s) // their errors may name other users' files
	health.Problems = Judge(s).Problems
	return s, health, nil
}

// status returns the queue's status, with what depends on the config's FES nodes. It drops the faults of nodes
// that have left the config. The ledger keeps those for good, since no success will ever follow them.
func (a *Archive) status(ctx context.Context) (Status, error) {
	s, err := a.queue.SettledStatus(ctx)
	configured := a.site.Load().fes
	for i, f := range s.FES {
		if configured[f.Name] == nil {
			s.FES[i] = FES{Name: f.Name, Boost: f.Boost}
		}
	}
	if err != nil {
		return s, err
	}
	for name := range s.UnfinishedByFES {
		if configured[name] == nil {
			s.RemovedFES = append(s.RemovedFES, name)
		}
	}
	s.FESOutcomes, err = a.queue.FESOutcomes(slices.AppendSeq(slices.Clone(s.RemovedFES), maps.Keys(configured)))
	return s, err
}

// siteStatus returns the status, without the damaged files and errors that the caller may not see.
func (v *View) siteStatus(ctx context.Context) (Status, error) {
	s, err := v.archive.status(ctx)
	if err != nil {
		return Status{}, err
	}
	return v.redact(ctx, s)
}

// redact takes out of s what a client may not see of other users' files.
func (v *View) redact(ctx context.Context, s Status) (Status, error) {
	if v.rights.Role != Client {
		return s, nil
	}
	s.Holdings = v.ownHoldings(s.Holdings)
	s.Nodes, s.BadVolumes = withoutErrorTexts(s.Nodes), v.withoutOthersFailures(s.BadVolumes)
	s.FullFES = slices.DeleteFunc(s.FullFES, func(f queue.FullFES) bool { return !v.rights.sees(f.User) })
	if u := s.NotOnTape; u != nil && !within(u.Path, v.rights.Paths) {
		s.NotOnTape = &queue.NotOnTape{Since: u.Since, Overdue: u.Overdue}
	}
	if s.DamagedFiles == 0 {
		return s, nil
	}
	named := len(s.Damaged)
	s.DamagedFiles, s.Damaged = 0, nil
	for d, err := range v.Damaged(ctx, "") {
		if err != nil {
			return Status{}, err
		}
		if s.DamagedFiles++; s.DamagedFiles <= named {
			s.Damaged = append(s.Damaged, d)
		}
	}
	return s, nil
}

// withoutErrorTexts hides the text of errors from DMF, the hint file and the config, which may name other users' files.
func withoutErrorTexts(nodes []NodeStatus) []NodeStatus {
	nodes = slices.Clone(nodes)
	for i := range nodes {
		if nodes[i].DMF != "" {
			nodes[i].DMF = "an operator can see why"
		}
		if nodes[i].Unanswered != "" {
			nodes[i].Unanswered = "an operator can see which"
		}
		if nodes[i].ReloadError != "" {
			nodes[i].ReloadError = "an operator can see why"
		}
		if nodes[i].CertificateError != "" {
			nodes[i].CertificateError = "an operator can see why"
		}
		if nodes[i].Hints != "" {
			nodes[i].Hints = "an operator can see why"
		}
	}
	return nodes
}

// Priority returns an unfinished job and the terms of its priority.
func (v *View) Priority(ctx context.Context, id job.ID) (job.Job, []Term, error) {
	j, err := v.Job(id)
	if err != nil {
		return j, nil, err
	}
	if j.State.Finished() {
		return j, nil, job.Errorf(job.ErrFailed, "job %d is %s, and has no priority", id, j.State)
	}
	terms, err := v.archive.queue.Priority(ctx, j)
	return j, terms, err
}

// Shares returns the fair-share use and target of groups and users. A client sees all groups,
// but no other user.
func (v *View) Shares(ctx context.Context) ([]sched.Share, error) {
	shares, err := v.archive.queue.Shares(ctx)
	return slices.DeleteFunc(shares, func(s sched.Share) bool { return s.User != "" && !v.rights.sees(s.User) }), err
}

// BoostFES sets the boost of all jobs of a FES node, present and future.
func (c Administration) BoostFES(ctx context.Context, fes string, boost int) error {
	r, err := c.requireRole(Admin)
	if err == nil && boost != 0 { // boost 0 is allowed for a node that is no longer configured
		err = r.site.knowsFES(fes)
	}
	if err != nil {
		return err
	}
	return c.Operate("boost", func() error { return c.archive.queue.BoostFES(ctx, fes, boost) }, "fes", fes, "points", boost)
}

// Pause keeps the jobs in scope from starting, or lifts that pause if on is false. Pausing an unknown
// FES node or group is refused, because after a typo the operator would believe that jobs had stopped.
func (c Administration) Pause(ctx context.Context, scope Pause, on bool) error {
	r, err := c.requireRole(Admin)
	if err != nil {
		return err
	}
	if on && scope.FES != "" {
		if err := r.site.knowsFES(scope.FES); err != nil {
			return err
		}
	}
	if groups := r.site.groupNames(); on && scope.Group != "" && !slices.Contains(groups, scope.Group) && !slices.Contains(r.Groups, scope.Group) {
		return unknownName("group", scope.Group, groups)
	}
	act := "pause"
	if !on {
		act = "unpause"
	}
	if err := c.Intend(act); err != nil {
		return err
	}
	return c.archive.queue.Pause(ctx, scope, on)
}

// Drain keeps the DM named node from taking new jobs, or lets it take them again if on is false.
func (c Administration) Drain(ctx context.Context, node string, on bool) error {
	if _, err := c.requireRole(Admin); err != nil {
		return err
	}
	act := "drain"
	if !on {
		act = "undrain"
	}
	return c.Operate(act, func() error { return c.archive.queue.Drain(ctx, node, on) }, "node", node)
}

// AddNode adds a DM to the cluster. If address is empty, it comes from the DM's [[node]] table.
func (c Administration) AddNode(ctx context.Context, name, address string) error {
	r, err := c.requireRole(Admin)
	if err != nil {
		return err
	}
	if err := checkName("DM's name", name); err != nil {
		return err
	}
	if address == "" {
		if address = r.site.peers[name]; address == "" {
			return job.Errorf(job.ErrUsage, "this DM's config has no [[node]] %q; add it and reload, or give its peer address", name)
		}
	}
	if _, _, err := net.SplitHostPort(address); err != nil {
		return job.Errorf(job.ErrUsage, "%.60q is not HOST:PORT", address)
	}
	return c.Operate("nodes add", func() error { return c.archive.queue.AddNode(ctx, name, address) }, "node", name)
}

// RemoveNode takes a DM out of the cluster.
func (c Administration) RemoveNode(ctx context.Context, name string) error {
	if _, err := c.requireRole(Admin); err != nil {
		return err
	}
	return c.Operate("nodes remove", func() error { return c.archive.queue.RemoveNode(ctx, name) }, "node", name)
}

// JoinWaits merges the lanes that have the same user, kind and reason for waiting. It drops running lanes.
func JoinWaits(lanes []Wait) (waits []Wait) {
	for _, l := range lanes {
		i := slices.IndexFunc(waits, func(w Wait) bool { return w.Kind == l.Kind && w.User == l.User && w.Reason == l.Reason })
		switch {
		case l.State == job.Running:
		case i < 0:
			waits = append(waits, l)
		default:
			waits[i].Jobs += l.Jobs
			waits[i].Bytes += l.Bytes
			if l.Oldest.Before(waits[i].Oldest) {
				waits[i].Oldest = l.Oldest
			}
		}
	}
	return waits
}
