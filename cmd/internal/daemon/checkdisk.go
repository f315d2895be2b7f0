package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"gridms/etc"
	"gridms/mover/disk"
)

func (c checker) disk(context.Context) (string, error) {
	shared := disk.New(c.Disk, nil)
	free, total, err := shared.Probe()
	if err != nil {
		return "", err
	}
	if err := unix.Access(shared.Root(), unix.W_OK|unix.X_OK); err != nil {
		return "", fmt.Errorf("cannot write in %s: %w; run the daemon as the account that owns the archive", shared.Root(), err)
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
	if _, err := unix.Getxattr(shared.Marker(), "user.gridms", nil); errors.Is(err, unix.ENOTSUP) {
		return "", warnf("%s has no extended attributes, so sums cannot be recorded; mount it with user_xattr", shared.Root())
	}
	return space, nil
}
