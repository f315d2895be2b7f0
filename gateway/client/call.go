package client

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"gridms/etc"
	"gridms/queue/job"
)

// A call holds the state of a command that must survive a failover to another DM.
type call struct {
	start          Request
	timeout        time.Duration
	stdin          *input
	stdout, stderr printer
}

// A printer takes a command's stdout or stderr from each DM in turn, and prints no line twice.
type printer interface {
	// write takes the next piece. last says that the DM has sent its exit status.
	write(p []byte, last bool) error
	// repeatable reports whether another DM may send the output again, and rewind prepares for that.
	repeatable() bool
	rewind()
	// release prints what was kept back in case another DM did better.
	release() error
}

// A tryResult is the result of running a call on one DM.
type tryResult struct {
	exit  int
	lost  error // why no exit status arrived; the call may be tried on another DM
	fatal error // a failure of the client's own stdin or stdout; do not try again

	reached bool // the DM may have received the command
	served  bool // the DM was seen to be alive while the command ran
}

// silentFor is the error for a DM that sent nothing for this long.
type silentFor time.Duration

func (s silentFor) Error() string { return "silent for " + etc.FormatDuration(time.Duration(s)) }

// A localError is a failure to read the client's stdin or to write its stdout.
type localError struct{ error }

// try runs the call on one DM. login is the time limit for connecting and receiving the DM's greeting.
func (c *call) try(ctx context.Context, to route, login time.Duration) (end tryResult) {
	var sender sync.WaitGroup
	defer sender.Wait()
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	watch := func(limit time.Duration) *time.Timer {
		return time.AfterFunc(limit, func() { hangUp(silentFor(limit)) })
	}
	greeting := watch(login)
	defer greeting.Stop()

	fail := func(err error) tryResult {
		err = cmp.Or(context.Cause(ctx), err)
		if local, ok := errors.AsType[localError](err); ok {
			end.fatal = local.error
		} else {
			end.lost = err
		}
		return end
	}

	conn, err := to.dial(ctx)
	if err != nil {
		return fail(err)
	}
	lines := NewScanner(conn)
	if hello, err := readReply(lines); err != nil {
		return fail(err)
	} else if hello.Version < 1 {
		return fail(fmt.Errorf("no greeting: %s", cmp.Or(etc.Printable(hello.Error), "is this GridMS?")))
	}

	greeting.Stop()
	end.reached = true
	c.stdout.rewind()
	c.stderr.rewind()
	asked := make(chan struct{}, 1)
	sender.Go(func() { c.send(ctx, conn, asked, hangUp) })
	for {
		// Time only the read. If our own stdout blocks, that must not count as silence from the DM.
		silence := watch(c.timeout)
		reply, err := readReply(lines)
		silence.Stop()
		switch {
		case err != nil:
			return fail(err)
		case reply.Error != "":
			return fail(job.Errorf(job.ErrUsage, "%s", etc.Printable(reply.Error)))
		case reply.Pong:
			end.served = true
		case reply.ID != c.start.ID:
		case reply.Stopping:
			end.served = true
			return fail(errors.New("shutting down"))
		case reply.Read:
			select {
			case asked <- struct{}{}:
			default:
				return fail(errors.New("asked for input out of turn"))
			}
		default:
			if err := c.print(reply); err != nil {
				return fail(localError{fmt.Errorf("writing the output: %w", err)})
			}
			if reply.Exit != nil {
				// A shell keeps only 8 bits of an exit status, and would see 256 as success.
				if end.exit = *reply.Exit; end.exit < 0 || end.exit > 255 {
					end.exit = job.ErrFailed.Exit()
				}
				return end
			}
		}
	}
}

func (c *call) print(reply Reply) error {
	last := reply.Exit != nil
	// As in other programs, a failure to write stderr does not change the exit status.
	_ = c.stderr.write(append(reply.Stderr64, reply.Stderr...), last)
	return c.stdout.write(append(reply.Stdout64, reply.Stdout...), last)
}

// send writes the command to w. It then sends regular pings, and a piece of stdin for each signal on asked. On a
// write error it just returns: try may still read an exit status, and otherwise finds the error itself.
func (c *call) send(ctx context.Context, w io.Writer, asked <-chan struct{}, hangUp func(error)) {
	ping := time.NewTicker(c.timeout / 3)
	defer ping.Stop()
	var (
		sent  int
		next  *piece
		ready <-chan struct{}
	)
	for err := WriteLine(w, c.start); err == nil; {
		select {
		case <-ctx.Done():
			return
		case <-ping.C:
			err = WriteLine(w, Request{Ping: true})
		case <-asked:
			next = c.stdin.piece(sent)
			ready = next.ready
		case <-ready:
			if next.err != nil {
				hangUp(localError{next.err})
				return
			}
			err = WriteLine(w, Request{ID: c.start.ID, Stdin64: next.data, More: !next.last})
			sent, ready = sent+1, nil
		}
	}
}

func readReply(lines *bufio.Scanner) (Reply, error) {
	var reply Reply
	if !lines.Scan() {
		return reply, cmp.Or(lines.Err(), errors.New("the connection was closed"))
	}
	if err := json.Unmarshal(lines.Bytes(), &reply); err != nil {
		return reply, fmt.Errorf("a broken answer: %w", err)
	}
	return reply, nil
}
