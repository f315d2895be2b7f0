package tape

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// A file whose recall has failed is listed as damaged in the ledger (ledger.Unreadable), so that
// a store repairs it instead of trusting its tape copy.

// A CopyCheck is what is known against the tape copy of a file that is not on disk.
type CopyCheck struct {
	Doubtful bool          // a store must not rely on the copy without reading it
	Damage   *queue.Damage // not nil if the copy counts as unreadable, which implies Doubtful
}

// CheckCopy checks a file against the HSM's recall error and the bad volumes. It recalls nothing.
func (m *Manager) CheckCopy(ctx context.Context, path string) CopyCheck {
	if !m.HasTape() {
		return CopyCheck{}
	}
	statuses, _ := m.hsm.Statuses(ctx, []string{path}) // without an answer, the hints and the ledger decide
	status := statuses[path]
	if status.State.Online() {
		return CopyCheck{}
	}
	volume := m.placed(ctx, job.TapeKey{}, path, status).Volume
	unreadable := func(cause string) CopyCheck {
		return CopyCheck{Doubtful: true, Damage: new(ledger.Unreadable(path, volume, cause, m.queue.Now()))}
	}
	bad, err := m.queue.BadVolumes()
	switch {
	case status.RecallError != "":
		return unreadable(shorten(status.RecallError))
	case volume != "" && slices.ContainsFunc(bad, func(b queue.BadVolume) bool { return b.Name == volume }):
		return unreadable("recalls of other files from it have failed")
	}
	lost := status.State != "" && !status.State.OnTape()
	mayBeOnBadVolume := volume == "" && len(bad) > 0
	return CopyCheck{Doubtful: err != nil || lost || mayBeOnBadVolume || m.mayBeOnDoubtfulVolume(path, volume)}
}

// mayBeOnDoubtfulVolume reports whether a file may be on a tape that has failed, and that left the list of bad
// volumes only because the failed files were repaired or removed. volume is empty if it is not known.
// A file that was archived after the tape's last failure is taken to be on another tape.
func (m *Manager) mayBeOnDoubtfulVolume(path, volume string) bool {
	var doubtful []ledger.BadVolume
	if m.queue.Read(func(v *ledger.View) { doubtful = v.DoubtfulVolumes() }) != nil {
		return true
	}
	doubtful = slices.DeleteFunc(doubtful, func(d ledger.BadVolume) bool { return volume != "" && d.Name != "" && d.Name != volume })
	if len(doubtful) == 0 {
		return false
	}
	info, err := m.disk.Stat(path)
	return err != nil || slices.ContainsFunc(doubtful, func(d ledger.BadVolume) bool { return !keyByTime(info).Archived.After(d.Last) })
}

// listOverdue lists the files whose recalls have timed out as unreadable, without blaming a volume.
// On a quiet site whose HSM reports no errors, that is the only sign of a bad tape.
func (m *Manager) listOverdue(ctx context.Context, overdue []ledger.Recall) error {
	for part := range slices.Chunk(overdue, queue.Chunk) {
		var found []queue.Damage
		for _, f := range part {
			found = append(found, ledger.Unreadable(f.Path, "", "its recall has timed out", m.queue.Now()))
		}
		if err := m.queue.NoteDamage(ctx, found, nil); err != nil {
			return err
		}
	}
	return nil
}

// reviewUnreadable clears the bad volumes that have no failed file left, and checks some of the
// unreadable files for a repair that GridMS took no part in.
func (m *Manager) reviewUnreadable(ctx context.Context) {
	var files []queue.Damage
	var cleared []string
	err := m.queue.Read(func(v *ledger.View) {
		files = slices.DeleteFunc(v.Damaged("", -1), func(d queue.Damage) bool { return !d.Unreadable })
		hasFailedFile := map[string]bool{}
		for _, f := range files {
			hasFailedFile[f.Volume] = true
		}
		for _, volume := range v.BadVolumes() {
			// A file that had failed a checksum before its recall is listed without its volume.
			last := v.DamageOf(volume.Path)
			if !hasFailedFile[volume.Name] && (last.Path == "" || last.Unreadable) {
				cleared = append(cleared, volume.Name)
			}
		}
	})
	if err != nil {
		return
	}
	m.clearVolumes(ctx, cleared, true)
	rand.Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
	m.clearMended(ctx, files[:min(len(files), rotatedFiles)])
}

// clearMended takes files off the list if they are on disk, gone, or on another tape. Only the HSM
// can tell of another tape: changed hints may just correct the name of the broken one.
func (m *Manager) clearMended(ctx context.Context, files []queue.Damage) {
	if len(files) == 0 {
		return
	}
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = f.Path
	}
	statuses, _ := m.hsm.Statuses(ctx, paths) // without an answer a file stays listed
	var mended []string
	for _, f := range files {
		status := statuses[f.Path]
		moved := f.Volume != "" && status.Volume != "" && status.Volume != f.Volume
		_, err := m.disk.StatWithoutRecord(f.Path)
		if status.State.Online() || moved || errors.Is(err, job.ErrNotFound) {
			mended = append(mended, f.Path)
		}
	}
	if len(mended) > 0 {
		m.commit(ctx, &ledger.NoteDamage{Readable: mended})
	}
}

// wasReadFrom reports whether f, which has arrived and whose key names the bad volume, really came from
// that tape. Unknown volumes share one name, and stale hints still place a repaired file on its old tape.
func (f *recall) wasReadFrom(bad ledger.BadVolume) bool {
	return bad.Name != "" && (f.status.Volume != "" || f.key.Archived.Before(bad.Since))
}
