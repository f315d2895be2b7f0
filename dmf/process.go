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

	"gridms/dmf/hsm"
)

const (
	// pipeTimeout is how long a command's children may hold its output open after it
	// has ended.
	pipeTimeout = time.Second
	maxStderr   = 1 << 10
	// maxLine is how much stdout is kept for each path: itself, padding and a state.
	maxLine = hsm.MaxPath + 1024
)

// output is what a process left that ran to its end.
type output struct {
	stdout, stderr string
	status         int
}

// complaint quotes stdout if need be: dmattr may print prose in place of a state.
func (o output) complaint() *hsm.Complaint {
	said, _, _ := strings.Cut(cmp.Or(o.stderr, strings.TrimSpace(o.stdout)), "\n")
	if said == "" {
		return &hsm.Complaint{Text: fmt.Sprintf("exit status %d and no message", o.status)}
	}
	return &hsm.Complaint{Text: fmt.Sprintf("exit status %d, %.300q", o.status, said)}
}

// request is run for a command that says nothing when all is well.
func request(ctx context.Context, key string, argv, paths []string, flags ...string) error {
	out, err := run(ctx, key, argv, paths, flags...)
	if err == nil && (out.status != 0 || out.stderr != "") {
		return out.complaint()
	}
	return err
}

// run runs argv, the value of a key in [dmf], with paths on its stdin. It fails only
// if the process did not run to its own end, whatever its exit status.
//
// The process has a group of its own, which is killed when ctx ends. What a finished
// command leaves in the background is left alone: that may be how it recalls.
func run(ctx context.Context, key string, argv, paths []string, flags ...string) (output, error) {
	// Pdeathsig fires when the thread that forked ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	stdout, stderr := head{limit: (len(paths) + 1) * maxLine}, head{limit: maxStderr}
	cmd := exec.CommandContext(ctx, argv[0], slices.Concat(argv[1:], flags)...)
	if slices.ContainsFunc(paths, hsm.SpansLines) {
		cmd.Args = append(cmd.Args, paths...)
	} else {
		cmd.Stdin = strings.NewReader(strings.Join(paths, "\n") + "\n")
	}
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = pipeTimeout
	if err := cmd.Run(); cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		return output{}, fmt.Errorf("%w; check the key %s in [dmf]", err, key)
	}
	return output{string(stdout.kept), strings.TrimSpace(string(stderr.kept)), cmd.ProcessState.ExitCode()}, nil
}

// head keeps the first bytes written to it and drops the rest.
type head struct {
	kept  []byte
	limit int
}

func (h *head) Write(p []byte) (int, error) {
	h.kept = append(h.kept, p[:min(len(p), h.limit-len(h.kept))]...)
	return len(p), nil
}
