package tape

import (
	"context"
	"maps"
	"slices"
	"time"

	"gridms/dmf/hsm"
	"gridms/queue"
)

// The pause between two passes over the trash is trashPolls poll intervals, or
// trashRest times as long as the last pass took if that is longer.
const (
	trashPolls = 6
	trashRest  = 10
)

// A trashPass is the outcome of the last pass over the trash.
type trashPass struct {
	onDisk int64 // the bytes that the trash still held
	next   time.Time
}

// releaseTrash frees the disk blocks of trashed files during a shortage, by moving them to
// tape. They can still be undeleted from there, so nobody has to purge the trash to make room.
func (r *Room) releaseTrash(ctx context.Context) {
	began := time.Now()
	if began.Before(r.trash.next) {
		return
	}
	var onDisk int64
	sizes := map[string]int64{}
	for entry, err := range r.m.disk.Trash(ctx, r.m.disk.Root()) {
		if err != nil || ctx.Err() != nil {
			break // the chore that empties the trash reports this
		}
		sizes[entry.File] = entry.Size
		if len(sizes) == queue.Chunk {
			onDisk += r.releaseFromTrash(ctx, sizes)
			clear(sizes)
		}
	}
	onDisk += r.releaseFromTrash(ctx, sizes)
	r.trash = trashPass{onDisk, time.Now().Add(max(trashPolls*r.m.poll, trashRest*time.Since(began)))}
}

// releaseFromTrash releases the files in sizes that are on tape, and asks for tape copies of
// the others, which the next pass can then release. It returns the bytes that were on disk.
func (r *Room) releaseFromTrash(ctx context.Context, sizes map[string]int64) (onDisk int64) {
	var states map[string]hsm.State
	if r.m.HasTape() && r.m.hsm.Answers() {
		states, _ = r.m.hsm.States(ctx, slices.Sorted(maps.Keys(sizes))) // a file without a state stays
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
	r.sendToTape(ctx, notOnTape)
	if len(onTape) > 0 {
		_ = r.m.hsm.Release(ctx, onTape) // the next pass sees what is left
		r.lastRelease = time.Now()
	}
	return onDisk
}
