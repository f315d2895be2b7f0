// Package dmf runs DMF's commands dmget, dmput and dmattr: in batches, a few
// at a time, and never for ever.
//
// It assumes little of them. Their exit codes are undocumented, so a file is
// judged by its state alone, and an answer is matched by path, not position.
// A path that is relative or too long is never shown to them: it gives an error,
// and the others are served.
package dmf

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"gridms/etc"
)

const maxPath = 4095

// Client is one DM's access to DMF. It is safe for concurrent use, and needs
// no closing: its processes end with the calls that want them.
type Client struct {
	dmget, dmput, dmattr *command
	dmtag                *command // its argv may be empty
	batch                int
	account              int // the uid that runs them

	mu     sync.Mutex
	latest *query // the newest dmattr batch, which may still take paths
}

// New returns a client for a valid cfg. It runs nothing yet.
func New(cfg Config, log *slog.Logger) *Client {
	// No one command can take every slot, nor can dmget and dmput together,
	// so what hangs does not stop what works.
	all, tape := newSlots(cfg.Calls), newSlots(cfg.Calls-1)
	timeout := cfg.callTimeout()
	build := func(name string, argv []string, forget time.Duration, limits ...slots) *command {
		return &command{
			name: name, argv: slices.Clone(argv), timeout: timeout, limits: limits,
			health: health{log: log.With("command", name), forget: forget},
		}
	}
	return &Client{
		dmget:   build("dmget", cfg.Dmget, timeout, newSlots(cfg.Calls-2), tape, all),
		dmput:   build("dmput", cfg.Dmput, timeout, newSlots(cfg.Calls-2), tape, all),
		dmattr:  build("dmattr", cfg.Dmattr, 0, newSlots(cfg.Calls-1), all),
		dmtag:   build("dmtag", cfg.Dmtag, timeout, newSlots(1), tape, all),
		batch:   max(cfg.Batch, 1),
		account: os.Geteuid(),
	}
}

// Recall asks DMF to bring files online, in the order given, and does not wait
// for them. It has their access times set, or DMF might take them for old and
// release them again. DMF may forget the request: ask again for what stays OFL.
func (c *Client) Recall(ctx context.Context, paths []string) error {
	return c.request(ctx, c.dmget, []string{"-a", "-q"}, paths, func(s State) bool { return s.Online() || s.Recalling() })
}

// Migrate asks DMF to copy files to tape, and does not wait for them. Small
// files may stay REG all the same.
func (c *Client) Migrate(ctx context.Context, paths []string) error {
	return c.request(ctx, c.dmput, nil, paths, func(s State) bool { return s == MIG || s.OnTape() })
}

// Offer is Migrate for files that nobody has asked about, and that DMF may well
// refuse every time. A refusal is an error, but no Trouble.
func (c *Client) Offer(ctx context.Context, paths []string) error {
	paths, failed := screen(paths)
	for _, batch := range c.batches(paths) {
		out, err := c.dmput.run(ctx, nil, batch)
		switch {
		case err != nil:
			return err
		case !out.complained():
			c.dmput.health.worked()
		case failed == nil:
			failed = fmt.Errorf("dmput complained of %s: %s", some(batch), out.complaint())
		}
	}
	return failed
}

// Release asks DMF to free the disk blocks of files that are on tape, and waits
// for its reply. Only States tells which of them it freed.
func (c *Client) Release(ctx context.Context, paths []string) error {
	return c.request(ctx, c.dmput, []string{"-r", "-w"}, paths, func(s State) bool { return s == OFL })
}

// Trouble returns why and since when DMF's commands fail or hang, or a nil
// error while they work.
func (c *Client) Trouble() (since time.Time, err error) {
	for _, cmd := range []*command{c.dmattr, c.dmget, c.dmput} {
		began, why := cmd.health.trouble()
		switch {
		case why == nil:
		case err == nil:
			since, err = began, why
		default:
			err = fmt.Errorf("%w; %w", err, why)
			if began.Before(since) {
				since = began
			}
		}
	}
	return since, err
}

// request runs cmd on one batch after another. heeded tells from a file's
// state that the command had its effect.
func (c *Client) request(ctx context.Context, cmd *command, flags, paths []string, heeded func(State) bool) error {
	paths, refused := screen(paths)
	var failed error
	for _, batch := range c.batches(paths) {
		out, err := cmd.run(ctx, flags, batch)
		if err != nil {
			return errors.Join(refused, err)
		}
		// A complaint may be about these files only, so the rest get their turn.
		if err := c.judge(ctx, cmd, out, batch, heeded); failed == nil {
			failed = err
		}
	}
	return errors.Join(refused, failed)
}

// judge decides whether a dmget or dmput that ran to its end worked. One that
// complained is believed only if nothing else explains the complaint.
func (c *Client) judge(ctx context.Context, cmd *command, out output, batch []string, heeded func(State) bool) error {
	if !out.complained() {
		cmd.health.worked()
		return nil
	}
	states, _ := c.States(ctx, batch) // a failing dmattr reports its own trouble
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, state := range states {
		if heeded(state) {
			cmd.health.worked()
			return nil
		}
	}
	if slices.ContainsFunc(batch, func(p string) bool { return !isFile(p) }) {
		return nil
	}
	err := fmt.Errorf("%s had no effect on %s: %s", cmd.name, some(batch), out.complaint())
	if cmd == c.dmput && !slices.ContainsFunc(batch, c.mayPut) {
		// As trouble, this would hold up the releases of all other files.
		cmd.health.log.Warn("DMF migrates and releases only the files that this account owns", "error", err)
		return nil
	}
	cmd.health.failed(out.started, err)
	return err
}

// mayPut reports whether dmput would take path from us, as root or its owner.
func (c *Client) mayPut(path string) bool {
	var st syscall.Stat_t
	return c.account == 0 || syscall.Lstat(path, &st) == nil && int(st.Uid) == c.account
}

// screen returns the paths that DMF may see, each once and in their order, and
// an error for the first that it may not.
func screen(paths []string) (good []string, err error) {
	seen := make(map[string]bool, len(paths))
	for _, p := range paths {
		if fault := pathFault(p); fault != "" {
			if err == nil {
				err = fmt.Errorf("%.200q is not a path for DMF: it %s", p, fault)
			}
		} else if !seen[p] {
			seen[p] = true
			good = append(good, p)
		}
	}
	return good, err
}

func pathFault(p string) string {
	switch {
	case !filepath.IsAbs(p):
		return "does not begin with /"
	case len(p) > maxPath:
		return fmt.Sprintf("is longer than %d bytes", maxPath)
	case strings.Contains(p, "\x00"):
		return "holds a NUL"
	}
	return ""
}

// spansLines reports whether a path holds a newline. On stdin it would count as two
// paths, and in an answer it could pass for a line about another file. So it gets a
// process of its own, as an argument.
func spansLines(path string) bool { return strings.Contains(path, "\n") }

// batches divides paths among processes.
func (c *Client) batches(paths []string) [][]string {
	batches := slices.Collect(slices.Chunk(slices.DeleteFunc(slices.Clone(paths), spansLines), c.batch))
	for _, p := range paths {
		if spansLines(p) {
			batches = append(batches, []string{p})
		}
	}
	return batches
}

// isFile reports whether DMF owes an answer for path. A stat recalls nothing.
func isFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}

// some names a list of paths in a message.
func some(paths []string) string {
	if len(paths) == 1 {
		return etc.Printable(paths[0])
	}
	return fmt.Sprintf("%s and %d more", etc.Printable(paths[0]), len(paths)-1)
}
