package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"gridms/cmd/internal/daemon"
	"gridms/etc/accounts"
)

// An account is a system account with its groups. gids[0] is its primary group.
type account struct {
	name string
	uid  int
	gids []int
}

// lookUpAccount finds an account by name or uid, and adds the given groups to those that it already has.
func lookUpAccount(name string, groups ...string) (account, error) {
	u, err := accounts.LookupUser(name)
	if errors.Is(err, accounts.ErrUnknown) {
		return account{}, fmt.Errorf("there is no account %q on this machine", name)
	} else if err != nil {
		return account{}, err
	}
	supplementary, _ := u.SupplementaryGIDs() // if this fails, the primary group is enough
	a := account{name: u.Name, uid: u.UID, gids: append([]int{u.GID}, supplementary...)}
	for _, group := range groups {
		g, err := accounts.LookupGroup(group)
		if err != nil {
			if g.GID, err = strconv.Atoi(group); err != nil { // a group need not have a name
				return a, fmt.Errorf("there is no group %q on this machine", group)
			}
		}
		a.gids = append(a.gids, g.GID)
	}
	return a, nil
}

// ownerOf returns the uid of path's owner. It returns "" if the owner is root, or if stat fails.
func ownerOf(path string) string {
	var st syscall.Stat_t
	if syscall.Stat(path, &st) != nil || st.Uid == 0 {
		return ""
	}
	return strconv.Itoa(int(st.Uid))
}

// makeStateDirFor creates a state directory that the named account owns. It does nothing
// if the process is not root, the name is empty, or the directory exists.
func makeStateDirFor(name, dir string) error {
	if _, err := os.Lstat(dir); err == nil || os.Geteuid() != 0 || name == "" {
		return nil
	}
	a, err := lookUpAccount(name)
	if err != nil {
		return err
	}
	if err := daemon.MakeStateDir(dir); err != nil {
		return err
	}
	return os.Lchown(dir, a.uid, a.gids[0])
}

// become gives up root for good, and continues as the named account. It does
// nothing if the process is not root, or the name is empty.
func become(name string, groups ...string) error {
	if os.Geteuid() != 0 || name == "" {
		return nil
	}
	a, err := lookUpAccount(name, groups...)
	if err != nil {
		return err
	}
	if err := errors.Join(syscall.Setgroups(a.gids), syscall.Setgid(a.gids[0]), syscall.Setuid(a.uid)); err != nil {
		return fmt.Errorf("cannot become %s: %w", a.name, err)
	}
	return nil
}
