package disk

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Archived data passes by once, so it is kept out of the page cache, a window
// at a time. A transfer has about lag windows there.
const (
	window = 8 << 20
	lag    = 4
)

// advise gives the kernel a hint, which it is free to refuse.
func advise(f *os.File, off, n int64, advice int) { _ = unix.Fadvise(int(f.Fd()), off, n, advice) }

// dropBehind evicts what lies well before a read of n bytes at off.
func dropBehind(f *os.File, off int64, n int) {
	for w := max(off/window, lag); w < (off+int64(n))/window; w++ {
		advise(f, (w-lag)*window, window, unix.FADV_DONTNEED)
	}
}

// A flusher sends each window of a file to the disk as soon as it is full, so
// that the last fsync has little left to do.
type flusher struct {
	mu      sync.Mutex
	filled  map[int64]int64 // bytes written, by window that is not yet full
	started []int64         // windows on their way, oldest first
}

// wrote notes n new bytes at off. Its error must end the upload: the kernel
// reports a failed write-back once, and a later fsync would succeed.
func (fl *flusher) wrote(f *os.File, off, n int64) error {
	const wait = unix.SYNC_FILE_RANGE_WAIT_BEFORE | unix.SYNC_FILE_RANGE_WRITE | unix.SYNC_FILE_RANGE_WAIT_AFTER
	full, due := fl.count(off, n)
	for _, w := range full {
		if err := flush(f, w, unix.SYNC_FILE_RANGE_WRITE); err != nil {
			return err
		}
	}
	for _, w := range due {
		if err := flush(f, w, wait); err != nil {
			return err
		}
		advise(f, w*window, window, unix.FADV_DONTNEED)
	}
	return nil
}

// count returns the windows that a write has filled, and those now due on disk.
func (fl *flusher) count(off, n int64) (full, due []int64) {
	fl.mu.Lock()
	defer fl.mu.Unlock()
	if fl.filled == nil {
		fl.filled = map[int64]int64{}
	}
	for n > 0 {
		w, part := off/window, min(n, window-off%window)
		if fl.filled[w] += part; fl.filled[w] == window {
			delete(fl.filled, w)
			full = append(full, w)
		}
		off, n = off+part, n-part
	}
	fl.started = append(fl.started, full...)
	if over := len(fl.started) - lag; over > 0 {
		due, fl.started = fl.started[:over], fl.started[over:]
	}
	return full, due
}

func flush(f *os.File, w int64, flags int) error {
	if err := unix.SyncFileRange(int(f.Fd()), w*window, window, flags); !unsupported(err) {
		return err
	}
	return nil
}
