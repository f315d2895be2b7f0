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
	name := cmp.Or(accounts.UserName(cred.Uid), fmt.Sprint("uid", cred.Uid))
	return identity{user: name, gids: append(gids, cred.Gid), local: true, admin: cred.Uid == 0 || int(cred.Uid) == os.Geteuid()}, nil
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

// ViewerGID looks up the system group whose members are viewers on the local socket. Its
// error is job.ErrDenied if there is no such group, and job.ErrUnavailable if the lookup has failed.
func (c Config) ViewerGID() (uint32, error) { return viewerGID(c.ViewerGroup, accounts.LookupGroup) }

func viewerGID(name string, lookup func(string) (accounts.Group, error)) (uint32, error) {
	if name == "" {
		return uint32(os.Getegid()), nil
	}
	if gid, err := strconv.ParseUint(name, 10, 32); err == nil { // a group need not have a name
		return uint32(gid), nil
	}
	group, err := lookup(name)
	switch {
	case errors.Is(err, accounts.ErrUnknown):
		return 0, job.Errorf(job.ErrDenied, "gateway.viewer_group: this DM knows no group %q; create it, or name another", name)
	case err != nil:
		return 0, job.Errorf(job.ErrUnavailable, "gateway.viewer_group: cannot look up %v", err)
	}
	return uint32(group.GID), nil
}

// localRole returns the role of a local account: admin or viewer. Any other account gets an error.
func (g *Gateway) localRole(who identity) (archive.Role, error) {
	if who.admin {
		return archive.Admin, nil
	}
	gid, err := g.settings.Load().ViewerGID()
	if err != nil {
		return "", err
	}
	if !slices.Contains(who.gids, gid) {
		return "", job.Errorf(job.ErrDenied, "the account %s may not use this DM's socket; to make it a viewer, add it to the group with id %d, "+
			`or add viewer_group = "GROUP" to [gateway] with one of its groups`, who.user, gid)
	}
	return archive.Viewer, nil
}
