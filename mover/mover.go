// Package mover runs the attempts that the queue assigns to this DM: it copies the data,
// checks it, publishes it and reports the outcome. It also sends the leader heartbeats with
// the DM's health and the progress of its transfers.
package mover

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gridms/etc"
	"gridms/mover/disk"
	"gridms/mover/fes"
	"gridms/mover/tape"
	"gridms/queue"
	"gridms/queue/job"
)

// Config is what a Mover works with.
type Config struct {
	Queue *queue.Queue
	Disk  *disk.Disk
	FES   *fes.Pool
	Tape  *tape.Manager

	KeepFree etc.Size

	// StallTimeout limits one call to the shared disk, and how long an attached client may move no data.
	// SyncTimeout limits one fsync.
	StallTimeout, SyncTimeout time.Duration

	Auditor Auditor // may be nil

	// Hook, if not nil, is called before each labelled step, and its error fails the step. Tests
	// inject faults with it.
	Hook func(step string) error
	Log  *slog.Logger
}

// A Mover is safe for concurrent use.
type Mover struct {
	cfg    Config
	checks checkedFiles
	moved  atomic.Int64 // bytes, by all transfers
	rates  fesRates
	news   chan struct{} // triggers a heartbeat at once
	calls  sync.Map      // job.Client.Handle to *call, for old-style clients that await an attempt
	disk   atomic.Pointer[diskHealth]
	acked  atomic.Pointer[time.Time] // send time of the last heartbeat that the leader answered

	mu       sync.Mutex
	attempts map[job.Attempt]*attempt
}

// New returns a Mover that does nothing until Run.
func New(cfg Config) *Mover {
	m := &Mover{cfg: cfg, news: make(chan struct{}, 1)}
	m.disk.Store(new(diskHealth))
	m.acked.Store(new(time.Time))
	return m
}

// Tape returns the manager that this DM's attempts use.
func (m *Mover) Tape() *tape.Manager { return m.cfg.Tape }

// Run works until ctx ends, and then gives its jobs back, which takes a few
// seconds at most. The queue must stay open until it returns.
func (m *Mover) Run(ctx context.Context) {
	// Any attempts that the ledger lists for this DM died with the previous process.
	if m.cfg.Queue.Boot(ctx) != nil {
		return
	}
	var wg sync.WaitGroup
	wg.Go(func() { m.watchDisk(ctx) })
	wg.Go(func() { m.cfg.Tape.WatchHealth(ctx, m.diskReady) })
	wg.Go(func() { m.cfg.Tape.WatchHints(ctx) })
	wg.Go(func() { m.watchAttempts(ctx) })
	wg.Go(func() { m.beat(ctx) })
	m.dispatch(ctx, &wg)
	wg.Wait()

	// The leader may have assigned more jobs while the attempts were stopping. Boot gives them back.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if assigned, _ := m.cfg.Queue.Assignments(); len(assigned) > 0 {
		_ = m.cfg.Queue.Boot(last) // otherwise their leases end by themselves
	}
}

// dispatch starts and stops attempts whenever the ledger's assignments for this DM change.
func (m *Mover) dispatch(ctx context.Context, wg *sync.WaitGroup) {
	for ctx.Err() == nil {
		changed := m.cfg.Queue.Changed()
		if assigned, err := m.cfg.Queue.Assignments(); err != nil {
			m.cfg.Log.Error("cannot read which jobs this DM is to run", "cause", err)
		} else {
			m.reconcile(ctx, wg, assigned)
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(time.Second):
		}
	}
}

// reconcile starts the attempts that are new in assigned, and stops those that are
// withdrawn. It remembers a finished attempt until the ledger drops it, so that none
// can be started twice.
func (m *Mover) reconcile(ctx context.Context, wg *sync.WaitGroup, assigned []queue.Assignment) {
	m.mu.Lock()
	defer m.mu.Unlock()
	current := make(map[job.Attempt]*attempt, len(assigned))
	for _, as := range assigned {
		a, known := m.attempts[as.Attempt()]
		if !known {
			a = m.newAttempt(ctx, as.Job)
		}
		a.meter.limit(as.Rate)
		if as.State != job.Running {
			a.stop(errWithdrawn)
		}
		if !known {
			wg.Go(func() { a.run(ctx) })
		}
		current[as.Attempt()] = a
	}
	for id, a := range m.attempts {
		if current[id] == nil {
			a.stop(errWithdrawn)
		}
	}
	m.attempts = current
}

func (m *Mover) running() []*attempt {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.attempts))
}

// An Auditor writes durable lines to the audit log, one method for each event. It is
// called before the change that the line records, and its error stops that change.
type Auditor interface {
	Removal(details ...any) error
	DeleteSource(details ...any) error
	Accept(details ...any) error
}

// An auditEvent is a method of Auditor.
type auditEvent func(Auditor, ...any) error

// auditJob writes event for j to the audit log, durably. Call it before making the change.
func (m *Mover) auditJob(j *job.Job, event auditEvent, details ...any) error {
	if m.cfg.Auditor == nil {
		return nil
	}
	return event(m.cfg.Auditor, append([]any{"id", j.ID, "user", j.User}, details...)...)
}

func (m *Mover) step(label string) error {
	if m.cfg.Hook == nil {
		return nil
	}
	return m.cfg.Hook(label)
}
