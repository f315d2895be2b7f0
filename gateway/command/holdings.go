package command

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"gridms/etc"
	"gridms/gateway/archive"
)

type holdings struct{}

// Help adds to what --help prints.
func (*holdings) Help() string {
	return `A group holds the files below its paths, on disk or on tape. The group "-" stands for all other files.
Jobs keep the figures up to date. What other programs have changed is included up to the time of the last count.`
}

// holdingJSON has null for each figure of a group that is not counted yet.
type holdingJSON struct {
	Group          string    `json:"group"`
	Files          *int64    `json:"files"`
	Bytes          *int64    `json:"bytes"`
	MeanBytes      *int64    `json:"mean_bytes"`
	NotOnTapeBytes *int64    `json:"not_on_tape_bytes"`
	TrashBytes     *int64    `json:"trash_bytes"`
	MaxFiles       int64     `json:"max_files,omitempty"`
	MaxBytes       int64     `json:"max_bytes,omitempty"`
	CountedAt      time.Time `json:"counted_at,omitzero"`
	Unreadable     int       `json:"unreadable,omitempty"`
}

func publicHolding(h archive.Holding) holdingJSON {
	out := holdingJSON{Group: h.Name, MaxFiles: h.Quota.Files, MaxBytes: h.Quota.Bytes, TrashBytes: h.TrashBytes}
	if h.Counted() {
		out.Files, out.Bytes, out.MeanBytes, out.NotOnTapeBytes = &h.Files, &h.Bytes, new(h.Bytes/max(1, h.Files)), &h.NotOnTape
		out.CountedAt, out.Unreadable = h.CountedAt, h.Unreadable
	}
	return out
}

func (*holdings) run(ctx context.Context, s *session) error {
	v, err := s.caller.Current(ctx)
	if err != nil {
		return err
	}
	all, err := v.Holdings()
	if err != nil {
		return err
	}
	rows := [][]string{{"GROUP", "FILES", "BYTES", "MEAN", "NOT ON TAPE", "TRASH", "MAX FILES", "MAX BYTES", "COUNTED"}}
	for _, h := range all {
		if out := publicHolding(h); s.json {
			s.emit(out)
		} else {
			rows = append(rows, out.row())
		}
	}
	if len(rows) > 1 {
		s.columns(rows, 1, 2, 3, 4, 5, 6, 7)
	}
	return nil
}

func (h holdingJSON) row() []string {
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	figure := func(n *int64, format func(int64) string) string {
		if n == nil {
			return "?"
		}
		return format(*n)
	}
	limit := func(n int64, format func(int64) string) string {
		if n == 0 {
			return "-"
		}
		return format(n)
	}
	counted := "not yet"
	if !h.CountedAt.IsZero() {
		counted = archive.Ago(h.CountedAt)
	}
	if h.Unreadable > 0 {
		counted += fmt.Sprintf(", with %d unreadable", h.Unreadable)
	}
	return []string{
		cmp.Or(h.Group, "-"), figure(h.Files, number), figure(h.Bytes, etc.FormatBytes), figure(h.MeanBytes, etc.FormatBytes),
		figure(h.NotOnTapeBytes, etc.FormatBytes), figure(h.TrashBytes, etc.FormatBytes),
		limit(h.MaxFiles, number), limit(h.MaxBytes, etc.FormatBytes), counted,
	}
}
