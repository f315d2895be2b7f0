package tape

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gridms/etc"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// askAgainPolls is after how many polls the HSM is asked again for what it has not begun.
const askAgainPolls = 4

// A request is what has been asked of the HSM for one file.
type request struct {
	at    time.Time
	times int // since the HSM last had trouble
}

// due reports whether to ask again for a file that the HSM is not recalling. An HSM
// forgets requests when its daemon restarts, so the first few follow quickly. But a
// failed recall looks the same, and a bad tape should not be mounted over and over.
func (r request) due(poll time.Duration) bool {
	const quickTimes, mostDoublings = 3, 6
	doublings := min(max(r.times-quickTimes, 0), mostDoublings)
	return time.Since(r.at) >= askAgainPolls*poll<<doublings
}

// recalls follows the files that are coming from tape.
type recalls struct {
	*Manager
	asked map[string]request

	sending atomic.Bool // a request is on its way to the HSM
	sender  sync.WaitGroup
}

// followRecalls works for a whole term. The files that come up during one poll
// interval make one batch.
func (m *Manager) followRecalls(term context.Context) {
	ctx, cancel := context.WithCancel(term)
	r := &recalls{Manager: m}
	defer r.sender.Wait()
	defer cancel()
	for r.check(ctx); sleep(ctx, m.poll); {
		r.check(ctx)
	}
}

// check ends the recalls that are over, and asks for the files that the HSM is not recalling.
func (r *recalls) check(ctx context.Context) {
	files := r.allFilesIn(ledger.Recalling)
	states, trouble := r.hsm.States(ctx, pathsOf(files))
	healthy, limit := r.hsmWorks(), r.limits.RecallTimeout.D()

	var ended, overdue []ledger.Recall
	var wanted []string
	asked := make(map[string]request, len(files))
	for _, f := range files {
		last := r.asked[f.Path]
		if !healthy {
			last.times = 0
		}
		asked[f.Path] = last
		idle := !states[f.Path].BeingRecalled() && last.due(r.poll)
		late := r.overdue(f.Since, limit)
		switch err := r.explainByDisk(f.Path, r.readable(f.Path, states[f.Path], trouble)); {
		case errors.Is(err, job.ErrUnavailable):
		case !errors.Is(err, ErrOffline):
			ended = append(ended, ledger.Recall{Path: f.Path, Online: err == nil, Err: job.AsError(err)})
		case late:
			err = job.Errorf(job.ErrFailed, "%s has not recalled %s within %s; look at its tape", r.traits.Name, f.Path, etc.FormatDuration(limit))
			overdue = append(overdue, ledger.Recall{Path: f.Path, Err: job.AsError(err)})
		case idle && f.Jobs == 0:
			ended = append(ended, ledger.Recall{Path: f.Path})
		case idle:
			wanted = append(wanted, f.Path)
		}
	}
	r.asked = asked
	r.send(ctx, wanted)
	r.end(ctx, ended, r.queue.Retry())
	r.end(ctx, overdue, ledger.Retry{})
}

// explainByDisk returns the better cause if the HSM cannot place a file because the
// file or the whole disk has gone. Otherwise it returns err.
func (r *recalls) explainByDisk(path string, err error) error {
	if err == nil || errors.Is(err, ErrOffline) {
		return err
	}
	if _, gone := r.disk.Stat(path); errors.Is(gone, job.ErrNotFound) || errors.Is(gone, job.ErrUnavailable) {
		return gone
	}
	return err
}

func (r *recalls) end(ctx context.Context, ended []ledger.Recall, retry ledger.Retry) {
	for part := range slices.Chunk(ended, queue.Chunk) {
		r.commit(ctx, &ledger.Recalled{Files: part, Retry: retry})
		for _, f := range part {
			delete(r.asked, f.Path)
		}
	}
}

// send asks for files in the background. A request that hangs must not keep the files
// that have arrived from their jobs.
func (r *recalls) send(ctx context.Context, wanted []string) {
	if len(wanted) == 0 || !r.sending.CompareAndSwap(false, true) {
		return
	}
	for _, p := range wanted {
		r.asked[p] = request{time.Now(), r.asked[p].times + 1}
	}
	r.sender.Go(func() {
		defer r.sending.Store(false)
		r.sortByTape(wanted)
		for part := range slices.Chunk(wanted, r.limits.Batch) {
			// Jobs may have been cancelled while the last batch was sent.
			err := r.queue.Read(func(v *ledger.View) {
				part = slices.DeleteFunc(part, func(p string) bool { return v.File(p).Jobs == 0 })
			})
			if err != nil || ctx.Err() != nil {
				return
			}
			_ = r.hsm.Recall(ctx, part) // only the states tell how it went
		}
	})
}

// sortByTape orders files by directory and age. The HSM does not name a file's tape,
// but files that were written together tend to share one.
func (r *recalls) sortByTape(files []string) {
	written := make(map[string]time.Time, len(files))
	for _, p := range files {
		info, _ := r.disk.Stat(p)
		written[p] = info.ModTime
	}
	slices.SortStableFunc(files, func(a, b string) int {
		return cmp.Or(cmp.Compare(path.Dir(a), path.Dir(b)), written[a].Compare(written[b]))
	})
}
