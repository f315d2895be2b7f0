package main

import (
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gridms/mover/direct"
	"gridms/queue/job"
)

const agentUsage = `Usage: gridms agent [FOLDER…]

Serves this node's files to the Data Mover that started it over ssh, for the
transports direct and direct-clear. It is not for running by hand.

With FOLDERs, as in a forced command of authorized_keys, it uses only those,
whatever the Data Mover's configuration says.
`

// agent reads no client configuration, so that a faulty one stops no transfer.
func agent(folders []string) int {
	for _, folder := range folders {
		if folder == "-h" || folder == "--help" {
			fmt.Print(agentUsage)
			return 0
		}
		if _, err := job.CleanPlainPath(folder); err != nil {
			complain(fmt.Errorf("agent: %w", err))
			return job.ErrUsage.Exit()
		}
	}
	if err := (direct.Agent{Connection: os.Getenv("SSH_CONNECTION"), Paths: folders}).Serve(polled(os.Stdin), polled(os.Stdout)); err != nil {
		complain(fmt.Errorf("agent: %w", err))
		return job.ErrFailed.Exit()
	}
	return 0
}

// polled returns a pipe or socket in the form that waits without a thread. After
// each read that blocks a thread, Go's monitor spins for longer than a request takes.
// Input and output may be one socket, so neither may be left out.
func polled(f *os.File) *os.File {
	if info, err := f.Stat(); err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
		return f
	}
	if already := f.SetDeadline(time.Time{}) == nil; already || unix.SetNonblock(int(f.Fd()), true) != nil {
		return f
	}
	return os.NewFile(f.Fd(), f.Name())
}
