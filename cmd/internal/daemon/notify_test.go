package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gridms/queue"
)

func TestTheWatchdogIsFedOnlyWhenTheQueueAnswers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notify")
	systemd, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	t.Setenv("NOTIFY_SOCKET", path)
	next := func() string {
		t.Helper()
		message := make([]byte, 4096)
		_ = systemd.SetReadDeadline(time.Now().Add(time.Minute))
		n, _, err := systemd.ReadFrom(message)
		if err != nil {
			t.Fatal(err)
		}
		return string(message[:n])
	}

	n := &notifier{log: slog.New(slog.DiscardHandler)}
	asked, answer := make(chan struct{}, 1), make(chan struct{})
	defer launch(t.Context(), func(ctx context.Context) {
		n.run(ctx, func(context.Context) (queue.Status, error) {
			select {
			case asked <- struct{}{}:
			default:
			}
			<-answer
			return queue.Status{Node: "dm1", Trouble: "bad\nREADY=1"}, nil
		})
	})()
	<-asked
	n.reloaded(nil, errors.New("line 3: no such key\nline 4: nor this"))
	first := next()
	close(answer)
	if first != "READY=1" {
		t.Errorf("while the queue hangs, systemd got %q", first)
	}
	fed := next()
	if !strings.HasPrefix(fed, "WATCHDOG=1\nSTATUS=RELOAD FAILED") || !strings.Contains(fed, "NO QUORUM") || strings.Count(fed, "\n") != 1 {
		t.Errorf("without a quorum, systemd got %q", fed)
	}
}
