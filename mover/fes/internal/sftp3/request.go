package sftp3

import (
	"encoding/binary"
	"io/fs"
)

// Packet types.
const (
	typeInit          = 1
	typeVersion       = 2
	typeOpen          = 3
	typeClose         = 4
	typeRead          = 5
	typeWrite         = 6
	typeLstat         = 7
	typeSetstat       = 9
	typeRemove        = 13
	typeMkdir         = 14
	typeStat          = 17
	typeRename        = 18
	typeStatus        = 101
	typeHandle        = 102
	typeData          = 103
	typeAttrs         = 105
	typeExtended      = 200
	typeExtendedReply = 201
)

const (
	extFsync   = "fsync@openssh.com"
	extLimits  = "limits@openssh.com"
	extReplace = "posix-rename@openssh.com"
	extStatvfs = "statvfs@openssh.com"
)

const (
	openRead      = 0x01
	openWrite     = 0x02
	openCreate    = 0x08
	openExclusive = 0x20

	noAttrs  = 0 // leaves the mode to the server's umask
	onlyMode = 4 // the permissions follow
)

// A Handle names an open file.
type Handle string

// A Request is something to ask of the server.
type Request struct {
	kind      byte
	extension string
	names     []string
	numbers   []uint32
}

// Stat asks for the Attrs of what path leads to.
func Stat(path string) Request { return Request{kind: typeStat, names: []string{path}} }

// Lstat asks for the Attrs of path itself, even if it is a link.
func Lstat(path string) Request { return Request{kind: typeLstat, names: []string{path}} }

// Open asks for a Handle to read from.
func Open(path string) Request {
	return Request{kind: typeOpen, names: []string{path}, numbers: []uint32{openRead, noAttrs}}
}

// Create asks for a Handle to a new file. It fails if the name is taken.
func Create(path string, mode fs.FileMode) Request {
	return Request{kind: typeOpen, names: []string{path}, numbers: []uint32{openWrite | openCreate | openExclusive, onlyMode, uint32(mode.Perm())}}
}

// Update asks for a Handle to write to a file that exists. It truncates nothing.
func Update(path string) Request {
	return Request{kind: typeOpen, names: []string{path}, numbers: []uint32{openWrite, noAttrs}}
}

// Chmod sets the permissions of what path leads to.
func Chmod(path string, mode fs.FileMode) Request {
	return Request{kind: typeSetstat, names: []string{path}, numbers: []uint32{onlyMode, uint32(mode.Perm())}}
}

// Close gives up a handle.
func Close(h Handle) Request { return Request{kind: typeClose, names: []string{string(h)}} }

// Fsync flushes an open file to the server's disk.
func Fsync(h Handle) Request {
	return Request{kind: typeExtended, extension: extFsync, names: []string{string(h)}}
}

// Mkdir makes one directory.
func Mkdir(path string) Request {
	return Request{kind: typeMkdir, names: []string{path}, numbers: []uint32{noAttrs}}
}

// Remove deletes a file.
func Remove(path string) Request { return Request{kind: typeRemove, names: []string{path}} }

// Rename moves a file. It should fail if the name is taken, but some servers
// overwrite.
func Rename(from, to string) Request { return Request{kind: typeRename, names: []string{from, to}} }

// Replace moves a file over another in one step.
func Replace(from, to string) Request {
	return Request{kind: typeExtended, extension: extReplace, names: []string{from, to}}
}

// Statvfs asks for the Space of the file system that holds path.
func Statvfs(path string) Request {
	return Request{kind: typeExtended, extension: extStatvfs, names: []string{path}}
}

// answer returns the type of the reply that means success.
func (r Request) answer() byte {
	switch {
	case r.kind == typeOpen:
		return typeHandle
	case r.kind == typeRead:
		return typeData
	case r.kind == typeStat, r.kind == typeLstat:
		return typeAttrs
	case r.extension == extLimits, r.extension == extStatvfs:
		return typeExtendedReply
	}
	return typeStatus
}

func (r Request) append(b []byte, id uint32) []byte {
	var body []byte
	if r.extension != "" {
		body = appendString(body, r.extension)
	}
	for _, name := range r.names {
		body = appendString(body, name)
	}
	for _, n := range r.numbers {
		body = binary.BigEndian.AppendUint32(body, n)
	}
	return append(appendHeader(b, r.kind, id, len(body)), body...)
}

func appendHeader(b []byte, kind byte, id uint32, bodyLen int) []byte {
	b = binary.BigEndian.AppendUint32(b, uint32(5+bodyLen))
	return binary.BigEndian.AppendUint32(append(b, kind), id)
}

func appendString(b []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(len(s))), s...)
}

// rangeLen is the length of what appendRange appends.
func rangeLen(h Handle) int { return headerLen + 4 + len(h) + 8 + 4 }

// appendRange appends a request to read n bytes, or all but the data of one to
// write them.
func appendRange(b []byte, kind byte, id uint32, h Handle, offset int64, n int) []byte {
	bodyLen := rangeLen(h) - headerLen
	if kind == typeWrite {
		bodyLen += n
	}
	b = appendString(appendHeader(b, kind, id, bodyLen), string(h))
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(b, uint64(offset)), uint32(n))
}
