package web

import (
	"context"
	"errors"
	"slices"
	"time"

	"gridms/dmf/hsm"
	"gridms/mover"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// tapePolls is how many of DMF's poll intervals pass between two looks.
const tapePolls = 30

// A tapeLook names the stored file that has been longest without a tape copy. It
// is zero if all have one.
type tapeLook struct {
	Path  string
	Since time.Time
}

// lead follows stored files to tape. A plain store is done once it is on disk, so
// the queue cannot tell when DMF stops migrating. Only the front of the line is
// asked about, and each file until it is on tape.
func (s *Server) lead(term context.Context) {
	s.terms.Add(1)
	if s.opts.DMF == nil {
		return
	}
	defer s.tape.Store(nil)
	defer s.opts.Outcomes.takeStored(false)
	s.opts.Outcomes.takeStored(true)

	var line []job.ID
	for s.opts.Queue.Read(func(v *ledger.View) {
		line = v.Find(job.Filter{States: []job.State{job.Done}, Kinds: []job.Kind{job.Store}})
	}) != nil {
		if !sleep(term, s.opts.Poll) {
			return
		}
	}
	for pause := time.Duration(0); sleep(term, pause); {
		line = append(line, s.opts.Outcomes.takeStored(true)...)
		began, n := time.Now(), min(len(line), queue.Chunk)
		left, oldest, err := s.notOnTape(term, line[:n])
		if pause = tapePolls * s.opts.Poll; err != nil {
			continue // what was last known stands, and DMF's trouble has its own metric
		}
		line = line[n-len(left):]
		if copy(line, left); len(left) == 0 && len(line) > 0 {
			pause = 4 * time.Since(began) // a new leader has the whole history to get through
		} else {
			s.tape.Store(&oldest)
		}
	}
}

// notOnTape returns those of the stores whose file DMF has yet to copy, and the
// oldest of those files.
func (s *Server) notOnTape(ctx context.Context, ids []job.ID) (left []job.ID, oldest tapeLook, _ error) {
	var jobs []job.Job
	if err := s.opts.Queue.Read(func(v *ledger.View) { jobs = v.Jobs(ids) }); err != nil {
		return nil, oldest, err
	}
	// DMF never copies an empty file.
	jobs = slices.DeleteFunc(jobs, func(j job.Job) bool { return j.UntilTape || j.Bytes() == 0 })
	slices.SortFunc(jobs, func(a, b job.Job) int { return a.Finished.Compare(b.Finished) })
	var paths []string
	for _, j := range jobs {
		paths = append(paths, j.Path)
	}
	states, err := s.opts.DMF.States(ctx, paths)
	if err != nil && len(states) == 0 {
		return nil, oldest, err
	}
	for _, j := range jobs {
		if state := states[j.Path]; state.WholeOnTape() || state == hsm.NeverMigrated || state == hsm.Unmanaged {
			continue
		}
		if len(left) == 0 {
			info, err := s.opts.Disk.Stat(j.Path)
			if errors.Is(err, job.ErrNotFound) || errors.Is(err, job.ErrDenied) || err == nil && !mover.Delivered(&j, info) {
				continue // it was removed or replaced
			}
			oldest = tapeLook{j.Path, j.Finished}
		}
		left = append(left, j.ID)
	}
	return left, oldest, nil
}

// sleep reports whether ctx outlasts d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
