package command

import (
	"context"
	"time"

	"gridms/etc"
	"gridms/gateway/command/internal/batch"
)

type trash struct {
	Path  string `arg:"" optional:"" complete:"path" help:"Only what had this path, or one below it."`
	Limit number `placeholder:"N" help:"Only the newest N entries."`
}

type trashJSON struct {
	Entry     string    `json:"entry"`
	Path      string    `json:"path"`
	Size      int64     `json:"size"`
	User      string    `json:"user,omitempty"`
	Replaced  bool      `json:"replaced,omitempty"`
	RemovedAt time.Time `json:"removed_at"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (c *trash) run(ctx context.Context, s *session) error {
	if c.Limit < 0 {
		return usage("--limit must be 0, for all, or more")
	}
	entries, err := s.caller.Files().Trash(ctx, c.Path, int(c.Limit))
	if err != nil {
		return err
	}
	const line = "%-*s  %-8s  %-19s  %-19s  %8s  %s"
	width := 0
	for _, e := range entries {
		width = max(width, len(e.ID))
	}
	for i, e := range entries {
		if s.json {
			s.emit(trashJSON{e.ID, e.Path, e.Size, e.User, e.Replaced, e.Removed, e.Expires})
			continue
		}
		if i == 0 {
			s.printf(line, width, "ENTRY", "WAS", "AT", "EXPIRES", "SIZE", "PATH")
		}
		how := "removed"
		if e.Replaced {
			how = "replaced"
		}
		s.printf(line, width, e.ID, how, when(e.Removed), when(e.Expires), etc.FormatBytes(e.Size), batch.Quote(e.Path))
	}
	return nil
}
