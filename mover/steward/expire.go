package steward

import (
	"context"
	"time"
)

func (s *Steward) expire(ctx context.Context) {
	expired, err := s.cfg.Disk.Expire(ctx, time.Now())
	for _, e := range expired {
		s.cfg.Log.Info("purged from the trash", "path", e.Path, "size", e.Size, "removed", e.Removed, "user", e.User)
		s.cfg.Audit.Info("purge", "path", e.Path, "size", e.Size, "user", e.User, "removed_at", e.Removed, "replaced", e.Replaced)
	}
	if err != nil && ctx.Err() == nil {
		s.cfg.Log.Warn("cannot empty the trash", "error", err)
	}
}
