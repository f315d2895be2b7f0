package site

import (
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"gridms/queue/job"
	"gridms/test/testutil"
)

// A Holding is one line of holdings --json.
type Holding struct {
	Group          string    `json:"group"`
	Files          int64     `json:"files"`
	Bytes          int64     `json:"bytes"`
	NotOnTapeBytes int64     `json:"not_on_tape_bytes"`
	TrashBytes     int64     `json:"trash_bytes"`
	CountedAt      time.Time `json:"counted_at"`
}

// HoldingIn returns a group's line from the result of holdings --json, or the zero value.
func HoldingIn(r Result, group string) Holding {
	for _, h := range JSON[Holding](r.Want(0)) {
		if h.Group == group {
			return h
		}
	}
	return Holding{}
}

// Holding returns what holdings says of a group.
func (c Client) Holding(group string) Holding { return HoldingIn(c.Run("holdings", "--json"), group) }

// Count returns the number and size of the archived files below a directory of the shared disk.
func (s *Site) Count(directory string) (files, bytes int64) {
	testutil.Must(s.t, filepath.WalkDir(s.Archive(directory).Path, func(_ string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		switch hidden := strings.HasPrefix(d.Name(), job.HiddenPrefix); {
		case hidden && d.IsDir():
			return fs.SkipDir
		case hidden || !d.Type().IsRegular():
			return nil
		}
		info, err := d.Info()
		if err == nil {
			files, bytes = files+1, bytes+info.Size()
		}
		return err
	}))
	return files, bytes
}
