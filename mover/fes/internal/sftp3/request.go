package sftp3

import (
	"encoding/binary"
	"io/fs"
	"time"

	"gridms/etc"
	"gridms/mover/sftpwire"
)

// noAttrs leaves the mode to the server's umask.
const noAttrs uint32 = 0

// A Handle names an open file.
type Handle string

// A Request is something to ask of the server.
type Request struct {
	kind      byte
	extension string
	fields    []any
}

func request(kind byte, fields ...any) Request { return Request{kind: kind, fields: fields} }

func extended(name string, fields ...any) Request {
	return Request{sftpwire.TypeExtended, name, []any{name, fields}}
}

// Stat asks for the Attrs of what path leads to.
func Stat(path string) Request { return request(sftpwire.TypeStat, path) }

// Lstat asks for the Attrs of path itself, even if it is a link.
func Lstat(path string) Request { return request(sftpwire.TypeLstat, path) }

// Fstat asks for the Attrs of an open file.
func Fstat(h Handle) Request { return request(sftpwire.TypeFstat, string(h)) }

// Open asks for a Handle to read from.
func Open(path string) Request {
	return request(sftpwire.TypeOpen, path, sftpwire.FlagRead, noAttrs)
}

// Create asks for a Handle to a new file. It fails if the name is taken.
func Create(path string, mode fs.FileMode) Request {
	return request(sftpwire.TypeOpen, path, sftpwire.FlagWrite|sftpwire.FlagCreate|sftpwire.FlagExclusive, sftpwire.HasMode, uint32(mode.Perm()))
}

// Update asks for a Handle to write to a file that exists. It truncates nothing.
func Update(path string) Request {
	return request(sftpwire.TypeOpen, path, sftpwire.FlagWrite, noAttrs)
}

// Chmod sets the mode of path, following symbolic links.
func Chmod(path string, mode fs.FileMode) Request {
	return request(sftpwire.TypeSetstat, path, sftpwire.HasMode, etc.ModeBits(mode))
}

// Setstat is Chmod that also sets the times of path, in whole seconds. Their Unix times must fit a uint32.
func Setstat(path string, mode fs.FileMode, atime, mtime time.Time) Request {
	return request(sftpwire.TypeSetstat, path, sftpwire.HasMode|sftpwire.HasTimes, etc.ModeBits(mode), uint32(atime.Unix()), uint32(mtime.Unix()))
}

// Close gives up a handle.
func Close(h Handle) Request { return request(sftpwire.TypeClose, string(h)) }

// Fsync flushes an open file to the server's disk.
func Fsync(h Handle) Request {
	return extended(sftpwire.ExtFsync, string(h))
}

// Mkdir makes one directory, with mode less the server's umask.
func Mkdir(path string, mode fs.FileMode) Request {
	return request(sftpwire.TypeMkdir, path, sftpwire.HasMode, uint32(mode.Perm()))
}

// Opendir asks for a Handle to list a directory, following symbolic links.
func Opendir(path string) Request { return request(sftpwire.TypeOpendir, path) }

// Readdir asks for the next Names of an open directory. After the last, it fails with sftpwire.EOF.
func Readdir(h Handle) Request { return request(sftpwire.TypeReaddir, string(h)) }

// Remove deletes a file.
func Remove(path string) Request { return request(sftpwire.TypeRemove, path) }

// Rename moves a file. It should fail if the name is taken, but some servers
// overwrite.
func Rename(from, to string) Request { return request(sftpwire.TypeRename, from, to) }

// Replace moves a file over another in one step.
func Replace(from, to string) Request {
	return extended(sftpwire.ExtRename, from, to)
}

// Statvfs asks for the Space of the file system that holds path.
func Statvfs(path string) Request {
	return extended(sftpwire.ExtStatVFS, path)
}

// answer returns the type of the reply that means success.
func (r Request) answer() byte {
	switch {
	case r.kind == sftpwire.TypeOpen, r.kind == sftpwire.TypeOpendir:
		return sftpwire.TypeHandle
	case r.kind == sftpwire.TypeReaddir:
		return sftpwire.TypeName
	case r.kind == sftpwire.TypeRead:
		return sftpwire.TypeData
	case r.kind == sftpwire.TypeStat, r.kind == sftpwire.TypeLstat, r.kind == sftpwire.TypeFstat:
		return sftpwire.TypeAttrs
	case r.extension == sftpwire.ExtLimits, r.extension == sftpwire.ExtStatVFS:
		return sftpwire.TypeExtendedReply
	}
	return sftpwire.TypeStatus
}

func appendHeader(b []byte, kind byte, id uint32, bodyLen int) []byte {
	b = binary.BigEndian.AppendUint32(b, uint32(5+bodyLen))
	return binary.BigEndian.AppendUint32(append(b, kind), id)
}

// rangeLen is the length of what appendRange appends.
func rangeLen(h Handle) int { return headerLen + 4 + len(h) + 8 + 4 }

// appendRange appends a read or write request for n bytes at offset. The caller appends a write's data.
func appendRange(b []byte, kind byte, id uint32, h Handle, offset int64, n int) []byte {
	bodyLen := rangeLen(h) - headerLen
	if kind == sftpwire.TypeWrite {
		bodyLen += n
	}
	b = sftpwire.AppendString(appendHeader(b, kind, id, bodyLen), string(h))
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(b, uint64(offset)), uint32(n))
}
