package cluster

import (
	"log/slog"
	"maps"
	"sync"
	"time"
)

// retryPause is the time between tries of a write that failed.
const retryPause = 100 * time.Millisecond

// pollInterval is how often a member checks whether a snapshot is due, or a failing disk has recovered.
const pollInterval = 125 * time.Millisecond

// A health runs the writes to one store, the log or the state machine, and records whether they fail or hang.
type health struct {
	what  string        // completes "cannot ..."
	limit time.Duration // a write that takes longer counts as hung
	log   *slog.Logger

	writing sync.Mutex // one write at a time
	mu      sync.Mutex
	since   time.Time // when the running write began
	err     error     // the last failure; cleared when a write of need bytes succeeds
	need    int       // the size of the largest write that failed, up to maxNeed
}

// maxNeed caps the size in bytes of the write that must succeed before a full disk counts as writable again.
const maxNeed = 1 << 20

func (h *health) do(size int, write func() error) error {
	h.writing.Lock()
	defer h.writing.Unlock()
	h.mu.Lock()
	h.since = time.Now()
	failing := h.err != nil
	h.mu.Unlock()

	err := write()
	h.mu.Lock()
	h.since = time.Time{}
	if err != nil {
		err = unavailable("cannot %s: %v", h.what, err)
		h.err, h.need = err, max(h.need, min(size, maxNeed))
	} else if size >= h.need {
		h.err, h.need = nil, 0
	}
	healed := failing && h.err == nil
	h.mu.Unlock()

	if err != nil && !failing {
		h.log.Error("this DM takes no changes until it can write again", "error", err)
	} else if healed {
		h.log.Info("this DM can " + h.what + " again")
	}
	return err
}

// needed returns how many bytes a successful write must have to clear h.err.
func (h *health) needed() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.need
}

// failure returns the last failure, unless the writes have recovered from it.
func (h *health) failure() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.err
}

// trouble is like failure, but also reports a write that hangs.
func (h *health) trouble() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.since.IsZero() && time.Since(h.since) > h.limit {
		return unavailable("cannot %s: a write has hung for %v", h.what, time.Since(h.since).Round(time.Second))
	}
	return h.err
}

// warnings limits each repeated warning to one line a minute.
type warnings struct {
	log  *slog.Logger
	mu   sync.Mutex
	seen map[string]time.Time
}

// maxWarnings limits the distinct warnings per minute, so that outsiders cannot flood the log or use up memory.
const maxWarnings = 256

// warn logs message, unless it has logged the same message about subject in the last minute.
func (w *warnings) warn(subject, message string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.seen, func(_ string, at time.Time) bool { return time.Since(at) > time.Minute })
	if _, said := w.seen[subject+message]; !said && len(w.seen) < maxWarnings {
		w.seen[subject+message] = time.Now()
		w.log.Warn(message, args...)
	}
}
