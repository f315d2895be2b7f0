package fes

import (
	"cmp"
	"context"
	"errors"
	"io"

	"gridms/mover/direct"
	"gridms/mover/fes/internal/sftp3"
	"gridms/queue/job"
)

// An sftpConn is a Conn to a stock sshd. If its link has a GridFTP session, that
// carries the data.
type sftpConn struct{ *conn }

// call stats the paths, and then runs do.
func (c sftpConn) call(ctx context.Context, do func(*link, []*route) error, paths ...string) error {
	return c.conn.call(ctx, func(l *link, routes []*route) error {
		if err := l.gridftp.ping(); err != nil {
			return err
		}
		return statRoutes(l.sftp, routes...)
	}, do, paths...)
}

func (c sftpConn) check(ctx context.Context) error {
	if err := c.checkDirs(ctx, c); err != nil || c.link.gridftp == nil {
		return err
	}
	defer c.link.end(errLinkClosed) // the check leaves the server waiting for a transfer, so the link cannot be reused
	return c.link.run(ctx, working, c.link.gridftp.check)
}

func (c sftpConn) Stat(ctx context.Context, path string) (info Info, err error) {
	err = c.call(ctx, func(_ *link, routes []*route) error {
		info, err = routes[0].info()
		return err
	}, path)
	return info, err
}

func (c sftpConn) StatBatch(ctx context.Context, paths []string) (map[string]Info, error) {
	return c.statBatch(ctx, paths, func(l *link, routes []*route) (map[string]Info, error) {
		found := map[string]Info{}
		for i, refused := range statEachRoute(l.sftp, routes) {
			if info, err := routes[i].info(); refused == nil && err == nil {
				found[routes[i].path()] = info
			}
		}
		return found, l.sftp.Err()
	})
}

func (c sftpConn) Read(ctx context.Context, path string, from, size int64, w io.Writer) error {
	return c.call(ctx, func(l *link, routes []*route) error {
		file := routes[0]
		if err := cmp.Or(direct.CheckRange(from, size), file.checkRegular(), file.checkSize(size)); err != nil {
			return err
		}
		handle, err := l.open(sftp3.Open(file.path()), "read it")
		if err != nil {
			return err
		}
		if l.gridftp.canCopy(file, from, size) {
			err = l.gridftp.download(file, from, size, callerWriter{l, w})
		} else {
			err = l.sftp.Download(handle, from, size, callerWriter{l, w})
		}
		l.sftp.Do(sftp3.Close(handle)) // the outcome cannot change what was read
		if errors.Is(err, sftp3.EOF) {
			return direct.TooShort(size)
		}
		return classify("read it", err)
	}, path)
}

// open opens a file that was there a moment ago.
func (l *link) open(request sftp3.Request, action string) (sftp3.Handle, error) {
	opened := l.sftp.Do(request)
	if errors.Is(opened.Err, sftp3.NoSuchFile) {
		return "", job.Errorf(job.ErrNotFound, "no such file")
	}
	return opened.Handle, classify(action, opened.Err)
}

func (c sftpConn) Remove(ctx context.Context, path string) error {
	return c.call(ctx, func(l *link, routes []*route) error {
		file := routes[0]
		if !file.exists() {
			return nil
		}
		if err := file.checkRegular(); err != nil {
			return err
		}
		if err := l.sftp.Do(sftp3.Remove(file.path())).Err; !errors.Is(err, sftp3.NoSuchFile) {
			return classify("remove it", err)
		}
		return nil
	}, path)
}
