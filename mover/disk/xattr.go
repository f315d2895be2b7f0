package disk

import (
	"errors"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// getxattr reads an extended attribute of name into buffer, without opening the file or following a link.
func (f directory) getxattr(name, attribute string, buffer []byte) (n int, err error) {
	n, err = getxattrat(f.fd(), name, attribute, buffer)
	// Linux before 6.13 lacks the system call, and an older systemd's filter refuses it. The way through
	// /proc gives the same answer, in about twice the time.
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		return unix.Lgetxattr(procName(f.file)+"/"+name, attribute, buffer)
	}
	return n, err
}

// getxattrat makes the system call of that name, for which package unix has no function.
func getxattrat(dir int, name, attribute string, buffer []byte) (int, error) {
	cName, err := unix.BytePtrFromString(name)
	if err != nil {
		return 0, err
	}
	cAttribute, err := unix.BytePtrFromString(attribute)
	if err != nil {
		return 0, err
	}
	// The kernel gets the buffer's address as a number, so the buffer must neither move nor be freed.
	var pinner runtime.Pinner
	pinner.Pin(&buffer[0])
	defer pinner.Unpin()
	args := struct { // struct xattr_args
		value       uint64
		size, flags uint32
	}{value: uint64(uintptr(unsafe.Pointer(&buffer[0]))), size: uint32(len(buffer))}

	n, _, errno := unix.Syscall6(unix.SYS_GETXATTRAT, uintptr(dir), uintptr(unsafe.Pointer(cName)), unix.AT_SYMLINK_NOFOLLOW,
		uintptr(unsafe.Pointer(cAttribute)), uintptr(unsafe.Pointer(&args)), unsafe.Sizeof(args))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
