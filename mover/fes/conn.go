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

// A step is one stage of a call. It gets a route for each of the call's paths.
type step func(*link, []*route) error

func (c *conn) Close() {
	if c.link != nil {
		c.pool.putIdle(c.host, c.link)
		c.link = nil
	}
}

// call checks that the paths are allowed, and then runs prepare and do while the link is
// watched for stalls. prepare must be safe to repeat, since it runs again if the link
// turns out to be dead. do runs at most once. Errors name the last path.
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

// statBatch runs stat on those of the paths that are allowed.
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

// onLiveLink runs prepare. A link that has been idle may have died unnoticed, so it gets a
// short timeout, and if it fails prepare runs again on a new login.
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
		// For a directory that exists, Stat gives ErrUsage.
		if _, err := files.Stat(ctx, dir); !errors.Is(err, job.ErrUsage) {
			return err
		}
	}
	return nil
}
