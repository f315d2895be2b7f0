package disk

import (
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gridms/queue/job"
	"gridms/test/testutil"
)

// withoutPrivileges runs do on a thread that has no capabilities, so that the kernel
// treats root as it does an ordinary account.
func withoutPrivileges(do func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // and never unlock, so that the thread ends with the goroutine
		err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0])
		if err == nil {
			err = do()
		}
		done <- err
	}()
	return <-done
}

func TestAnotherAccountsFileIsRemovedOnlyIfItCanBeUndeleted(t *testing.T) {
	protected, _ := os.ReadFile("/proc/sys/fs/protected_hardlinks")
	if os.Geteuid() != 0 || strings.TrimSpace(string(protected)) != "1" {
		t.Skip("needs root, and fs.protected_hardlinks=1")
	}
	s := newSite(t)
	for name, mode := range map[string]os.FileMode{"read-only": 0o644, "writable": 0o666} {
		s.store(name, "data")
		testutil.Must(t, os.Chown(s.path(name), 4242, 4242))
		testutil.Must(t, os.Chmod(s.path(name), mode))
	}

	err := withoutPrivileges(func() error { return s.Remove(s.path("read-only"), s.attempt(), bob, nil) })
	wantCode(t, "Remove", err, job.ErrDenied)
	s.wantContent("read-only", "data")

	testutil.Must(t, withoutPrivileges(func() error { return s.Remove(s.path("writable"), s.attempt(), bob, nil) }))
	s.wantTidy("data")
	testutil.Must(t, withoutPrivileges(func() error { return s.Undelete(s.path("writable"), "", s.attempt(), nil) }))
	s.wantContent("writable", "data")
	s.wantTidy()
}

func TestUndeleteBringsBackTheLastRemovalWhateverTheClocksSaid(t *testing.T) {
	s := newSite(t)
	ahead := s.dm(nil)
	ahead.Now = func() time.Time { return time.Now().Add(10 * time.Minute) }
	s.store("a", "first")
	testutil.Must(t, ahead.Remove(s.path("a"), s.attempt(), bob, nil))
	s.store("a", "second")
	s.remove("a")
	testutil.Must(t, s.Undelete(s.path("a"), "", s.attempt(), nil))
	s.wantContent("a", "second")
}

func TestChangedAfterAllowsForTheFileServersClock(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, 0, time.Hour} {
		s := newSite(t)
		s.store("a", "data")
		s.wait(skew)
		for ago, want := range map[time.Duration]bool{0: false, 30 * time.Minute: true} {
			if got, err := s.ChangedAfter(s.path("a"), s.stat("a"), s.Now().Add(-ago)); err != nil || got != want {
				t.Errorf("with clocks %v apart, for the time %v ago: got %v, %v", skew, ago, got, err)
			}
		}
	}
}
