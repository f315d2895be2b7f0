package steward

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"gridms/etc"
	"gridms/mover/fes"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// maxFESWait is how long a chore waits for a FES node that is down, before it looks at its jobs again.
const maxFESWait = 30 * time.Second

// noLogin returns what to report with err if that is a failed login, and otherwise nil.
func (s *Steward) noLogin(err error) *ledger.NoLogin {
	if !errors.Is(err, fes.ErrNoLogin) {
		return nil
	}
	return s.cfg.Queue.NoLogin()
}

// awaitFES returns once a FES node is not down, or after maxFESWait.
func (s *Steward) awaitFES(ctx context.Context, node string) {
	for began := time.Now(); time.Since(began) < maxFESWait; {
		if _, down := s.cfg.Queue.Census().OutageOf(node); !down || !etc.Sleep(ctx, queue.BeatInterval) {
			return
		}
	}
}

// watchOutages follows each FES node that is down in a goroutine of its own, until term ends.
func (s *Steward) watchOutages(term context.Context) {
	var (
		wg       sync.WaitGroup
		followed sync.Map // its keys are the names of nodes
	)
	defer wg.Wait()
	for etc.Sleep(term, etc.UntilTick(queue.BeatInterval)) {
		for _, node := range s.cfg.Queue.Census().FES() {
			if !node.Down() {
				continue
			}
			if _, known := followed.LoadOrStore(node.Name, nil); !known {
				wg.Go(func() {
					defer followed.Delete(node.Name)
					s.guard(term, func(ctx context.Context) { s.followOutage(ctx, node) })
				})
			}
		}
	}
}

// followOutage tries one login after each pause, until the node is back. Each pause is a quarter of the time so far,
// within the limits of [schedule.backoff]. Jobs fail only right after a failed try, so none fails for a node that is back.
func (s *Steward) followOutage(ctx context.Context, node ledger.FES) {
	s.cfg.Log.Warn("a FES node is unreachable, and its jobs wait", "fes", node.Name, "error", node.LastError)
	for began := time.Now(); ; {
		limits := s.cfg.Queue.Settings().Policy.Config().Backoff
		if !etc.Sleep(ctx, min(max(time.Since(began)/4, limits.First.D()), limits.Longest.D())) {
			return
		}
		outage, down := s.cfg.Queue.Census().OutageOf(node.Name)
		if !down {
			s.cfg.Log.Info("a FES node is no longer unreachable", "fes", node.Name)
			return
		}
		// Any other error ends the outage too: the node has left the config, and its jobs must find that out.
		tried := &ledger.TriedLogin{FES: node.Name}
		if err := s.cfg.FES.Login(ctx, node.Name); errors.Is(err, fes.ErrNoLogin) {
			tried.Err = fes.NameDM(err, s.cfg.Queue.Node()).Error()
		}
		if ctx.Err() == nil && s.propose(ctx, tried) && tried.Err != "" {
			s.giveUp(ctx, node.Name, outage)
		}
	}
}

// giveUp fails the jobs that have waited for a node for queue.pool_timeout.
func (s *Steward) giveUp(ctx context.Context, node string, outage ledger.Outage) {
	timeout := s.cfg.Queue.Settings().Jobs.PoolTimeout.D()
	cutoff := s.cfg.Queue.ExpiryTime(timeout).Add(-timeout)
	if outage.Since.After(cutoff) || outage.Unpaused.After(cutoff) || s.cfg.Queue.Census().Backlog(ledger.Scope{FES: node}).Jobs == 0 {
		return
	}
	var site ledger.Site
	if s.cfg.Queue.Read(func(v *ledger.View) { site = v.Site() }) != nil || site.Paused(job.Lane{FES: node}) {
		return
	}
	var ids []job.ID
	for j, err := range s.cfg.Queue.Jobs(job.Filter{FES: node, States: []job.State{job.Queued}}) {
		if err != nil || j.Submitted.After(cutoff) {
			break // the later jobs are younger still
		}
		if ledger.NeedsLogin(&j) && !site.Paused(j.Lane()) && !j.QueuedAt().After(cutoff) {
			ids = append(ids, j.ID)
		}
	}
	for chunk := range slices.Chunk(ids, queue.Chunk) {
		if !s.propose(ctx, &ledger.GiveUp{IDs: chunk, Timeout: timeout}) {
			return
		}
	}
}
