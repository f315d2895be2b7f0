package disk

import (
	"encoding/json"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gridms/checksum"
	"gridms/queue/job"
)

const recordAttr = "user.gridms"

// maxRecord leaves room for ACLs and DMF's attributes in ext4's one block.
const maxRecord = 3000

// A Record is what was known of a file when it was stored or verified.
type Record struct {
	Sum checksum.Adler32

	// Source is zero if it was not known, or too long to keep.
	Source job.Source
}

// storedRecord is a Record with the size and mtime of the file that it describes.
type storedRecord struct {
	Format  int               `json:"format"`
	Sum     *checksum.Adler32 `json:"adler32"`
	Size    *int64            `json:"size"`
	ModTime time.Time         `json:"mtime"`
	Source  job.Source        `json:"source,omitzero"`
}

func modTime(st unix.Stat_t) time.Time { return time.Unix(st.Mtim.Unix()) }

// loadRecord returns a zero record if f has none.
func loadRecord(f *os.File) (storedRecord, error) {
	var r storedRecord
	buf := make([]byte, maxRecord)
	n, err := unix.Fgetxattr(int(f.Fd()), recordAttr, buf)
	switch {
	case errors.Is(err, unix.ENODATA), unsupported(err):
		return r, nil
	case errors.Is(err, unix.ERANGE):
		return r, errNewer // we write none so long
	case err != nil:
		return r, err
	}
	err = decode(buf[:n], &r)
	return r, err
}

// readRecord returns nil unless f has a record that fits st. Failing to read
// one is an error, or a passing fault would let a file go unchecked.
func readRecord(f *os.File, st unix.Stat_t) (*Record, error) {
	r, err := loadRecord(f)
	if err != nil && !errors.Is(err, errDamaged) && !errors.Is(err, errNewer) {
		return nil, err
	}
	if err != nil || r.Sum == nil || r.Size == nil || *r.Size != st.Size || !r.ModTime.Equal(modTime(st)) {
		return nil, nil
	}
	return &Record{*r.Sum, r.Source}, nil
}

// writeRecord does nothing on a file system without extended attributes.
func writeRecord(f *os.File, st unix.Stat_t, r Record) error {
	data, err := json.Marshal(storedRecord{format, &r.Sum, &st.Size, modTime(st).UTC(), r.Source})
	if err == nil && len(data) > maxRecord {
		err = unix.E2BIG
	}
	if err == nil {
		err = unix.Fsetxattr(int(f.Fd()), recordAttr, data, 0)
	}
	switch {
	case err == nil, errors.Is(err, errors.ErrUnsupported):
		return nil
	case r.Source != job.Source{}:
		// File systems say "too long" in many ways. The source only saves a
		// comparison, so try without it.
		return writeRecord(f, st, Record{Sum: r.Sum})
	}
	return err
}
