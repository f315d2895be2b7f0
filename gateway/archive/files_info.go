package archive

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"strconv"
	"syscall"
	"time"

	"gridms/etc"
	"gridms/etc/accounts"
	"gridms/mover/disk"
)

// An Info describes a file, directory or link. Its Record is always nil, because loading it would cost a call for each file.
type Info struct {
	disk.Info
	Path string // absolute and clean
}

// placeholderDir returns made-up attributes for a directory above the user's paths, to hide the real ones.
func placeholderDir(p string) Info {
	epoch := time.Unix(0, 0)
	return Info{Path: p, Info: disk.Info{
		Mode: fs.ModeDir | 0o555, Links: 2, UID: uint32(os.Getuid()), GID: uint32(os.Getgid()),
		ModTime: epoch, Accessed: epoch, Changed: epoch,
	}}
}

func (i Info) Name() string { return path.Base(i.Path) }
func (i Info) IsDir() bool  { return i.Mode.IsDir() }

// ModeText returns the first column of ls -l.
func ModeText(mode fs.FileMode) string {
	kind := map[fs.FileMode]string{0: "-", fs.ModeDir: "d", fs.ModeSymlink: "l"}[mode.Type()]
	text := []byte(cmp.Or(kind, "?") + mode.Perm().String()[1:])
	for _, bit := range specialBits {
		if mode&bit.mode != 0 && text[bit.column] == 'x' {
			text[bit.column] = bit.letters[0]
		} else if mode&bit.mode != 0 {
			text[bit.column] = bit.letters[1]
		}
	}
	return string(text)
}

// specialBits says where and how ls shows the special mode bits, with and without the
// right to execute.
var specialBits = []struct {
	mode    fs.FileMode
	column  int
	letters string
}{{fs.ModeSetuid, 3, "sS"}, {fs.ModeSetgid, 6, "sS"}, {fs.ModeSticky, 9, "tT"}}

// UnixMode returns a mode as stat(2) gives it. FIFOs, sockets and devices get no type.
func UnixMode(mode fs.FileMode) uint32 {
	kind := map[fs.FileMode]uint32{0: syscall.S_IFREG, fs.ModeDir: syscall.S_IFDIR, fs.ModeSymlink: syscall.S_IFLNK}[mode.Type()]
	return kind | etc.ModeBits(mode)
}

// Owner returns the name of the owning account, or its number if it has none.
func (i Info) Owner() string { return nameOrNumber(accounts.UserName(i.UID), i.UID) }

// Group returns the name of the owning group, or its number if it has none.
func (i Info) Group() string { return nameOrNumber(accounts.GroupName(i.GID), i.GID) }

func nameOrNumber(name string, id uint32) string {
	if name == "" {
		return strconv.FormatUint(uint64(id), 10)
	}
	return name
}
