package queue

import (
	"context"
	"slices"

	"gridms/etc"
	"gridms/queue/job"
	"gridms/queue/ledger"
)

// Attach creates a job whose data an scp, SFTP or GridFTP client of this DM carries. The caller
// must Wait for the job, or its lease expires and it is cancelled.
func (q *Queue) Attach(ctx context.Context, r job.Request) (id job.ID, err error) {
	r.Attached, r.Client.Node, r.Lease = true, q.node, 2*q.Settings().Lease
	if why := q.overview.Load().Nodes[q.node].Disk; why != "" {
		return 0, job.Errorf(job.ErrUnavailable, "%s takes no jobs: %s", q.node, why)
	}
	if err := q.Admit(map[job.Lane]int{(&job.Job{Request: r, State: job.Queued}).Lane(): 1}); err != nil {
		return 0, err
	}
	if !q.keepsOrigins() {
		r.Origin = nil
	}
	err = q.Propose(ctx, &ledger.Attach{Request: r, Ceiling: q.ceiling()}, &id)
	return id, err
}

// Grow asks for room for an upload to reach want bytes, or at least need. It
// returns the size that is now reserved.
func (q *Queue) Grow(ctx context.Context, a job.Attempt, need, want int64) (size int64, err error) {
	// Retry a few times: space that was just freed shows in the ceiling only after the next heartbeat.
	for tries := 0; ; tries++ {
		err = q.ProposeRetry(ctx, &ledger.Grow{Attempt: a, Need: need, Want: want, Ceiling: q.ceiling()}, &size)
		if err != nil || size >= need || tries == 3 {
			return size, err
		}
		etc.Sleep(ctx, BeatInterval)
	}
}

// Evict has files copied to tape and released, once no job or pin wants them.
func (q *Queue) Evict(ctx context.Context, paths []string) error {
	for part := range slices.Chunk(paths, Chunk) {
		if err := q.Propose(ctx, &ledger.Evict{Paths: part}, nil); err != nil {
			return err
		}
	}
	return nil
}

// ReleasePending reports for each path whether its blocks are still due to be released.
func (q *Queue) ReleasePending(paths ...string) (map[string]bool, error) {
	pending := map[string]bool{}
	err := q.Read(func(v *ledger.View) {
		for _, p := range paths {
			pending[p] = v.File(p).Release
		}
	})
	return pending, err
}
