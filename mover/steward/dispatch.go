package steward

import (
	"context"
	"sync"
	"time"

	"gridms/etc"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// A task is one kind of chore that depends on one FES node, or on none. Each has
// its own goroutine, so a node or an HSM that hangs holds up only its own jobs.
type task struct {
	wait   job.Wait
	stores bool
	fes    string
}

// lanesPerFES is how many lanes one FES node may have in a chunk that is shared with other nodes.
const lanesPerFES = 32

// waitsForSteward reports whether the jobs at a step wait for a task.
func waitsForSteward(s ledger.Step) bool {
	return s.Wait == job.ForProbe || s.Wait == job.ForDeletion || s.Wait == job.ForSweep
}

// taskOf returns the task for the jobs of one kind and FES node that wait for the steward.
func taskOf(wait job.Wait, kind job.Kind, fes string) task {
	t := task{wait: wait, stores: kind == job.Store, fes: fes}
	if wait == job.ForProbe && !t.stores {
		t.fes = ""
	}
	return t
}

// dispatch starts a task as soon as jobs wait for its chore, until term ends.
func (s *Steward) dispatch(term context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	busy, done := map[task]bool{}, make(chan task)
	for {
		changed := s.cfg.Queue.Changed()
		for t, jobs := range s.waiting(busy) {
			busy[t] = true
			wg.Go(func() {
				s.guard(term, func(ctx context.Context) { s.do(ctx, t, jobs) })
				select {
				case done <- t:
				case <-term.Done():
				}
			})
		}
		select {
		case <-term.Done():
			return
		case t := <-done:
			delete(busy, t)
		case <-changed:
		case <-time.After(time.Second):
		}
	}
}

// waiting returns a chunk of jobs for each task that has some and is not busy. A task that has more lanes
// than a chunk has jobs gets a random choice of them, so that a new lane does not wait for all others to empty.
func (s *Steward) waiting(busy map[task]bool) map[task][]job.Job {
	lanes := map[task][]ledger.Tally{}
	for _, l := range s.cfg.Queue.Census().SomeLanes(waitsForSteward, func(step ledger.Step, fes string) int {
		switch t := taskOf(step.Wait, step.Kind, fes); {
		case busy[t]:
			return 0
		case t.fes != fes: // the task serves all FES nodes
			return lanesPerFES
		}
		return queue.Chunk
	}) {
		t := taskOf(l.Wait, l.Kind, l.FES)
		lanes[t] = append(lanes[t], l)
	}
	if len(lanes) == 0 {
		return nil
	}
	work := map[task][]job.Job{}
	if s.cfg.Queue.Read(func(v *ledger.View) {
		for t := range lanes {
			if jobs := v.Heads(lanes[t], queue.Chunk); len(jobs) > 0 {
				work[t] = jobs
			}
		}
	}) != nil {
		return nil
	}
	return work
}

func (s *Steward) do(ctx context.Context, t task, jobs []job.Job) {
	var ok bool
	switch {
	case t.wait == job.ForDeletion:
		ok = s.tidy(ctx, jobs, deletionTimeout, "the source was not deleted", s.cfg.Mover.DeleteSource)
	case t.wait == job.ForSweep:
		if !t.stores { // a restore's temporary file is on the FES node
			s.awaitFES(ctx, t.fes)
		}
		ok = s.tidy(ctx, jobs, sweepTimeout, "a temporary file was left behind", s.cfg.Mover.Sweep)
	case t.stores:
		ok = s.probeStores(ctx, t.fes, jobs)
	default:
		ok = s.probeReads(ctx, jobs)
	}
	if !ok {
		etc.Sleep(ctx, min(s.poll, time.Second))
	}
}
