package sftpwire

import (
	"encoding/binary"
	"io/fs"
	"math"
	"syscall"
	"time"

	"gridms/etc"
)

// A Decoder takes the fields of a packet. It gives zeros once it has run out of bytes.
type Decoder struct {
	Rest []byte
	Bad  bool // a field was cut short, or out of range
}

// Take returns the next n bytes, without copying them.
func (d *Decoder) Take(n uint32) []byte {
	if uint64(n) > uint64(len(d.Rest)) {
		d.Rest, d.Bad = nil, true
		return make([]byte, min(n, 8))
	}
	taken := d.Rest[:n]
	d.Rest = d.Rest[n:]
	return taken
}

// Uint32, Uint64, Bytes and Text each take one field. The last two begin with their length.
func (d *Decoder) Uint32() uint32 { return binary.BigEndian.Uint32(d.Take(4)) }
func (d *Decoder) Uint64() uint64 { return binary.BigEndian.Uint64(d.Take(8)) }
func (d *Decoder) Bytes() []byte  { return d.Take(d.Uint32()) }
func (d *Decoder) Text() string   { return string(d.Bytes()) }

// Int64 takes a size or an offset.
func (d *Decoder) Int64() int64 {
	n := d.Uint64()
	d.Bad = d.Bad || n > math.MaxInt64
	return int64(n)
}

// Attrs are a file's attributes. Nil or zero means that they were not sent.
type Attrs struct {
	Size    *int64
	Owner   *[2]uint32   // user and group
	Kind    uint32       // syscall.S_IFREG, or another type of st_mode
	Mode    *fs.FileMode // without the type
	ModTime time.Time
}

// Attrs takes a file's attributes.
func (d *Decoder) Attrs() (a Attrs) {
	flags := d.Uint32()
	if flags&HasSize != 0 {
		a.Size = new(d.Int64())
	}
	if flags&HasOwner != 0 {
		a.Owner = &[2]uint32{d.Uint32(), d.Uint32()}
	}
	if flags&HasMode != 0 {
		bits := d.Uint32()
		a.Kind, a.Mode = bits&syscall.S_IFMT, new(etc.Permissions(bits))
	}
	if flags&HasTimes != 0 {
		d.Uint32() // the time of access is DMF's business
		a.ModTime = time.Unix(int64(d.Uint32()), 0)
	}
	if flags&HasExtensions != 0 {
		for count := d.Uint32(); count > 0 && !d.Bad; count-- {
			d.Bytes() // the extension's name
			d.Bytes() // its value
		}
	}
	return a
}
