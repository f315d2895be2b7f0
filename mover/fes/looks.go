package fes

import (
	"context"
	"runtime"
	"sync"
	"time"
)

const (
	// lookPatience is how long a Glance waits for another's connection, which may be dead.
	lookPatience = 100 * time.Millisecond

	// lookLimit is how long it lends its own to the files of others, whose disk may
	// hang. Giving up costs a login.
	lookLimit = 2 * time.Second
)

// looks lets the jobs that start together on a busy DM look at their files in one
// exchange. Each would otherwise wake an sshd and a program of its own.
type looks struct {
	mu   sync.Mutex
	open *look // nothing of it has been sent, so it is fresh for whoever joins
}

type look struct {
	paths []string
	done  chan struct{}
	found map[string]Info
}

// join reports whether the caller is the first, and so must take the look.
func (ls *looks) join(path string) (l *look, first bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if first = ls.open == nil; first {
		ls.open = &look{done: make(chan struct{})}
	}
	ls.open.paths = append(ls.open.paths, path)
	return ls.open, first
}

// shut lets every goroutine that is ready to run join first.
func (ls *looks) shut() {
	runtime.Gosched()
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.open = nil
}

// A sharing Conn takes part in its node's looks.
type sharing struct {
	Conn
	looks *looks
}

// Glance is Stat for a file that is probably there, and may share a look. Its answer
// was true at some moment of the call, but may be seconds old on return. So nothing
// may be deleted or overwritten on the strength of it.
func Glance(ctx context.Context, c Conn, path string) (Info, error) {
	if s, ok := c.(sharing); ok {
		return s.glance(ctx, path)
	}
	return c.Stat(ctx, path)
}

// glance takes only good news from a shared look, and asks for itself about the rest.
func (c sharing) glance(ctx context.Context, path string) (Info, error) {
	l, first := c.looks.join(path)
	if first {
		c.take(ctx, l)
	}
	select {
	case <-l.done:
		if info, ok := l.found[path]; ok {
			return info, nil
		}
	case <-time.After(lookPatience):
	case <-ctx.Done():
	}
	return c.Stat(ctx, path)
}

func (c sharing) take(ctx context.Context, l *look) {
	defer close(l.done)
	if c.looks.shut(); len(l.paths) > 1 {
		ctx, cancel := context.WithTimeout(ctx, lookLimit)
		defer cancel()
		l.found, _ = c.Stats(ctx, l.paths) // any of the files may be to blame
	}
}
