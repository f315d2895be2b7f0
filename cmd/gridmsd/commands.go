package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/term"

	"gridms/cmd/internal/daemon"
	"gridms/cmd/internal/demo"
	"gridms/etc"
	"gridms/queue/job"
)

// thisDM holds the flags that say which DM is meant.
type thisDM struct {
	Config string `default:"/etc/gridms/gridms.toml" placeholder:"FILE" help:"The config file. Default: ${default}."`
	Node   string `placeholder:"NAME" help:"This DM. Default: the only one, or the one named like this host."`
}

func (t thisDM) load() (*daemon.Config, daemon.Node, error) {
	cfg, err := daemon.Load(t.Config)
	if err != nil {
		return nil, daemon.Node{}, err
	}
	node, err := cfg.Node(t.Node)
	return cfg, node, err
}

type serveCmd struct {
	thisDM
	LogLevel  slog.Level `default:"info" placeholder:"LEVEL" help:"debug, info (the default), warn or error."`
	LogFormat string     `default:"text" enum:"text,json" help:"How to log to stderr: text or json."`

	ReloadSocket string `placeholder:"SOCKET" help:"Also take requests from gridmsd reload, on this socket."`
}

func (c *serveCmd) Run(ctx context.Context) error {
	hangups, reloads := make(chan os.Signal, 1), make(chan daemon.Reload)
	signal.Notify(hangups, syscall.SIGHUP)
	if c.ReloadSocket != "" {
		stop, err := acceptReloads(ctx, c.ReloadSocket, reloads)
		if err != nil {
			return fmt.Errorf("--reload-socket: %w", err)
		}
		defer stop()
	}
	// Catch SIGPIPE, so that the daemon and its transfers survive if the reader of the log exits.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	cfg, node, err := c.load()
	if err != nil {
		return err
	}
	options := &slog.HandlerOptions{Level: c.LogLevel}
	var handler slog.Handler = slog.NewTextHandler(os.Stderr, options)
	if c.LogFormat == "json" {
		handler = slog.NewJSONHandler(os.Stderr, options)
	}
	return daemon.Serve(ctx, cfg, node, hangups, reloads, slog.New(handler))
}

type checkCmd struct{ thisDM }

func (c *checkCmd) Run(ctx context.Context, out io.Writer) error {
	// Run the checks as the service's account, since root would pass them all. Only CheckSandbox needs root.
	unit := daemon.FindUnit(ctx, c.Config)
	sandbox := daemon.CheckSandbox(ctx, c.Config, unit)
	name, groups := unit.Account()
	if err := become(name, groups...); err != nil {
		return fmt.Errorf("gridms.service: %w", err)
	}
	cfg, node, err := c.load()
	if err != nil {
		return err
	}
	var faulty []string
	report := func(f daemon.Finding) {
		if ctx.Err() != nil {
			return // an interrupted check proves nothing
		}
		for line := range strings.SplitSeq(f.Text, "\n") {
			fmt.Fprintf(out, "%-5s  %-11s  %s\n", f.Verdict, f.Subject, etc.Printable(line))
		}
		if f.Verdict == daemon.Fault {
			faulty = append(faulty, f.Subject)
		}
	}
	daemon.Check(ctx, cfg, node, unit, report)
	for _, f := range sandbox {
		report(f)
	}
	if len(faulty) > 0 {
		return fmt.Errorf("%s is not ready: see %s", node.Name, strings.Join(faulty, ", "))
	}
	return ctx.Err()
}

type backupCmd struct {
	thisDM
	File string `arg:"" help:"Where to write the copy, or - for stdout. An older file is replaced only by a whole copy."`
}

func (c *backupCmd) Run(ctx context.Context, out io.Writer) error {
	cfg, node, err := c.load()
	switch {
	case err != nil:
		return err
	case c.File != "-":
		err = daemon.BackupFile(ctx, cfg, node, c.File)
	case term.IsTerminal(int(os.Stdout.Fd())):
		err = job.Errorf(job.ErrUsage, "the copy is not text; name a file, or redirect stdout")
	default:
		err = daemon.Backup(ctx, cfg, node, out)
	}
	if err != nil {
		return fmt.Errorf("backup: %w", err)
	}
	return nil
}

type recoverCmd struct {
	thisDM
	From string `placeholder:"FILE" help:"A copy made by gridmsd backup. Default: what this DM's state directory holds."`
}

func (c *recoverCmd) Run(ctx context.Context, out io.Writer) error {
	signal.Reset() // let signals kill the process: recovery is safe to interrupt at any point
	cfg, node, err := c.load()
	if err != nil {
		return err
	}
	var backup io.Reader
	if c.From != "" {
		f, err := os.Open(c.From)
		if err != nil {
			return fmt.Errorf("recover: %w", err)
		}
		defer f.Close()
		backup = f
		name, _ := daemon.FindUnit(ctx, c.Config).Account()
		if err := makeStateDirFor(cmp.Or(name, ownerOf(cfg.Disk.Root)), node.StateDir); err != nil {
			return fmt.Errorf("recover: %w", err)
		}
	}
	// Run as the state directory's owner. Root-owned files in it would keep the daemon from starting.
	if err := become(ownerOf(node.StateDir)); err != nil {
		return fmt.Errorf("recover: the owner of %s: %w", node.StateDir, err)
	}
	if err := daemon.Recover(cfg, node, backup, slog.New(slog.NewTextHandler(os.Stderr, nil))); err != nil {
		return fmt.Errorf("recover: %w", err)
	}
	fmt.Fprintf(out, "%s is now the only member of a new cluster; start it.\n", node.Name)
	if len(cfg.Nodes) > 1 {
		fmt.Fprintln(out, "Then move each other DM's state directory away, and start that DM: it will join.")
	}
	return nil
}

type demoCmd struct {
	Dir  string `placeholder:"DIR" help:"Build the site in this new or empty directory, and leave it there. Default: a temporary one."`
	Keep bool   `help:"Stay up afterwards, until Ctrl-C, and print ssh lines to try."`
}

func (c *demoCmd) Run(ctx context.Context, out io.Writer) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	colour := term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	return demo.Run(ctx, demo.Options{Program: program, Dir: c.Dir, Keep: c.Keep, Colour: colour}, out)
}
