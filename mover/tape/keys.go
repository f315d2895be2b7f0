package tape

import (
	"context"
	"errors"
	"slices"
	"time"

	"gridms/dmf/hsm"
	"gridms/etc"
	"gridms/mover/disk"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// maxHintsPause is the longest time between two checks for a change to the hint file.
const maxHintsPause = time.Second

// Keys is like CheckOnline, but also returns the tape key of each file that is offline. infos
// holds the caller's stat of each path. It makes one query to the HSM. A file whose only copy the HSM
// calls lost is listed as unreadable, since no recall will be tried that could do so.
func (m *Manager) Keys(ctx context.Context, paths []string, infos []disk.Info) ([]job.TapeKey, []error) {
	statuses, trouble := m.hsm.Statuses(ctx, paths)
	keys, errs := make([]job.TapeKey, len(paths)), make([]error, len(paths))
	var damaged []queue.Damage
	for i, p := range paths {
		status := statuses[p]
		switch errs[i] = m.readable(p, status, trouble); {
		case errors.Is(errs[i], ErrOffline):
			keys[i] = m.placed(ctx, keyByTime(infos[i]), p, status).Storable()
		case status.Lost:
			damaged = append(damaged, ledger.Unreadable(p, status.Volume, shorten(status.RecallError), m.queue.Now()))
		}
	}
	for part := range slices.Chunk(damaged, queue.Chunk) {
		if err := m.queue.NoteDamage(ctx, part, nil); err != nil && ctx.Err() == nil {
			m.log.Warn("cannot list lost files as damaged", "files", len(part), "error", err)
		}
	}
	return keys, errs
}

// keyByTime returns the key of a file whose volume is not known.
func keyByTime(f disk.Info) job.TapeKey {
	if f.Record != nil {
		return job.TapeKey{Archived: f.Record.Archived}
	}
	return job.TapeKey{Archived: f.ModTime}
}

// placed returns key with the file's volume and position. The HSM's status takes precedence over the
// hint file. If the HSM gives no position and both name the same volume, the hint's position is used.
func (m *Manager) placed(ctx context.Context, key job.TapeKey, path string, status hsm.Status) job.TapeKey {
	volume, position := m.hints.Table(ctx).Lookup(path)
	if status.Volume != "" && (status.Volume != volume || status.Position != 0) {
		volume, position = status.Volume, status.Position
	}
	if volume != "" {
		key.Volume, key.Position = volume, position
	}
	return key
}

// WatchHints reads the hint file whenever it changes, until ctx ends. Every DM does so, in
// order to have the hints ready if it becomes the leader.
func (m *Manager) WatchHints(ctx context.Context) {
	if m.limits.Hints == "" {
		return
	}
	for m.hints.Refresh(ctx); etc.Sleep(ctx, min(m.poll, maxHintsPause)); {
		m.hints.Refresh(ctx)
	}
}

// HintsTrouble returns why this DM cannot use the hint file as it now is, or nil.
func (m *Manager) HintsTrouble() error { return m.hints.Trouble() }
