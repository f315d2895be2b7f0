package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	sd "github.com/coreos/go-systemd/v22/daemon"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/queue"
)

const statusInterval = time.Second

// A notifier sends the daemon's state and watchdog pings to systemd. Without systemd it does nothing.
type notifier struct {
	log *slog.Logger

	lastReload atomic.Value // a string that prefixes the status line if the last reload failed or needs a restart
	failing    atomic.Bool  // the last message could not be sent
}

// run updates systemd's status line and pings its watchdog until ctx ends.
//
// Each ping follows a call of status, which takes the cluster's and the scheduler's locks and reads the replica.
// So if one of those hangs, systemd restarts the daemon. A lost quorum or a hung archive does not stop the
// pings, since a restart would fix neither: status does not wait for them, and its result is only displayed.
func (n *notifier) run(ctx context.Context, status func(context.Context) (queue.Status, error)) {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return
	}
	pause := statusInterval
	if limit, err := sd.SdWatchdogEnabled(false); err == nil && limit > 0 {
		pause = min(pause, limit/4)
	}
	for ctx.Err() == nil {
		line := statusLine(status(ctx))
		note, _ := n.lastReload.Load().(string)
		n.send(sd.SdNotifyWatchdog, "STATUS="+etc.Printable(note+line))
		etc.Sleep(ctx, pause)
	}
}

func (n *notifier) ready()     { n.send(sd.SdNotifyReady) }
func (n *notifier) reloading() { n.send(sd.SdNotifyReloading, sd.SdNotifyMonotonicUsec()) }
func (n *notifier) stopping()  { n.send(sd.SdNotifyStopping, "STATUS=stopping") }

// reloaded tells systemd that a reload has ended, and sets lastReload from its outcome.
func (n *notifier) reloaded(pending []string, err error) {
	note := ""
	if err != nil {
		first, _, _ := strings.Cut(err.Error(), "\n")
		note = fmt.Sprintf("RELOAD FAILED, the old config is in force (%.200s); ", first)
	} else if len(pending) > 0 {
		note = "restart needed for " + strings.Join(pending, ", ") + "; "
	}
	n.lastReload.Store(note)
	n.ready()
}

func (n *notifier) send(states ...string) {
	_, err := sd.SdNotify(false, strings.Join(states, "\n"))
	if wasFailing := n.failing.Swap(err != nil); err != nil && !wasFailing {
		n.log.Warn("cannot reach systemd", "error", err)
	}
}

// statusLine returns the line that "systemctl status" shows for this DM, with any faults first.
func statusLine(s queue.Status, err error) string {
	if err != nil {
		return fmt.Sprintf("%.200s", err)
	}
	var (
		parts []string
		self  queue.NodeStatus
		up    int
	)
	for _, n := range s.Nodes {
		if n.Name == s.Node {
			self = n
		}
		if n.Up {
			up++
		}
	}
	for _, t := range [][2]string{{"QUEUE", s.Trouble}, {"DISK", self.Disk}, {s.HSMLabel(), self.DMF}} {
		if t[1] != "" {
			parts = append(parts, fmt.Sprintf("%s: %.200s", t[0], t[1]))
		}
	}
	role := "follows " + s.Leader
	switch s.Leader {
	case "":
		return strings.Join(append(parts, "NO QUORUM: "+s.Node+" knows no leader"), "; ")
	case s.Node:
		role = "leads"
	}
	if self.Draining {
		role += " and is " + string(archive.ConditionOf(s, self))
	}
	return strings.Join(append(parts, fmt.Sprintf("%s %s, %d of %d DMs up, %d running here, %s/s",
		s.Node, role, up, len(s.Nodes), self.Running, etc.FormatBytes(self.Rate))), "; ")
}
