package fes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"gridms/etc"
	"gridms/mover/direct"
)

// A Conn accesses the files of one node. It is not safe for concurrent use.
//
// Every call gives job.ErrDenied for a path outside the node's Paths, for a
// symbolic link at any level below them, and for what the node forbids. It
// gives job.ErrUsage for a directory, FIFO or device in the place of a file, and the reverse. The
// last name of a file's path may be a job.Attempt's TempName. Errors name NODE:PATH.
//
// A call returns as soon as its context ends, unless it is blocked in the caller's Reader or
// Writer. Errors from those are returned wrapped, and neither is used after the call returns.
// A Conn stays usable after any failure: it logs in again if necessary.
type Conn struct {
	pool *Pool
	host *host
	link *link // nil after Close. Any call may replace it, even by a link with another transport.

	opens int
}

// Close gives the connection back to its pool. It may be called twice.
func (c *Conn) Close() {
	if c.link != nil {
		c.link.session.endReads()
		c.pool.putIdle(c.host, c.link)
		c.pool.countConns(c.host, -1)
		c.link = nil
	}
}

// Stat describes a file. A missing file gives job.ErrNotFound, unless the configured directory
// above it is missing too: its disk may then be unmounted.
func (c *Conn) Stat(ctx context.Context, path string) (info Info, _ error) {
	file, err := c.host.confine(path)
	if err == nil {
		err = c.onLiveLink(ctx, func() (err error) {
			info, err = c.link.session.stat(file)
			return err
		})
	}
	return info, c.named(path, err)
}

// StatBatch is Stat for many files in few round trips. It leaves out each path for
// which Stat would give an error, and fails only if the node does.
func (c *Conn) StatBatch(ctx context.Context, paths []string) (found map[string]Info, _ error) {
	var files []*route
	for _, p := range paths {
		if file, err := c.host.confine(p); err == nil {
			files = append(files, file)
		}
	}
	if err := c.onLiveLink(ctx, func() (err error) {
		found, err = c.link.session.statBatch(files)
		return err
	}); err != nil {
		return nil, fmt.Errorf("%s: %w", c.host.Name, err)
	}
	return found, nil
}

// Read copies the bytes [from, size) of the file to w, in order. A file shorter than size gives
// job.ErrMismatch. The bytes written to w are known to have arrived intact only once Read returns nil.
func (c *Conn) Read(ctx context.Context, path string, from, size int64, w io.Writer) error {
	return c.call(ctx, func(s session, files []*route) error {
		before := c.link.opens
		err := s.read(files[0], from, size, c.link.drainer(w))
		c.opens += c.link.opens - before
		return err
	}, path)
}

// Opens returns how often the calls of Read have opened a file by its name. Bytes from several opens
// may come from several files. Over SFTP, a Read that continues the last one opens nothing, unless it is striped.
func (c *Conn) Opens() int { return c.opens }

// Write fills bytes [from, size) of the file with the next size-from bytes
// of r, and fsyncs where the node can. A shorter r is job.ErrMismatch, and
// a full disk is job.ErrUnavailable.
//
// If from is 0, it makes the parent directories and creates the file, with mode less
// the node's umask. That mode must let the owner write. An existing file is
// job.ErrConflict. On failure it removes the new file, unless the connection was lost
// or ctx ended.
//
// If from is above 0, the file must exist (job.ErrNotFound) with at least from bytes
// (job.ErrMismatch), and is not truncated. On failure the file stays, and whatever
// lies past from may have holes.
func (c *Conn) Write(ctx context.Context, path string, from, size int64, mode fs.FileMode, r io.Reader) error {
	return c.call(ctx, func(s session, files []*route) error {
		return s.write(files[0], from, size, mode, c.link.filler(r, from, size))
	}, path)
}

// Chmod sets a file's permissions.
func (c *Conn) Chmod(ctx context.Context, path string, mode fs.FileMode) error {
	return c.call(ctx, func(s session, files []*route) error { return s.chmod(files[0], mode) }, path)
}

// SetAttrs sets a file's permissions, and its mtime as finely as the transport can. It fsyncs the file
// where the node can.
func (c *Conn) SetAttrs(ctx context.Context, path string, mode fs.FileMode, mtime time.Time) error {
	return c.call(ctx, func(s session, files []*route) error { return s.setAttrs(files[0], mode, mtime) }, path)
}

// Rename moves a file, and fsyncs the directories above its new name where the node can. Without replace, an
// existing target gives job.ErrConflict. After an error without a job.Code, the file may have either name.
func (c *Conn) Rename(ctx context.Context, from, to string, replace bool) error {
	return c.call(ctx, func(s session, files []*route) error { return s.rename(files[0], files[1], replace) }, from, to)
}

// Sync fsyncs a file and the directories above it, where the node can.
func (c *Conn) Sync(ctx context.Context, path string) error {
	return c.call(ctx, func(s session, files []*route) error { return s.sync(files[0]) }, path)
}

// Remove deletes a file. A missing file is success.
func (c *Conn) Remove(ctx context.Context, path string) error {
	return c.call(ctx, func(s session, files []*route) error { return s.remove(files[0]) }, path)
}

// call checks that the paths are allowed, prepares them on a live link, and then runs do
// once, while the link is watched for stalls. Errors name the last path.
func (c *Conn) call(ctx context.Context, do func(session, []*route) error, paths ...string) error {
	files := make([]*route, len(paths))
	for i, p := range paths {
		var err error
		if files[i], err = c.host.confine(p); err != nil {
			return c.named(p, err)
		}
	}
	err := c.onLiveLink(ctx, func() error { return c.link.session.prepare(files...) })
	if err == nil {
		err = c.link.run(ctx, working, func() error { return do(c.link.session, files) })
	}
	if errors.Is(err, direct.ErrStream) && !errors.Is(err, ErrUnreachable) {
		err = unreachable(err)
	}
	return c.named(paths[len(paths)-1], err)
}

// named prefixes err with NODE:PATH. It returns nil for nil.
func (c *Conn) named(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s:%s: %w", c.host.Name, etc.Printable(path), err)
}

// onLiveLink runs step, which must be safe to repeat. A link that has been idle may have
// died unnoticed, so it gets a short timeout, and if it fails step runs again on a new login.
func (c *Conn) onLiveLink(ctx context.Context, step func() error) error {
	if c.link == nil {
		return errLinkClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.link.mayBeStale && c.link.err() == nil {
		if err := c.link.run(ctx, probing, step); c.link.err() == nil {
			return err
		}
	}
	if c.link.err() != nil {
		l, err := c.pool.connectOrReclaim(ctx, c.host, nil)
		if err != nil {
			return err
		}
		c.link = l
	}
	return c.link.run(ctx, working, step)
}
