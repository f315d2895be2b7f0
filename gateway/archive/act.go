package archive

import (
	"context"
	"slices"

	"gridms/queue"
	"gridms/queue/job"
)

// Wait passes the jobs of s to each, in batches, as they settle (see job.Job.Settled). It
// returns nil only after it has passed all of them.
func (c Jobs) Wait(ctx context.Context, s Set, each func([]job.Job)) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	seen := 0
	err := c.archive.queue.Wait(ctx, s.ids, func(jobs []job.Job) {
		if _, err := c.rights(); err != nil {
			stop(err)
			return
		}
		seen += len(jobs)
		each(jobs)
	})
	switch {
	case ctx.Err() != nil && seen < s.Len():
		return context.Cause(ctx)
	case err == nil && seen != s.Len():
		return job.Errorf(job.ErrNotFound, "%d jobs left the history before their outcome was read", s.Len()-seen)
	}
	return err
}

// MaxAuditedIDs is the most job ids that one line of the audit log lists.
const MaxAuditedIDs = 100

// An Outcome says what an action did to one job.
type Outcome struct {
	queue.Outcome

	// Skipped says why a retry by a filter has left the job alone.
	Skipped string
}

// MayAct returns ErrDenied if the caller's role does not allow action. Only an admin may
// boost, because a client could use boosts to exceed its fair share.
func (c Jobs) MayAct(action job.Action) (err error) {
	if action == job.Boost {
		_, err = c.requireRole(Admin)
	} else {
		_, err = c.requireRole(Client, Admin)
	}
	return err
}

// Act applies an action to every job of the set, and calls each with the outcomes. Only job.Boost uses
// boost. If a filter selected s, a retry skips the jobs that would destroy a newer file: see retryGuard.
func (c Jobs) Act(ctx context.Context, s Set, action job.Action, boost int, each func(Outcome)) error {
	return c.act(ctx, s, action, each, func(ids []job.ID) ([]queue.Outcome, error) {
		if role, _ := c.Role(); role != Client { // a client acts on its own jobs only
			if err := c.Intend(string(action), "jobs", len(ids), "ids", ids[:min(len(ids), MaxAuditedIDs)]); err != nil {
				return nil, err
			}
		}
		return c.archive.queue.Act(ctx, queue.Act{Action: action, By: c.name, IDs: ids, Boost: boost})
	})
}

// Preview is Act with all its checks, but changes nothing. It reports the outcomes that Act would have now.
func (c Jobs) Preview(ctx context.Context, s Set, action job.Action, boost int, each func(Outcome)) error {
	return c.act(ctx, s, action, each, func(ids []job.ID) ([]queue.Outcome, error) {
		return c.archive.queue.Preview(queue.Act{Action: action, IDs: ids, Boost: boost}), ctx.Err()
	})
}

// act passes to do the jobs of s that the caller may act on, a chunk at a time.
func (c Jobs) act(ctx context.Context, s Set, action job.Action, each func(Outcome), do func([]job.ID) ([]queue.Outcome, error)) error {
	guard := retryGuard{archive: c.archive, unreachable: map[string]error{}}
	for ids := range slices.Chunk(s.ids, queue.MaxActs) {
		if err := c.MayAct(action); err != nil {
			return err
		}
		ids, err := c.stillAllowed(ids, action, each)
		if err != nil {
			return err
		}
		if action == job.Retry && s.byFilter {
			if ids, err = guard.skipOutdated(ctx, ids, each); err != nil {
				return err
			}
		}
		if len(ids) == 0 {
			continue
		}
		outcomes, err := do(ids)
		if err != nil {
			return err
		}
		for _, o := range outcomes {
			each(Outcome{Outcome: o})
		}
	}
	return nil
}

func failedOutcome(id job.ID, err error) Outcome {
	return Outcome{Outcome: queue.Outcome{ID: id, Err: job.AsError(err)}}
}

// stillAllowed filters a client's retry or resume. If a reload has removed a job's path or FES
// node from the client's rights, the job goes to refused. The remaining ids are returned.
func (c Jobs) stillAllowed(ids []job.ID, action job.Action, refused func(Outcome)) ([]job.ID, error) {
	r, err := c.rights()
	if err != nil || r.Role != Client || action != job.Retry && action != job.Resume {
		return ids, err
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id job.ID) bool {
		j, err := c.archive.queue.Job(id)
		if err == nil {
			_, err = r.diskPath(j.Path)
		}
		// Without fes patterns, accept any node: the user may now be calling from another one than the job's.
		if err == nil && j.FES != "" {
			r := r
			if len(r.FES) == 0 {
				r.FES = []string{"*"}
			}
			_, _, err = r.fesPath(j.FES, j.FESPath)
		}
		if err != nil {
			refused(failedOutcome(id, err))
		}
		return err != nil
	}), nil
}
