package gateway

import (
	"context"
	"fmt"
	"io"
	"slices"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/gateway/command"
	"gridms/gateway/shell"
	"gridms/queue/job"
)

// dispatch looks up the caller's rights as they are now, and hands the order on.
func (g *Gateway) dispatch(ctx context.Context, who identity, what order, streams command.IO) int {
	if who.local && slices.Equal(what.args, []string{"backup"}) {
		return g.backup(who, streams)
	}
	caller, err := g.caller(who)
	switch {
	case err != nil:
		return complain(streams.Stderr, err)
	case what.args == nil:
		return shell.Run(ctx, g.settings.Load().Shell, caller, what.line, streams)
	default:
		return command.Run(ctx, caller, what.args, streams, what.token)
	}
}

func (g *Gateway) caller(who identity) (*archive.Caller, error) {
	switch {
	case !who.local:
		return g.opts.Archive.Caller(who.user, who.from)
	case who.admin:
		return g.opts.Archive.Local(who.user, archive.Admin), nil
	default:
		return g.opts.Archive.Local(who.user, archive.Viewer), nil
	}
}

// backup is the daemon's half of gridmsd backup.
func (g *Gateway) backup(who identity, streams command.IO) int {
	if !who.admin {
		return complain(streams.Stderr, job.Errorf(job.ErrDenied, "backup: only root and the daemon's account may copy the queue"))
	}
	if streams.Terminal {
		return complain(streams.Stderr, job.Errorf(job.ErrUsage, "backup: the copy is not text; use gridmsd backup FILE"))
	}
	if err := g.opts.Backup(streams.Stdout); err != nil {
		return complain(streams.Stderr, fmt.Errorf("backup: %w", err))
	}
	return 0
}

// complain prints err as one line, and returns its exit status.
func complain(stderr io.Writer, err error) int {
	fmt.Fprintln(stderr, "gridms:", etc.Printable(err.Error()))
	return job.AsError(err).Code.Exit()
}
