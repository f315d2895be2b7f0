package mover

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"sync/atomic"
	"time"

	"gridms/checksum"
	"gridms/mover/disk"
	"gridms/mover/fes"
	"gridms/queue/job"
)

// A remote is a job's file on its FES node. Its methods tell the meter that the
// attempt is waiting for the node.
type remote struct {
	conn  *fes.Conn
	meter *meter
	node  string
	path  string
}

func (m *Mover) dial(ctx context.Context, j *job.Job, meter *meter) (*remote, error) {
	defer meter.during(onFES)()
	conn, err := m.cfg.FES.Dial(ctx, j.FES)
	return &remote{conn, meter, j.FES, j.FESPath}, err
}

func (r *remote) close() { r.conn.Close() }

func (r *remote) String() string { return r.node + ":" + r.path }

// temp returns attempt a's temporary file, in the same directory as r.
func (r *remote) temp(a job.Attempt) *remote {
	return &remote{r.conn, r.meter, r.node, path.Join(path.Dir(r.path), a.TempName())}
}

func (r *remote) stat(ctx context.Context) (fes.Info, error) {
	defer r.meter.during(onFES)()
	return r.conn.Stat(ctx, r.path)
}

func (r *remote) read(ctx context.Context, from, to int64, w io.Writer) error {
	defer r.meter.during(onFES)()
	return r.conn.Read(ctx, r.path, from, to, r.meter.writer(ctx, from, w))
}

// reread reads the bytes [from, to) of r again, after they were copied. It does not touch the
// shared disk, so it counts neither as progress nor against the bandwidth limit.
func (r *remote) reread(ctx context.Context, from, to int64, w io.Writer) error {
	defer r.meter.during(onFES)()
	return r.conn.Read(ctx, r.path, from, to, w)
}

func (r *remote) write(ctx context.Context, from, to int64, mode fs.FileMode, data io.Reader) error {
	defer r.meter.during(onFES)()
	return r.conn.Write(ctx, r.path, from, to, mode, r.meter.reader(ctx, from, to, data))
}

func (r *remote) chmod(ctx context.Context, mode fs.FileMode) error {
	defer r.meter.during(onFES)()
	return r.conn.Chmod(ctx, r.path, mode)
}

func (r *remote) setAttrs(ctx context.Context, mode fs.FileMode, mtime time.Time) error {
	defer r.meter.during(elsewhere)() // it fsyncs the file
	return r.conn.SetAttrs(ctx, r.path, mode, mtime)
}

func (r *remote) sync(ctx context.Context) error {
	defer r.meter.during(elsewhere)()
	return r.conn.Sync(ctx, r.path)
}

func (r *remote) rename(ctx context.Context, to *remote, replace bool) error {
	defer r.meter.during(elsewhere)() // it fsyncs the directories
	return r.conn.Rename(ctx, r.path, to.path, replace)
}

func (r *remote) remove(ctx context.Context) error {
	defer r.meter.during(onFES)()
	return r.conn.Remove(ctx, r.path)
}

// fence returns a function that removes an attempt's temporary file beside r.
func (r *remote) fence(ctx context.Context) func(job.Attempt) error {
	return func(a job.Attempt) error { return r.temp(a).remove(ctx) }
}

var errDiffers = errors.New("the files differ")

// compare reads r and f, which must have the same size, and writes their common bytes to
// hasher. It stops with errDiffers at the first difference.
func (r *remote) compare(ctx context.Context, f *disk.File, hasher *checksum.Hasher) error {
	var ours []byte
	return r.read(ctx, 0, f.Size, writerFunc(func(theirs []byte) (int, error) {
		ours = slices.Grow(ours[:0], len(theirs))[:len(theirs)]
		if n, err := f.ReadAt(ours, hasher.Len()); n < len(ours) {
			return 0, err
		}
		if !bytes.Equal(ours, theirs) {
			return 0, errDiffers
		}
		return hasher.Write(theirs)
	}))
}

func sameFile(a, b fes.Info) bool { return a.Size == b.Size && a.ModTime.Equal(b.ModTime) }

// StatOnFES describes the file that is now at a job's path on its FES node.
func (m *Mover) StatOnFES(ctx context.Context, j *job.Job) (fes.Info, error) {
	r, err := m.dial(ctx, j, unmetered())
	if err != nil {
		return fes.Info{}, err
	}
	defer r.close()
	return r.stat(ctx)
}

// unmetered returns a meter for work outside an attempt, with no timeout and no bandwidth limit.
func unmetered() *meter { return &meter{moved: new(atomic.Int64)} }
