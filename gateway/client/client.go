// Package client runs GridMS commands on the first Data Mover that answers, and fails over to another if
// that one is lost. It also defines the JSON lines of the gridms subsystem, which the gateway uses too.
package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"time"

	"gridms/etc"
	"gridms/queue/job"
)

const firstPause = 50 * time.Millisecond

// A Client reaches the DMs of one cluster. It is safe for concurrent use.
type Client struct {
	routes            []route
	timeout, retryFor time.Duration
}

// New returns a Client for cfg. It reads the key files that cfg names, but does not connect yet.
func New(cfg Config) (*Client, error) {
	c := &Client{timeout: cfg.Timeout.D(), retryFor: cfg.RetryFor.D()}
	if c.timeout < time.Millisecond {
		return nil, job.Errorf(job.ErrUsage, "timeout must be 1ms or more")
	}
	if len(cfg.DMs) == 0 {
		c.routes = []route{socketRoute(cfg.Socket)}
		return c, nil
	}
	var err error
	if c.routes, err = sshRoutes(cfg); err != nil {
		return nil, job.Errorf(job.ErrUsage, "%v", err)
	}
	return c, nil
}

// A Command is one command line with its streams, any of which may be nil.
type Command struct {
	Args []string

	// Stdin is read only if the command asks for input. If Run returns early, one Read may still be pending.
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	Terminal Terminal        // the terminal that shows the output; zero if there is none
	Retrying func(why error) // is called when the command is sent again; may be nil
}

// Run runs cmd and returns its exit status. If a DM is lost or exits with 75, Run sends the same token and input
// to the next DM, which therefore finds the same jobs. Lines already printed are not printed again.
//
// The status is 0 only if a DM reported 0. A non-nil error comes from the client itself, and has
// not been written to Stderr. The status is then the exit code of the error's job.Code.
func (c *Client) Run(ctx context.Context, cmd Command) (exit int, err error) {
	call, err := c.newCall(cmd)
	if err == nil {
		exit, err = c.runWithFailover(ctx, call, cmd.Retrying)
		if broken := call.stdout.release(); broken != nil && err == nil && exit == 0 {
			err = fmt.Errorf("writing the output: %w", broken)
		}
	}
	if err != nil {
		return job.AsError(err).Code.Exit(), err
	}
	return exit, nil
}

// runWithFailover tries the DMs in turn until one completes the call, or c.retryFor runs out.
func (c *Client) runWithFailover(ctx context.Context, call *call, retrying func(error)) (int, error) {
	var (
		failures = make([]error, len(c.routes)) // the latest failure of each route
		deadline = time.Now().Add(c.retryFor)
		pause    = firstPause
		login    = c.timeout
		reached  bool
	)
	for {
		for i, route := range c.routes {
			if final(failures[i]) {
				continue
			}
			began := time.Now()
			end := call.try(ctx, route, login)
			switch {
			case ctx.Err() != nil:
				return 0, job.Errorf(job.ErrCancelled, "interrupted; jobs that were accepted go on")
			case end.fatal != nil:
				return 0, end.fatal
			case end.lost == nil && (end.exit != job.ErrUnavailable.Exit() || c.retryFor == 0 || call.start.Args[0] == Prompt || !call.stdout.repeatable()):
				return end.exit, nil
			case end.lost == nil:
				failures[i] = fmt.Errorf("%s: cannot serve just now", route.name)
			default:
				failures[i] = fmt.Errorf("%s: %w", route.name, end.lost)
			}
			if !end.reached {
				continue
			}
			// Never resend a backup or a prompt. A second backup cannot continue the first one's
			// output, and a second prompt would run everything that was typed again.
			if c.retryFor == 0 || call.start.Args[0] == "backup" || call.start.Args[0] == Prompt {
				return 0, giveUp(failures, true)
			}
			if !call.stdout.repeatable() {
				return 0, job.Errorf(job.ErrUnavailable, "the listing is incomplete (%s); repeat the command", list(failures))
			}
			if retrying != nil && (end.lost != nil || !reached) { // report repeated exits with 75 only once
				retrying(failures[i])
			}
			reached = true
			// A listing starts from the beginning each time, so a long one that ends in 75 has made no progress.
			waited := end.lost == nil && time.Since(began) > c.retryFor/2 && call.start.Args[0] != "locate"
			if end.lost != nil && end.served || waited {
				// The DM served for a while, maybe for hours of waiting on a job, so restart the retry period.
				deadline, pause = time.Now().Add(c.retryFor), firstPause
			}
		}
		switch {
		case !slices.ContainsFunc(failures, func(err error) bool { return !final(err) }):
			return 0, job.Errorf(job.AsError(failures[0]).Code, "%s", list(failures))
		case !reached && errors.Is(failures[0], fs.ErrNotExist):
			return 0, job.Errorf(job.ErrUnavailable, "no daemon has its socket at %s; start gridmsd, or name the DMs with --dm or in %s",
				c.routes[0].name, configFile)
		case !time.Now().Before(deadline):
			return 0, giveUp(failures, reached)
		}
		// Jitter keeps the clients of a lost DM from coming back all at once.
		etc.Sleep(ctx, pause/2+mathrand.N(pause))
		pause = min(2*pause, time.Second)
		// A DM that is flooded with logins is slow, not dead, so allow the next login more time. If
		// every client kept the same short timeout, none would ever get in.
		if slices.ContainsFunc(failures, silent) {
			login = min(2*login, 4*c.timeout)
		}
	}
}

func (c *Client) newCall(cmd Command) (*call, error) {
	if len(cmd.Args) == 0 {
		return nil, job.Errorf(job.ErrUsage, "no command; try help")
	}
	start := Request{ID: 1, Version: Version, Args: cmd.Args, Token: job.NewToken(), Terminal: cmd.Terminal, More: cmd.Stdin != nil}
	if err := WriteLine(io.Discard, start); err != nil {
		return nil, job.Errorf(job.ErrUsage, "the command line is longer than %d bytes; use --batch or a filter", MaxLine)
	}
	// After a failover, drop the lines that were already printed. The exceptions are top and raw terminals,
	// which repeat lines on purpose, and --poll, whose output must match the last DM's exit code.
	dropRepeats := c.retryFor > 0 && cmd.Args[0] != "top" && !cmd.Terminal.Raw && !slices.Contains(cmd.Args, "--poll")
	var stdout printer = newOutput(cmd.Stdout, dropRepeats)
	if cmd.Args[0] == "locate" && cmd.Stdout != nil {
		stdout = &listing{w: cmd.Stdout}
	}
	return &call{
		start:   start,
		timeout: c.timeout,
		stdin:   &input{source: cmd.Stdin, keys: cmd.Terminal.Raw},
		stdout:  stdout,
		stderr:  newOutput(cmd.Stderr, dropRepeats),
	}, nil
}

func silent(err error) bool {
	_, ok := errors.AsType[silentFor](err)
	return ok
}

func final(err error) bool { return err != nil && job.AsError(err).Code.Final() }

func giveUp(failures []error, reached bool) error {
	if reached {
		return job.Errorf(job.ErrUnavailable, "no DM completed the command (%s); it may have been accepted, and is safe to repeat", list(failures))
	}
	return job.Errorf(job.ErrUnavailable, "no DM answers (%s); repeat the command later", list(failures))
}

func list(failures []error) string {
	var parts []string
	for _, err := range failures {
		if err != nil {
			parts = append(parts, err.Error())
		}
	}
	return strings.Join(parts, "; ")
}
