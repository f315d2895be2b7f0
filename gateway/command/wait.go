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
}

func (c *wait) run(ctx context.Context, s *session) error {
	ids, f, err := c.Selection.parse()
	if err != nil {
		return err
	}
	if ids != nil {
		v, err := s.caller.View(ctx)
		if err != nil {
			return err
		}
		return c.awaitOrList(ctx, s, v, v.Find(ids, s.refuseJob))
	}
	v, err := s.caller.Current(ctx)
	if err != nil {
		return err
	}
	set, err := v.SelectToWait(ctx, f, s.budget)
	if err != nil {
		return err
	}
	return c.awaitOrList(ctx, s, v, set)
}

func (c *wait) awaitOrList(ctx context.Context, s *session, v *archive.View, set archive.Set) error {
	if !c.Selection.DryRun || set.Len() == 0 {
		return s.await(ctx, set)
	}
	list, describe := &jobList{session: s}, describer(ctx, v)
	for id := range set.IDs() {
		j, err := v.Job(id)
		if err = cmp.Or(err, s.broken, ctx.Err()); err != nil {
			return err
		}
		list.add(describe(j))
	}
	s.warnf("this dry run has not waited for %s, and its exit code says nothing of their outcome", count(set.Len(), "job"))
	return s.failure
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
