// Package cache keeps data that passes by once from filling the page cache, and
// sends what is written to the disk early. The DM and the agent both use it.
package cache

import "golang.org/x/sys/unix"

const (
	// Window is how much is flushed or dropped at a time.
	Window = 8 << 20

	// Lag is about how much of a transfer is in the cache.
	Lag = 8 * Window
)

// A File is an *os.File, or in a test one whose fsync fails.
type File interface {
	Fd() uintptr
	Sync() error
}

// Drop evicts n bytes at off, or with 0 the rest of the file. It is a hint, which
// the kernel is free to refuse.
func Drop(f File, off, n int64) { _ = unix.Fadvise(int(f.Fd()), off, n, unix.FADV_DONTNEED) }

// DropBehind evicts what lies well before a read of n bytes at off.
func DropBehind(f File, off int64, n int) {
	for w := max(off, Lag) / Window; w < (off+int64(n))/Window; w++ {
		Drop(f, w*Window-Lag, Window)
	}
}
