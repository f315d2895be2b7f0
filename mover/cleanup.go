package mover

import (
	"context"
	"time"

	"gridms/queue/job"
)

// Some clients clean up after a copy that failed, by emptying or removing its
// target. They expect a partial file there. Here it is the older, good one.

// CleanupTime is how long after a failed upload a removal is taken for a clean-up.
const CleanupTime = 30 * time.Second

// Retract takes back an upload that was committed: its file goes to the trash, and
// the one that it replaced gets its name again. It fails if the name has since
// been given to another file.
func (s *Session) Retract(ctx context.Context, r job.Request, u *Upload) error {
	u.mu.Lock()
	stored := u.stored
	u.mu.Unlock()
	r.Kind = job.Remove
	return s.do(ctx, r, func(ctx context.Context, a *attempt) (job.Result, error) {
		info, err := a.cfg.Disk.Stat(r.Path)
		if err != nil {
			return job.Result{}, err
		}
		if info.Size != stored.Size || !info.ModTime.Equal(stored.ModTime) || info.Record != nil && info.Record.Adler32 != stored.Sum {
			return job.Result{}, job.Errorf(job.ErrConflict, "%s has been replaced meanwhile", r.Path)
		}
		result, err := a.remove(ctx)
		if older := u.file.Replaced(); err == nil && older != "" {
			err = a.cfg.Disk.Undelete(r.Path, older, a.job.Attempt(), nil)
		}
		return result, err
	})
}

// RemoveUnlessCleanup is Remove, but spares a file that the same user has failed
// to replace within CleanupTime.
func (s *Session) RemoveUnlessCleanup(ctx context.Context, r job.Request) error {
	r.Kind = job.Remove
	return s.do(ctx, r, func(ctx context.Context, a *attempt) (job.Result, error) {
		// Only now that this job has the turn is the upload sure to have ended.
		for j, err := range a.cfg.Queue.Jobs(job.Filter{Kinds: []job.Kind{job.Store}, Path: r.Path, Limit: 1}) {
			if err != nil {
				return job.Result{}, err
			}
			failed := j.State == job.Failed || j.State == job.Cancelled
			if failed && j.Attached && j.User == r.User && a.job.Submitted.Sub(j.Finished) < CleanupTime {
				return job.Result{}, job.Errorf(job.ErrConflict,
					"%s is kept: the upload that has just failed left this older file as it was. To remove it all the same, wait %s or use \"gridms remove\"", r.Path, CleanupTime)
			}
		}
		return a.remove(ctx)
	})
}
