package etc

import (
	"io/fs"
	"syscall"
)

// specialBits relates the special mode bits of Unix to those of Go.
var specialBits = map[uint32]fs.FileMode{syscall.S_ISUID: fs.ModeSetuid, syscall.S_ISGID: fs.ModeSetgid, syscall.S_ISVTX: fs.ModeSticky}

// ModeBits returns a mode as chmod(2) takes it, without the file's type.
func ModeBits(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	for bit, flag := range specialBits {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return bits
}

// Permissions is the reverse of ModeBits.
func Permissions(bits uint32) fs.FileMode {
	mode := fs.FileMode(bits).Perm()
	for bit, flag := range specialBits {
		if bits&bit != 0 {
			mode |= flag
		}
	}
	return mode
}

// OwnerAll lets a directory's owner list, change and enter the directory.
const OwnerAll fs.FileMode = 0o700

// PreservedDirMode returns the mode for a copy of a directory whose mode is source. The copy, whose mode
// is has, keeps the setgid bit that it may have inherited, and never takes setuid or setgid from source.
// Its owner may always list and enter the copy, or its files could not be read back.
func PreservedDirMode(source, has fs.FileMode) fs.FileMode {
	return source&(fs.ModePerm|fs.ModeSticky) | has&fs.ModeSetgid | 0o500
}
