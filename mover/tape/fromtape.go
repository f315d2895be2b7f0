package tape

import (
	"context"
	"errors"

	"gridms/dmf/hsm"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// CheckReleasable returns nil if a file is both on disk and on tape, and is not pinned. It returns
// ErrOffline if the file is not on disk, and job.ErrImpossible if the disk copy must stay.
func (m *Manager) CheckReleasable(ctx context.Context, path string) error {
	status, trouble := m.hsm.StateForTransfer(ctx, path)
	if err := m.readable(path, status, trouble); err != nil {
		return err
	}
	if state := status.State; state != hsm.DiskAndTape {
		return job.Errorf(job.ErrImpossible, "%s has no tape copy to verify; its state is %s", path, state)
	}
	var pinned bool
	err := m.queue.Read(func(v *ledger.View) { pinned = v.File(path).Pin.After(m.queue.Now()) })
	if pinned {
		return job.Errorf(job.ErrImpossible, "%s is pinned, so its disk copy must stay; verify its tape copy when the pin has ended", path)
	}
	return err
}

// ReleaseForVerify frees the blocks of a file that has passed CheckReleasable. The caller holds the
// write lock on path, and has a spare copy of the file. It returns nil once the file is offline.
func (m *Manager) ReleaseForVerify(ctx context.Context, path string) error {
	refused := m.hsm.Release(ctx, []string{path})
	switch err := m.CheckOnline(ctx, path)[0]; {
	case errors.Is(err, ErrOffline):
		return nil
	case err != nil:
		return err
	case refused != nil && !m.hsm.Answers():
		return m.noAnswer()
	}
	return job.Errorf(job.ErrFailed, "%s does not release %s, so its tape copy cannot be read", m.traits.Name, path)
}
