package disk

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxServerLag is how far the file server's clock is assumed to be behind Disk.Now at most.
	maxServerLag = 24 * time.Hour

	// clockTick allows for the kernel's coarse clock, which gives files their times.
	clockTick = 20 * time.Millisecond
)

// ChangedAfter reports whether the ctime in info, which describes the file at path, is later than t. The time t is
// by Disk.Now, but a ctime is by the file server's clock. So ChangedAfter measures the difference between the two
// clocks, by touching a directory in the trash.
func (d *Disk) ChangedAfter(path string, info Info, t time.Time) (changed bool, err error) {
	if t.Sub(info.Changed) > maxServerLag {
		return false, nil
	}
	defer explain(&err, "tell the age of", path)
	_, relative, err := d.confine(path)
	if err != nil {
		return false, err
	}
	bucket, err := d.makeBucket(keyOf(relative))
	if err != nil {
		return false, err
	}
	defer bucket.close()
	elapsed := d.Now().Sub(t)
	if err := unix.UtimesNano(procName(bucket.file), nil); err != nil {
		return false, err
	}
	touched, err := fstat(bucket.file)
	return modTime(touched).Sub(info.Changed) < elapsed-clockTick, err
}
