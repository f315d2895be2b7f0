package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"gridms/etc"
	"gridms/mover/disk"
	"gridms/queue/job"
)

// mountTimeout is how long a daemon that starts waits to learn how its disk is mounted.
const mountTimeout = 10 * time.Second

// inspectDisk reports whether the shared disk has its marker. It returns an error if CheckMount finds the
// mount unsafe (disk.ErrUnsafe). A disk that is absent or hangs does not keep the daemon from starting,
// but the DM takes no jobs until the disk passes the same check.
func inspectDisk(cfg disk.Config) (marked bool, _ error) {
	type outcome struct{ mount, marker error }
	checked := make(chan outcome, 1)
	go func() { // in a goroutine, since it may hang with the disk
		shared := disk.New(cfg, nil)
		_, marker := os.Lstat(shared.Marker())
		checked <- outcome{shared.CheckMount(), marker}
	}()
	select {
	case got := <-checked:
		if errors.Is(got.mount, disk.ErrUnsafe) {
			return false, job.Errorf(job.ErrUsage, "%v", got.mount)
		}
		return got.marker == nil, nil
	case <-time.After(mountTimeout):
		return false, nil
	}
}

func (c checker) disk(context.Context) (string, error) {
	shared := disk.New(c.Disk, nil)
	free, total, err := shared.Probe()
	if err != nil {
		return "", err
	}
	if err := shared.CheckWritable(); err != nil {
		return "", err
	}
	space := fmt.Sprintf("%s has %s free of %s", shared.Root(), etc.FormatBytes(free), etc.FormatBytes(total))
	keep := c.Disk.KeepFree.Of(total)
	if free <= keep {
		space += fmt.Sprintf(", and keep_free is %s, so stores will wait", etc.FormatBytes(keep))
	}
	if err := shared.Check(); err != nil {
		if _, marker := os.Lstat(shared.Marker()); !errors.Is(marker, fs.ErrNotExist) {
			return "", err
		}
		if state, _ := os.ReadDir(c.node.StateDir); len(state) > 0 {
			return "", fmt.Errorf("%w; mount the archive there", err)
		}
		return "", warnf("%s; it has no marker yet, so make sure that it is mounted before the cluster first starts and marks it", space)
	}
	if free <= keep {
		return "", warnf("%s; make room or lower it", space)
	}
	if slow, err := shared.ListsToConfirmMisses(); err != nil {
		return "", err
	} else if slow {
		return "", warnf("%s; this NFS mount can miss a new name, so each missing one costs a listing of its directory; "+
			"add lookupcache=positive to its options in /etc/fstab", space)
	}
	if !shared.KeepsRecords() {
		space += "; disk.records is false, so no checksums are recorded"
	}
	return space, nil
}
