package audit

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"gridms/queue/job"
)

// A durableLog takes the lines that must be on stable storage before the deed
// that they record. They go to a file of their own, which other lines cannot
// push out, and then to the main file, which so tells the whole story.
type durableLog struct {
	file, main *logFile

	mu      sync.Mutex
	waiting *lineBatch // nil if no line waits

	committing sync.Mutex // held while a batch is written and synced
}

// A lineBatch is the lines that share one fsync.
type lineBatch struct {
	lines bytes.Buffer
	once  sync.Once
	err   error
}

func newDurableLog(main *logFile) *durableLog {
	return &durableLog{main: main, file: &logFile{dm: main.dm, log: main.log, cfg: main.cfg.Durable()}}
}

// record returns nil once the line is durable.
func (d *durableLog) record(event string, details ...any) error {
	return d.recordAll(event, [][]any{details})
}

// recordAll is record for several lines of one event. Lines that arrive during
// an fsync share the next one.
func (d *durableLog) recordAll(event string, lines [][]any) error {
	d.mu.Lock()
	if d.waiting == nil {
		d.waiting = &lineBatch{}
	}
	batch := d.waiting
	logger := newLogger(&batch.lines, d.main.dm)
	for _, details := range lines {
		logger.Info(event, details...)
	}
	d.mu.Unlock()

	batch.once.Do(func() {
		d.committing.Lock()
		defer d.committing.Unlock()
		d.mu.Lock()
		d.waiting = nil
		d.mu.Unlock()
		batch.err = d.commit(batch.lines.Bytes())
	})
	return batch.err
}

func (d *durableLog) commit(lines []byte) error {
	if err := d.file.writeAndSync(lines); err != nil {
		d.main.lost.Add(int64(bytes.Count(lines, []byte("\n"))))
		d.main.log.Error("cannot write the durable audit log, so this DM refuses removals and operators' acts", "error", err)
		return job.Errorf(job.ErrUnavailable, "%s cannot write its audit log, and does nothing that it cannot record: %v", d.main.dm, err)
	}
	_, _ = d.main.Write(lines) // it reports its own failures
	return nil
}

// writeAndSync returns nil once the lines, and the file's name, are durable.
func (a *logFile) writeAndSync(lines []byte) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.append(escapeLines(lines)); err != nil {
		return err
	}
	err := a.file.Sync()
	if err == nil && !a.nameSynced {
		err = syncDir(filepath.Dir(a.cfg.File))
	}
	if err != nil {
		a.shut()
		return err
	}
	a.nameSynced = true
	return nil
}

func syncDir(name string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
