package tape

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gridms/dmf/hsm"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// backlogPolls is how many poll intervals pass between two checks of the backlog.
const backlogPolls = 30

// overdueAfter is how long a file may lack a tape copy before that is a problem. A long migrate_after extends it.
const overdueAfter = 24 * time.Hour

// A Backlog tracks the stored files that are not yet on tape. A store without --until tape is done once it
// is on disk, so the queue alone would not notice if the HSM stopped migrating. The Backlog learns of new
// files from their jobs, and of older files, whose jobs have left the history, from the walk of the disk.
//
// It is separate from the Manager because the queue reports finished jobs as soon as it opens,
// before the Manager exists. The zero Backlog is ready for use.
type Backlog struct {
	oldest atomic.Pointer[Uncopied] // a zero value if all files have a copy; nil before the first check of this term
	walked atomic.Pointer[census]   // the last whole lap of this term

	mu       sync.Mutex
	followed bool     // this DM leads, so Add collects finished stores
	stored   []job.ID // the stores that have finished since the last take
}

// Uncopied names a stored file without a tape copy.
type Uncopied struct {
	Path  string
	Since time.Time
}

// publishBacklog passes what the Backlog knows to the queue, which shows it on every DM. It does
// nothing before the first check of this term.
func (m *Manager) publishBacklog() {
	b := m.backlog
	b.mu.Lock() // or an older reading might be published last
	defer b.mu.Unlock()
	oldest := b.oldest.Load()
	if oldest == nil {
		return
	}
	found := queue.NotOnTape{Path: oldest.Path, Since: oldest.Since}
	found.Overdue = oldest.Path != "" && m.queue.Now().Sub(oldest.Since) > max(overdueAfter, 2*m.limits.MigrateAfter.D())
	if lap := b.walked.Load(); lap != nil {
		found.Bytes = new(lap.notOnTape)
	}
	m.queue.SetNotOnTape(found)
}

// Add records a job that has just finished, if it is a successful store.
func (b *Backlog) Add(j *job.Job) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.followed && j.State == job.Done && j.Kind == job.Store {
		b.stored = append(b.stored, j.ID)
	}
}

// follow starts or stops the collecting of finished stores.
func (b *Backlog) follow(on bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.followed, b.stored = on, nil
	b.oldest.Store(nil)
}

func (b *Backlog) take() []job.ID {
	b.mu.Lock()
	defer b.mu.Unlock()
	ids := b.stored
	b.stored = nil
	return ids
}

// followBacklog keeps the Backlog current for a whole term.
func (m *Manager) followBacklog(term context.Context) {
	if !m.HasTape() {
		return
	}
	m.backlog.follow(true)
	defer m.backlog.follow(false)
	w := &backlogWait{Manager: m}
	done := job.Filter{States: []job.State{job.Done}, Kinds: []job.Kind{job.Store}}
	if m.queue.Read(func(v *ledger.View) { w.line = v.Find(done) }) == nil {
		_ = awaitCopies(term, w, m.hsm.States) // it ends only with the term
	}
}

// A backlogWait finds the oldest store that has no tape copy. Each round queries only the first
// queue.Chunk stores of line, and drops those that have reached tape.
type backlogWait struct {
	*Manager
	line []job.ID // the stores that are not known to be on tape, oldest first

	// Of this round.
	began   time.Time
	front   int       // how many stores at the start of line it covers
	jobs    []job.Job // those in the front that need a tape copy, oldest first
	walked  Uncopied  // the oldest file without a tape copy that the walk has found
	failure error
}

func (w *backlogWait) pending() (paths []string) {
	w.line = append(w.line, w.backlog.take()...)
	w.began, w.front, w.jobs = time.Now(), min(len(w.line), queue.Chunk), nil
	w.failure = w.queue.Read(func(v *ledger.View) { w.jobs = v.Jobs(w.line[:w.front]) })
	// An HSM never copies an empty file.
	w.jobs = slices.DeleteFunc(w.jobs, func(j job.Job) bool { return j.UntilTape || j.Bytes() == 0 })
	slices.SortFunc(w.jobs, func(a, b job.Job) int { return a.Finished.Compare(b.Finished) })
	for i := range w.jobs {
		paths = append(paths, w.jobs[i].Path)
	}
	if lap := w.backlog.walked.Load(); lap != nil {
		w.walked = lap.oldestNotOnTape
	}
	if w.walked.Path != "" {
		paths = append(paths, w.walked.Path)
	}
	return paths
}

func (w *backlogWait) settle(_ context.Context, states map[string]hsm.State, trouble error) (time.Duration, bool) {
	if w.failure != nil || trouble != nil && len(states) == 0 {
		return backlogPolls * w.poll, false // keep the last result; the HSM's failure has its own metric
	}
	var left []job.ID
	var oldest Uncopied
	for i := range w.jobs {
		j := &w.jobs[i]
		if state := states[j.Path]; state.WholeOnTape() || state.StaysOffTape() {
			continue
		}
		if len(left) == 0 {
			if info, err := w.disk.Stat(j.Path); removedOrChanged(j, info, err) {
				continue
			}
			oldest = Uncopied{j.Path, j.Finished}
		}
		left = append(left, j.ID)
	}
	w.line = w.line[w.front-len(left):]
	copy(w.line, left)
	if len(left) == 0 && len(w.line) > 0 {
		return 4 * time.Since(w.began), false // continue soon: a new leader must check the whole history
	}
	if (oldest.Path == "" || w.walked.Since.Before(oldest.Since)) && w.stillUncopied(w.walked, states[w.walked.Path]) {
		oldest = w.walked
	}
	w.backlog.oldest.Store(&oldest)
	w.publishBacklog()
	return backlogPolls * w.poll, false
}

// stillUncopied reports whether f is still the same file and still has no tape copy. The walk
// may have seen it an hour ago.
func (w *backlogWait) stillUncopied(f Uncopied, state hsm.State) bool {
	if f.Path == "" || state.WholeOnTape() || state.StaysOffTape() {
		return false
	}
	info, err := w.disk.Stat(f.Path)
	return err == nil && archivedAt(info).Equal(f.Since)
}
