package etc

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"
)

// Sleep waits for d or until ctx ends, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

var started = time.Now()

// UntilTick returns the time until the next whole multiple of period since the program started. Loops that poll for
// as long as the daemon runs wait this long, so that they wake together: an idle daemon's main cost is waking up.
func UntilTick(period time.Duration) time.Duration { return period - time.Since(started)%period }

// SyncDir fsyncs the directory name, so that files created, renamed or removed in it stay so after a crash.
func SyncDir(name string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// RetryEINTR repeats call while it fails with EINTR, which can happen on network file systems.
func RetryEINTR(call func() error) error {
	for {
		if err := call(); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

// Unsupported reports whether err says that the file system lacks a feature.
func Unsupported(err error) bool {
	return errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported)
}
