package steward

import (
	"context"
	"errors"
	"slices"

	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// A damageList keeps the queue's list of damaged files in step with the records.
// Jobs do so as they go, but the queue may have been lost, and other programs
// move and remove files too.
type damageList struct{ *Steward }

func (d damageList) visit(ctx context.Context, b *batch) {
	var found []queue.Damage
	if d.cfg.Queue.Read(func(v *ledger.View) {
		for _, f := range b.Files {
			if f.Damaged() && !v.IsDamaged(f.Path) {
				found = append(found, queue.Damage{Path: f.Path, Cause: f.DamageCause(), Found: d.cfg.Queue.Now().UTC()})
			}
		}
	}) != nil {
		return
	}
	for part := range slices.Chunk(found, queue.Chunk) {
		d.list(ctx, part)
	}
	if b.lap.Done() {
		d.prune(ctx)
	}
}

// list adds files to the list. It stats them again afterwards, since a job that
// repaired one in the meantime found no entry to clear.
func (d damageList) list(ctx context.Context, found []queue.Damage) {
	if d.cfg.Queue.NoteDamage(ctx, found, nil) != nil {
		return
	}
	var repaired []string
	for _, entry := range found {
		if f, err := d.cfg.Disk.Stat(entry.Path); err == nil && f.Record != nil && !f.Damaged() {
			repaired = append(repaired, entry.Path)
		}
	}
	d.unlist(ctx, repaired)
}

// prune goes through the whole list, and clears the entries that no longer hold.
func (d damageList) prune(ctx context.Context) {
	for after := ""; ctx.Err() == nil; {
		page, err := d.cfg.Queue.Damaged(after, queue.Chunk)
		if err != nil || len(page) == 0 {
			return
		}
		var outdated []string
		for _, entry := range page {
			after = entry.Path
			if d.outdated(entry) {
				outdated = append(outdated, entry.Path)
			}
		}
		d.unlist(ctx, outdated)
	}
}

func (d damageList) unlist(ctx context.Context, paths []string) {
	if len(paths) > 0 {
		_ = d.cfg.Queue.NoteDamage(ctx, nil, paths) // or the next lap will
	}
}

// outdated reports whether the damaged file has surely gone, or been made good.
// A record without a mark is not enough: the mark may never have been written.
func (d damageList) outdated(entry queue.Damage) bool {
	if f, err := d.cfg.Disk.Stat(entry.Path); err != nil || !f.Mode.IsRegular() {
		return err == nil || errors.Is(err, job.ErrNotFound)
	}
	f, err := d.cfg.Disk.Open(entry.Path) // unlike Stat, it fails if the record may not be read
	if err != nil {
		return false
	}
	defer f.Close()
	switch {
	case f.Damaged(), f.RecordFault != nil:
		return false
	case f.Record == nil: // another program has put a file of its own there
		return f.Changed.After(entry.Found)
	}
	return f.Record.Checked.After(entry.Found) || f.Record.Archived.After(entry.Found)
}
