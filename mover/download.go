package mover

import (
	"context"
	"errors"
	"io"
	"sync"

	"gridms/checksum"
	"gridms/mover/disk"
	"gridms/queue/job"
)

// A Download is an archived file that an old-style client is reading. It is safe
// for concurrent use.
type Download struct {
	Info disk.Info

	call
	attempt *attempt
	file    *disk.File
	pieces  checksum.Pieces
	verdict func() error // on the whole file
}

// Download waits until r.Path is on disk, and then for a slot to read it under.
// r.Kind is job.Restore or job.Verify. ctx governs the whole download, and the
// caller must Close it.
func (s *Session) Download(ctx context.Context, r job.Request) (*Download, error) {
	r.Keep = true // old scripts release their files themselves
	d := new(Download)
	d.work = d.send
	if err := s.attach(ctx, r, &d.call); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Download) send(ctx context.Context, a *attempt) (job.Result, error) {
	f, err := a.openOnline(ctx)
	if err != nil {
		return job.Result{}, err
	}
	defer f.Close()
	result := func() job.Result {
		sum, _, _ := d.pieces.Sum()
		return job.Result{Size: min(a.meter.done.Load(), f.Size), Sum: sum, ModTime: f.ModTime}
	}
	d.Info, d.attempt, d.file = f.Info, a, f
	d.verdict = sync.OnceValue(func() error {
		if err := a.checkArchived(ctx, f, result().Sum); err != nil {
			return err
		}
		return a.permit(ctx, result())
	})
	if err := d.handOver(ctx, a); err != nil {
		return job.Result{}, err
	}
	if d.whole() {
		return result(), settled(a, d.verdict())
	}
	// The client wanted only a part, which no sum can vouch for.
	if err := a.unlessReleased(ctx, f, f.Unchanged()); err != nil {
		return job.Result{}, settled(a, err)
	}
	return result(), a.permit(ctx, result())
}

func (d *Download) whole() bool {
	_, size, whole := d.pieces.Sum()
	return whole && size == d.file.Size
}

// ReadAt withholds the piece that completes the file until the whole is found to
// be sound. That is the only way to make an old client fail.
func (d *Download) ReadAt(p []byte, off int64) (int, error) {
	if err := d.Err(); err != nil {
		return 0, err
	}
	m := &d.attempt.meter
	m.enter(onDisk)
	defer m.enter(onClient)
	n, eof := d.file.ReadAt(p, off)
	err := eof
	if eof == nil || errors.Is(eof, io.EOF) {
		err = m.pass(d.ctx, n)
	}
	if err == nil && n > 0 {
		_ = d.pieces.Fill(off, p[:n]) // reads that are too scattered count as reading a part
		if d.whole() {
			err = d.verdict()
		}
	}
	if err != nil {
		d.cancel(settled(d.attempt, err))
		return 0, d.Err()
	}
	return n, eof
}

// settled keeps a job whose client has had data from going back to wait for a recall.
func settled(a *attempt, err error) error {
	if errors.Is(err, errOffline) {
		return job.Errorf(job.ErrUnavailable, "%s went offline while it was read; ask for it again", a.job.Path)
	}
	return err
}

// Close ends the download, cleanly if cause is nil, and returns its outcome.
func (d *Download) Close(cause error) error {
	if cause == nil {
		return d.finish()
	}
	d.abandon(cause)
	return cause
}
