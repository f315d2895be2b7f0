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

	mu      sync.Mutex
	hasher  *checksum.Hasher // of what has been read, while that is in order
	checked *job.Result      // once the whole file has been found sound

	permitted bool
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
	d.Info, d.attempt, d.file, d.hasher = f.Info, a, f, a.hasher(f.Record)
	// A client may stop before the end, so it gets no part of a file that is known
	// to be damaged. Nor can an empty file have its last piece withheld.
	if f.Damaged() || f.Size == 0 {
		if err := d.pass(a.checkWhole(ctx, f)); err != nil {
			return job.Result{}, err
		}
	}
	if err := d.handOver(ctx, a); err != nil {
		return job.Result{}, err
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	result := d.checked
	if result == nil { // the client wanted only the start, which no checksum can vouch for
		read := d.hasher.Set()
		result = &job.Result{Size: read.Size, Sum: read.Adler32, ModTime: f.ModTime, Unverified: true}
	}
	if d.hasher.Len() < f.Size { // it has had bytes that the checksums did not see
		if err := a.unlessReleased(ctx, f, f.Unchanged()); err != nil {
			return job.Result{}, settled(a, err)
		}
	}
	if d.permitted {
		return *result, nil
	}
	return *result, a.permit(ctx, *result)
}

// pass notes the verdict on the whole file, if it is good.
func (d *Download) pass(result job.Result, err error) error {
	if err == nil {
		d.checked = &result
	}
	return err
}

// ReadAt checks a file that is read in order as it goes, and withholds the last piece
// until the whole is found to be sound. That is the only way to make an old client
// fail. A read that skips ahead waits until the whole file has been checked.
func (d *Download) ReadAt(p []byte, off int64) (int, error) {
	if err := d.Err(); err != nil {
		return 0, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	m := &d.attempt.meter
	m.enter(onDisk)
	defer m.enter(onClient)
	n, eof := d.file.ReadAt(p, off)
	err := eof
	if eof == nil || errors.Is(eof, io.EOF) {
		err = m.pass(d.ctx, n)
	}
	if err == nil && n > 0 && d.checked == nil {
		err = d.check(p[:n], off)
	}
	if err != nil {
		d.cancel(settled(d.attempt, err))
		return 0, d.Err()
	}
	return n, eof
}

// check takes in a piece of a file that has not yet been found sound.
func (d *Download) check(piece []byte, off int64) error {
	a, seen := d.attempt, d.hasher.Len()
	if off > seen {
		return d.pass(a.checkWhole(d.ctx, d.file))
	}
	_, _ = d.hasher.Write(piece[min(seen-off, int64(len(piece))):])
	if d.hasher.Len() < d.file.Size {
		return nil
	}
	if err := d.pass(a.judge(d.ctx, d.file, d.hasher.Set())); err != nil {
		return err
	}
	// A client that has all the bytes has succeeded, so it is now too late to cancel.
	err := a.permit(d.ctx, *d.checked)
	d.permitted = err == nil
	return err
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
