package dmsim

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// dmls lists the files that it is given, and then what is in each directory.
func dmls(ctx context.Context, c *call) error {
	paths := slices.Sorted(slices.Values(c.paths))
	if len(paths) == 0 {
		paths = []string{"."}
	}
	files, err := c.sim.statFiles(ctx, paths)
	ls := lister{call: c, users: map[uint32]string{}, groups: map[uint32]string{}}
	var directories []string
	for _, f := range files {
		if f.is(unix.S_IFDIR) && !c.has('d') {
			directories = append(directories, f.name)
		} else {
			ls.print(f, f.name)
		}
	}
	for i, dir := range directories {
		if i > 0 || len(directories) < len(files) {
			fmt.Fprintln(c.stdout)
		}
		if len(paths) > 1 {
			fmt.Fprintf(c.stdout, "%s:\n", dir)
		}
		err = errors.Join(err, ls.listDirectory(ctx, dir))
	}
	return err
}

type lister struct {
	*call
	users, groups map[uint32]string
}

func (ls lister) listDirectory(ctx context.Context, dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var paths []string
	if ls.has('a') {
		paths = []string{dir + "/.", dir + "/.."}
	}
	for _, e := range entries {
		if ls.has('a') || !strings.HasPrefix(e.Name(), ".") {
			paths = append(paths, dir+"/"+e.Name())
		}
	}
	files, err := ls.sim.statFiles(ctx, paths)
	if ls.has('l') {
		var blocks uint64
		for _, f := range files {
			blocks += f.stat.Blocks
		}
		fmt.Fprintln(ls.stdout, "total", blocks/2)
	}
	for _, f := range files {
		ls.print(f, filepath.Base(f.name))
	}
	return err
}

func (ls lister) print(f file, name string) {
	if !ls.has('l') {
		fmt.Fprintln(ls.stdout, name)
		return
	}
	uid, gid := f.stat.Uid, f.stat.Gid
	if ls.users[uid] == "" {
		ls.users[uid] = fmt.Sprint(uid)
		if u, err := user.LookupId(ls.users[uid]); err == nil {
			ls.users[uid] = u.Username
		}
	}
	if ls.groups[gid] == "" {
		ls.groups[gid] = fmt.Sprint(gid)
		if g, err := user.LookupGroupId(ls.groups[gid]); err == nil {
			ls.groups[gid] = g.Name
		}
	}
	fmt.Fprintf(ls.stdout, "%s%s %2d %s  %s  %d %s (%s) %s\n",
		strings.Replace(f.kind(), "f", "-", 1), fs.FileMode(f.stat.Mode).Perm().String()[1:], f.stat.Nlink,
		ls.users[uid], ls.groups[gid], f.Size, time.Unix(0, f.Mtime).Format("2006-01-02 15:04"), f.State, name)
}

// kind returns find's letter for the type of f.
func (f file) kind() string {
	const byType = "?pc?d?b?f?l?s???"
	return string(byType[f.stat.Mode>>12])
}
