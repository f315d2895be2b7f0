package fes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"gridms/etc"
	"gridms/mover/fes/internal/sftp3"
	"gridms/queue/job"
)

// An sftpConn is a Conn to a stock sshd.
type sftpConn struct {
	pool *Pool
	host *host
	link *link // nil after Close
}

func (c *sftpConn) Close() {
	if c.link != nil {
		c.pool.give(c.host, c.link)
		c.link = nil
	}
}

// call is the one way to the node: it confines and surveys the paths, and then
// runs do under the watch for stalls. Errors name the last path.
func (c *sftpConn) call(ctx context.Context, do func(*link, []*route) error, paths ...string) error {
	named := func(p string, err error) error {
		return fmt.Errorf("%s:%s: %w", c.host.Name, etc.Printable(p), err)
	}
	routes := make([]*route, len(paths))
	for i, p := range paths {
		var err error
		if routes[i], err = c.host.confine(p); err != nil {
			return named(p, err)
		}
	}
	err := c.approach(ctx, routes)
	if err == nil {
		err = c.link.run(ctx, working, func() error { return do(c.link, routes) })
	}
	if err != nil {
		return named(paths[len(paths)-1], err)
	}
	return nil
}

// approach surveys the routes. That also tests a link that has lain unused,
// which is replaced if it turns out to be dead.
func (c *sftpConn) approach(ctx context.Context, routes []*route) error {
	if c.link == nil {
		return errRetired
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	look := func() error { return survey(c.link.sftp, routes...) }
	if c.link.rested && c.link.err() == nil {
		if err := c.link.run(ctx, probing, look); c.link.err() == nil {
			return err
		}
	}
	if c.link.err() != nil {
		l, err := c.pool.connect(ctx, c.host)
		if err != nil {
			return err
		}
		c.link = l
	}
	return c.link.run(ctx, working, look)
}

// run does one piece of work on the link.
func (l *link) run(ctx context.Context, phase int32, work func() error) error {
	defer l.follow(ctx)()
	l.enter(phase)
	defer l.enter(idle)
	l.rested = true
	return l.settle(work())
}

func (c *sftpConn) Stat(ctx context.Context, path string) (info Info, err error) {
	err = c.call(ctx, func(_ *link, routes []*route) error {
		file := routes[0]
		if err := file.regular(); err != nil {
			return err
		}
		if file.deepest.Size < 0 || file.deepest.ModTime.IsZero() {
			return errors.New("the SFTP server does not give the file's size and time of change")
		}
		info = Info{file.deepest.Size, file.deepest.ModTime}
		return nil
	}, path)
	return info, err
}

func (c *sftpConn) Read(ctx context.Context, path string, from, size int64, w io.Writer) error {
	return c.call(ctx, func(l *link, routes []*route) error {
		file := routes[0]
		if err := cmp.Or(checkRange(from, size), file.regular(), file.holds(size)); err != nil {
			return err
		}
		handle, err := l.open(sftp3.Open(file.path()), "read it")
		if err != nil {
			return err
		}
		err = l.sftp.Download(handle, from, size, callerWriter{l, w})
		l.sftp.Do(sftp3.Close(handle)) // the outcome cannot change what was read
		if errors.Is(err, sftp3.EOF) {
			return errShort(size)
		}
		return refusal("read it", err)
	}, path)
}

// open opens a file that was there a moment ago.
func (l *link) open(request sftp3.Request, action string) (sftp3.Handle, error) {
	opened := l.sftp.Do(request)
	if errors.Is(opened.Err, sftp3.NoSuchFile) {
		return "", job.Errorf(job.ErrNotFound, "no such file")
	}
	return opened.Handle, refusal(action, opened.Err)
}

func (c *sftpConn) Remove(ctx context.Context, path string) error {
	return c.call(ctx, func(l *link, routes []*route) error {
		file := routes[0]
		if !file.exists() {
			return nil
		}
		if err := file.regular(); err != nil {
			return err
		}
		if err := l.sftp.Do(sftp3.Remove(file.path())).Err; !errors.Is(err, sftp3.NoSuchFile) {
			return refusal("remove it", err)
		}
		return nil
	}, path)
}

func checkRange(from, size int64) error {
	if from < 0 || size < from {
		return job.Errorf(job.ErrUsage, "a file has no bytes from %d up to %d", from, size)
	}
	return nil
}
