package command

import (
	"context"
	"time"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/gateway/command/internal/batch"
)

type trash struct {
	Path  string `arg:"" optional:"" complete:"path" help:"Only what had this path, or one below it."`
	Limit number `placeholder:"N" help:"Only the newest N entries."`
	Purge bool   `help:"For admins: show the entries that --yes would destroy."`
	Yes   bool   `help:"With --purge: destroy the entries now, for good."`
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
	switch {
	case c.Limit < 0:
		return usage("--limit must be 0, for all, or more")
	case c.Yes && !c.Purge:
		return usage("--yes goes only with --purge")
	case c.Purge && c.Path == "":
		return usage("--purge needs a path")
	case c.Purge && c.Limit != 0:
		return usage("--purge takes every entry below the path, and does not go with --limit")
	case c.Purge:
		return c.purge(ctx, s)
	}
	out := trashTable{session: s}
	defer out.flushPage()
	return s.caller.Files().Trash(ctx, c.Path, int(c.Limit), out.add)
}

func (c *trash) purge(ctx context.Context, s *session) error {
	files, out := s.caller.Files(), trashTable{session: s}
	err := files.MayPurge(c.Path)
	if err != nil {
		return err
	}
	if c.Yes {
		err = files.Purge(ctx, c.Path, func(e archive.TrashEntry) { _ = out.add(e) }) // Run reports a broken output
	} else {
		err = files.Trash(ctx, c.Path, 0, out.add)
	}
	out.flushPage()
	total := describeTrash(out.files, out.bytes)
	if c.Yes {
		s.warnf("destroyed %s", total)
	} else if err == nil && out.files > 0 {
		return usage("nothing was destroyed; add --yes to destroy %s, for good", total)
	}
	return err
}

func describeTrash(files int, bytes int64) string {
	return count(files, "file") + ", " + etc.FormatBytes(bytes)
}

type trashSizeJSON struct {
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
}

// publicTrashSize returns the size of the trash for status, or nil until a leader has counted the trash.
func publicTrashSize(st archive.Status) *trashSizeJSON {
	if !st.Trash.Counted {
		return nil
	}
	total := st.Trash.Total()
	return &trashSizeJSON{total.Files, total.Bytes}
}

// trashPage is how many lines a trashTable gathers, to learn the width of their first column.
const trashPage = 1000

// A trashTable prints trash entries as they come, as text or JSON.
type trashTable struct {
	*session
	page  []archive.TrashEntry
	width int // of the column ENTRY; 0 until the header is printed
	files int
	bytes int64
}

// add prints e, or keeps it for flushPage. It fails if the output is broken.
func (t *trashTable) add(e archive.TrashEntry) error {
	t.files, t.bytes = t.files+1, t.bytes+e.Size
	if t.json {
		t.emit(trashJSON{e.ID, e.Path, e.Size, e.User, e.Replaced, e.Removed, e.Expires})
	} else if t.page = append(t.page, e); len(t.page) == trashPage {
		t.flushPage()
	}
	return t.broken
}

func (t *trashTable) flushPage() {
	const line = "%-*s  %-8s  %-19s  %-19s  %8s  %s"
	needsHeader := t.width == 0 && len(t.page) > 0
	for _, e := range t.page {
		t.width = max(t.width, len(e.ID))
	}
	if needsHeader {
		t.printf(line, t.width, "ENTRY", "WAS", "AT", "EXPIRES", "SIZE", "PATH")
	}
	for _, e := range t.page {
		how := "removed"
		if e.Replaced {
			how = "replaced"
		}
		t.printf(line, t.width, e.ID, how, when(e.Removed), when(e.Expires), etc.FormatBytes(e.Size), batch.Quote(e.Path))
	}
	t.page = t.page[:0]
}
