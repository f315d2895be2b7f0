// Package accounts looks up the machine's users and groups.
//
// It asks getent, and not os/user: the packaged daemon is linked statically, and
// os/user would then miss the accounts that come from LDAP or SSSD.
package accounts

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// timeout limits the wait for a directory server.
const timeout = 10 * time.Second

// ErrUnknown means that the machine knows no such user or group.
var ErrUnknown = errors.New("not known on this machine")

// A User is a system account.
type User struct {
	Name     string
	UID, GID int
}

// A Group is a system group.
type Group struct {
	Name string
	GID  int
}

// LookupUser finds a user by name or by uid.
func LookupUser(nameOrID string) (User, error) {
	line, err := getent("passwd", nameOrID)
	if err != nil {
		return User{}, fmt.Errorf("the account %q: %w", nameOrID, err)
	}
	fields := strings.Split(line, ":") // name, password, uid, gid, …
	if len(fields) < 4 {
		return User{}, fmt.Errorf("the account %q: getent printed %q", nameOrID, line)
	}
	uid, badUID := strconv.Atoi(fields[2])
	gid, badGID := strconv.Atoi(fields[3])
	return User{fields[0], uid, gid}, errors.Join(badUID, badGID)
}

// LookupGroup finds a group by name or by gid.
func LookupGroup(nameOrID string) (Group, error) {
	line, err := getent("group", nameOrID)
	if err != nil {
		return Group{}, fmt.Errorf("the group %q: %w", nameOrID, err)
	}
	fields := strings.Split(line, ":") // name, password, gid, members
	if len(fields) < 3 {
		return Group{}, fmt.Errorf("the group %q: getent printed %q", nameOrID, line)
	}
	gid, err := strconv.Atoi(fields[2])
	return Group{fields[0], gid}, err
}

// SupplementaryGIDs returns the groups that list u as a member.
func (u User) SupplementaryGIDs() (gids []int, err error) {
	line, err := getent("initgroups", u.Name) // the name, and then the gids
	if err != nil {
		return nil, fmt.Errorf("the groups of %q: %w", u.Name, err)
	}
	for field := range strings.FieldsSeq(strings.TrimPrefix(line, u.Name)) {
		gid, err := strconv.Atoi(field)
		if err != nil {
			return nil, fmt.Errorf("the groups of %q: getent printed %q", u.Name, line)
		}
		gids = append(gids, gid)
	}
	return gids, nil
}

func getent(database, key string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	out, err := exec.CommandContext(ctx, "/usr/bin/getent", "--", database, key).Output()
	const keyNotFound = 2
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == keyNotFound {
		return "", ErrUnknown
	}
	if err != nil {
		return "", fmt.Errorf("getent: %w", err)
	}
	return string(out), nil
}
