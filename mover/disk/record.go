package disk

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gridms/checksum"
	"gridms/etc/bytejson"
	"gridms/queue/job"
)

const recordAttr = "user.gridms"

// maxRecord is a record's limit in bytes. On ext4 it shares one block with ACLs and DMF's attributes.
const maxRecord = 3000

// A Record holds the size and checksums that a file must have, and is stored in an extended
// attribute. It still applies if the file's size or mtime changes.
type Record struct {
	checksum.Set

	// ModTime is the file's mtime when its content was last found to match the checksums.
	// It is zero if the checksums were imported, and the file has not been read since.
	ModTime time.Time

	// Archived is when the file came to the archive. For a file that was there
	// before its record, that is taken to be its mtime.
	Archived time.Time

	// Checked is when the file was last read back whole and found to match.
	Checked time.Time

	// Damage marks a file that was found not to match, and says how.
	Damage string

	// Source is zero if it was not known, or too long to keep.
	Source job.Source
}

const garbled = "its record is garbled"

// DamageCause describes the file's known damage, or returns "" if there is none. It reads no data.
func (i Info) DamageCause() string {
	switch {
	case errors.Is(i.RecordFault, errDamaged):
		return garbled
	case i.Record == nil:
		return i.UnmarkedDamage
	case i.Record.Damage == "" && i.Record.Size != i.Size:
		return i.Mismatch(checksum.Set{Size: i.Size})
	}
	return cmp.Or(i.Record.Damage, i.UnmarkedDamage)
}

// Damaged reports whether the file is known not to match its record.
func (i Info) Damaged() bool { return i.DamageCause() != "" }

// Mismatch describes how read, the checksums of the file's content, differs from its record.
// It returns "" if they match, or if the file has no record.
func (i Info) Mismatch(read checksum.Set) string {
	if errors.Is(i.RecordFault, errDamaged) {
		return garbled
	} else if i.Record == nil {
		return ""
	}
	got, want := read.Difference(i.Record.Set)
	if got == "" {
		return ""
	}
	if i.Record.ModTime.IsZero() {
		return fmt.Sprintf("it has %s, but its imported record says %s", got, want)
	}
	cause := fmt.Sprintf("it has %s, but was stored with %s", got, want)
	if i.ModTime.After(i.Record.ModTime) {
		cause += "; another program changed it at " + i.ModTime.UTC().Format(time.RFC3339)
	}
	return cause
}

// Untouched reports whether the file has a record, has no known damage, and still has the
// recorded size and mtime.
func (i Info) Untouched() bool {
	return i.Record != nil && !i.Damaged() && i.Record.ModTime.Equal(i.ModTime)
}

// IsResultOf reports whether i describes the file in j.Result, and no damage has been found since j ended.
func (i Info) IsResultOf(j *job.Job) bool {
	r := j.Result
	if r == nil || i.Size != r.Size || !i.ModTime.Equal(r.ModTime) {
		return false
	}
	return r.Damaged || !i.Damaged() && (i.Record == nil || i.Record.hasChecksumsOf(r))
}

// hasChecksumsOf compares the CRC-32C too, if both have one: a file that keeps its source's mtime may
// have the size and mtime of the file that it replaced, and Adler-32 alone is weak.
func (r *Record) hasChecksumsOf(result *job.Result) bool {
	crc := result.Remote.CRC32C // 0 if the job copied nothing
	return r.Adler32 == result.Sum && (r.CRC32C == nil || crc == 0 || *r.CRC32C == crc)
}

// storedRecord is a Record as docs/dev/formats.md describes it.
type storedRecord struct {
	Format   int               `json:"format"`
	Adler32  *checksum.Adler32 `json:"adler32"`
	CRC32C   *uint32           `json:"crc32c,omitempty"`
	MD5      *checksum.MD5     `json:"md5,omitempty"`
	Size     *int64            `json:"size"`
	ModTime  time.Time         `json:"mtime"`
	Archived time.Time         `json:"archived,omitzero"`
	Checked  time.Time         `json:"checked,omitzero"`
	Damage   string            `json:"damaged,omitempty"`
	Source   job.Source        `json:"source,omitzero"`
}

func modTime(st unix.Stat_t) time.Time { return time.Unix(st.Mtim.Unix()) }

// readRecord returns nil if f has no record. One that is there and cannot be
// understood gives errDamaged or errNewer.
func readRecord(f *os.File) (*Record, error) {
	buf := make([]byte, maxRecord)
	n, err := unix.Fgetxattr(int(f.Fd()), recordAttr, buf)
	switch {
	case errors.Is(err, unix.ENODATA), errors.Is(err, errors.ErrUnsupported):
		return nil, nil
	case errors.Is(err, unix.ERANGE):
		return nil, errNewer // this version writes no record longer than maxRecord
	case err != nil:
		return nil, err
	}
	return parseRecord(buf[:n])
}

// parseRecord fails with errDamaged or errNewer.
func parseRecord(data []byte) (*Record, error) {
	if s, ok := parseUsual(data); ok {
		return s.record()
	}
	var s storedRecord
	if err := decode(data, &s); err != nil {
		return nil, err
	}
	return s.record()
}

func (s storedRecord) record() (*Record, error) {
	if s.Adler32 == nil || s.Size == nil {
		return nil, errDamaged
	}
	if s.CRC32C == nil && s.Source.FES != "" { // early records have the CRC-32C only in Source
		s.CRC32C = new(s.Source.CRC32C)
	}
	return &Record{
		Set:     checksum.Set{Size: *s.Size, Adler32: *s.Adler32, CRC32C: s.CRC32C, MD5: s.MD5},
		ModTime: s.ModTime, Archived: cmp.Or(s.Archived, s.ModTime), Checked: s.Checked, Damage: s.Damage, Source: s.Source,
	}, nil
}

// loadRecord sets i.Record and i.RecordFault from f. An I/O error is returned rather than
// taken for "no record", or a transient fault would let the file go unchecked.
func (i *Info) loadRecord(f *os.File) error {
	record, err := readRecord(f)
	if err != nil && !errors.Is(err, errDamaged) && !errors.Is(err, errNewer) {
		return err
	}
	i.Record, i.RecordFault = record, err
	return nil
}

// writeRecord stores r in f's extended attribute. flags are those of setxattr(2).
func writeRecord(f *os.File, r Record, flags int) error {
	data, err := bytejson.Marshal(storedRecord{
		Format: format, Adler32: &r.Adler32, CRC32C: r.CRC32C, MD5: r.MD5, Size: &r.Size, ModTime: r.ModTime.UTC(),
		Archived: r.Archived.UTC(), Checked: r.Checked.UTC().Truncate(time.Second), Damage: r.Damage, Source: r.Source,
	})
	if err == nil && len(data) > maxRecord {
		err = unix.E2BIG
	}
	if err == nil {
		err = setAttribute(f, data, flags)
	}
	if err != nil && r.Source != (job.Source{}) && !errors.Is(err, os.ErrPermission) {
		// The record may be too long, which file systems report with various errors. Source is only an
		// optimization, so try again without it.
		r.Source = job.Source{}
		return writeRecord(f, r, flags)
	}
	return err
}

// setAttribute writes data to f's record attribute. Even the owner may not do that on a
// read-only file, so such a file is made writable for a moment.
func setAttribute(f *os.File, data []byte, flags int) error {
	const tries = 3 // another reader may make the file read-only again in between
	fd := int(f.Fd())
	err := unix.Fsetxattr(fd, recordAttr, data, flags)
	for try := 0; errors.Is(err, unix.EACCES) && try < tries; try++ {
		wasWritable, refused := setWritable(f, true)
		if refused != nil {
			return refused
		}
		err = unix.Fsetxattr(fd, recordAttr, data, flags)
		if !wasWritable {
			_, stuck := setWritable(f, false)
			err = cmp.Or(err, stuck)
		}
	}
	return err
}

// setWritable sets or clears the owner's write permission on f, and returns its previous state.
func setWritable(f *os.File, writable bool) (was bool, _ error) {
	st, err := fstat(f)
	was = st.Mode&unix.S_IWUSR != 0
	if err != nil || was == writable {
		return was, err
	}
	return was, unix.Fchmod(int(f.Fd()), st.Mode^unix.S_IWUSR)
}
