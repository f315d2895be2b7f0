package sftpd

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"math"
	"time"

	"github.com/pkg/sftp"
)

// The packet types that the filter and the handlers tell apart.
const (
	fxpInit     = 1
	fxpVersion  = 2
	fxpOpen     = 3
	fxpClose    = 4
	fxpRead     = 5
	fxpWrite    = 6
	fxpFstat    = 8
	fxpSetstat  = 9
	fxpFsetstat = 10
	fxpReaddir  = 12
	fxpMkdir    = 14
	fxpRename   = 18

	fxpStatus        = 101
	fxpHandle        = 102
	fxpExtended      = 200
	fxpExtendedReply = 201
)

// The extensions of OpenSSH that are offered. Its fsync is not among them: an
// upload has no name before it is closed, so no fsync could make it last. Closing does.
const (
	extLimits  = "limits@openssh.com"
	extRename  = "posix-rename@openssh.com"
	extStatVFS = "statvfs@openssh.com"
)

// A request is what the handlers need of a packet, and the library does not pass on.
type request struct {
	kind         byte
	id           uint32
	extension    string
	handle       string
	path, target string
	attrs        attrs
}

// attrs are a file's attributes. Nil or zero means that they were not sent.
type attrs struct {
	size    *int64
	owner   *[2]uint32 // user and group
	mode    *fs.FileMode
	modTime time.Time
}

var errMalformed = errors.New("a malformed packet")

// parseRequest reads a packet, less its length. Of a WRITE it needs only the start.
func parseRequest(packet []byte) (request, error) {
	if len(packet) == 0 {
		return request{}, errMalformed
	}
	d := decoder{rest: packet[1:]}
	r := request{kind: packet[0], id: d.uint32()}
	switch r.kind {
	case fxpInit:
	case fxpClose, fxpRead, fxpWrite, fxpFstat, fxpReaddir:
		r.handle = d.string()
	case fxpFsetstat:
		r.handle, r.attrs = d.string(), d.attrs()
	case fxpOpen:
		r.path, _, r.attrs = d.string(), d.uint32(), d.attrs()
	case fxpSetstat, fxpMkdir:
		r.path, r.attrs = d.string(), d.attrs()
	case fxpRename:
		r.path, r.target = d.string(), d.string()
	case fxpExtended:
		switch r.extension = d.string(); r.extension {
		case extRename:
			r.path, r.target = d.string(), d.string()
		case extStatVFS:
			r.path = d.string()
		}
	default:
		r.path = d.string()
	}
	if d.bad {
		return r, errMalformed
	}
	return r, nil
}

// A decoder gives zeros once it has run out of bytes.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) take(n uint32) []byte {
	if uint64(n) > uint64(len(d.rest)) {
		d.rest, d.bad = nil, true
		return make([]byte, min(n, 8))
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) uint32() uint32 { return binary.BigEndian.Uint32(d.take(4)) }
func (d *decoder) string() string { return string(d.take(d.uint32())) }

func (d *decoder) attrs() (a attrs) {
	const hasSize, hasOwner, hasMode, hasTimes = 1, 2, 4, 8
	flags := d.uint32()
	if flags&hasSize != 0 {
		size := binary.BigEndian.Uint64(d.take(8))
		a.size, d.bad = new(int64(size)), d.bad || size > math.MaxInt64
	}
	if flags&hasOwner != 0 {
		a.owner = &[2]uint32{d.uint32(), d.uint32()}
	}
	if flags&hasMode != 0 {
		a.mode = new((&sftp.FileStat{Mode: d.uint32()}).FileMode() &^ fs.ModeType)
	}
	if flags&hasTimes != 0 {
		d.uint32() // the time of access is DMF's business
		a.modTime = time.Unix(int64(d.uint32()), 0)
	}
	return a
}

// encode returns a whole packet. Its fields are uint32, uint64 or string.
func encode(kind byte, fields ...any) []byte {
	p := []byte{0, 0, 0, 0, kind}
	for _, field := range fields {
		switch field := field.(type) {
		case uint32:
			p = binary.BigEndian.AppendUint32(p, field)
		case uint64:
			p = binary.BigEndian.AppendUint64(p, field)
		case string:
			p = append(binary.BigEndian.AppendUint32(p, uint32(len(field))), field...)
		}
	}
	binary.BigEndian.PutUint32(p, uint32(len(p)-4))
	return p
}
