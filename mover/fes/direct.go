package fes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"golang.org/x/crypto/ssh"

	"gridms/mover/direct"
)

// An agentLink implements direct.Link.
type agentLink struct{ *channel }

func (a agentLink) Dial(port uint16) (direct.Socket, error) { return a.link.dialData(port) }
func (a agentLink) Syncing()                                { a.link.enter(syncing) }

func (h *host) startAgent(l *link, conn ssh.Conn) error {
	program := cmp.Or(h.Agent, defaultAgent)
	c, err := l.openChannel(conn, "exec", program+" agent")
	if err != nil {
		return err
	}
	l.agent, err = direct.Start(agentLink{c}, direct.Options{
		Paths:   h.Paths,
		Clear:   h.Transport == transportDirectClear,
		Streams: cmp.Or(h.Streams, defaultStreams),
		Ports:   h.PortRange,
	})
	if err != nil {
		return fmt.Errorf(`"%s agent" did not start; install this version of gridms on the node, and give its path as agent: %w`, program, c.explain(err))
	}
	c.started()
	return nil
}

// A directConn is a Conn to our own agent.
type directConn struct{ *conn }

// call runs do, once the agent is known to be there.
func (c directConn) call(ctx context.Context, do func(*link) error, paths ...string) error {
	ping := func(l *link, _ []*route) error {
		if time.Since(l.lastReply) < pingAfter {
			return nil
		}
		return l.agent.Ping()
	}
	return c.conn.call(ctx, ping, func(l *link, _ []*route) error {
		err := do(l)
		l.lastReply = time.Now()
		if errors.Is(err, direct.ErrStream) {
			return unreachable(err)
		}
		return err
	}, paths...)
}

func (c directConn) check(ctx context.Context) error {
	if err := c.checkDirs(ctx, c); err != nil {
		return err
	}
	return c.link.run(ctx, working, c.link.agent.Connect)
}

// Stat is safe to repeat, so it runs as the prepare step, in place of a ping.
func (c directConn) Stat(ctx context.Context, path string) (info Info, err error) {
	err = c.conn.call(ctx, func(l *link, _ []*route) error {
		found, err := l.agent.Stat(path)
		info, l.lastReply = Info(found), time.Now()
		return err
	}, func(*link, []*route) error { return nil }, path)
	return info, err
}

func (c directConn) StatBatch(ctx context.Context, paths []string) (map[string]Info, error) {
	return c.statBatch(ctx, paths, func(l *link, routes []*route) (map[string]Info, error) {
		confined := make([]string, len(routes))
		for i, r := range routes {
			confined[i] = r.path()
		}
		found := map[string]Info{}
		err := l.agent.StatBatch(confined, func(path string, info direct.Info) { found[path] = Info(info) })
		l.lastReply = time.Now()
		return found, err
	})
}

func (c directConn) Read(ctx context.Context, path string, from, size int64, w io.Writer) error {
	return c.call(ctx, func(l *link) error { return l.agent.Read(path, from, size, callerWriter{l, w}) }, path)
}

func (c directConn) Write(ctx context.Context, path string, from, size int64, mode fs.FileMode, r io.Reader) error {
	return c.call(ctx, func(l *link) error { return l.agent.Write(path, from, size, mode, callerReader{l, r}) }, path)
}

func (c directConn) Chmod(ctx context.Context, path string, mode fs.FileMode) error {
	return c.call(ctx, func(l *link) error { return l.agent.Chmod(path, mode) }, path)
}

func (c directConn) Rename(ctx context.Context, from, to string, replace bool) error {
	return c.call(ctx, func(l *link) error { return l.agent.Rename(from, to, replace) }, from, to)
}

func (c directConn) Sync(ctx context.Context, path string) error {
	return c.call(ctx, func(l *link) error { return l.agent.Sync(path) }, path)
}

func (c directConn) Remove(ctx context.Context, path string) error {
	return c.call(ctx, func(l *link) error { return l.agent.Remove(path) }, path)
}
