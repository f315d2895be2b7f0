package tape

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

// A Room keeps space free on the shared disk, for one leader's term. The walk of the disk passes it every file.
// Of the files that GridMS stored, it asks the HSM to copy those that have had no tape copy for migrate_after,
// and remembers those that are on tape. When jobs are short of space, it releases the least recently used of
// those. GridMS must do this itself: keep_free may stop the stores before the HSM's own threshold is reached.
//
// It is not safe for concurrent use.
type Room struct {
	m         *Manager
	onTape    candidates
	migrating map[string]time.Time // on their way to tape during a shortage, with their last use

	short       int64     // how many bytes jobs still lacked after the last try to make room
	stuckSince  time.Time // since when nothing could be released for those jobs, or zero
	lastRelease time.Time // readings of the free space from before this time are stale
	notFreed    int       // how many files in a row the HSM has not released

	hadShortage bool   // there has been a shortage since the lap began
	urgentLap   bool   // the lap follows a shortage, so it sends every file to tape
	lastRefusal string // the HSM's last complaint about copying, which is logged once

	thisLap, lastLap census // lastLap is of the last lap that covered the whole disk
	trash            trashPass
}

// NewRoom returns a Room that knows of no files yet.
func (m *Manager) NewRoom() *Room {
	m.backlog.walked.Store(nil) // discard the census of an earlier term
	return &Room{m: m, migrating: map[string]time.Time{}, onTape: candidates{used: map[string]time.Time{}}}
}

// Starved reports whether jobs wait for room that only the walk can find.
func (r *Room) Starved() bool { return r.m.HasTape() && r.short > 0 }

// WantsLap reports whether the walk should begin its next lap without a rest.
func (r *Room) WantsLap() bool { return r.hadShortage }

// BeginLap says that the walk begins a pass over the disk.
func (r *Room) BeginLap() {
	r.urgentLap, r.hadShortage = r.hadShortage, false
	r.thisLap = census{began: time.Now()}
}

// EndWholeLap says that the walk has covered the whole disk since BeginLap, except for
// passedOver names that it had to skip.
func (r *Room) EndWholeLap(passedOver int) {
	r.lastLap = r.thisLap
	r.lastLap.passedOver = passedOver
	r.m.backlog.walked.Store(new(r.lastLap))
	r.m.publishBacklog()
}

// Visit counts the files of one batch of the walk, notes those that may be released, and sends
// those that are due to tape. It returns the paths of the files that the HSM shows as wholly on tape.
func (r *Room) Visit(ctx context.Context, b disk.Batch) (onTape map[string]bool) {
	if !r.m.HasTape() {
		return nil
	}
	var filled, due []string
	for _, f := range b.Files {
		if f.Size > 0 {
			filled = append(filled, f.Path)
		}
	}
	states, _ := r.m.hsm.States(ctx, filled) // nothing is done to a file without a state

	count, urgent, now := &r.thisLap, r.urgentLap || r.hadShortage, r.m.queue.Now()
	err := r.m.queue.Read(func(v *ledger.View) {
		for _, f := range b.Files {
			switch state := states[f.Path]; {
			case f.Size == 0, state == hsm.TapeOnly:
			case damaged(v, f.Path, f.Info) && state != hsm.DiskAndTape:
				count.damaged += f.Size
			case !r.m.ours(f.Info):
				count.foreign += f.Size
			case state == hsm.DiskOnly, state == hsm.Migrating:
				count.addNotOnTape(f.Path, f.Info)
				// Abs, because a time far in the future came from a wrong clock and must not delay the copy.
				old := now.Sub(archivedAt(f.Info)).Abs() >= r.m.limits.MigrateAfter.D()
				if state == hsm.DiskOnly && (urgent || old) {
					due = append(due, f.Path)
				}
				if urgent && len(r.migrating) < maxCandidates {
					r.migrating[f.Path] = lastUse(f.Info)
				}
			case state.BeingRecalled():
				count.wanted += f.Size
			case !state.Releasable():
				count.kept += f.Size
			case !v.Releasable(f.Path, now):
				count.wanted += f.Size
			default:
				// The census is shown only if the shortage outlasts the lap. By then the HSM
				// has been asked to release this file, and has not.
				count.kept += f.Size
				r.onTape.add(f.Path, lastUse(f.Info))
			}
		}
	})
	if err == nil {
		r.sendToTape(ctx, due)
	}
	onTape = map[string]bool{}
	for path, state := range states {
		if state.WholeOnTape() {
			onTape[path] = true
		}
	}
	return onTape
}

func (r *Room) sendToTape(ctx context.Context, paths []string) {
	err := r.m.hsm.Offer(ctx, paths)
	if err == nil || ctx.Err() != nil || r.thisLap.refused {
		return
	}
	r.thisLap.refused = true
	if err.Error() != r.lastRefusal {
		r.lastRefusal = err.Error()
		r.m.log.Warn("cannot send files to tape", "error", err)
	}
}

// ours reports whether GridMS may send a file to tape and release it unasked.
func (m *Manager) ours(f disk.Info) bool {
	if m.disk.KeepsRecords() {
		return f.Record != nil
	}
	uid := os.Geteuid()
	return f.Mode.IsRegular() && (uid == 0 || int(f.UID) == uid)
}

// archivedAt returns when a file came into the archive. Without a record it uses the ctime,
// since its mtime may be the source's.
func archivedAt(f disk.Info) time.Time {
	if f.Record != nil {
		return f.Record.Archived
	}
	return f.Changed
}

// lastUse returns when a file was stored, recalled or read.
func lastUse(f disk.Info) time.Time {
	if at := archivedAt(f); at.After(f.Accessed) {
		return at
	}
	return f.Accessed
}

// Make releases files until jobs have their space, or no candidate is left.
func (r *Room) Make(ctx context.Context) {
	r.short = r.m.queue.Short(r.lastRelease)
	r.hadShortage = r.hadShortage || r.Starved()
	for r.Starved() && r.m.hsm.Answers() && ctx.Err() == nil {
		chosen := r.choose()
		if len(chosen) == 0 || !r.release(ctx, chosen) {
			break
		}
	}
	if r.short > 0 {
		r.releaseTrash(ctx)
	}
	if r.short <= 0 {
		r.stuckSince = time.Time{}
	} else if r.stuckSince.IsZero() {
		r.stuckSince = time.Now()
	}
}

// CheckMigrating checks, during a shortage, which files in r.migrating have reached tape, and
// makes them candidates for release. The walk may not reach them again for hours.
func (r *Room) CheckMigrating(ctx context.Context) {
	if !r.Starved() || !r.m.hsm.Answers() {
		return
	}
	var some []string
	for path := range r.migrating {
		some = append(some, path)
		if len(some) == queue.Chunk {
			break
		}
	}
	states, _ := r.m.hsm.States(ctx, some) // a file without a state is left to the walk
	for _, path := range some {
		if states[path].Releasable() {
			r.onTape.add(path, r.migrating[path])
		}
		if states[path] != hsm.Migrating {
			delete(r.migrating, path)
		}
	}
}

// choose takes enough candidates to end the shortage, and returns their sizes. After
// releases that freed nothing it takes more. Otherwise a long run of files that the
// HSM will not free would cost a call each.
func (r *Room) choose() map[string]int64 {
	chosen := map[string]int64{}
	var bytes int64
	for len(chosen) < queue.Chunk && (bytes < r.short || len(chosen) < r.notFreed) {
		path, used, ok := r.onTape.takeOldest()
		if !ok {
			r.notFreed = 0
			break
		}
		// A file that has gone, or has been used since, is left to the next lap.
		if f, err := r.m.disk.Stat(path); err == nil && r.m.ours(f) && !lastUse(f).After(used) {
			chosen[path] = f.Size
			bytes += f.Size
		}
	}
	return chosen
}

// release releases the files in sizes, and subtracts from r.short only those that the HSM then
// shows as offline. It reports whether the HSM works well enough to continue.
func (r *Room) release(ctx context.Context, sizes map[string]int64) bool {
	r.m.releasing.Lock()
	asked, _ := r.m.release(ctx, &ledger.Claim{Paths: slices.Sorted(maps.Keys(sizes)), Short: true})
	r.m.releasing.Unlock()

	states, trouble := r.m.hsm.States(ctx, asked)
	var files, bytes int64
	for _, path := range asked {
		if states[path] == hsm.TapeOnly {
			files++
			bytes += sizes[path]
		}
	}
	if files > 0 || trouble != nil {
		r.lastRelease = time.Now()
	}
	if files == 0 {
		r.notFreed += len(asked)
		return trouble == nil && r.m.hsmWorks()
	}
	r.m.log.Info("released old files to make room", "files", files, "bytes", bytes)
	r.short -= bytes
	r.stuckSince, r.notFreed = time.Time{}, 0
	return trouble == nil
}
