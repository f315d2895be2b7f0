// Package demo runs a whole site on loopback, and plays a scripted demonstration on it. The DMs are
// real gridmsd processes, and the files are real. The FES nodes are small SFTP servers in this
// process, and dmsim simulates DMF.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gridms/queue/job"
)

// timeLimit ends the scripted demo if it gets stuck. A normal run takes a few seconds.
const timeLimit = 2 * time.Minute

// Options say how to run the demo.
type Options struct {
	Program string // the path of the gridmsd executable
	Dir     string // a new or empty directory, which is kept afterwards; "" for a temporary one
	Keep    bool   // after the scripted demo, keep the site running until the context ends
	Colour  bool
}

// Run builds the site, runs the scripted demo with its output on out, and stops the site. Each step
// checks the result that it prints, and Run returns an error if a check fails.
func Run(ctx context.Context, opts Options, out io.Writer) (err error) {
	dir, err := makeDir(opts.Dir)
	if err != nil {
		return err
	}
	if opts.Dir == "" {
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	}
	s := &show{site: &site{Program: opts.Program, Dir: dir, Experiments: experiments()}, page: page{out: out, colour: opts.Colour}}
	defer s.stop()

	began := time.Now()
	limited, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	s.title("GridMS: a tape archive on loopback, in " + dir)
	for _, act := range []func(context.Context) error{s.open, s.storeAndKill, s.migrate, s.restore, s.compare, s.status} {
		if err := act(limited); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return fmt.Errorf("demo: %w", cmp.Or(s.crashed(), err))
		}
	}
	s.blank()
	s.title(fmt.Sprintf("A directory of %d files went to tape and came back whole, past a dead leader, in %.1f s.", len(s.files), time.Since(began).Seconds()))
	if !opts.Keep {
		s.title("Add --keep to leave the site running with some load and a dashboard, and try it with ssh.")
		return nil
	}
	s.printHints()
	s.load(ctx)
	<-ctx.Done()
	return nil
}

func makeDir(dir string) (string, error) {
	var err error
	if dir == "" {
		dir, err = os.MkdirTemp("", "gridms-demo-")
	} else if err = os.MkdirAll(dir, 0o755); err == nil {
		var entries []os.DirEntry
		if entries, err = os.ReadDir(dir); len(entries) > 0 {
			return "", job.Errorf(job.ErrUsage, "demo: %s is not empty; name a new directory", dir)
		}
	}
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir) // the DMs refuse to follow symlinks to a pool's files
}

// printHints prints the dashboard's address, and ssh commands that the user can paste into a terminal.
func (s *show) printHints() {
	ssh := "ssh -F " + quote(s.path("ssh_config")) + " "
	// Quote twice: the user's shell parses the argument, and then the gateway's shell does.
	remote := func(p *pool, name string) string { return quote(quote(p.Name + ":" + filepath.Join(p.Dir, name))) }
	s.heading("The site stays up until Ctrl-C, with a light load for the first hour.")
	s.say("Its dashboard is at http://%s/", s.successor.HTTP)
	s.say("Give any user name, and the password %s", s.password)
	s.heading("In another terminal, try:")
	for _, line := range []string{
		"admin@dm1 status",
		"lofar@dm2 store -r --until tape " + remote(s.Pools[1], observation) + " again",
		"lofar@dm3 restore " + s.files[1].name + " " + remote(s.Pools[0], "back"),
		"lofar@dm1 jobs",
		"lofar@dm1 help",
	} {
		s.say("%s", ssh+line)
	}
	s.blank()
	s.say("The config is %s, and the logs are beside it.", s.path("gridms.toml"))
}

func quote(s string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._:-"
	if strings.Trim(s, plain) == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// A page prints the demo's headings and text, in colour if that is enabled.
type page struct {
	out    io.Writer
	colour bool
}

const bold, faint, red, green = "1", "2", "31", "32"

func (p page) paint(style, text string) string {
	if !p.colour {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

func (p page) blank()              { fmt.Fprintln(p.out) }
func (p page) title(text string)   { fmt.Fprintln(p.out, p.paint(bold, text)) }
func (p page) heading(text string) { p.blank(); p.title(text) }
func (p page) typed(line string)   { p.say("%s", p.paint(faint, "$ "+line)) }

func (p page) say(format string, args ...any) {
	fmt.Fprintln(p.out, strings.TrimRight("   "+fmt.Sprintf(format, args...), " "))
}
