package hostkeys

import (
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
)

// rereadTimeout is how long a login waits for a file.
const rereadTimeout = 2 * time.Second

// A Reread is a file that each login reads again, so that a change needs no reload. The file may be
// on a network file system, whose outage must not stop logins.
type Reread[T any] struct {
	path  string
	parse func(path string) (*T, error)
	last  atomic.Pointer[T]  // from the last read that succeeded
	reads singleflight.Group // so that a hung file system blocks only one goroutine
}

// NewReread reads the file for the first time. The Reread is usable even if that fails.
func NewReread[T any](path string, parse func(path string) (*T, error)) (*Reread[T], error) {
	r := &Reread[T]{path: path, parse: parse}
	return r, r.read()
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
	select {
	case result := <-r.reads.DoChan("", func() (any, error) { return nil, r.read() }):
		return r.Last(), result.Err
	case <-time.After(rereadTimeout):
		return r.Last(), &fs.PathError{Op: "read", Path: r.path, Err: fmt.Errorf("no answer in %v", rereadTimeout)}
	}
}
