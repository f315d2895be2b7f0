package fes

import (
	"context"
	"errors"
	"fmt"

	"gridms/etc"
	"gridms/queue/job"
)

// A conn is what the Conns of all transports share.
type conn struct {
	pool *Pool
	host *host
	link *link // nil after Close
}

// A step is a part of a call. It has a route for each of the call's paths.
type step func(*link, []*route) error

func (c *conn) Close() {
	if c.link != nil {
		c.pool.putIdle(c.host, c.link)
		c.link = nil
	}
}

// call is the one way to the node: it confines the paths, and runs look and then
// do under the watch for stalls. Look must be safe to repeat. Errors name the
// last path.
func (c *conn) call(ctx context.Context, prepare, do step, paths ...string) error {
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
	err := c.onLiveLink(ctx, func() error { return prepare(c.link, routes) })
	if err == nil {
		err = c.link.run(ctx, working, func() error { return do(c.link, routes) })
	}
	if err != nil {
		return named(paths[len(paths)-1], err)
	}
	return nil
}

// statBatch runs look on the routes of those paths that have one.
func (c *conn) statBatch(ctx context.Context, paths []string, stat func(*link, []*route) (map[string]Info, error)) (found map[string]Info, err error) {
	var routes []*route
	for _, p := range paths {
		if r, err := c.host.confine(p); err == nil {
			routes = append(routes, r)
		}
	}
	if err := c.onLiveLink(ctx, func() error {
		found, err = stat(c.link, routes)
		return err
	}); err != nil {
		return nil, fmt.Errorf("%s: %w", c.host.Name, err)
	}
	return found, nil
}

// onLiveLink runs look. That also tests a link that has lain unused, which is
// replaced if it turns out to be dead.
func (c *conn) onLiveLink(ctx context.Context, prepare func() error) error {
	if c.link == nil {
		return errLinkClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.link.mayBeStale && c.link.err() == nil {
		if err := c.link.run(ctx, probing, prepare); c.link.err() == nil {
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
	return c.link.run(ctx, working, prepare)
}

func (c *conn) checkDirs(ctx context.Context, files Conn) error {
	for _, dir := range c.host.Paths {
		// Stat is for files, and refuses a folder that is there as ErrUsage.
		if _, err := files.Stat(ctx, dir); !errors.Is(err, job.ErrUsage) {
			return err
		}
	}
	return nil
}
