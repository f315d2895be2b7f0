package sftp3

import (
	"fmt"

	"gridms/mover/sftpwire"
)

const maxHandleLen = 256

// A Reply holds Err, or else the field that its request asked for.
type Reply struct {
	Err    error // a *Status, or the Client's Err
	Handle Handle
	Attrs  sftpwire.Attrs
	Names  []Name
	Space  Space
	limits struct{ packet, read, write uint64 }
}

// A Name is one entry of a directory, exactly as the server sent it.
type Name struct {
	Name  string
	Long  string // the line that ls -l would print
	Attrs sftpwire.Attrs
}

// A Status is a refusal by the server.
type Status struct {
	Code    sftpwire.Code
	Message string
}

func (s *Status) Error() string { return fmt.Sprintf("the node says %.200q (%v)", s.Message, s.Code) }

// Unwrap returns the code.
func (s *Status) Unwrap() error { return s.Code }

// Space is what a file system has left for an ordinary user.
type Space struct {
	Free        uint64 // in bytes
	OutOfInodes bool
}

// reply reads the body of the answer to r. It is not for file data.
func (c *Client) reply(r Request, kind byte, length int64) (reply Reply) {
	d := c.body(length)
	switch {
	case kind == sftpwire.TypeStatus:
		if reply.Err = decodeStatus(&d); reply.Err == nil && r.answer() != sftpwire.TypeStatus {
			c.violation("it answered a request of type %d with a bare OK", r.kind)
		}
	case kind != r.answer():
		c.violation("it answered a request of type %d with type %d", r.kind, kind)
	case kind == sftpwire.TypeHandle:
		if reply.Handle = Handle(d.Bytes()); len(reply.Handle) > maxHandleLen {
			c.violation("it sent a handle of %d bytes", len(reply.Handle))
		}
	case kind == sftpwire.TypeAttrs:
		reply.Attrs = d.Attrs()
	case kind == sftpwire.TypeName:
		if reply.Names = decodeNames(&d); len(reply.Names) == 0 {
			c.violation("it sent a list of no names")
		}
	case r.extension == sftpwire.ExtStatVFS:
		reply.Space = decodeSpace(&d)
	case r.extension == sftpwire.ExtLimits:
		reply.limits.packet, reply.limits.read, reply.limits.write = d.Uint64(), d.Uint64(), d.Uint64()
	}
	if d.Bad {
		c.violation("a reply of type %d is cut short, or holds a size beyond any file", kind)
	}
	if c.err != nil {
		return Reply{Err: c.err}
	}
	return reply
}

func decodeStatus(d *sftpwire.Decoder) error {
	code := sftpwire.Code(d.Uint32())
	if code == sftpwire.OK {
		return nil
	}
	optional := *d // old servers send no message
	return &Status{code, optional.Text()}
}

func decodeNames(d *sftpwire.Decoder) (names []Name) {
	for count := d.Uint32(); count > 0 && !d.Bad; count-- {
		names = append(names, Name{d.Text(), d.Text(), d.Attrs()})
	}
	return names
}

func decodeSpace(d *sftpwire.Decoder) Space {
	var f [8]uint64 // the first fields of struct statvfs
	for i := range f {
		f[i] = d.Uint64()
	}
	blockSize, freeBlocks, inodes, freeInodes := f[1], f[4], f[5], f[7]
	return Space{Free: blockSize * freeBlocks, OutOfInodes: inodes > 0 && freeInodes == 0}
}
