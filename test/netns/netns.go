// Package netns moves a package's tests into a network namespace of their own.
// It is for servers that listen on every address whatever they are told, as
// globus-gridftp-server does for its data connections.
package netns

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

const marker = "GRIDMS_TEST_NETNS"

// Inside reports whether this process has only its own loopback for a network.
func Inside() bool { return os.Getenv(marker) != "" }

// Enter is for TestMain. It runs the program again in a new namespace, and exits as
// that run does. It returns in that run, or when it lacks the right to make one.
func Enter() {
	if Inside() {
		if err := raiseLoopback(); err != nil {
			fmt.Fprintln(os.Stderr, "bringing up loopback:", err)
			os.Exit(1)
		}
		return
	}
	runtime.LockOSThread() // the child is killed when this thread ends
	defer runtime.UnlockOSThread()
	cmd := exec.Command("/proc/self/exe")
	cmd.Args, cmd.Env = os.Args, append(os.Environ(), marker+"=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET, Pdeathsig: unix.SIGKILL}
	if cmd.Start() == nil {
		_ = cmd.Wait() // the exit code says it all
		os.Exit(cmd.ProcessState.ExitCode())
	}
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo)
}
