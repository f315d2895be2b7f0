// Package fes accesses files on FES nodes, over pooled SSH connections with pinned host keys.
// It confines every call to the node's configured paths, and times out a stalled copy but not
// a slow one. Its transports are SFTP, our own agent, and the node's GridFTP server.
package fes

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"gridms/mover/direct"
)

// ErrUnreachable is wrapped in the error when a node could not be reached,
// showed the wrong host key, refused the login, stalled or dropped the
// connection. Such an error has no job.Code: trying again later may help.
var ErrUnreachable = errors.New("the node is unreachable")

// ErrNoLogin matches those errors of ErrUnreachable that came before the login was complete. Unlike a
// stall or a dropped connection, such an error cannot be the fault of one file.
var ErrNoLogin = errors.New("cannot log in to the node")

// A loginError matches ErrNoLogin, and leaves the message of its cause as it is.
type loginError struct{ error }

func (e loginError) Unwrap() []error { return []error{e.error, ErrNoLogin} }

// NameDM adds the name of the DM that has tried, if err is a failed login. Other DMs may still reach the node.
func NameDM(err error, dm string) error {
	if !errors.Is(err, ErrNoLogin) {
		return err
	}
	return fmt.Errorf("%w (tried from %s)", err, dm)
}

// ErrOldAgent is the error for work that a node's agent is too old to do.
var ErrOldAgent = direct.ErrOldAgent

// Info describes a regular file or a directory on a FES node.
type Info = direct.Info

// A session talks to the programs that a link has started on the node: our agent, or an SFTP
// server and perhaps a GridFTP server. Its file operations follow the contract of Conn.
type session interface {
	// These change nothing, so they may be repeated on a new link.
	stat(file *route) (Info, error)
	statBatch(files []*route) (map[string]Info, error)
	prepare(files ...*route) error // checks that the session is alive; for SFTP, also stats the files

	// Call prepare on the files before any of these. drain and fill are called with the data in order.
	read(file *route, from, size int64, drain func([]byte) error) error
	write(file *route, from, size int64, mode fs.FileMode, fill func([]byte) error) error
	chmod(file *route, mode fs.FileMode) error
	rename(from, to *route, replace bool) error
	sync(file *route) error
	remove(file *route) error

	endReads() // closes a file that read has kept open
	setAttrs(file *route, mode fs.FileMode, mtime time.Time) error
	makeDir(dir *route, mode fs.FileMode) error
	setDirAttrs(dir *route, mode fs.FileMode, mtime time.Time) error

	// list opens a directory, which needs no prepare. endListings closes all that list has opened.
	list(dir *route) (dirReader, error)
	endListings()

	// checkDataPorts opens the data connections, if the transport has any.
	checkDataPorts() error

	// broken returns what has ended the session, or nil.
	broken() error
}
