package archive

import (
	"context"
	"time"

	"gridms/checksum"
	"gridms/gateway/audit"
)

// recordTimeout limits the time that the disk and the audit log may take over one ImportRecord.
const recordTimeout = time.Minute

// ImportRecord gives the file at p the size and checksums in set as its record, unless the file has a record.
// It recalls nothing, and writes a durable audit line first. See [disk.Disk.ImportRecord] for the results.
func (c Files) ImportRecord(ctx context.Context, p string, set checksum.Set) (added bool, _ error) {
	_, p, err := c.writablePath(p)
	if err != nil {
		return false, err
	}
	details := []any{"path", p, "size", set.Size, "adler32", set.Adler32.String()}
	if set.MD5 != nil {
		details = append(details, "md5", set.MD5.String())
	}
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	return readDisk(ctx, c.archive.diskReads, func() (bool, error) {
		return c.archive.disk.ImportRecord(p, set, func() error { return c.durably(audit.Record, details...) })
	})
}
