//go:build faults

package daemon

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
)

func TestFaultsActAsTheirFilesSay(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("GRIDMS_FAULTS", dir)
	hook := faultHook(slog.New(slog.DiscardHandler))
	for step, fault := range map[string]string{"a": "fail\n", "b": "panic", "c": "pause"} {
		if err := os.WriteFile(filepath.Join(dir, step), []byte(fault), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if first, second := hook("a"), hook("a"); first == nil || second != nil {
		t.Errorf("fail gave %v, then %v", first, second)
	}
	func() {
		defer func() { _ = recover() }()
		t.Errorf("panic returned %v", hook("b"))
	}()
	synctest.Test(t, func(t *testing.T) {
		done := make(chan error, 1)
		go func() { done <- hook("c") }()
		synctest.Wait()
		if _, err := os.Stat(filepath.Join(dir, "c.reached")); err != nil || len(done) > 0 {
			t.Errorf("not paused: %v", err)
		}
		if err := os.Remove(filepath.Join(dir, "c")); err != nil || <-done != nil {
			t.Errorf("not resumed: %v", err)
		}
	})
	if trace := readFault(filepath.Join(dir, "trace")); trace != "a\na\nb\nc" {
		t.Errorf("the trace is %q", trace)
	}
}
