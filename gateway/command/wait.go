package command

import (
	"cmp"
	"context"
	"sync"

	"gridms/gateway/archive"
	"gridms/queue/job"
)

type wait struct {
	Selection selection `embed:""`
	DryRun    bool      `hidden:""` // only to be refused with advice
}

func (c *wait) run(ctx context.Context, s *session) error {
	if c.DryRun {
		return usage(`wait has no --dry-run, since its exit 0 means that the jobs have succeeded; "jobs" lists what a filter selects`)
	}
	ids, f, err := c.Selection.parse()
	if err != nil {
		return err
	}
	if ids != nil {
		v, err := s.caller.View(ctx)
		if err != nil {
			return err
		}
		return s.await(ctx, v.Find(ids, s.refuseJob))
	}
	v, err := s.caller.Current(ctx)
	if err != nil {
		return err
	}
	set, err := v.SelectToWait(ctx, f, s.budget)
	if err != nil {
		return err
	}
	return s.await(ctx, set)
}

// await waits for every job of the set, and reports each as it settles.
func (s *session) await(ctx context.Context, set archive.Set) error {
	if set.Len() == 0 {
		return cmp.Or(s.failure, errNoMatch)
	}
	waiting, stop := context.WithCancel(ctx)
	bar := newBar(set)
	var drawing sync.WaitGroup
	if s.io.Terminal {
		drawing.Go(func() { bar.run(waiting, s) })
	}
	left := set.Len()
	err := s.caller.Jobs().Wait(waiting, set, func(jobs []job.Job) {
		left -= len(jobs)
		for _, j := range jobs {
			bar.settle(j)
			s.outcome(ctx, j)
		}
		s.flush()
		if s.broken != nil {
			stop()
		}
	})
	stop()
	drawing.Wait()
	switch {
	case err == nil:
		return s.failure
	case ctx.Err() == nil:
		return cmp.Or(s.broken, err)
	case set.Len() == 1:
		return job.Errorf(job.ErrUnavailable, `stopped waiting, but job %d goes on; repeat the command, or "wait %[1]d"`, bar.first)
	}
	return job.Errorf(job.ErrUnavailable, "stopped waiting, but %d of %d jobs go on; repeat the command", left, set.Len())
}
