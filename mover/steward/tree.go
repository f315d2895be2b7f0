package steward

import (
	"context"
	"errors"
	"sync"
	"time"

	"gridms/etc"
	"gridms/mover/fes"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// treesPerLane is how many tree jobs of one lane the steward works on at a time. Each user, kind and
// FES node has its own lanes, so a node that hangs holds up only its own trees.
const treesPerLane = 4

// reviewPause is the least time between two reviews of the tree jobs, so that a busy queue does not
// pay for one at each change.
const reviewPause = 10 * time.Millisecond

// errPassOver stops the work on a tree job that no longer waits for it, such as one that was cancelled.
var errPassOver = job.Errorf(job.ErrUnavailable, "the job no longer waits for this work")

// A pass is one listing of a tree job, or the finishing of its directories.
type pass struct {
	*Steward
	tree job.Job
	work treeWork
	stop context.CancelFunc
}

// tendTrees runs a pass for each tree job that waits for one, until term ends.
func (s *Steward) tendTrees(term context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	running, done := map[job.ID]*pass{}, make(chan job.ID)
	for {
		changed := s.cfg.Queue.Changed()
		for _, tree := range s.reviewPasses(running) {
			ctx, stop := context.WithCancel(term)
			r := &pass{Steward: s, tree: tree, stop: stop}
			running[tree.ID] = r
			wg.Go(func() {
				defer stop()
				s.guard(ctx, r.run)
				select {
				case done <- tree.ID:
				case <-term.Done():
				}
			})
		}
		select {
		case <-term.Done():
			return
		case id := <-done:
			delete(running, id)
		case <-changed:
			etc.Sleep(term, reviewPause)
		case <-time.After(time.Second):
		}
	}
}

// reviewPasses returns the tree jobs that need a new pass. It stops the running passes that their
// jobs no longer wait for. It also stops those that wait for room behind treesPerLane other jobs,
// because each holds a connection open.
func (s *Steward) reviewPasses(running map[job.ID]*pass) (due []job.Job) {
	lanes := s.cfg.Queue.Census().Lanes(func(s ledger.Step) bool {
		return s.Wait == job.ForListing || s.Wait == job.ForRoom || s.Wait == job.ForDirectories
	})
	if len(lanes)+len(running) == 0 {
		return nil
	}
	var over []*pass
	if s.cfg.Queue.Read(func(v *ledger.View) {
		atFront := map[job.ID]bool{}
		for _, l := range lanes {
			for _, tree := range v.Next(l, 0, treesPerLane) {
				atFront[tree.ID] = true
				if running[tree.ID] == nil {
					due = append(due, tree)
				}
			}
		}
		for id, r := range running {
			if now, _ := v.Job(id); !now.InPass(r.tree.Tree.Pass) || now.Wait == job.ForRoom && !atFront[id] {
				over = append(over, r)
			}
		}
	}) != nil {
		return nil
	}
	for _, r := range over {
		r.stop()
	}
	return due
}

// run does the pass, and reports how it ended.
func (r *pass) run(ctx context.Context) {
	end := ledger.TreeReport{End: true, Retry: r.cfg.Queue.Retry()}
	var err error
	switch r.work, err = r.treeWork(&r.tree); {
	case err != nil:
	case r.tree.Listing():
		err = r.list(ctx)
	default:
		end.Note, err = r.finishDirectories(ctx)
	}
	if ctx.Err() == nil && !errors.Is(err, errPassOver) {
		err = fes.NameDM(err, r.cfg.Queue.Node())
		end.Err, end.Unreachable = job.AsError(err), errors.Is(err, fes.ErrUnreachable)
		end.NoLogin = r.noLogin(err)
		_ = r.report(ctx, end) // after a failure the job still waits, and the pass is run again
	}
}

// report commits one step of the pass. It returns errPassOver if the pass must not go on.
func (r *pass) report(ctx context.Context, c ledger.TreeReport) error {
	c.Tree, c.Pass = r.tree.ID, r.tree.Tree.Pass
	var goOn bool
	if err := r.cfg.Queue.ProposeAsLeader(ctx, &c, &goOn); err != nil {
		return err
	}
	if !goOn {
		return errPassOver
	}
	return nil
}

// finishDirectories finishes each directory that was listed, deepest first, and concludes. It returns the job's note.
func (r *pass) finishDirectories(ctx context.Context) (note string, _ error) {
	if err := r.step("tree.finish"); err != nil {
		return "", err
	}
	for last := (ledger.TreeEntry{}); ; {
		var page, problems []ledger.TreeEntry
		if err := r.cfg.Queue.Read(func(v *ledger.View) { page = v.TreeDirectories(r.tree.ID, last, queue.Chunk) }); err != nil {
			return "", err
		}
		if len(page) == 0 {
			return r.conclude(ctx)
		}
		for _, last = range page {
			if err := ctx.Err(); err != nil {
				return "", err
			}
			if err := r.work.finish(ctx, last); isFinal(err) {
				problems = append(problems, problem(last.Path, err))
			} else if err != nil {
				return "", err
			}
		}
		if len(problems) > 0 {
			if err := r.report(ctx, ledger.TreeReport{Entries: problems}); err != nil {
				return "", err
			}
		}
	}
}

// conclude takes the last step of the work, and reports its problems a chunk at a time. It returns the job's note.
func (r *pass) conclude(ctx context.Context) (note string, err error) {
	var problems []ledger.TreeEntry
	flush := func() error {
		defer func() { problems = nil }()
		return r.report(ctx, ledger.TreeReport{Entries: problems})
	}
	note, err = r.work.conclude(ctx, func(e ledger.TreeEntry) error {
		if problems = append(problems, e); len(problems) < queue.Chunk {
			return nil
		}
		return flush()
	})
	if err == nil && len(problems) > 0 {
		err = flush()
	}
	return note, err
}

// isFinal reports whether err is an error that another try would not mend.
func isFinal(err error) bool { return err != nil && job.AsError(err).Code.Final() }

// step passes a point at which a test can inject a fault.
func (s *Steward) step(label string) error {
	if s.cfg.Hook == nil {
		return nil
	}
	return s.cfg.Hook(label)
}
