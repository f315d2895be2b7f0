package steward

import (
	"context"
	"errors"
	"time"

	"gridms/dmf/hsm"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// evictPatience is how long DMF is asked to copy a file that a user wants released.
const evictPatience = time.Hour

// release frees the blocks of the files that nothing has wanted for a poll
// interval. Sites have seen corruption from releasing straight after a copy.
func (s *Steward) release(ctx context.Context) {
	s.releasing.Lock()
	defer s.releasing.Unlock()
	// What a failure or the last leader left claimed is holding up jobs.
	if left := s.files(ledger.Releasing, s.cfg.Queue.Now().Add(time.Hour), -1); len(left) > 0 {
		s.decide(ctx, &ledger.Released{Paths: paths(left), Again: true})
	}
	due := s.cfg.Queue.Now().Add(-s.poll)
	for s.dmfWorks() {
		resting := s.files(ledger.Resting, due, queue.Chunk)
		if len(resting) == 0 {
			return
		}
		if _, ok := s.free(ctx, &ledger.Claim{Paths: paths(resting)}); !ok || len(resting) < queue.Chunk {
			return
		}
	}
}

// releasable reports whether dmput -r can free blocks of a file. It first copies
// whatever regions of a PAR file are on disk only.
func releasable(state hsm.State) bool { return state == hsm.DiskAndTape || state == hsm.PartlyOffline }

func (s *Steward) dmfWorks() bool {
	if s.cfg.DMF == nil {
		return true
	}
	_, trouble := s.cfg.DMF.Trouble()
	return trouble == nil
}

// free takes the turn on files, releases those that are on tape, and gives the turn
// back. A damaged file is never copied to tape, and is released only for lack of
// space or at a user's wish. It returns those that DMF was asked to
// release, and whether the ledger has heard of it all.
func (s *Steward) free(ctx context.Context, claim *ledger.Claim) (asked []string, ok bool) {
	var won []ledger.File
	if err := s.cfg.Queue.Decide(ctx, claim, &won); err != nil || len(won) == 0 {
		return nil, err == nil
	}
	if s.cfg.DMF == nil {
		return nil, s.decide(ctx, &ledger.Released{Paths: paths(won)})
	}
	var done, later, onTape, onDisk []string
	states, trouble := s.cfg.DMF.States(ctx, paths(won))
	for _, f := range won {
		state, known := states[f.Path]
		bad, err := s.isDamaged(f.Path)
		switch {
		case errors.Is(err, job.ErrUnavailable):
			later = append(later, f.Path)
		case bad && state == hsm.DiskAndTape && (claim.Short || !f.Evicted.IsZero()):
			onTape = append(onTape, f.Path)
		case bad || err != nil:
			done = append(done, f.Path)
		case releasable(state):
			onTape = append(onTape, f.Path)
		case state == hsm.Migrating || !known && trouble != nil:
			later = append(later, f.Path)
		case state == hsm.DiskOnly && !s.cfg.Queue.Overdue(f.Evicted, evictPatience):
			later, onDisk = append(later, f.Path), append(onDisk, f.Path)
		default:
			done = append(done, f.Path)
		}
	}
	if len(onDisk) > 0 {
		_ = s.cfg.DMF.Migrate(ctx, onDisk) // the next look at the states tells
	}
	if len(onTape) > 0 && s.cfg.DMF.Release(ctx, onTape) != nil {
		later = append(later, onTape...)
	} else {
		done = append(done, onTape...)
	}
	return onTape, (len(done) == 0 || s.decide(ctx, &ledger.Released{Paths: done})) &&
		(len(later) == 0 || s.decide(ctx, &ledger.Released{Paths: later, Again: true}))
}
