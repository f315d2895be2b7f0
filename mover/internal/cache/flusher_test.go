package cache

import (
	"errors"
	"os"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

// A forgetful file fails its first fsync, once told to, and passes the later
// ones, as Linux does after a failed write-back.
type forgetful struct {
	*os.File
	begun, fail chan struct{}
	failed      atomic.Bool
}

func (f *forgetful) Sync() error {
	if f.failed.Swap(true) {
		return nil
	}
	close(f.begun)
	<-f.fail
	return unix.EIO
}

func TestAnFsyncThatFailsOnTheSideFailsTheLastOne(t *testing.T) {
	file, err := os.Create(t.TempDir() + "/a")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	f := &forgetful{File: file, begun: make(chan struct{}), fail: make(chan struct{})}
	var fl Flusher
	if err := fl.Wrote(f, 0, Lag+1); err != nil {
		t.Fatal(err)
	}
	<-f.begun
	go close(f.fail)
	if err := fl.Sync(f); !errors.Is(err, unix.EIO) {
		t.Errorf("the last fsync gave %v", err)
	}
	if err := fl.Wrote(f, Lag+1, 1); !errors.Is(err, unix.EIO) {
		t.Errorf("a later write gave %v", err)
	}
}
