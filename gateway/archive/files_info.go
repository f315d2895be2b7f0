package archive

import (
	"io/fs"
	"os"
	"os/user"
	"path"
	"strconv"
	"sync"
	"time"

	"gridms/mover/disk"
)

// An Info describes a file, directory or link. It implements fs.FileInfo.
type Info struct {
	Inode, Links      uint64
	Blocks            int64 // of 512 bytes, on disk
	UID, GID          uint32
	Accessed, Changed time.Time

	name    string
	size    int64
	mode    fs.FileMode
	modTime time.Time
}

func describe(name string, i disk.Info) Info {
	return Info{i.Inode, i.Links, i.Blocks, i.UID, i.GID, i.Accessed, i.Changed, name, i.Size, i.Mode, i.ModTime}
}

// wayDown describes a directory above a user's paths.
func wayDown(p string) Info {
	epoch := time.Unix(0, 0)
	return describe(path.Base(p), disk.Info{
		Mode: fs.ModeDir | 0o555, Links: 2, UID: uint32(os.Getuid()), GID: uint32(os.Getgid()),
		ModTime: epoch, Accessed: epoch, Changed: epoch,
	})
}

func (i Info) Name() string       { return i.name }
func (i Info) Size() int64        { return i.size }
func (i Info) Mode() fs.FileMode  { return i.mode }
func (i Info) ModTime() time.Time { return i.modTime }
func (i Info) IsDir() bool        { return i.mode.IsDir() }
func (i Info) Sys() any           { return nil }

// Owner returns the name of the owning account, or its number if it has none.
func (i Info) Owner() string {
	return accountName(&ownerNames, i.UID, func(id string) string {
		if u, err := user.LookupId(id); err == nil {
			return u.Username
		}
		return id
	})
}

// Group is Owner for the group.
func (i Info) Group() string {
	return accountName(&groupNames, i.GID, func(id string) string {
		if g, err := user.LookupGroupId(id); err == nil {
			return g.Name
		}
		return id
	})
}

// Names are remembered, or a listing would ask the site's directory for each line.
var ownerNames, groupNames sync.Map

func accountName(known *sync.Map, id uint32, lookup func(id string) string) string {
	name, ok := known.Load(id)
	if !ok {
		name, _ = known.LoadOrStore(id, lookup(strconv.FormatUint(uint64(id), 10)))
	}
	return name.(string)
}
