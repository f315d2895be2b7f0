package direct

import (
	"os"

	"golang.org/x/sys/unix"
)

// A transfer keeps about lag bytes in the page cache, and drops them a window at
// a time. The node's memory is for the files that its own users read.
const (
	window = 8 << 20
	lag    = 4 * window
)

// A cache follows one pass over a file.
type cache struct {
	fd               int
	from             int64
	started, dropped int64 // how far write-back has begun, and the cache is clear
}

func newCache(f *os.File, from int64) *cache {
	from -= from % window // the kernel drops no part of a large page
	return &cache{fd: int(f.Fd()), from: from, started: from, dropped: from}
}

// drop is a hint, which the kernel is free to refuse.
func (c *cache) drop(offset, n int64) { _ = unix.Fadvise(c.fd, offset, n, unix.FADV_DONTNEED) }

// read notes that the file has been read up to offset.
func (c *cache) read(offset int64) {
	for ; offset-c.dropped >= lag; c.dropped += window {
		c.drop(c.dropped, window)
	}
}

// wrote notes that the file has been written up to offset, and sends it to the
// disk early, so that the fsync has little left to do. Its error must end the
// transfer: the kernel reports a failed write-back once, and not again at fsync.
func (c *cache) wrote(offset int64) error {
	const wait = unix.SYNC_FILE_RANGE_WAIT_BEFORE | unix.SYNC_FILE_RANGE_WRITE | unix.SYNC_FILE_RANGE_WAIT_AFTER
	for ; offset-c.started >= window; c.started += window {
		if err := c.flush(c.started, unix.SYNC_FILE_RANGE_WRITE); err != nil {
			return err
		}
	}
	for ; offset-c.dropped >= lag; c.dropped += window {
		if err := c.flush(c.dropped, wait); err != nil {
			return err
		}
		c.drop(c.dropped, window)
	}
	return nil
}

func (c *cache) flush(offset int64, flags int) error {
	if err := again(func() error { return unix.SyncFileRange(c.fd, offset, window, flags) }); !unsupported(err) {
		return err
	}
	return nil
}

// finish drops the rest of a large transfer. A small file stays, since whoever
// asked for it is about to read it.
func (c *cache) finish() {
	if c.dropped > c.from {
		c.drop(c.from, c.dropped+lag+window-c.from)
	}
}
