package disk

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// apply returns the permissions to create with in dir, and whether they must
// then be set again, to undo the daemon's own umask. Where a folder has a
// default ACL, that decides and no umask counts.
func (u Umask) apply(dir folder, full uint32) (perm uint32, exact bool) {
	if n, err := unix.Fgetxattr(dir.fd(), "system.posix_acl_default", nil); err == nil && n > 0 {
		return full, false
	}
	return full &^ uint32(u), true
}

// setPerm keeps an inherited setgid bit.
func setPerm(f *os.File, perm uint32) error {
	st, err := fstat(f)
	if err != nil || st.Mode&0o777 == perm {
		return err
	}
	return unix.Fchmod(int(f.Fd()), st.Mode&unix.S_ISGID|perm)
}

var specialBits = map[uint32]fs.FileMode{unix.S_ISUID: fs.ModeSetuid, unix.S_ISGID: fs.ModeSetgid, unix.S_ISVTX: fs.ModeSticky}

func unixMode(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	for bit, flag := range specialBits {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return bits
}
