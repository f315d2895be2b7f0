// Package steward does the leader's chores: it learns the sizes and states of
// files, watches recalls and tape copies, releases blocks, deletes sources, sweeps
// up, and walks the disk. It keeps nothing that matters in memory. Every chore is
// safe to repeat, and a new leader resumes from the rows alone.
package steward

import (
	"context"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"gridms/dmf"
	"gridms/dmf/hsm"
	"gridms/mover"
	"gridms/mover/disk"
	"gridms/mover/fes"
	"gridms/queue"
	"gridms/queue/ledger"
)

// Config is what a Steward works with.
type Config struct {
	Queue *queue.Queue
	Mover *mover.Mover
	Disk  *disk.Disk
	FES   *fes.Pool
	DMF   *hsm.Client // nil for a plain disk

	Cluster string        // its name, for the disk's marker
	Tape    dmf.Config    // for its poll interval and timeouts
	Trash   time.Duration // how long the trash keeps a file

	// Audit, unless nil, makes lines of the audit log durable, each given as keys and
	// values. It is called before the deeds that they record, and its error stops them.
	Audit func(event string, lines [][]any) error

	Log *slog.Logger
}

// A Steward works whenever its DM leads.
type Steward struct {
	cfg  Config
	poll time.Duration

	calm      atomic.Pointer[time.Time] // since when this leader has seen DMF work
	releasing sync.Mutex                // held from a Claim to its Released

	failingChores sync.Map // by job, the time.Time of the first failure
}

// New returns a Steward that does nothing until Run.
func New(cfg Config) *Steward {
	s := &Steward{cfg: cfg, poll: cfg.Tape.Poll.D()}
	if cfg.DMF == nil {
		s.poll = time.Second
	}
	if cfg.Audit == nil {
		s.cfg.Audit = func(string, [][]any) error { return nil }
	}
	return s
}

// Run works until ctx ends.
func (s *Steward) Run(ctx context.Context) { s.cfg.Queue.Lead(ctx, s.serve) }

func (s *Steward) serve(term context.Context) {
	if !s.mark(term) {
		return
	}
	s.calm.Store(new(time.Now()))
	var wg sync.WaitGroup
	defer wg.Wait()
	repeat := func(pause time.Duration, chore func(context.Context)) {
		wg.Go(func() {
			for s.guard(term, chore); sleep(term, pause); {
				s.guard(term, chore)
			}
		})
	}
	repeat(s.poll, s.release)
	repeat(min(max(s.cfg.Trash/10, time.Second), time.Hour), s.expire)
	repeat(s.poll, s.newWalk().advance)
	if s.cfg.DMF != nil {
		repeat(s.poll, (&recalls{Steward: s, wg: &wg}).watch)
		repeat(s.poll, (&migrations{Steward: s}).watch)
	}
	s.dispatch(term)
}

// guard keeps a chore's panic from ending the daemon and its transfers.
func (s *Steward) guard(ctx context.Context, chore func(context.Context)) {
	defer func() {
		if p := recover(); p != nil {
			s.cfg.Log.Error("a chore panicked", "panic", p, "stack", string(debug.Stack()))
			sleep(ctx, time.Second)
		}
	}()
	chore(ctx)
}

// mark gives a new cluster's disk its marker. It returns false if the term ends first.
func (s *Steward) mark(term context.Context) bool {
	for told := ""; ; {
		var marked bool
		err := s.cfg.Queue.Read(func(v *ledger.View) { marked = v.Site().Marked })
		if err == nil && !marked {
			if err = s.cfg.Disk.Mark(s.cfg.Cluster); err == nil {
				err = s.cfg.Queue.Decide(term, &ledger.Mark{}, nil)
			}
		}
		if err == nil {
			return true
		}
		if err.Error() != told && term.Err() == nil {
			told = err.Error()
			s.cfg.Log.Error("cannot mark the shared disk, so no job will start", "error", err)
		}
		if !sleep(term, queue.BeatInterval) {
			return false
		}
	}
}

// overdue reports whether a wait for DMF, which began at a time in the ledger, has
// outlasted its limit. After an outage DMF gets the whole time again.
func (s *Steward) overdue(since time.Time, limit time.Duration) bool {
	return s.dmfHasWorkedFor(limit) && s.cfg.Queue.Overdue(since, limit)
}

func (s *Steward) dmfHasWorkedFor(limit time.Duration) bool {
	if !s.dmfWorks() {
		s.calm.Store(new(time.Now()))
	}
	return time.Since(*s.calm.Load()) > limit
}

// decide commits c. A failure needs no handling: the rows still ask for the
// chore, and this leader or the next does it again.
func (s *Steward) decide(ctx context.Context, c ledger.Command) bool {
	return s.cfg.Queue.Decide(ctx, c, nil) == nil
}

// sleep reports whether ctx outlasts d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}
