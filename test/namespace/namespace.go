// Package namespace moves a package's tests into a Linux namespace of their own.
package namespace

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Kind is a kind of namespace.
type Kind uintptr

const (
	// Network has only a loopback. It is for servers that listen on every address
	// whatever they are told, as globus-gridftp-server does for its data connections.
	Network Kind = unix.CLONE_NEWNET

	// Mount keeps what the tests mount from the rest of the machine.
	Mount Kind = unix.CLONE_NEWNS
)

func (k Kind) marker() string { return fmt.Sprintf("GRIDMS_TEST_NAMESPACE_%X", uintptr(k)) }

// Inside reports whether this process has entered a namespace of this kind.
func (k Kind) Inside() bool { return os.Getenv(k.marker()) != "" }

// Enter is for TestMain. It runs the program again in a new namespace, and exits as
// that run does. It returns in that run, or when it lacks the right to make one.
func (k Kind) Enter() {
	switch {
	case !k.Inside():
		k.runAgain()
	case k == Network:
		if err := raiseLoopback(); err != nil {
			fmt.Fprintln(os.Stderr, "bringing up loopback:", err)
			os.Exit(1)
		}
	}
}

func (k Kind) runAgain() {
	runtime.LockOSThread() // the child is killed when this thread ends
	defer runtime.UnlockOSThread()
	cmd := exec.Command("/proc/self/exe")
	cmd.Args, cmd.Env = os.Args, append(os.Environ(), k.marker()+"=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: uintptr(k), Pdeathsig: unix.SIGKILL}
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
