package steward

import (
	"context"
	"maps"
	"slices"
	"time"

	"gridms/dmf/hsm"
	"gridms/queue"
)

// trashPolls is the least time between two passes over the trash, in polls of DMF.
const trashPolls = 6

// A trashPass is the outcome of the last pass over the trash.
type trashPass struct {
	onDisk int64 // the bytes that the trash still held
	next   time.Time
}

// relieveTrash moves the trash's files to tape during a shortage. They can be
// undeleted from there, and nobody should have to destroy them to make room.
func (r *room) relieveTrash(ctx context.Context) {
	began := time.Now()
	if began.Before(r.trash.next) {
		return
	}
	var onDisk int64
	sizes := map[string]int64{}
	for entry, err := range r.cfg.Disk.Trash() {
		if err != nil || ctx.Err() != nil {
			break // expiry reports a trash that cannot be read
		}
		if sizes[entry.File] = entry.Size; len(sizes) == queue.Chunk {
			onDisk += r.sendAway(ctx, sizes)
			clear(sizes)
		}
	}
	onDisk += r.sendAway(ctx, sizes)
	r.trash = trashPass{onDisk, time.Now().Add(max(trashPolls*r.poll, workShare*time.Since(began)))}
}

// sendAway releases those of the trash's files that are on tape, and has the others
// copied there for the next pass. It returns the bytes that were on disk.
func (r *room) sendAway(ctx context.Context, sizes map[string]int64) (onDisk int64) {
	var states map[string]hsm.State
	if r.cfg.DMF != nil && r.cfg.DMF.Answers() {
		states, _ = r.cfg.DMF.States(ctx, slices.Sorted(maps.Keys(sizes))) // one without a state stays
	}
	var onTape, notOnTape []string
	for file, size := range sizes {
		switch state := states[file]; {
		case state == hsm.TapeOnly || size == 0:
			continue
		case state == hsm.DiskAndTape:
			onTape = append(onTape, file)
		case state == hsm.DiskOnly:
			notOnTape = append(notOnTape, file)
		}
		onDisk += size
	}
	if len(notOnTape) > 0 {
		r.migrate(ctx, notOnTape)
	}
	if len(onTape) > 0 {
		_ = r.cfg.DMF.Release(ctx, onTape) // the next pass sees what is left
		r.released = time.Now()
	}
	return onDisk
}
