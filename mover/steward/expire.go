package steward

import (
	"context"

	"gridms/etc"
	"gridms/mover/disk"
	"gridms/queue"
)

// expire destroys what has been in the trash for its full time.
func (s *Steward) expire(ctx context.Context) {
	// ExpiryTime is zero until a new leader has received the clocks of a majority of the DMs.
	for s.cfg.Queue.ExpiryTime(s.cfg.Trash).IsZero() {
		if !etc.Sleep(ctx, queue.BeatInterval) {
			return
		}
	}
	var files int
	err := s.cfg.Disk.Expire(ctx, s.cfg.Queue.ExpiryTime(s.cfg.Trash), func(due []disk.Entry) error {
		files += len(due)
		return s.announcePurge(due)
	})
	s.expiredFiles.Add(int64(files))
	if err != nil && ctx.Err() == nil {
		s.cfg.Log.Warn("cannot empty the trash", "error", err)
	}
}

// announcePurge records durably the entries that are about to be destroyed.
func (s *Steward) announcePurge(due []disk.Entry) error {
	var lines [][]any
	for _, e := range due {
		lines = append(lines, []any{"path", e.Path, "size", e.Size, "user", e.User, "removed_at", e.Removed, "replaced", e.Replaced})
	}
	if err := s.cfg.AuditPurges(lines); err != nil {
		return err
	}
	for _, e := range due {
		s.cfg.Log.Info("purged from the trash", "path", e.Path, "size", e.Size, "removed", e.Removed, "user", e.User)
	}
	return nil
}
