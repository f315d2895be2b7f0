package mover

import (
	"context"
	"io/fs"
	"math"
	"sync"
	"time"

	"gridms/etc"
	"gridms/mover/disk"
	"gridms/queue/job"
)

// An upload of unknown size reserves more space in steps, of at least minStep and at most maxStep bytes.
const (
	minStep = 16 << 20
	maxStep = 1 << 30
)

// An Upload is a file that an old-style client is sending. It appears under its name only
// through Commit, and never after an error. It is safe for concurrent use.
type Upload struct {
	call
	attempt *attempt
	file    *disk.Upload
	attrs   Attrs
	once    sync.Once
	stored  job.Result // once it is published

	mu       sync.Mutex
	reserved int64 // the size for which the disk has room
	allowed  int64 // the size for which the group's quota has room
}

// Attrs are what the client says of a file that it has sent.
type Attrs struct {
	Size    int64        // the size in bytes that the file must have, or -1
	Pad     bool         // pad the file with zeros up to Size; call Reserve first
	Mode    *fs.FileMode // if nil: the mode of the replaced file, or else what the umask leaves
	ModTime time.Time    // if zero: the time of the last write
}

// Upload waits for the turn, slot and space to store r.Path. ctx governs the
// whole upload. The caller must Commit or Abort.
func (s *Session) Upload(ctx context.Context, r job.Request) (*Upload, error) {
	r.Kind, r.Replace = job.Store, true
	u := new(Upload)
	u.work = u.receive
	if err := s.attach(ctx, r, &u.call); err != nil {
		return nil, err
	}
	return u, nil
}

// MayOverwrite refuses an upload over a file that its owner may not write, as a plain
// sshd would.
func MayOverwrite(path string, mode fs.FileMode) error {
	if mode&0o200 == 0 {
		return job.Errorf(job.ErrDenied, "%s is write-protected; chmod u+w or remove it first", path)
	}
	return nil
}

func (u *Upload) receive(ctx context.Context, a *attempt) (job.Result, error) {
	if old, err := a.cfg.Disk.Stat(a.job.Path); err == nil { // it may have appeared while the job waited
		if err := MayOverwrite(a.job.Path, old.Mode); err != nil {
			return job.Result{}, err
		}
	}
	// Refuse before any data is sent, and later at a write: some clients ignore an error at the end.
	declared, headroom := int64(0), a.job.Bytes()
	if a.job.WantSize != nil {
		declared, headroom = *a.job.WantSize, 0
	}
	allowed, err := a.reserveQuota(ctx, headroom, writing(a.job.Path, declared))
	if err != nil {
		return job.Result{}, err
	}
	return a.upload(a.create, func(file *disk.Upload) (job.Result, error) {
		u.attempt, u.file, u.reserved, u.allowed = a, file, a.job.Bytes(), allowed
		if err := u.handOver(ctx, a); err != nil {
			return job.Result{}, err
		}
		if u.attrs.Pad {
			if err := file.Extend(u.attrs.Size); err != nil {
				return job.Result{}, err
			}
		}
		written, err := file.Checksums()
		if err != nil {
			return job.Result{}, err
		}
		size := written.Size
		if want := a.job.WantSize; want != nil && *want != size {
			return job.Result{}, job.Errorf(job.ErrMismatch, "%s received %d bytes, expected %d; nothing was archived", a.job.Path, size, *want)
		}
		c := disk.Commit{Size: size, Mode: u.attrs.Mode, ModTime: u.attrs.ModTime, Replace: true}
		if u.attrs.Size >= 0 {
			c.Size = u.attrs.Size
		}
		if old, err := a.cfg.Disk.Stat(a.job.Path); err == nil && c.Mode == nil {
			c.Mode = new(old.Mode.Perm())
		}
		result, err := a.publish(ctx, file, c, nil)
		u.mu.Lock()
		defer u.mu.Unlock()
		u.stored = result
		return result, err
	})
}

// WriteAt writes one piece. Pieces may come in any order but must not overlap.
func (u *Upload) WriteAt(p []byte, off int64) (n int, err error) {
	err = u.use(off+int64(len(p)), len(p), func() (err error) {
		n, err = u.file.WriteAt(p, off)
		u.attempt.meter.written.Add(int64(n))
		return err
	})
	return n, err
}

// Overwrite writes p at off as in an ordinary file: gaps become zeros, and earlier bytes may
// be overwritten. An upload uses either Overwrite or WriteAt, never both.
func (u *Upload) Overwrite(p []byte, off int64) error {
	return u.use(off+int64(len(p)), len(p), func() error {
		u.attempt.meter.written.Add(int64(len(p)))
		return u.file.Overwrite(p, off)
	})
}

// Reserve makes sure that there is room for a file of this size.
func (u *Upload) Reserve(size int64) error {
	return u.use(size, 0, func() error { return nil })
}

// ReadAt reads back what has been written.
func (u *Upload) ReadAt(p []byte, off int64) (n int, err error) {
	err = u.use(0, len(p), func() (err error) {
		n, err = u.file.ReadAt(p, off)
		return err
	})
	return n, err
}

// use reserves space up to the offset end, counts n bytes against the bandwidth limit, and
// runs call, which accesses the disk. Any error fails the whole upload.
func (u *Upload) use(end int64, n int, call func() error) error {
	if err := u.Err(); err != nil {
		return err
	}
	m := &u.attempt.meter
	defer m.enter(onClient)
	err := u.reserve(end)
	if err == nil {
		err = m.pass(u.ctx, n)
	}
	if err == nil {
		m.enter(onDisk)
		err = call()
	}
	if err != nil {
		u.cancel(err)
		return u.Err()
	}
	return nil
}

func (u *Upload) reserve(end int64) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	a := u.attempt
	switch {
	case end >= 0 && end <= min(u.reserved, u.allowed):
		return nil
	case end < 0 || end > math.MaxInt64/2:
		return job.Errorf(job.ErrUsage, "%s: a write lies beyond any file's end", a.job.Path)
	case a.job.WantSize != nil:
		return job.Errorf(job.ErrMismatch, "%s received more than the %d bytes announced; nothing was archived", a.job.Path, u.reserved)
	}
	a.meter.enter(elsewhere)
	step := min(max(end, minStep), maxStep)
	if end > u.allowed {
		allowed, err := a.reserveQuota(u.ctx, step, writing(a.job.Path, end))
		if err != nil {
			return err
		}
		u.allowed = allowed
	}
	if end <= u.reserved {
		return nil
	}
	size, err := a.cfg.Queue.Grow(u.ctx, a.job.Attempt(), end, end+step)
	if err != nil {
		return err
	}
	u.reserved = size
	if size < end {
		return job.Errorf(job.ErrUnavailable, "%s: the shared disk is full, with no space left for more than %s; nothing was archived", a.job.Path, etc.FormatBytes(size))
	}
	return nil
}

// Commit returns nil once the whole file is durable under its name. A file that it replaced is in the trash.
func (u *Upload) Commit(attrs Attrs) error {
	u.once.Do(func() { u.attrs = attrs })
	return u.finish()
}

// Abort fails the upload for the given cause. It does nothing after Commit.
func (u *Upload) Abort(cause error) { u.abandon(cause) }
