// Command gridmsd is the GridMS daemon, which runs on every Data Mover, and the
// tools to set it up and look after it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"gridms/cmd/internal/version"
	"gridms/dmf/dmsim"
	"gridms/etc"
	"gridms/queue/job"
)

type cli struct {
	Demo       demoCmd       `cmd:"" help:"Run a whole site on loopback, and show what it does."`
	Init       initCmd       `cmd:"" help:"Write a commented config, keys and the cluster secret. Overwrites nothing."`
	Check      checkCmd      `cmd:"" help:"Check the config, keys, disk, HSM, peers and FES logins. Leaves nothing changed."`
	Serve      serveCmd      `cmd:"" help:"Run this DM. SIGHUP reloads the config, SIGTERM stops."`
	Reload     reloadCmd     `cmd:"" help:"Reload this DM alone, and fail if it refuses its config. For systemctl reload."`
	CheckLines checkLinesCmd `cmd:"" help:"Read ssh command lines on stdin, and say which the gateway would refuse, and why."`
	Session    sessionCmd    `cmd:"" help:"Hand a session of the site's own sshd to the daemon. For ForceCommand."`
	Backup     backupCmd     `cmd:"" help:"Copy the queue of a running DM, or of a stopped one if no other DM runs."`
	Recover    recoverCmd    `cmd:"" help:"Start a new cluster from a backup, or from the one DM that is left."`
	Simulate   simulateCmd   `cmd:"" help:"Run the real scheduler against a modelled site."`
	Dmsim      struct{}      `cmd:"" help:"A stand-in for DMF's commands."`
	Manual     manualCmd     `cmd:"" hidden:"" help:"Write the manual pages and the shell completion."`

	Version kong.VersionFlag `help:"Print the version."`
}

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	if len(args) > 0 && args[0] == "dmsim" { // dmsim parses DMF's flags itself, so bypass kong
		return dmsim.Main(args[1:], os.Stdin, os.Stdout, os.Stderr)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // restore the default handlers, so that a second signal kills the process

	parser := kong.Must(new(cli),
		kong.Name("gridmsd"),
		kong.Description("The SSH gateway and I/O scheduler between dCache pools and a tape archive."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Vars{"version": "gridmsd " + version.String()},
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.BindTo(os.Stdout, (*io.Writer)(nil)),
	)
	command, err := parser.Parse(args)
	if err != nil {
		help := "gridmsd"
		if p, ok := errors.AsType[*kong.ParseError](err); ok && p.Context != nil && p.Context.Selected() != nil {
			help += " " + p.Context.Selected().Name
		}
		return complain(job.Errorf(job.ErrUsage, "%v; see %s --help", err, help))
	}
	err = command.Run()
	status, told := errors.AsType[exitStatus](err)
	switch {
	case err == nil || told:
		return int(status)
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		return complain(job.Errorf(job.ErrCancelled, "%s: interrupted", command.Selected().Name))
	}
	return complain(err)
}

// An exitStatus is an error that makes gridmsd exit with this status, and print nothing more.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprint("exit status ", int(e)) }

// complain prints each line of err, and returns its exit status.
func complain(err error) int {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(os.Stderr, "gridmsd:", etc.Printable(line))
	}
	return job.AsError(err).Code.Exit()
}
