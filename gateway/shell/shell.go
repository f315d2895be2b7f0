// Package shell runs the command lines that callers send over SSH. They are
// read as a POSIX shell would read them, but no system shell ever sees one, and
// a line that holds anything unsupported is refused before any of it runs.
package shell

import (
	"context"
	"fmt"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/gateway/command"
	"gridms/queue/job"
)

// Run runs line for c and returns its exit status. An empty line prints the
// help, and is a usage error: a script whose variable was empty must not see 0.
func Run(ctx context.Context, c *archive.Caller, line string, io command.IO) (exit int) {
	args, err := words(line)
	if err != nil {
		fmt.Fprintln(io.Stderr, "gridms:", etc.Printable(err.Error()))
		return job.ErrUsage.Exit()
	}
	if len(args) == 0 {
		io.Stdout = io.Stderr
		command.Run(ctx, c, []string{"help"}, io, "")
		return job.ErrUsage.Exit()
	}
	return command.Run(ctx, c, args, io, "")
}
