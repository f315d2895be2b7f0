//go:build !faults

package daemon

import "log/slog"

// faultHook is nil in a normal build: nothing outside can make a step fail.
func faultHook(*slog.Logger) func(step string) error { return nil }
