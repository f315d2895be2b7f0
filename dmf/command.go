package dmf

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"gridms/etc"
)

const (
	// pipeGrace is how long a command's children may hold its output open
	// after it has ended.
	pipeGrace = time.Second
	maxStderr = 1 << 10
	// maxLine is the room on stdout for each path: itself, padding and a state.
	maxLine = maxPath + 1024
)

// slots is a counting semaphore.
type slots chan struct{}

func newSlots(n int) slots { return make(slots, max(n, 1)) }

// command is one of DMF's programs.
type command struct {
	name    string
	argv    []string
	timeout time.Duration
	limits  []slots // a process takes one of each, in this order
	health  health
}

// output is what a process left. After a failure it holds what came before.
type output struct {
	started        time.Time
	stdout, stderr string
	status         int
}

func (o output) complained() bool { return o.status != 0 || o.stderr != "" }

// complaint quotes stdout if need be: dmattr may print prose in place of a state.
func (o output) complaint() string {
	said, _, _ := strings.Cut(cmp.Or(o.stderr, strings.TrimSpace(o.stdout)), "\n")
	if said == "" {
		return fmt.Sprintf("exit status %d and no message", o.status)
	}
	return fmt.Sprintf("exit status %d, %.300q", o.status, said)
}

// run waits for a slot and runs the command with paths on its stdin. It fails
// only if the process did not run to its own end, whatever its exit status.
func (c *command) run(ctx context.Context, flags, paths []string) (output, error) {
	if err := c.acquire(ctx); err != nil {
		return output{}, err
	}
	return c.runAcquired(ctx, flags, paths)
}

func (c *command) acquire(ctx context.Context) error {
	// Those ahead of us are killed after one timeout, unless they cannot be.
	began, patience := time.Now(), 2*c.timeout
	expired := time.After(patience)
	for i, limit := range c.limits {
		select {
		case limit <- struct{}{}:
		case <-ctx.Done():
			release(c.limits[:i])
			return ctx.Err()
		case <-expired:
			release(c.limits[:i])
			err := fmt.Errorf("%s could not start for %s: earlier DMF commands have not ended", c.name, etc.FormatDuration(patience))
			c.health.failed(began, err)
			return err
		}
	}
	return nil
}

func release(limits []slots) {
	for _, limit := range limits {
		<-limit
	}
}

// runAcquired is run for a caller that holds the slots. It gives them back.
func (c *command) runAcquired(ctx context.Context, flags, paths []string) (output, error) {
	c.health.begin()
	defer c.health.end()
	limited, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()

	type result struct {
		output
		err error
	}
	started, ended := time.Now(), make(chan result, 1)
	go func() {
		out, err := execute(limited, slices.Concat(c.argv, flags), paths)
		release(c.limits)
		ended <- result{out, err}
	}()

	var res result
	overdue, killed := time.After(c.timeout/3), limited.Done()
	var unkillable <-chan time.Time
	for waiting := true; waiting; {
		select {
		case res = <-ended:
			waiting = false
		case <-overdue:
			// Say so now: the caller may give up before the timeout does.
			c.health.failed(started, fmt.Errorf("%s hangs: no reply about %s", c.name, some(paths)))
		case <-killed:
			killed, unkillable = nil, time.After(2*pipeGrace)
		case <-unkillable:
			// A process stuck in the kernel outlives SIGKILL. Its goroutine
			// stays to reap it, and keeps its slots so that they cannot pile up.
			res.err, waiting = limited.Err(), false
		}
	}
	res.started = started

	switch {
	case res.err == nil:
		return res.output, nil
	case ctx.Err() != nil:
		return res.output, ctx.Err()
	case limited.Err() != nil:
		res.err = fmt.Errorf("%s hangs: killed after %s with no reply about %s", c.name, etc.FormatDuration(c.timeout), some(paths))
	default:
		res.err = fmt.Errorf("%s failed: %w; check the key %s in [dmf]", c.name, res.err, c.name)
	}
	c.health.failed(started, res.err)
	return res.output, res.err
}

// execute runs argv in a process group of its own, which is killed when ctx
// ends. What a finished command leaves in the background is left alone: that
// may be how it recalls.
func execute(ctx context.Context, argv, paths []string) (output, error) {
	// Pdeathsig fires when the thread that forked ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	stdout, stderr := head{room: (len(paths) + 1) * maxLine}, head{room: maxStderr}
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	if slices.ContainsFunc(paths, spansLines) {
		cmd.Args = append(cmd.Args, paths...)
	} else {
		cmd.Stdin = strings.NewReader(strings.Join(paths, "\n") + "\n")
	}
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = pipeGrace
	err := cmd.Run()

	out := output{stdout: string(stdout.kept), stderr: strings.TrimSpace(string(stderr.kept))}
	if cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		return out, err
	}
	out.status = cmd.ProcessState.ExitCode()
	return out, nil
}

// head keeps the first bytes written to it and drops the rest.
type head struct {
	kept []byte
	room int
}

func (h *head) Write(p []byte) (int, error) {
	h.kept = append(h.kept, p[:min(len(p), h.room-len(h.kept))]...)
	return len(p), nil
}
