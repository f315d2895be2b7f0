// Package tape holds all that GridMS decides about tape: whether a file can be read,
// recalls, tape copies, releases, and making room on the disk. It reaches the HSM
// through package hsm, and does not know which kind it is.
//
// Three rules keep data safe:
//   - a file is released only if it is on tape, and a damaged file is never copied to tape (release.go);
//   - a wait for tape succeeds only when the whole file is on tape (copies.go);
//   - bytes that were read prove nothing if the file went offline meanwhile (online.go).
package tape

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"gridms/dmf/hsm"
	"gridms/etc"
	"gridms/mover/disk"
	"gridms/mover/tape/hints"
	"gridms/queue"
	"gridms/queue/ledger"
)

// Config is what a Manager works with.
type Config struct {
	Queue   *queue.Queue
	Disk    *disk.Disk
	HSM     *hsm.Client
	Backlog *Backlog // may be nil if nobody reads it
	Log     *slog.Logger
}

// A Manager is one DM's part in tape work. Chores and NewRoom are for the leader, and
// the rest is for every DM. It is safe for concurrent use.
type Manager struct {
	queue   *queue.Queue
	disk    *disk.Disk
	hsm     *hsm.Client
	backlog *Backlog
	hints   *hints.File
	log     *slog.Logger

	traits hsm.Traits
	limits hsm.Config
	poll   time.Duration

	counts       RecallCounts
	healthySince atomic.Pointer[time.Time] // since when this leader has seen the HSM work
	releasing    sync.Mutex                // held from a ledger.Claim to its ledger.Released
}

// New returns a Manager. It starts no work by itself.
func New(cfg Config) *Manager {
	return &Manager{
		queue: cfg.Queue, disk: cfg.Disk, hsm: cfg.HSM, backlog: cmp.Or(cfg.Backlog, new(Backlog)), log: cfg.Log,
		traits: cfg.HSM.Traits(), limits: cfg.HSM.Config(), poll: cfg.HSM.Config().Poll.D(),
		hints: hints.Follow(cfg.HSM.Config().Hints, cfg.Log),
	}
}

// HasTape reports whether the site has an HSM with tape, as opposed to a plain disk.
func (m *Manager) HasTape() bool { return m.traits.HasTape }

// Limits returns the HSM's intervals, timeouts and batch size.
func (m *Manager) Limits() hsm.Config { return m.limits }

// Chores returns the leader's work for a term that begins now. Run each chore in a
// goroutine of its own, and again one poll interval after it returns, until the term
// ends. A chore keeps nothing that matters in memory, and is safe to repeat.
func (m *Manager) Chores() []func(term context.Context) {
	m.healthySince.Store(new(time.Now()))
	return []func(context.Context){m.releaseResting, m.followRecalls, m.reviewUnreadable, (&untilTapeWait{Manager: m}).run, m.followBacklog}
}

// Trouble returns why and since when the HSM's commands fail or hang on this DM, or a
// nil error while they work. The error may name any user's files.
func (m *Manager) Trouble() (since time.Time, err error) { return m.hsm.Trouble() }

// WatchHealth probes the HSM now and then until ctx ends, so that a DM without work finds out
// that the HSM has failed or recovered.
func (m *Manager) WatchHealth(ctx context.Context, diskReady func() bool) {
	for next := time.Now(); ; {
		if !m.hsmWorks() && time.Until(next) > m.poll {
			next = time.Now().Add(m.poll)
		}
		if diskReady() && !time.Now().Before(next) {
			_ = m.hsm.Probe(ctx, m.disk.Marker()) // a failure shows in Trouble
			next = time.Now().Add(max(3*m.poll, 2*time.Second))
		}
		if !etc.Sleep(ctx, etc.UntilTick(queue.BeatInterval)) {
			return
		}
	}
}

// hsmWorks is false during an outage. A few files that the HSM refuses are none.
func (m *Manager) hsmWorks() bool { return !m.hsm.Outage() }

// overdue reports whether a wait for the HSM, which began at a time in the ledger, has
// outlasted its limit. After an outage the HSM gets the whole limit again.
func (m *Manager) overdue(since time.Time, limit time.Duration) bool {
	return m.hsmHasWorkedFor(limit) && m.queue.Overdue(since, limit)
}

func (m *Manager) hsmHasWorkedFor(limit time.Duration) bool {
	if !m.hsmWorks() {
		m.healthySince.Store(new(time.Now()))
	}
	return time.Since(*m.healthySince.Load()) > limit
}

// commit reports whether c has entered the ledger. A failure needs no handling: the
// rows still ask for the chore, and this leader or the next does it again.
func (m *Manager) commit(ctx context.Context, c ledger.Command) bool {
	return m.queue.ProposeAsLeader(ctx, c, nil) == nil
}

// filesIn returns up to n files that entered phase no later than before. It returns nil on an error.
func (m *Manager) filesIn(phase ledger.Phase, before time.Time, n int) (files []ledger.File) {
	if m.queue.Read(func(v *ledger.View) { files = v.Files(phase, before, n) }) != nil {
		return nil
	}
	return files
}

// allFilesIn returns every file in a phase, even if another DM's clock ran ahead.
func (m *Manager) allFilesIn(phase ledger.Phase) []ledger.File {
	return m.filesIn(phase, m.queue.Now().Add(time.Hour), -1)
}

func pathsOf(files []ledger.File) []string {
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = f.Path
	}
	return paths
}
