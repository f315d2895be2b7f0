// Package fes reaches files on FES nodes, over pooled SSH connections with
// pinned host keys. It keeps every call inside the node's configured paths,
// and tells a slow copy from a stalled one. Its transports are SFTP, our own
// agent, and the node's GridFTP server.
package fes

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"time"
)

// ErrUnreachable is wrapped in the error when a node could not be reached,
// showed the wrong host key, refused the login, stalled or dropped the
// connection. Such an error has no job.Code: trying again later may help.
var ErrUnreachable = errors.New("the node is unreachable")

// Info describes a regular file on a FES node.
type Info struct {
	Size    int64
	ModTime time.Time   // in whole seconds
	Mode    fs.FileMode // its permissions; 0 if the node does not tell
}

// A Conn works on the files of one node, for one goroutine at a time.
//
// Every call gives job.ErrDenied for a path outside the node's Paths, for a
// symbolic link at any level below them, and for what the node forbids. It
// gives job.ErrUsage for a directory, FIFO or device in the place of a file. The
// last name of a path may be a job.Attempt's TempName. Errors name NODE:PATH.
//
// A call ends as soon as its context does, unless it is inside the caller's
// own Reader or Writer. Their errors come back wrapped, and they are not used
// after the call returns. A Conn stays usable after any failure: it logs in
// again if it must.
type Conn interface {
	// Stat gives job.ErrNotFound for a missing file, but only while the
	// configured directory above it is there.
	Stat(ctx context.Context, path string) (Info, error)

	// StatBatch is Stat for many files in few round trips. It leaves out each path for
	// which Stat would give an error, and fails only if the node does.
	StatBatch(ctx context.Context, paths []string) (map[string]Info, error)

	// Read copies bytes [from, size) of the file to w, in order. A file shorter
	// than size is job.ErrMismatch. What w was given is known to have crossed
	// the network unharmed only once Read has returned nil.
	Read(ctx context.Context, path string, from, size int64, w io.Writer) error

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
	Write(ctx context.Context, path string, from, size int64, mode fs.FileMode, r io.Reader) error

	// Chmod sets a file's permissions.
	Chmod(ctx context.Context, path string, mode fs.FileMode) error

	// Rename moves a file, and fsyncs the directories above its new name where the
	// node can. Without replace, a name that is taken is job.ErrConflict. After
	// an error without a code, the file may bear either name.
	Rename(ctx context.Context, from, to string, replace bool) error

	// Sync fsyncs a file and the directories above it, where the node can.
	Sync(ctx context.Context, path string) error

	// Remove deletes a file. A missing file is success.
	Remove(ctx context.Context, path string) error

	// Close gives the connection back to its pool. It may be called twice.
	Close()
}
