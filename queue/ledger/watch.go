package ledger

import (
	"slices"

	"gridms/queue/job"
)

// Changed returns a channel that is closed at the next change. Take it before
// reading, so that no change can slip in between.
func (l *Ledger) Changed() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.changed
}

// announce must be called with l.mu held.
func (l *Ledger) announce(applied uint64) {
	l.applied = applied
	close(l.changed)
	l.changed = make(chan struct{})
}

type waiters map[job.ID][]*Watch

func (all waiters) wake(id job.ID) {
	for _, w := range all[id] {
		w.news = append(w.news, id)
		select {
		case w.signal <- struct{}{}:
		default:
		}
	}
}

// A Watch hears when some jobs settle.
type Watch struct {
	ledger *Ledger
	signal chan struct{}
	news   []job.ID // guarded by ledger.mu
}

// Watch starts to watch jobs. The caller must Drop each.
func (l *Ledger) Watch(ids []job.ID) *Watch {
	w := &Watch{ledger: l, signal: make(chan struct{}, 1)}
	alone := []*Watch{w} // shared, as a batch may have a million jobs
	for part := range slices.Chunk(ids, Chunk) {
		l.mu.Lock()
		for _, id := range part {
			if others := l.waiters[id]; others != nil {
				l.waiters[id] = append(slices.Clip(others), w)
			} else {
				l.waiters[id] = alone
			}
		}
		l.mu.Unlock()
	}
	return w
}

// Signal receives when there is news.
func (w *Watch) Signal() <-chan struct{} { return w.signal }

// News returns the jobs that may have settled since the last call.
func (w *Watch) News() []job.ID {
	w.ledger.mu.Lock()
	defer w.ledger.mu.Unlock()
	news := w.news
	w.news = nil
	return news
}

// Drop stops watching a job, and reports whether it was being watched.
func (w *Watch) Drop(id job.ID) bool {
	l := w.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	all := l.waiters[id]
	i := slices.Index(all, w)
	switch {
	case i < 0:
		return false
	case len(all) == 1:
		delete(l.waiters, id)
	default:
		l.waiters[id] = slices.Concat(all[:i], all[i+1:])
	}
	return true
}
