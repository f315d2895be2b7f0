package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
)

// rotate makes the file FILE.1, and so on up to the last that is kept.
func (a *logFile) rotate() error {
	a.shut()
	numbered := func(n int) string { return fmt.Sprint(a.cfg.File, ".", n) }
	last := a.cfg.Keep
	if a.cfg.minAge > 0 {
		var err error
		if last, err = a.cfg.prune(numbered); err != nil {
			return err
		}
	}
	for n := last; n > 0; n-- {
		from := numbered(n - 1)
		if n == 1 {
			from = a.cfg.File
		}
		if err := os.Rename(from, numbered(n)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return a.open()
}

// prune deletes the oldest files that are both beyond Keep and older than minAge,
// and returns the first free number from Keep on.
func (c Config) prune(numbered func(int) string) (free int, err error) {
	var written []time.Time // of the files from number Keep on
	for free = c.Keep; ; free++ {
		info, err := os.Stat(numbered(free))
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return 0, err
		}
		written = append(written, info.ModTime())
	}
	for ; free > c.Keep && time.Since(written[free-1-c.Keep]) > c.minAge; free-- {
		if err := os.Remove(numbered(free - 1)); err != nil {
			return 0, err
		}
	}
	return free, nil
}
