package hostkeys

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
)

// rereadTimeout is how long a login waits for a file.
const rereadTimeout = 2 * time.Second

// A Reread is a file that each login reads again, so that a change needs no reload. The file may be
// on a network file system, whose outage must not stop logins. A pipe is read only once.
type Reread[T any] struct {
	path     string
	parse    func(path string) (*T, error)
	pipe     bool
	firstErr error              // of the read in NewReread
	last     atomic.Pointer[T]  // from the last read that succeeded
	reads    singleflight.Group // so that a hung file system blocks only one goroutine
}

// NewReread reads the file for the first time. The Reread is usable even if that fails.
func NewReread[T any](path string, parse func(path string) (*T, error)) (*Reread[T], error) {
	r := &Reread[T]{path: path, parse: parse}
	if info, err := os.Stat(path); err == nil {
		r.pipe = !info.Mode().IsRegular() && !info.IsDir()
	}
	r.firstErr = r.read()
	return r, r.firstErr
}

func (r *Reread[T]) read() error {
	content, err := r.parse(r.path)
	if err == nil {
		r.last.Store(content)
	}
	return err
}

// Last returns the content from the last read that succeeded, or nil.
func (r *Reread[T]) Last() *T { return r.last.Load() }

// Current reads the file again, and returns Last and the error of this read. A file that does not
// answer gives an *fs.PathError.
func (r *Reread[T]) Current() (*T, error) {
	if r.pipe {
		return r.Last(), r.firstErr
	}
	select {
	case result := <-r.reads.DoChan("", func() (any, error) { return nil, r.read() }):
		return r.Last(), result.Err
	case <-time.After(rereadTimeout):
		return r.Last(), &fs.PathError{Op: "read", Path: r.path, Err: fmt.Errorf("no answer in %v", rereadTimeout)}
	}
}

// KnownHosts is a known_hosts file that each login reads again.
type KnownHosts struct{ *Reread[File] }

// ReadKnownHosts reads the file for the first time.
func ReadKnownHosts(path string) (KnownHosts, error) {
	file, err := NewReread(path, Read)
	return KnownHosts{file}, err
}

// Current returns the keys that the file has now. If it cannot be read, Current calls warn, unless that is nil,
// and returns the keys that it had last. A fault in its content is an error, since that line may be meant to revoke a key.
func (k KnownHosts) Current(warn func(error)) (*File, error) {
	file, err := k.Reread.Current()
	if _, unreadable := errors.AsType[*fs.PathError](err); err != nil && !unreadable {
		return nil, err
	}
	if err != nil && warn != nil {
		warn(err)
	}
	return file, nil
}
