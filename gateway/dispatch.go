package gateway

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"gridms/etc"
	"gridms/etc/hostkeys"
	"gridms/gateway/archive"
	"gridms/gateway/command"
	"gridms/gateway/shell"
	"gridms/queue/job"
)

// dispatch looks up the caller's rights as they are now, and runs the command.
func (g *Gateway) dispatch(ctx context.Context, who identity, what invocation, streams command.IO) int {
	caller, err := g.caller(who, what)
	switch cfg := g.settings.Load().Shell; {
	case err != nil:
		return g.refuse(who, what, streams.Stderr, err)
	case who.local && slices.Equal(what.args, []string{"backup"}):
		return g.backup(ctx, caller, who, streams)
	case what.prompt != nil:
		return what.prompt.Run(ctx, cfg, caller, what.line, streams)
	case what.args == nil:
		return shell.Run(ctx, cfg, caller, what.line, streams)
	default:
		return command.Run(ctx, caller, what.args, streams, what.token)
	}
}

func (g *Gateway) caller(who identity, what invocation) (c *archive.Caller, err error) {
	if who.local {
		role, err := g.localRole(who)
		if err != nil {
			return nil, err
		}
		c = g.opts.Archive.Local(who.user, role)
	} else if c, err = g.opts.Archive.Caller(who.user, who.from); err != nil {
		return nil, err
	}
	return c.WithOrigin(who.origin()).WithAuditor(auditor{g, who, what.prompt != nil}).Running(what.text()), nil
}

// origin returns what the caller's jobs record of it.
func (who identity) origin() *job.Origin {
	if who.local {
		return nil
	}
	origin := &job.Origin{From: who.from.String()}
	if who.key != nil {
		origin.Key = sha256.Sum256(hostkeys.PlainKey(who.key).Marshal())
	}
	return origin
}

func (o invocation) text() string { return o.line + strings.Join(o.args, " ") }

var errStaleBackup = job.Errorf(job.ErrFailed, "this DM cannot catch up with a leader, so its queue may be stale; "+
	"take the backup on another DM or, if the quorum is lost, stop every DM first")

// backup serves "gridmsd backup" on the local socket: it writes a copy of the queue to stdout.
func (g *Gateway) backup(ctx context.Context, c *archive.Caller, who identity, streams command.IO) int {
	var err error
	switch {
	case !who.admin:
		err = job.Errorf(job.ErrDenied, "only root and the daemon's account may copy the queue")
	case streams.Terminal:
		err = job.Errorf(job.ErrUsage, "the copy is not text; use gridmsd backup FILE")
	default:
		err = c.Operate("backup", func() error {
			if _, err := c.Current(ctx); errors.Is(err, job.ErrUnavailable) {
				return errStaleBackup
			} else if err != nil {
				return err
			}
			return g.opts.Backup(streams.Stdout)
		})
	}
	if err != nil {
		c.AuditRefusal(err)
		return complain(streams.Stderr, fmt.Errorf("backup: %w", err))
	}
	return 0
}

// refuse records that a command was not run, prints why, and returns the exit status.
func (g *Gateway) refuse(who identity, what invocation, stderr io.Writer, err error) int {
	auditor{g, who, what.prompt != nil}.Refused(what.text(), err)
	return complain(stderr, err)
}

// complain prints err as one line, and returns its exit status.
func complain(stderr io.Writer, err error) int {
	fmt.Fprintln(stderr, "gridms:", etc.Printable(err.Error()))
	return job.AsError(err).Code.Exit()
}
