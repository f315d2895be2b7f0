package fes

import (
	"context"
	"io/fs"
	"time"

	"gridms/queue/job"
)

// MakeDir prepares a directory to receive files. A missing directory is created with mode less the node's
// umask; missing parents get what the umask leaves. A new or existing directory gets all permissions for
// its owner. Nothing is fsynced until a file is published in the directory, or SetDirAttrs is called.
// One of the node's Paths keeps its mode.
func (c *Conn) MakeDir(ctx context.Context, dir string, mode fs.FileMode) error {
	return c.callOnDir(ctx, dir, func(s session, dir *route) error { return s.makeDir(dir, mode.Perm()) })
}

// SetDirAttrs gives a directory the mode that etc.PreservedDirMode derives from mode, and mtime as finely
// as the transport can. It fsyncs the directory and those above it, where the node can.
// It leaves each of the node's Paths as the administrator made it.
func (c *Conn) SetDirAttrs(ctx context.Context, dir string, mode fs.FileMode, mtime time.Time) error {
	return c.callOnDir(ctx, dir, func(s session, dir *route) error { return s.setDirAttrs(dir, mode, mtime) })
}

// callOnDir is call for a directory, which unlike a file may not have a temporary name.
func (c *Conn) callOnDir(ctx context.Context, dir string, do func(session, *route) error) error {
	if _, err := job.CleanPath(dir); err != nil {
		return c.named(dir, err)
	}
	return c.call(ctx, func(s session, dirs []*route) error { return do(s, dirs[0]) }, dir)
}
