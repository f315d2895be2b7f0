// Package sftpwire is the wire format of SFTP version 3 with OpenSSH's extensions. It
// opens no connection and no file, and serves clients and servers alike.
package sftpwire

import (
	"encoding/binary"
	"fmt"
)

// Version is the version of the protocol.
const Version uint32 = 3

// The types of packets.
const (
	TypeInit = iota + 1
	TypeVersion
	TypeOpen
	TypeClose
	TypeRead
	TypeWrite
	TypeLstat
	TypeFstat
	TypeSetstat
	TypeFsetstat
	TypeOpendir
	TypeReaddir
	TypeRemove
	TypeMkdir
	TypeRmdir
	TypeRealpath
	TypeStat
	TypeRename
	TypeReadlink
	TypeSymlink

	TypeStatus        = 101
	TypeHandle        = 102
	TypeData          = 103
	TypeName          = 104
	TypeAttrs         = 105
	TypeExtended      = 200
	TypeExtendedReply = 201
)

// The flags of an OPEN.
const (
	FlagRead uint32 = 1 << iota
	FlagWrite
	FlagAppend
	FlagCreate
	FlagTruncate
	FlagExclusive
)

// The flags that say which attributes follow.
const (
	HasSize uint32 = 1 << iota
	HasOwner
	HasMode
	HasTimes

	HasExtensions uint32 = 1 << 31
)

// The extensions of OpenSSH.
const (
	ExtFsync   = "fsync@openssh.com"
	ExtLimits  = "limits@openssh.com"
	ExtLink    = "hardlink@openssh.com"
	ExtRename  = "posix-rename@openssh.com"
	ExtStatVFS = "statvfs@openssh.com"
)

// A Code is the outcome that a STATUS gives, and a target for errors.Is.
type Code uint32

// The codes that are in use. The last two belong to later versions of the protocol,
// but some servers send them all the same.
const (
	OK               Code = 0
	EOF              Code = 1
	NoSuchFile       Code = 2
	PermissionDenied Code = 3
	Failure          Code = 4
	Unsupported      Code = 8
	NoSpace          Code = 14
	QuotaExceeded    Code = 15
)

func (c Code) Error() string { return fmt.Sprintf("SFTP status %d", uint32(c)) }

// Encode returns a whole packet. A field is a uint32, uint64, Code or string, or a []any
// of further fields.
func Encode(kind byte, fields ...any) []byte {
	p := appendFields(append(make([]byte, 4, 64), kind), fields)
	binary.BigEndian.PutUint32(p, uint32(len(p)-4))
	return p
}

func appendFields(p []byte, fields []any) []byte {
	for _, field := range fields {
		switch field := field.(type) {
		case uint32:
			p = binary.BigEndian.AppendUint32(p, field)
		case uint64:
			p = binary.BigEndian.AppendUint64(p, field)
		case Code:
			p = binary.BigEndian.AppendUint32(p, uint32(field))
		case string:
			p = AppendString(p, field)
		default:
			p = appendFields(p, field.([]any))
		}
	}
	return p
}

// AppendString appends s after its length.
func AppendString(p []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint32(p, uint32(len(s))), s...)
}
