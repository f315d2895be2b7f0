package steward

import (
	"context"
	"slices"
	"time"

	"gridms/dmf"
	"gridms/mover/disk"
	"gridms/queue"
	"gridms/queue/ledger"
)

// maxCandidates bounds the memory of one walk of the disk.
const maxCandidates = 100_000

// relief frees blocks when jobs are short of space. DMF's own threshold may
// never be reached, since keep_free stops the stores first.
type relief struct {
	*Steward
	oldest   []disk.Resident // what is left of the last walk
	nextWalk time.Time
	acted    time.Time // an older reading misses the room made then
}

// makeRoom releases the oldest files of ours that are on tape and not pinned.
func (r *relief) makeRoom(ctx context.Context) {
	if r.cfg.Queue.Short(r.acted) <= 0 || !r.dmfWorks() {
		return
	}
	if len(r.oldest) == 0 && time.Now().After(r.nextWalk) {
		began := time.Now()
		r.walk(ctx)
		r.nextWalk = time.Now().Add(10 * time.Since(began)) // a tenth of the time at most
	}
	// The walk may have outlasted the need.
	for short := r.cfg.Queue.Short(r.acted); short > 0 && len(r.oldest) > 0 && ctx.Err() == nil; {
		short -= r.releaseSome(ctx, short)
	}
	r.acted = time.Now()
}

func (r *relief) walk(ctx context.Context) {
	trim := func() {
		slices.SortFunc(r.oldest, func(a, b disk.Resident) int { return a.ModTime.Compare(b.ModTime) })
		r.oldest = r.oldest[:min(len(r.oldest), maxCandidates)]
	}
	err := r.cfg.Disk.Residents(ctx, func(f disk.Resident) {
		if r.oldest = append(r.oldest, f); len(r.oldest) == 2*maxCandidates {
			trim()
		}
	})
	if trim(); err != nil && ctx.Err() == nil {
		r.cfg.Log.Warn("cannot look through the whole disk for files to release", "error", err)
	}
}

// releaseSome works through one chunk of the list, as far as it takes to free
// short bytes, and returns how many it asked DMF to free.
func (r *relief) releaseSome(ctx context.Context, short int64) (freed int64) {
	chunk := r.oldest[:min(len(r.oldest), queue.Chunk)]
	var all, chosen []string
	for _, f := range chunk {
		all = append(all, f.Path)
	}
	states, _ := r.cfg.DMF.States(ctx, all) // a file without one is passed over
	if r.cfg.Queue.Read(func(v *ledger.View) {
		for _, f := range chunk {
			if freed >= short {
				return
			}
			if r.oldest = r.oldest[1:]; states[f.Path] == dmf.DUL && v.Spare(f.Path, time.Now()) {
				chosen, freed = append(chosen, f.Path), freed+f.Bytes
			}
		}
	}) != nil {
		r.oldest = nil
		return 0
	}
	if len(chosen) > 0 {
		r.cfg.Log.Info("releasing old files to make room", "files", len(chosen), "bytes", freed)
		r.releasing.Lock()
		defer r.releasing.Unlock()
		r.free(ctx, &ledger.Claim{Paths: chosen, Short: true})
	}
	return freed
}
