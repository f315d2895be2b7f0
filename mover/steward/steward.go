// Package steward does the leader's chores: it learns the sizes and states of files, lists trees, deletes sources,
// removes temporary files, empties the trash and walks the disk. It also runs the chores of package tape. It keeps
// nothing that matters in memory: every chore is safe to repeat, and a new leader resumes from the rows alone.
package steward

import (
	"context"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"gridms/etc"
	"gridms/mover"
	"gridms/mover/disk"
	"gridms/mover/fes"
	"gridms/mover/tape"
	"gridms/queue"
	"gridms/queue/ledger"
)

// Config is what a Steward works with.
type Config struct {
	Queue *queue.Queue
	Mover *mover.Mover
	Disk  *disk.Disk
	FES   *fes.Pool
	Tape  *tape.Manager

	Cluster string        // the cluster's name, for the disk's marker
	Trash   time.Duration // how long the trash keeps a file

	// AuditPurges, unless nil, writes a durable line to the audit log for each file
	// that is about to leave the trash, given as keys and values. Its error stops the purge.
	AuditPurges func(lines [][]any) error

	// AuditRemoval, unless nil, does the same for a directory that is about to be removed.
	AuditRemoval func(details ...any) error

	// IsTopDirectory, unless nil, reports whether dir is one of the configured paths of a user or a group.
	// "store -r" leaves the mode and mtime of such a directory alone.
	IsTopDirectory func(dir string) bool

	// Hook is as in mover.Config.
	Hook func(step string) error

	Log *slog.Logger
}

// A Steward works whenever its DM leads.
type Steward struct {
	cfg     Config
	poll    time.Duration
	started time.Time

	regrouped chan struct{} // wakes the walk when the groups have changed

	failingChores sync.Map // by job, the time.Time of the first failure

	expiredFiles atomic.Int64 // how many files have expired from the trash under this Steward
}

// New returns a Steward that does nothing until Run.
func New(cfg Config) *Steward {
	s := &Steward{cfg: cfg, poll: cfg.Tape.Limits().Poll.D(), started: time.Now(), regrouped: make(chan struct{}, 1)}
	if cfg.AuditPurges == nil {
		s.cfg.AuditPurges = func([][]any) error { return nil }
	}
	if cfg.AuditRemoval == nil {
		s.cfg.AuditRemoval = func(...any) error { return nil }
	}
	return s
}

// Run works until ctx ends.
func (s *Steward) Run(ctx context.Context) { s.cfg.Queue.Lead(ctx, s.serve) }

func (s *Steward) serve(term context.Context) {
	if !s.mark(term) {
		return
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	repeat := func(pause time.Duration, chore func(context.Context)) {
		wg.Go(func() {
			for term.Err() == nil {
				s.guard(term, chore)
				etc.Sleep(term, pause)
			}
		})
	}
	repeat(min(max(s.cfg.Trash/10, time.Second), time.Hour), s.expire)
	repeat(s.poll, (&trashCounter{Steward: s}).count)
	wg.Go(func() {
		for term.Err() == nil {
			s.guard(term, s.keepHoldings)
			etc.Sleep(term, etc.UntilTick(queue.BeatInterval))
		}
	})
	wg.Go(func() { s.newWalk().run(term) })
	repeat(s.poll, s.cancelScrub)
	for _, chore := range s.cfg.Tape.Chores() {
		repeat(s.poll, chore)
	}
	wg.Go(func() { s.tendTrees(term) })
	wg.Go(func() { s.watchOutages(term) })
	s.dispatch(term)
}

// guard keeps a chore's panic from ending the daemon and its transfers.
func (s *Steward) guard(ctx context.Context, chore func(context.Context)) {
	defer func() {
		if p := recover(); p != nil {
			s.cfg.Log.Error("a chore panicked", "panic", p, "stack", string(debug.Stack()))
			etc.Sleep(ctx, time.Second)
		}
	}()
	chore(ctx)
}

// markerSkew is how far the shared disk's clock may be behind this DM's before a new marker looks old.
const markerSkew = time.Hour

// mark gives a new cluster's disk its marker. It returns false if the term ends first.
func (s *Steward) mark(term context.Context) bool {
	for logged := ""; ; {
		err := s.tryToMark(term)
		if err == nil {
			return true
		}
		if err.Error() != logged && term.Err() == nil {
			logged = err.Error()
			s.cfg.Log.Error("cannot mark the shared disk, so no job will start", "error", err)
		}
		if !etc.Sleep(term, queue.BeatInterval) {
			return false
		}
	}
}

func (s *Steward) tryToMark(term context.Context) error {
	var site ledger.Site
	if err := s.cfg.Queue.Read(func(v *ledger.View) { site = v.Site() }); err != nil || site.Marked {
		return err
	}
	if err := s.cfg.Disk.Mark(s.cfg.Cluster); err != nil {
		return err
	}
	marker, err := os.Lstat(s.cfg.Disk.Marker())
	if err != nil {
		return err
	}
	// A cluster forms only once all its DMs have started, so an older marker is an earlier cluster's.
	if site.Lost.IsZero() && s.started.Sub(marker.ModTime()) > markerSkew {
		if err := s.cfg.Queue.NoteLoss(term); err != nil {
			return err
		}
	}
	return s.cfg.Queue.ProposeAsLeader(term, &ledger.Mark{}, nil)
}

// propose commits c. A failure needs no handling: the rows still ask for the
// chore, and this leader or the next does it again.
func (s *Steward) propose(ctx context.Context, c ledger.Command) bool {
	return s.cfg.Queue.ProposeAsLeader(ctx, c, nil) == nil
}
