package mover

import (
	"context"
	"time"

	"gridms/queue/job"
)

// After a failed upload, some clients truncate or remove the target, or resume from its end.
// They expect a partial file there, but in GridMS the path still holds the older, good file.

// Within these times after a failed upload, a request for its path counts as a clean-up or a resume.
const (
	cleanupTime = 30 * time.Second
	resumeTime  = time.Hour
)

// Retract undoes the committed upload u: it moves u's file to the trash, and undeletes the
// file that u replaced. It fails if another file has replaced u's file since.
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
			err = a.cfg.Disk.Undelete(r.Path, older, a.job.Attempt(), func(size int64) error {
				return a.permit(ctx, result, writing(r.Path, size))
			})
		}
		return result, err
	})
}

// RemoveUnlessCleanup is like Remove, but refuses if the same user's upload to r.Path has
// failed within cleanupTime.
func (s *Session) RemoveUnlessCleanup(ctx context.Context, r job.Request) error {
	r.Kind = job.Remove
	return s.do(ctx, r, func(ctx context.Context, a *attempt) (job.Result, error) {
		// Check inside the job: only once it has its turn on the path is the upload sure to have ended.
		if failed, err := s.uploadFailed(r, cleanupTime); err != nil {
			return job.Result{}, err
		} else if failed {
			return job.Result{}, job.Errorf(job.ErrConflict,
				"%s is kept: the upload that has just failed left this older file as it was. To remove it all the same, wait %s or use \"gridms remove\"", r.Path, cleanupTime)
		}
		return a.remove(ctx)
	})
}

// CheckNotInterrupted fails if r's user has an upload to r.Path that is unfinished,
// or has failed within resumeTime.
func (s *Session) CheckNotInterrupted(r job.Request) error {
	failed, err := s.uploadFailed(r, resumeTime)
	if failed {
		return job.Errorf(job.ErrFailed, "the last upload to %s was not stored, and cannot be resumed; send it whole", r.Path)
	}
	return err
}

// uploadFailed reports whether the last store to r.Path is an upload by r's user that is
// unfinished, or that ended without success less than the duration within ago.
func (s *Session) uploadFailed(r job.Request, within time.Duration) (bool, error) {
	for j, err := range s.mover.cfg.Queue.Jobs(job.Filter{Kinds: []job.Kind{job.Store}, Path: r.Path, Limit: 1}) {
		recent := j.Finished.IsZero() || time.Since(j.Finished) < within
		return j.Path == r.Path && j.Attached && j.User == r.User && j.State != job.Done && recent, err
	}
	return false, nil
}
