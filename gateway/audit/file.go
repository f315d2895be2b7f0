package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"gridms/etc"
	"gridms/etc/bytejson"
)

// format is the version that every line carries.
const format = 1

// openFile also returns the file's size.
func openFile(name string) (*os.File, int64, error) {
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

// newLogger writes one JSON object a line, with the message as its event.
func newLogger(w io.Writer, dm string) *slog.Logger {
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
	}})).With("format", format, "dm", dm)
}

// A logFile takes whole lines. It has no buffer, so a line is in the file
// before a client hears of what it records. A line that cannot be written goes
// to the daemon's log, and fails nothing.
type logFile struct {
	dm   string
	log  *slog.Logger
	lost atomic.Int64

	mu     sync.Mutex
	cfg    Config
	file   *os.File // nil until the next line opens it
	size   int64
	torn   bool      // a power cut has left half a line at its end
	opened time.Time // when the name was last seen to lead to the file
	gap    int       // lines lost since the last that was written

	nameSynced bool // the directory has been synced since the file was opened
}

// escapeLines makes lines safe to print: strangers choose some of them, and root reads them.
func escapeLines(lines []byte) []byte { return []byte(etc.EscapeJSON(string(lines))) }

func (a *logFile) Write(lines []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	text := escapeLines(lines)
	if a.gap > 0 {
		var gap bytes.Buffer
		newLogger(&gap, a.dm).Info(Gap, "lost", a.gap)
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

func (a *logFile) append(text []byte) error {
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
func (a *logFile) open() (err error) {
	if a.file != nil && time.Since(a.opened) < time.Second {
		return nil
	}
	a.shut()
	if a.file, a.size, err = openFile(a.cfg.File); err != nil {
		return err
	}
	last := []byte("\n")
	_, _ = a.file.ReadAt(last, a.size-1) // an empty file has no last byte
	a.torn, a.opened, a.nameSynced = last[0] != '\n', time.Now(), false
	return nil
}

func (a *logFile) shut() {
	if a.file != nil {
		_ = a.file.Close() // every write has reported for itself
		a.file = nil
	}
}

// release closes the file. Another line would open it anew.
func (a *logFile) release() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.shut()
}

func (a *logFile) configure(cfg Config) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.shut()
	a.cfg = cfg
}
