//go:build !faults

package daemon

import (
	"log/slog"
	"time"
)

// faultHook is nil in a normal build: nothing outside can make a step fail.
func faultHook(*slog.Logger) func(step string) error { return nil }

// wallClock is the machine's in a normal build.
func wallClock() func() time.Time { return time.Now }
