package mover

import (
	"context"

	"gridms/mover/fes"
	"gridms/queue/job"
)

// StatOnFES describes the file that is now at a job's path on its FES node.
func (m *Mover) StatOnFES(ctx context.Context, j *job.Job) (fes.Info, error) {
	r, err := m.dial(ctx, j, unmetered())
	if err != nil {
		return fes.Info{}, err
	}
	defer r.close()
	return r.stat(ctx)
}
