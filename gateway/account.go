package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"gridms/etc/accounts"
	"gridms/gateway/archive"
	"gridms/queue/job"
)

// account asks the kernel which local account owns the process at the other end of conn.
func account(conn net.Conn) (identity, error) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return identity{}, errors.New("not a Unix socket")
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return identity{}, err
	}
	var cred *unix.Ucred
	var gids []uint32
	failed := raw.Control(func(fd uintptr) {
		cred, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		gids = peerGroups(fd)
	})
	if err = cmp.Or(failed, err); err != nil {
		return identity{}, err
	}
	uid := strconv.FormatUint(uint64(cred.Uid), 10)
	who := identity{user: "uid" + uid, gids: append(gids, cred.Gid), local: true, admin: cred.Uid == 0 || int(cred.Uid) == os.Geteuid()}
	if u, err := accounts.LookupUser(uid); err == nil {
		who.user = u.Name
	}
	return who, nil
}

// peerGroups returns the supplementary groups of the process at the other end of a Unix socket. It
// returns nil if the kernel cannot report them, as before Linux 4.13.
func peerGroups(fd uintptr) []uint32 {
	const gidSize = 4
	for size := uint32(64 * gidSize); ; {
		gids := make([]uint32, size/gidSize)
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_PEERGROUPS,
			uintptr(unsafe.Pointer(&gids[0])), uintptr(unsafe.Pointer(&size)), 0)
		if errno == 0 {
			return gids[:size/gidSize]
		} else if errno != unix.ERANGE { // on ERANGE the kernel has set size to what it needs
			return nil
		}
	}
}

// ViewerGID looks up the system group whose members are viewers on the local socket.
func (c Config) ViewerGID() (uint32, error) {
	if c.ViewerGroup == "" {
		return uint32(os.Getegid()), nil
	}
	if group, err := accounts.LookupGroup(c.ViewerGroup); err == nil {
		return uint32(group.GID), nil
	}
	gid, err := strconv.ParseUint(c.ViewerGroup, 10, 32) // a group need not have a name
	if err != nil {
		return 0, fmt.Errorf("gateway.viewer_group: this DM knows no group %q; create it, or name another", c.ViewerGroup)
	}
	return uint32(gid), nil
}

// localRole returns the role of a local account: admin or viewer. Any other account gets ErrDenied.
func (g *Gateway) localRole(who identity) (archive.Role, error) {
	if who.admin {
		return archive.Admin, nil
	}
	gid, err := g.settings.Load().ViewerGID()
	if err != nil {
		return "", job.Errorf(job.ErrDenied, "%v", err)
	}
	if !slices.Contains(who.gids, gid) {
		return "", job.Errorf(job.ErrDenied, "the account %s may not use this DM's socket; to make it a viewer, add it to the group with id %d, "+
			`or add viewer_group = "GROUP" to [gateway] with one of its groups`, who.user, gid)
	}
	return archive.Viewer, nil
}
