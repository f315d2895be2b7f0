package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"gridms/cmd/internal/daemon"
	"gridms/etc"
)

// answerTimeout is well above the time after which the daemon gives up on files that hang.
const answerTimeout = time.Minute

// An outcome is the result of a reload. SIGHUP cannot return a result, so "gridmsd reload" connects to a
// socket instead. The daemon then reloads, sends one outcome as JSON, and closes the connection.
type outcome struct {
	Error   string   `json:"error,omitempty"`
	Pending []string `json:"pending,omitempty"`
	Warning string   `json:"warning,omitempty"`
}

type reloadCmd struct {
	Socket string `default:"/run/gridms/reload.sock" placeholder:"SOCKET" help:"The daemon's --reload-socket. Default: ${default}."`
}

func (c *reloadCmd) Run(ctx context.Context, out io.Writer) error {
	conn, err := net.Dial("unix", c.Socket)
	if err != nil {
		return fmt.Errorf("reload: %w; the daemon must be running, with --reload-socket", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetReadDeadline(time.Now().Add(answerTimeout)) // fails only if conn is closed, and then so does the read
	var answer json.RawMessage
	if err := json.NewDecoder(conn).Decode(&answer); err != nil {
		return fmt.Errorf("reload: no answer on %s: %w; see the daemon's log, and that this is its --reload-socket", c.Socket, cmp.Or(ctx.Err(), err))
	}
	// Any other field means another protocol, such as the greeting on the daemon's socket for gridms.
	var o outcome
	strict := json.NewDecoder(bytes.NewReader(answer))
	strict.DisallowUnknownFields()
	if strict.Decode(&o) != nil {
		return fmt.Errorf(`nothing is reloaded: %s is not the daemon's --reload-socket; to reload all DMs, run "gridms reload"`, c.Socket)
	}
	if o.Error != "" {
		return fmt.Errorf("reload failed; the old config stays in force\n%s", o.Error)
	}
	if o.Warning != "" {
		fmt.Fprintln(out, "reloaded, but", o.Warning)
	}
	if len(o.Pending) > 0 {
		fmt.Fprintln(out, "reloaded, but a restart is needed for", strings.Join(o.Pending, ", "))
	}
	return nil
}

// acceptReloads listens on the Unix socket at path, and sends a Reload on requests for each
// connection, until stop is called.
func acceptReloads(ctx context.Context, path string, requests chan<- daemon.Reload) (stop func(), err error) {
	l, err := listenPrivately(path)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var workers sync.WaitGroup
	workers.Go(func() {
		<-ctx.Done()
		_ = l.Close()
	})
	workers.Go(func() {
		for ctx.Err() == nil {
			conn, err := l.Accept()
			if err != nil {
				etc.Sleep(ctx, 100*time.Millisecond) // probably out of file descriptors; try again
				continue
			}
			select {
			case requests <- answerOn(conn):
			case <-ctx.Done():
				answerOn(conn)(daemon.Caveats{}, errors.New("the daemon is stopping"))
			}
		}
	})
	return func() {
		cancel()
		workers.Wait()
	}, nil
}

func answerOn(conn net.Conn) daemon.Reload {
	return func(caveats daemon.Caveats, err error) {
		defer conn.Close()
		o := outcome{Pending: caveats.Pending, Warning: caveats.Warning}
		if err != nil {
			o.Error = err.Error()
		}
		_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
		_ = json.NewEncoder(conn).Encode(o) // the caller may have gone
	}
}

// listenPrivately listens on a Unix socket with mode 0600. It first removes a stale socket left by a crash.
func listenPrivately(path string) (net.Listener, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == os.ModeSocket {
		if conn, err := net.Dial("unix", path); err == nil {
			_ = conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path) // if this fails, Listen reports the error
		}
	}
	l, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}
