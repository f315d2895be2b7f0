package tape

import (
	"context"
	"errors"
	"time"

	"gridms/dmf/hsm"
	"gridms/mover/disk"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// evictTimeout is how long the HSM is asked to copy a file that a user wants released.
const evictTimeout = time.Hour

// releaseResting frees the blocks of the files that nothing has wanted for a poll
// interval. Sites have seen corruption from releasing straight after a copy.
func (m *Manager) releaseResting(ctx context.Context) {
	m.releasing.Lock()
	defer m.releasing.Unlock()
	// Unlock the files that a failure or the previous leader left claimed, since jobs wait for them.
	if left := m.allFilesIn(ledger.Releasing); len(left) > 0 {
		m.commit(ctx, &ledger.Released{Paths: pathsOf(left), Again: true})
	}
	due := m.queue.Now().Add(-m.poll)
	for m.hsmWorks() {
		resting := m.filesIn(ledger.Resting, due, queue.Chunk)
		if len(resting) == 0 {
			return
		}
		if _, ok := m.release(ctx, &ledger.Claim{Paths: pathsOf(resting)}); !ok || len(resting) < queue.Chunk {
			return
		}
	}
}

// release frees the blocks of archived files; only ReleaseForVerify does so too. It locks their paths
// against jobs with claim, releases the files that are on tape, and unlocks the paths. A damaged
// file is never copied to tape, and is released only for lack of space or at a user's wish.
//
// It returns the files that the HSM was asked to release, and whether the ledger has
// recorded the outcome. The caller holds m.releasing.
func (m *Manager) release(ctx context.Context, claim *ledger.Claim) (asked []string, ok bool) {
	var claimed []ledger.File
	if err := m.queue.ProposeAsLeader(ctx, claim, &claimed); err != nil || len(claimed) == 0 {
		return nil, err == nil
	}
	var done, later, toRelease, toCopy []string
	states, trouble := m.hsm.States(ctx, pathsOf(claimed))
	for _, f := range claimed {
		state := states[f.Path]
		info, err := m.statWithDamage(f.Path)
		switch {
		case errors.Is(err, job.ErrUnavailable):
			later = append(later, f.Path)
		case info.Damaged() && state == hsm.DiskAndTape && (claim.Short || !f.Evicted.IsZero()):
			toRelease = append(toRelease, f.Path)
		case err != nil, info.Damaged():
			done = append(done, f.Path)
		case state.Releasable():
			toRelease = append(toRelease, f.Path)
		case state == hsm.Migrating, state == "" && trouble != nil:
			later = append(later, f.Path)
		case state == hsm.DiskOnly && !m.queue.Overdue(f.Evicted, evictTimeout):
			toCopy = append(toCopy, f.Path)
			later = append(later, f.Path)
		default:
			done = append(done, f.Path)
		}
	}
	_ = m.hsm.Migrate(ctx, toCopy) // the next poll tells how it went
	if m.hsm.Release(ctx, toRelease) != nil {
		later = append(later, toRelease...)
	} else {
		done = append(done, toRelease...)
	}
	if len(done) > 0 && !m.commit(ctx, &ledger.Released{Paths: done}) {
		return toRelease, false
	}
	return toRelease, len(later) == 0 || m.commit(ctx, &ledger.Released{Paths: later, Again: true})
}

// statWithDamage stats a file, and adds the damage that only the queue knows because
// the file's record could not be marked.
func (m *Manager) statWithDamage(path string) (disk.Info, error) {
	info, err := m.disk.Stat(path)
	if err != nil {
		return info, err
	}
	listed, err := m.queue.DamageOf(path)
	if listed.Unmarked {
		info.UnmarkedDamage = listed.Cause
	}
	return info, err
}

// damaged reports whether a file's record or the queue's list says that it is damaged.
func damaged(v *ledger.View, path string, f disk.Info) bool { return f.Damaged() || v.IsDamaged(path) }
