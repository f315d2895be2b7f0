package sftp3

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"time"
)

const maxHandleLen = 256

// A Reply holds Err, or else the field that its request asked for.
type Reply struct {
	Err    error // a *Status, or the Client's Err
	Handle Handle
	Attrs  Attrs
	Space  Space
	limits struct{ packet, read, write uint64 }
}

// A Code is the server's reason for a refusal, and a target for errors.Is.
type Code uint32

// The codes that callers tell apart. The last two belong to later versions of
// the protocol, but some servers send them all the same.
const (
	success          Code = 0
	EOF              Code = 1
	NoSuchFile       Code = 2
	PermissionDenied Code = 3
	Failure          Code = 4
	Unsupported      Code = 8
	NoSpace          Code = 14
	QuotaExceeded    Code = 15
)

func (c Code) Error() string { return fmt.Sprintf("SFTP status %d", uint32(c)) }

// A Status is a refusal by the server.
type Status struct {
	Code    Code
	Message string
}

func (s *Status) Error() string { return fmt.Sprintf("the node says %.200q (%v)", s.Message, s.Code) }

// Unwrap returns the code.
func (s *Status) Unwrap() error { return s.Code }

// A Kind is a file's type.
type Kind uint32

// The kinds have the values of st_mode. Any other is a FIFO, socket or device.
const (
	Unknown   Kind = 0
	Directory Kind = 0o040000
	File      Kind = 0o100000
	Link      Kind = 0o120000

	kindMask = 0o170000
)

// Attrs describe a file, as far as the server tells.
type Attrs struct {
	Kind    Kind
	Size    int64       // negative if not told
	ModTime time.Time   // zero if not told
	Mode    fs.FileMode // the permissions; 0 if not told
}

// Space is what a file system has left for an ordinary user.
type Space struct {
	Free        uint64 // in bytes
	OutOfInodes bool
}

// reply reads the body of the answer to r. It is not for file data.
func (c *Client) reply(r Request, kind byte, length int64) (reply Reply) {
	d := c.body(length)
	switch {
	case kind == typeStatus:
		if reply.Err = d.status(); reply.Err == nil && r.answer() != typeStatus {
			c.violation("it answered a request of type %d with a bare OK", r.kind)
		}
	case kind != r.answer():
		c.violation("it answered a request of type %d with type %d", r.kind, kind)
	case kind == typeHandle:
		if reply.Handle = Handle(d.bytes()); len(reply.Handle) > maxHandleLen {
			c.violation("it sent a handle of %d bytes", len(reply.Handle))
		}
	case kind == typeAttrs:
		reply.Attrs = d.attrs()
	case r.extension == extStatvfs:
		reply.Space = d.space()
	case r.extension == extLimits:
		reply.limits.packet, reply.limits.read, reply.limits.write = d.uint64(), d.uint64(), d.uint64()
	}
	if d.short {
		c.violation("a reply of type %d is cut short", kind)
	}
	if c.err != nil {
		return Reply{Err: c.err}
	}
	return reply
}

// A decoder takes fields from a packet. Past the end it gives zeros.
type decoder struct {
	rest  []byte
	short bool
}

func (d *decoder) take(n uint32) []byte {
	if uint64(n) > uint64(len(d.rest)) {
		d.rest, d.short = nil, true
		return nil
	}
	field := d.rest[:n]
	d.rest = d.rest[n:]
	return field
}

func (d *decoder) uint32() uint32 {
	if field := d.take(4); field != nil {
		return binary.BigEndian.Uint32(field)
	}
	return 0
}

func (d *decoder) uint64() uint64 { return uint64(d.uint32())<<32 | uint64(d.uint32()) }
func (d *decoder) bytes() []byte  { return d.take(d.uint32()) }

func (d *decoder) status() error {
	code := Code(d.uint32())
	if code == success {
		return nil
	}
	optional := *d // old servers send no message
	return &Status{code, string(optional.bytes())}
}

func (d *decoder) attrs() Attrs {
	const hasSize, hasOwner, hasMode, hasTimes = 1, 2, 4, 8
	a, flags := Attrs{Size: -1}, d.uint32()
	if flags&hasSize != 0 {
		a.Size = int64(d.uint64())
	}
	if flags&hasOwner != 0 {
		d.take(8)
	}
	if flags&hasMode != 0 {
		mode := d.uint32()
		a.Kind, a.Mode = Kind(mode&kindMask), fs.FileMode(mode).Perm()
	}
	if flags&hasTimes != 0 {
		d.take(4) // the time of access
		a.ModTime = time.Unix(int64(d.uint32()), 0)
	}
	return a
}

func (d *decoder) space() Space {
	var f [8]uint64 // the first fields of struct statvfs
	for i := range f {
		f[i] = d.uint64()
	}
	blockSize, freeBlocks, inodes, freeInodes := f[1], f[4], f[5], f[7]
	return Space{Free: blockSize * freeBlocks, OutOfInodes: inodes > 0 && freeInodes == 0}
}
