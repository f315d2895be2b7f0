package command

import (
	"context"
	"time"
)

type damaged struct {
	Path string `arg:"" optional:"" complete:"path" help:"Only the file at this path, or those below it."`
}

// Help adds to what --help prints.
func (*damaged) Help() string {
	return "To repair a file, store a good copy under its name."
}

type damageJSON struct {
	Path    string    `json:"path"`
	Cause   string    `json:"cause"`
	FoundAt time.Time `json:"found_at"`
}

func (c *damaged) run(ctx context.Context, s *session) error {
	// An empty list is good news, so it must not come from a stale copy of the queue.
	v, err := s.caller.Current(ctx)
	if err != nil {
		return err
	}
	const line = "%-19s  %s"
	listed := 0
	for d, err := range v.Damaged(ctx, c.Path) {
		if err != nil {
			return err
		}
		listed++
		if s.json {
			s.emit(damageJSON{Path: d.Path, Cause: d.Cause, FoundAt: d.Found})
			continue
		}
		if listed == 1 {
			s.printf(line, "FOUND", "PATH AND CAUSE")
		}
		s.printf(line, when(d.Found), d.Path+": "+d.Cause)
	}
	if listed == 0 && c.Path != "" && s.caller.Files().Lacks(ctx, c.Path) { // a typo must not read as good news
		s.warnf("%s: no such file or directory in the archive", c.Path)
	}
	return nil
}
