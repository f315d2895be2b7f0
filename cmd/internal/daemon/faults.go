//go:build faults

package daemon

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"gridms/mover"
)

// faultHook lets tests stop the daemon at one exact step, through files in the
// directory $GRIDMS_FAULTS. Every step but the probe of the disk appends its label to the file
// "trace". If there is a file LABEL, the step creates LABEL.reached and acts on the word in LABEL:
//
//	fail    the step returns an error
//	panic   the step panics
//	kill    the daemon gets SIGKILL
//	pause   the step waits until the file is removed
//
// fail, panic and kill each act once, even if several daemons share the directory.
func faultHook(log *slog.Logger) func(step string) error {
	dir := os.Getenv("GRIDMS_FAULTS")
	if dir == "" {
		return nil
	}
	log.Warn("this build injects faults, and is for tests only", "dir", dir)
	return func(step string) error {
		if step != mover.ProbeStep { // probes come four times a second, and would flood the trace
			if err := appendTo(filepath.Join(dir, "trace"), step+"\n"); err != nil {
				log.Error("cannot trace a step", "error", err)
			}
		}
		return inject(filepath.Join(dir, step))
	}
}

// wallClock returns a clock that tests can shift, before or while the daemon runs. The file
// $GRIDMS_FAULTS/clock holds its offset from the machine's clock, such as "-25s".
func wallClock() func() time.Time {
	dir := os.Getenv("GRIDMS_FAULTS")
	if dir == "" {
		return time.Now
	}
	return func() time.Time {
		offset, _ := time.ParseDuration(readFault(filepath.Join(dir, "clock"))) // 0 without the file
		return time.Now().Add(offset).Round(0)                                  // drop the monotonic reading: a real step would not shift it
	}
}

func inject(file string) error {
	fault := readFault(file)
	// Ignore an empty file, which is still being written. Except for "pause", only the daemon that
	// succeeds in removing the file injects the fault, so it happens once.
	if fault == "" || fault != "pause" && os.Remove(file) != nil {
		return nil
	}
	if err := appendTo(file+".reached", ""); err != nil {
		return err
	}
	injected := fmt.Errorf("injected fault at %s", filepath.Base(file))
	switch fault {
	case "fail":
		return injected
	case "panic":
		panic(injected)
	case "kill":
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	case "pause":
		for {
			if _, err := os.Stat(file); err != nil {
				return nil
			}
			time.Sleep(5 * time.Millisecond)
		}
	}
	return fmt.Errorf("%s holds %q, which is not fail, panic, kill or pause", file, fault)
}

func readFault(file string) string {
	text, _ := os.ReadFile(file)
	return string(bytes.TrimSpace(text))
}

func appendTo(file, text string) error {
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}
