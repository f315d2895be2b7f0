package disk

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"gridms/test/testutil"
)

func TestCallersDuringADirectoryFsyncShareTheNextOneAndItsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			s       dirSyncs
			outcome = make(chan error)
			fsyncs  atomic.Int32
			all     sync.WaitGroup
		)
		fsync := func() error {
			fsyncs.Add(1)
			return <-outcome
		}
		all.Go(func() {
			if err := s.share("a", fsync); err != nil {
				t.Errorf("the first caller got %v", err)
			}
		})
		synctest.Wait()
		for range 10 {
			all.Go(func() {
				if err := s.share("a", fsync); !errors.Is(err, unix.EIO) {
					t.Errorf("a latecomer got %v, want the error of an fsync that began after it came", err)
				}
			})
		}
		synctest.Wait()
		testutil.Must(t, s.share("b", func() error { return nil })) // another directory does not wait
		outcome <- nil
		synctest.Wait()
		outcome <- unix.EIO
		all.Wait()
		if fsyncs.Load() != 2 {
			t.Errorf("%d fsyncs, want one for the first caller and one for the rest", fsyncs.Load())
		}
	})
}

func TestADirectoryIsSkippedOnlyOnceNoChangeCanHideBehindItsCtime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s dirSyncs
		fsyncs := func(id string, ctime int64, outcome error) (called bool) {
			err := s.shareIfChanged(id, unix.Timespec{Sec: ctime}, func() error {
				called = true
				return outcome
			})
			if called && !errors.Is(err, outcome) {
				t.Errorf("got %v, want %v", err, outcome)
			}
			return called
		}
		testutil.Equal(t, "an fsync at first sight", fsyncs("a", 1, nil), true)
		time.Sleep(ctimeStep - time.Nanosecond)
		testutil.Equal(t, "an fsync while a change could get the same ctime", fsyncs("a", 1, nil), true)
		time.Sleep(time.Nanosecond)
		testutil.Equal(t, "an fsync just after that time", fsyncs("a", 1, unix.EIO), true)
		testutil.Equal(t, "an fsync after a failed one", fsyncs("a", 1, nil), true)
		testutil.Equal(t, "an fsync of the unchanged directory", fsyncs("a", 1, nil), false)
		testutil.Equal(t, "an fsync of another directory", fsyncs("b", 1, nil), true)
		testutil.Equal(t, "an fsync after a change", fsyncs("a", 2, nil), true)
		testutil.Equal(t, "another fsync soon after that change", fsyncs("a", 2, nil), true)
	})
}
