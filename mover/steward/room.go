package steward

import (
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"gridms/dmf/hsm"
	"gridms/mover/disk"
	"gridms/queue"
	"gridms/queue/ledger"
)

// room keeps the disk flowing. As the walk meets our files, it sends those to tape
// that are due, and notes those that are there. When jobs are short of space it
// releases the ones that have been unused for longest. DMF's own threshold may
// never be reached, since keep_free stops the stores first.
type room struct {
	*Steward
	onTape  candidates
	leaving map[string]time.Time // on their way to tape during a shortage, with their last use

	short    int64     // what jobs still lacked after the last try to make room
	stuck    time.Time // when nothing could first be released for them; zero unless that is so
	released time.Time // an older reading of the disk misses the room made then
	inVain   int       // how many files in a row DMF has not released

	shortage bool   // there has been one since the lap began
	urgent   bool   // the lap follows one, so it sends every file to tape
	refusal  string // dmput's last complaint, which is logged once

	counting, counted census // of this lap, and of the last whole one
	trash             trashPass
}

func newRoom(s *Steward) *room {
	return &room{Steward: s, leaving: map[string]time.Time{}, onTape: candidates{used: map[string]time.Time{}}}
}

// starved reports whether jobs wait for room that only the walk can find.
func (r *room) starved() bool { return r.cfg.DMF != nil && r.short > 0 }

// wantsLap reports whether the next lap should not wait for the walk's rest to end.
func (r *room) wantsLap() bool { return r.cfg.DMF != nil && r.shortage }

func (r *room) beginLap() {
	r.urgent, r.shortage = r.shortage, false
	r.counting = census{began: time.Now()}
}

func (r *room) endLap(l *lap) {
	if l.whole {
		r.counted = r.counting
		r.counted.failures = l.failures
	}
}

func (r *room) visit(ctx context.Context, b *batch) {
	if r.cfg.DMF == nil {
		return
	}
	var due []string
	urgent, now := r.urgent || r.shortage, r.cfg.Queue.Now()
	if r.cfg.Queue.Read(func(v *ledger.View) {
		for _, f := range b.Files {
			switch state := b.states[f.Path]; {
			case f.Size == 0, state == hsm.TapeOnly:
			case damaged(v, f.Path, f.Info) && state != hsm.DiskAndTape:
				r.counting.damaged += f.Size
			case !r.ours(f.Info):
				r.counting.foreign += f.Size
			case state == hsm.DiskOnly || state == hsm.Migrating:
				r.counting.notOnTape += f.Size
				// A time that lies far ahead was taken from a wrong clock.
				if state == hsm.DiskOnly && (urgent || now.Sub(archived(f.Info)).Abs() >= r.cfg.Tape.MigrateAfter.D()) {
					due = append(due, f.Path)
				}
				if urgent && len(r.leaving) < maxCandidates {
					r.leaving[f.Path] = lastUse(f.Info)
				}
			case !releasable(state) && !state.BeingRecalled():
				r.counting.kept += f.Size
			case !v.Spare(f.Path, now) || state.BeingRecalled():
				r.counting.wanted += f.Size
			default:
				r.counting.kept += f.Size // or the shortage would not outlast the lap
				r.onTape.add(f.Path, lastUse(f.Info))
			}
		}
	}) == nil {
		r.migrate(ctx, due)
	}
}

func (r *room) migrate(ctx context.Context, due []string) {
	err := r.cfg.DMF.Offer(ctx, due)
	if err == nil || ctx.Err() != nil || r.counting.refused {
		return
	}
	r.counting.refused = true
	if err.Error() != r.refusal {
		r.refusal = err.Error()
		r.cfg.Log.Warn("cannot send files to tape", "error", err)
	}
}

// ours reports whether GridMS may send a file to tape and release it unasked.
func (r *room) ours(f disk.Info) bool {
	if r.cfg.Disk.KeepsRecords() {
		return f.Record != nil
	}
	account := os.Geteuid()
	return f.Mode.IsRegular() && (account == 0 || int(f.UID) == account)
}

// archived returns when a file came into the archive. Without a record the last
// change to its inode has to do, since its mtime may be the source's.
func archived(f disk.Info) time.Time {
	if f.Record != nil {
		return f.Record.Archived
	}
	return f.Changed
}

// lastUse returns when a file was stored, recalled or read.
func lastUse(f disk.Info) time.Time {
	if at := archived(f); at.After(f.Accessed) {
		return at
	}
	return f.Accessed
}

// relieve releases files until jobs have their space, or it knows of no more.
func (r *room) relieve(ctx context.Context) {
	r.short = r.cfg.Queue.Short(r.released)
	r.shortage = r.shortage || r.short > 0
	for r.starved() && r.cfg.DMF.Answers() && ctx.Err() == nil {
		chosen := r.choose()
		if len(chosen) == 0 || !r.release(ctx, chosen) {
			break
		}
	}
	if r.short > 0 {
		r.relieveTrash(ctx)
	}
	if r.short <= 0 {
		r.stuck = time.Time{}
	} else if r.stuck.IsZero() {
		r.stuck = time.Now()
	}
}

// collect notes which of the files that were on their way have reached tape. The
// walk may not meet them again for hours.
func (r *room) collect(ctx context.Context) {
	if !r.starved() || !r.cfg.DMF.Answers() {
		return
	}
	var some []string
	for path := range r.leaving {
		if some = append(some, path); len(some) == queue.Chunk {
			break
		}
	}
	states, _ := r.cfg.DMF.States(ctx, some) // one without a state is left to the walk
	for _, path := range some {
		if releasable(states[path]) {
			r.onTape.add(path, r.leaving[path])
		}
		if states[path] != hsm.Migrating {
			delete(r.leaving, path)
		}
	}
}

// choose takes enough files off the list to end the shortage, and returns their
// sizes. After releases in vain it takes more, or a long run of files that DMF
// will not free would cost a process each.
func (r *room) choose() map[string]int64 {
	chosen := map[string]int64{}
	for bytes := int64(0); len(chosen) < queue.Chunk && (bytes < r.short || len(chosen) < r.inVain); {
		path, used, ok := r.onTape.takeOldest()
		if !ok {
			r.inVain = 0
			break
		}
		// What has gone, or has been used since, is left to the next lap.
		if f, err := r.cfg.Disk.Stat(path); err == nil && r.ours(f) && !lastUse(f).After(used) {
			chosen[path], bytes = f.Size, bytes+f.Size
		}
	}
	return chosen
}

// release counts only what DMF has really freed. It reports whether DMF is fit to be asked again.
func (r *room) release(ctx context.Context, sizes map[string]int64) bool {
	r.releasing.Lock()
	asked, _ := r.free(ctx, &ledger.Claim{Paths: slices.Sorted(maps.Keys(sizes)), Short: true})
	r.releasing.Unlock()

	states, trouble := r.cfg.DMF.States(ctx, asked)
	var files, bytes int64
	for _, path := range asked {
		if states[path] == hsm.TapeOnly {
			files, bytes = files+1, bytes+sizes[path]
		}
	}
	if files > 0 || trouble != nil {
		r.released = time.Now()
	}
	if files == 0 {
		r.inVain += len(asked)
		return trouble == nil && r.dmfWorks()
	}
	r.cfg.Log.Info("released old files to make room", "files", files, "bytes", bytes)
	r.short, r.stuck, r.inVain = r.short-bytes, time.Time{}, 0
	return trouble == nil
}
