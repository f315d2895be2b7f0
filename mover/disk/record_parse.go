package disk

import (
	"bytes"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"gridms/checksum"
)

// parseUsual parses a record that has exactly the layout which writeRecord gives it, no damage mark, and no
// escape in a string. For all other data it returns false, and decode must judge the data. parseUsual exists
// for speed: encoding/json takes longer over a record than the kernel takes to find the file and the record.
func parseUsual(data []byte) (s storedRecord, ok bool) {
	r := recordScanner{rest: data}
	r.expect(`{"format":1,"adler32":`)
	s.Format, s.Adler32 = 1, new(r.adler32())
	if r.skip(`,"crc32c":`) {
		s.CRC32C = new(uint32(r.number(math.MaxUint32)))
	}
	if r.skip(`,"md5":`) {
		s.MD5 = new(checksum.MD5)
		r.check(s.MD5.UnmarshalText(r.text()) == nil)
	}
	r.expect(`,"size":`)
	s.Size = new(int64(r.number(math.MaxInt64)))
	r.expect(`,"mtime":`)
	s.ModTime = r.time()
	if r.skip(`,"archived":`) {
		s.Archived = r.time()
	}
	if r.skip(`,"checked":`) {
		s.Checked = r.time()
	}
	if r.skip(`,"source":{"fes":`) {
		s.Source.FES = string(r.text())
		r.expect(`,"path":`)
		s.Source.Path = string(r.text())
		r.expect(`,"mtime":`)
		s.Source.ModTime = r.time()
		if r.skip(`,"crc32c":`) {
			s.Source.CRC32C = uint32(r.number(math.MaxUint32))
		}
		s.Source.Fresh = r.skip(`,"fresh":true`)
		r.expect(`}`)
	}
	r.expect(`}`)
	return s, !r.failed && len(r.rest) == 0
}

// A recordScanner reads the JSON values of a record. Once it has failed, the values that it returns mean nothing.
type recordScanner struct {
	rest   []byte
	failed bool
}

func (r *recordScanner) check(ok bool) { r.failed = r.failed || !ok }

func (r *recordScanner) expect(literal string) { r.check(r.skip(literal)) }

// skip consumes literal if it comes next, and reports whether it did.
func (r *recordScanner) skip(literal string) (found bool) {
	r.rest, found = bytes.CutPrefix(r.rest, []byte(literal))
	return found
}

// text reads a string that has no escapes.
func (r *recordScanner) text() (text []byte) {
	r.expect(`"`)
	text, r.rest, _ = bytes.Cut(r.rest, []byte(`"`)) // without a closing quote, the next expect fails
	for _, c := range text {
		if c < ' ' || c == '\\' {
			r.failed = true
		}
	}
	r.check(utf8.Valid(text))
	return text
}

// number reads a whole number from 0 to limit.
func (r *recordScanner) number(limit uint64) uint64 {
	end := 0
	for end < len(r.rest) && '0' <= r.rest[end] && r.rest[end] <= '9' {
		end++
	}
	n, err := strconv.ParseUint(string(r.rest[:end]), 10, 64)
	r.check(err == nil && n <= limit && (r.rest[0] != '0' || end == 1)) // JSON allows no leading zero
	r.rest = r.rest[end:]
	return n
}

func (r *recordScanner) adler32() checksum.Adler32 {
	digits := r.text()
	n, err := strconv.ParseUint(string(digits), 16, 32)
	r.check(err == nil && len(digits) == 8)
	return checksum.Adler32(n)
}

func (r *recordScanner) time() (t time.Time) {
	r.check(t.UnmarshalText(r.text()) == nil)
	return t
}
