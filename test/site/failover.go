package site

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"gridms/etc"
	"gridms/gateway/client"
	"gridms/test/testutil"
)

// Gridms starts the gridms program as user. It tries these DMs in turn.
func (s *Site) Gridms(user string, dms []*DM, words ...any) *Process {
	s.t.Helper()
	args := []string{
		"--config", "/dev/null", "--dm", strings.Join(sshAddresses(dms), ","), "--user", user, "-i", s.Key(user),
		"--known-hosts", s.KnownHosts(), "--retry-for", testutil.Timeout.String(),
	}
	return Spawn(s.t, exec.Command(Program(s.t, "gridms"), append(args, Words(words...)...)...))
}

// A Failover is the gridms program without the cost of a process.
type Failover struct {
	site   *Site
	client *client.Client
}

// Failover returns a client that tries these DMs in turn, and leaves one that has
// been silent for timeout.
func (s *Site) Failover(user string, timeout time.Duration, dms ...*DM) Failover {
	s.t.Helper()
	c, err := client.New(client.Config{
		DMs: sshAddresses(dms), User: user, Identity: s.Key(user), KnownHosts: s.KnownHosts(),
		Timeout: etc.Duration(timeout), RetryFor: etc.Duration(testutil.Timeout),
	})
	testutil.Must(s.t, err)
	return Failover{s, c}
}

// Run runs a command to its end, or to that of ctx. Any goroutine may call it.
func (f Failover) Run(ctx context.Context, words ...any) Result {
	var stdout, stderr strings.Builder
	args := Words(words...)
	exit, err := f.client.Run(ctx, client.Command{
		Args: args, Stdout: &stdout, Stderr: &stderr,
		Retrying: func(why error) { fmt.Fprintf(&stderr, "gridms: %v; trying again\n", why) },
	})
	if err != nil {
		exit = -1 // no DM's word
		fmt.Fprintln(&stderr, "gridms:", err)
	}
	return Result{f.site.t, "gridms " + strings.Join(args, " "), exit, stdout.String(), stderr.String()}
}

// StartOnTerminal starts a command as if on a terminal of 80 columns. screen collects both of its output
// streams. exit gives its exit code, or -1 if no DM gave one.
func (f Failover) StartOnTerminal(ctx context.Context, words ...any) (screen *testutil.Buffer, exit <-chan int) {
	screen, ended := new(testutil.Buffer), make(chan int, 1)
	go func() {
		code, err := f.client.Run(ctx, client.Command{
			Args: Words(words...), Stdout: screen, Stderr: screen, Terminal: client.Terminal{Width: 80, Height: 24},
		})
		if err != nil {
			code = -1
		}
		ended <- code
	}()
	return screen, ended
}

// Words prints each word as by fmt.
func Words(words ...any) []string {
	printed := make([]string, len(words))
	for i, word := range words {
		printed[i] = fmt.Sprint(word)
	}
	return printed
}

func sshAddresses(dms []*DM) (addresses []string) {
	for _, dm := range dms {
		addresses = append(addresses, dm.SSH)
	}
	return addresses
}
