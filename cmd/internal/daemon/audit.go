package daemon

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"gridms/etc"
	"gridms/etc/bytejson"
	"gridms/queue/job"
)

const (
	auditFormat = 1

	minAuditSize, maxAuditFiles = 100_000, 1000
)

// auditTable is the [audit] table.
type auditTable struct {
	File    string   `toml:"file"` // empty for audit.jsonl in the state folder
	MaxSize etc.Size `toml:"max_size"`
	Keep    int      `toml:"keep"`

	// KeepDurable is how long an old file of durable lines stays, however many there are.
	KeepDurable etc.Duration `toml:"keep_durable"`

	minAge time.Duration // rotation deletes no file that is younger
}

func defaultAudit() auditTable {
	return auditTable{MaxSize: etc.Bytes(100e6), Keep: 10, KeepDurable: etc.Duration(400 * 24 * time.Hour)}
}

func (a auditTable) validate(archive string) error {
	var errs []error
	if a.File != "" && archive != "" && job.Within(a.File, filepath.Clean(archive)) {
		errs = append(errs, errors.New("audit.file is in the archive, where a hung mount would stop the queue; keep it on a local disk"))
	}
	if !a.MaxSize.IsZero() && a.MaxSize.Of(0) < minAuditSize {
		errs = append(errs, errors.New("audit.max_size must be 100kB or more, and no percentage; 0 leaves rotation to the site"))
	}
	if a.Keep < 1 || a.Keep > maxAuditFiles {
		errs = append(errs, fmt.Errorf("audit.keep must be from 1 to %d", maxAuditFiles))
	}
	return errors.Join(errs...)
}

// on fills in the file's name for a DM.
func (a auditTable) on(node Node) auditTable {
	a.File = cmp.Or(a.File, filepath.Join(node.StateDir, "audit.jsonl"))
	return a
}

// durable returns the settings of the file for durable lines, which is
// audit-durable.jsonl beside audit.jsonl.
func (a auditTable) durable() auditTable {
	ext := filepath.Ext(a.File)
	a.File = strings.TrimSuffix(a.File, ext) + "-durable" + ext
	a.minAge = a.KeepDurable.D()
	return a
}

// try reports a file that can never be written. A full disk may pass, and must
// not keep the DM from starting.
func (a auditTable) try() error {
	if err := tryAudit(a.File); err != nil {
		return err
	}
	return tryAudit(a.durable().File)
}

func tryAudit(name string) error {
	f, _, err := openAudit(name)
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return nil
	} else if err != nil {
		return fmt.Errorf("audit.file: %w; name a file in a folder that the daemon's account can write to", err)
	}
	return f.Close()
}

// openAudit also returns the file's size.
func openAudit(name string) (*os.File, int64, error) {
	f, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a plain file", name) // a pipe could hold up the queue
	}
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return f, info.Size(), nil
}

// auditLogger writes one JSON object a line, with the message as its event.
func auditLogger(w io.Writer, dm string) *slog.Logger {
	return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
		switch {
		case a.Value.Kind() == slog.KindTime:
			a.Value = slog.TimeValue(a.Value.Time().UTC())
		case a.Value.Kind() == slog.KindString && a.Key != slog.MessageKey:
			a.Value = slog.StringValue(bytejson.Escape(a.Value.String()))
		case len(groups) > 0:
		case a.Key == slog.LevelKey:
			return slog.Attr{}
		case a.Key == slog.MessageKey:
			a.Key = "event"
		}
		return a
	}})).With("format", auditFormat, "dm", dm)
}

// An auditFile takes whole lines. It has no buffer, so a line is in the file
// before a client hears of what it records. A line that cannot be written goes
// to the daemon's log, and fails nothing.
type auditFile struct {
	dm   string
	log  *slog.Logger
	lost atomic.Int64

	mu     sync.Mutex
	cfg    auditTable
	file   *os.File // nil until the next line opens it
	size   int64
	torn   bool      // a power cut has left half a line at its end
	looked time.Time // when the name was last seen to lead to the file
	gap    int       // lines lost since the last that was written

	nameSynced bool // the directory has been synced since the file was opened
}

// escapeLines makes lines safe to print: strangers choose some of them, and root reads them.
func escapeLines(lines []byte) []byte { return []byte(etc.EscapeJSON(string(lines))) }

func (a *auditFile) Write(lines []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	text := escapeLines(lines)
	if a.gap > 0 {
		var gap bytes.Buffer
		auditLogger(&gap, a.dm).Info("gap", "lost", a.gap)
		text = append(gap.Bytes(), text...)
	}
	if err := a.append(text); err != nil {
		for line := range bytes.Lines(lines) {
			a.gap++
			a.lost.Add(1)
			a.log.Error("cannot write the audit log", "error", err, "line", string(bytes.TrimSpace(line)))
		}
	} else if a.gap > 0 {
		a.log.Info("the audit log can be written again", "lost", a.gap)
		a.gap = 0
	}
	return len(lines), nil
}

func (a *auditFile) append(text []byte) error {
	if err := a.open(); err != nil {
		return err
	}
	if limit := a.cfg.MaxSize.Of(0); limit > 0 && a.size > 0 && a.size+int64(len(text)) > limit {
		if err := a.rotate(); err != nil {
			return err
		}
	}
	if a.torn {
		text = append([]byte("\n"), text...)
	}
	n, err := a.file.Write(text)
	if err == nil {
		a.size, a.torn = a.size+int64(n), false
		return nil
	}
	// A full disk takes half a line. If that has to stay, the next open sees it.
	if info, err := a.file.Stat(); err == nil && n > 0 {
		_ = a.file.Truncate(info.Size() - int64(n))
	}
	a.shut()
	return err
}

// open follows the name within a second, so that logrotate need send no signal.
func (a *auditFile) open() (err error) {
	if a.file != nil && time.Since(a.looked) < time.Second {
		return nil
	}
	a.shut()
	if a.file, a.size, err = openAudit(a.cfg.File); err != nil {
		return err
	}
	last := []byte("\n")
	_, _ = a.file.ReadAt(last, a.size-1) // an empty file has no last byte
	a.torn, a.looked, a.nameSynced = last[0] != '\n', time.Now(), false
	return nil
}

// rotate makes the file FILE.1, and so on up to the last that is kept.
func (a *auditFile) rotate() error {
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
func (a auditTable) prune(numbered func(int) string) (free int, err error) {
	var written []time.Time // of the files from number Keep on
	for free = a.Keep; ; free++ {
		info, err := os.Stat(numbered(free))
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return 0, err
		}
		written = append(written, info.ModTime())
	}
	for ; free > a.Keep && time.Since(written[free-1-a.Keep]) > a.minAge; free-- {
		if err := os.Remove(numbered(free - 1)); err != nil {
			return 0, err
		}
	}
	return free, nil
}

func (a *auditFile) shut() {
	if a.file != nil {
		_ = a.file.Close() // every write has reported for itself
		a.file = nil
	}
}

// release closes the file. Another line would open it anew.
func (a *auditFile) release() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.shut()
}

func (a *auditFile) configure(cfg auditTable) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.shut()
	a.cfg = cfg
}
