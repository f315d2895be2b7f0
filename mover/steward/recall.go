package steward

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
	"gridms/mover"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// askAgain is after how many polls DMF is asked again for what it has not begun.
const askAgain = 4

// A request is what has been asked of DMF for one file.
type request struct {
	at    time.Time
	times int // since DMF last had trouble
}

// due reports whether to ask again for a file that DMF is not recalling. It forgets
// requests when its daemon restarts, so the first few follow quickly. But a failed
// recall looks the same, and a bad tape should not be mounted over and over.
func (r request) due(poll time.Duration) bool {
	const quickTimes, mostDoublings = 3, 6
	return time.Since(r.at) >= askAgain*poll<<min(max(r.times-quickTimes, 0), mostDoublings)
}

// recalls follows the files that are coming from tape.
type recalls struct {
	*Steward
	wg     *sync.WaitGroup
	asked  map[string]request
	asking atomic.Bool
}

// watch looks at every such file once. A poll interval is what gathers a batch.
func (r *recalls) watch(ctx context.Context) {
	files := r.files(ledger.Recalling, r.cfg.Queue.Now().Add(time.Hour), -1)
	if len(files) == 0 {
		clear(r.asked)
		return
	}
	states, trouble := r.cfg.DMF.States(ctx, paths(files))

	var (
		ended, overdue []ledger.Recall
		wanted         []string
	)
	asked := make(map[string]request, len(files))
	_, ailing := r.cfg.DMF.Trouble()
	for _, f := range files {
		last := r.asked[f.Path]
		if ailing != nil {
			last.times = 0
		}
		asked[f.Path] = last
		idle := !states[f.Path].BeingRecalled() && last.due(r.poll)
		offline, err := mover.Offline(f.Path, states, trouble)
		if err != nil {
			if _, gone := r.cfg.Disk.Stat(f.Path); errors.Is(gone, job.ErrNotFound) || errors.Is(gone, job.ErrUnavailable) {
				err = gone
			}
		}
		limit := r.cfg.Tape.RecallTimeout.D()
		switch late := r.overdue(f.Since, limit); {
		case errors.Is(err, job.ErrUnavailable):
		case !offline:
			ended = append(ended, ledger.Recall{Path: f.Path, Online: err == nil, Err: job.AsError(err)})
		case late:
			err = job.Errorf(job.ErrFailed, "DMF has not recalled %s within %s; look at its tape", f.Path, etc.FormatDuration(limit))
			overdue = append(overdue, ledger.Recall{Path: f.Path, Err: job.AsError(err)})
		case idle && f.Jobs == 0:
			ended = append(ended, ledger.Recall{Path: f.Path})
		case idle:
			wanted = append(wanted, f.Path)
		}
	}
	r.asked = asked
	r.ask(ctx, wanted)
	r.end(ctx, ended, r.cfg.Queue.Retry())
	r.end(ctx, overdue, ledger.Retry{})
}

func (r *recalls) end(ctx context.Context, ended []ledger.Recall, retry ledger.Retry) {
	for part := range slices.Chunk(ended, queue.Chunk) {
		r.decide(ctx, &ledger.Recalled{Files: part, Retry: retry})
		for _, f := range part {
			delete(r.asked, f.Path)
		}
	}
}

// ask runs dmget on the side, so that one that hangs does not keep the files
// that have arrived from their jobs.
func (r *recalls) ask(ctx context.Context, wanted []string) {
	if len(wanted) == 0 || !r.asking.CompareAndSwap(false, true) {
		return
	}
	for _, p := range wanted {
		r.asked[p] = request{time.Now(), r.asked[p].times + 1}
	}
	r.wg.Go(func() {
		defer r.asking.Store(false)
		r.sortByTape(wanted)
		for part := range slices.Chunk(wanted, r.cfg.Tape.Batch) {
			// Jobs may have been cancelled while the last batch was sent.
			if r.cfg.Queue.Read(func(v *ledger.View) {
				part = slices.DeleteFunc(part, func(p string) bool { return v.File(p).Jobs == 0 })
			}) != nil || ctx.Err() != nil {
				return
			}
			if len(part) > 0 {
				_ = r.cfg.DMF.Recall(ctx, part) // only the states tell how it went
			}
		}
	})
}

// sortByTape orders files by folder and age. DMF does not name a file's tape, but
// files that were written together tend to share one.
func (r *recalls) sortByTape(files []string) {
	written := make(map[string]time.Time, len(files))
	for _, p := range files {
		info, _ := r.cfg.Disk.Stat(p)
		written[p] = info.ModTime
	}
	slices.SortStableFunc(files, func(a, b string) int {
		return cmp.Or(cmp.Compare(path.Dir(a), path.Dir(b)), written[a].Compare(written[b]))
	})
}

func (s *Steward) files(phase ledger.Phase, before time.Time, n int) (files []ledger.File) {
	if s.cfg.Queue.Read(func(v *ledger.View) { files = v.Files(phase, before, n) }) != nil {
		return nil
	}
	return files
}

func paths(files []ledger.File) []string {
	all := make([]string, len(files))
	for i, f := range files {
		all[i] = f.Path
	}
	return all
}
