package mover

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"gridms/mover/tape"
	"gridms/queue/job"
)

// DeleteSource deletes the source file of a finished store. If the source or the archived file
// has changed, it deletes nothing and returns an error with a final code.
//
// Size and mtime do not prove that a file is unchanged, so both files are read again. The
// source is then renamed to a temporary name, checked once more, and deleted under that name.
// So a new file that appears at its path meanwhile cannot be deleted by mistake.
func (m *Mover) DeleteSource(ctx context.Context, j *job.Job) error {
	asideAs := job.Attempt{Job: j.ID} // no attempt has the number 0
	err := m.deleteSource(ctx, j, asideAs)
	if err != nil && !job.AsError(err).Code.Final() {
		return fmt.Errorf("%w; if it has lost its name, it is beside it as %s", err, asideAs.TempName())
	}
	return err
}

func (m *Mover) deleteSource(ctx context.Context, j *job.Job, asideAs job.Attempt) error {
	src, err := m.dial(ctx, j, unmetered())
	if err != nil {
		return err
	}
	defer src.close()
	if err := m.step("store.delete-source"); err != nil {
		return err
	}
	aside := src.temp(asideAs)
	_, err = aside.stat(ctx) // an earlier try may have renamed the source already
	if errors.Is(err, job.ErrNotFound) {
		if err = sameAsCopied(ctx, src, j.Result, true); errors.Is(err, job.ErrNotFound) {
			return nil
		} else if err == nil {
			err = m.setAside(ctx, j, src, aside)
		}
	}
	if err != nil {
		return err
	}
	if err := m.deleteAside(ctx, j, aside); err != nil {
		if stuck := aside.rename(ctx, src, false); stuck != nil {
			return fmt.Errorf("%w; it is now %s", err, aside)
		}
		return err
	}
	return nil
}

func (m *Mover) setAside(ctx context.Context, j *job.Job, src, aside *remote) error {
	if err := m.readBack(ctx, j); err != nil {
		return err
	}
	if err := m.auditJob(j, Auditor.DeleteSource, "fes", j.FES, "fes_path", j.FESPath); err != nil {
		return err
	}
	if err := m.step("store.set-aside"); err != nil {
		return err
	}
	return src.rename(ctx, aside, true)
}

// readBack verifies the archived file of a finished store. If it is only on tape by now, it is not recalled.
func (m *Mover) readBack(ctx context.Context, j *job.Job) error {
	if err := m.stillArchived(j); err != nil {
		return err
	}
	verify := job.Request{Kind: job.Verify, Path: j.Path, WantSum: &j.Result.Sum}
	a := &attempt{Mover: m, job: job.Job{ID: j.ID, Attempts: j.Attempts, Request: verify}, meter: meter{moved: new(atomic.Int64)}}
	_, err := a.verify(ctx)
	if errors.Is(err, tape.ErrOffline) {
		return nil
	}
	return err
}

func (m *Mover) deleteAside(ctx context.Context, j *job.Job, aside *remote) error {
	if err := m.step("store.delete-aside"); err != nil {
		return err
	}
	if err := m.stillArchived(j); err != nil {
		return err
	}
	if err := looksAsCopied(ctx, aside, j.Result); errors.Is(err, job.ErrConflict) {
		return job.Errorf(job.ErrConflict, "%s:%s has changed since it was copied", j.FES, j.FESPath)
	} else if err != nil {
		return err
	}
	return aside.remove(ctx)
}

// Sweep removes the temporary files that a finished job's attempts left.
func (m *Mover) Sweep(ctx context.Context, j *job.Job) error {
	if j.FromTape {
		return m.settleSpare(ctx, j)
	}
	a := &attempt{Mover: m, job: *j, tempFiles: j.TempFiles}
	if j.Kind != job.Restore {
		return a.fence(a.fenceDisk)
	}
	dest, err := m.dial(ctx, j, unmetered())
	if err != nil {
		return err
	}
	defer dest.close()
	return a.fence(dest.fence(ctx))
}
