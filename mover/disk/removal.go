package disk

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Remover says who removes a file or directory, and how. PlanUndelete tells removals apart by it.
type Remover struct {
	User    string
	Client  bool   // an SFTP or GridFTP client asked, for one name at a time
	Removal string // from BeginRemoval; empty unless the removal is recursive
}

// label returns the label for something that r removes from the directory whose stat is parent.
func (r Remover) label(parent unix.Stat_t) label {
	return label{User: r.User, Client: r.Client, Removal: r.Removal, Parent: stateOf(parent)}
}

// unfinishedPrefix and a directory's key name a symbolic link in the trash. The link's text is the id of that
// directory's unfinished removal. A link gets its name and its text in one step, so two DMs cannot disagree on the id.
const unfinishedPrefix = "unfinished-"

// ownerAll is the permissions that the daemon's account needs to change what a directory holds.
const ownerAll = 0o700

// BeginRemoval returns the id for a recursive removal of top, for Remover.Removal. If an earlier removal of the
// directory top is unfinished, it returns that removal's id, so that a repeated command counts as one removal.
// A removal is finished by Rmdir, EndRemoval or PlanUndelete of top.
func (d *Disk) BeginRemoval(top string, isDir bool) (id string, err error) {
	defer explain(&err, "remove", top)
	_, relative, err := d.confine(top)
	if err != nil {
		return "", err
	}
	key := keyOf(relative)
	id = fmt.Sprintf("%s-%s-%012d", key, randomText(), d.Now().Unix())
	if !isDir {
		return id, nil
	}
	bucket, err := d.makeBucket(key)
	if err != nil {
		return "", err
	}
	defer bucket.close()
	name := unfinishedPrefix + key
	if err = unix.Symlinkat(id, bucket.fd(), name); errors.Is(err, unix.EEXIST) {
		text := make([]byte, len(id))
		err = bucket.uncached(name, func() error {
			n, err := unix.Readlinkat(bucket.fd(), name, text)
			id = string(text[:max(n, 0)])
			return err
		})
	}
	return id, cmp.Or(missingMeans(errChanged, err), bucket.sync())
}

// removalStart returns when the recursive removal with this id began.
func removalStart(id string) time.Time {
	seconds, _ := strconv.ParseInt(id[strings.LastIndexByte(id, '-')+1:], 10, 64) // a damaged id counts as very old
	return time.Unix(seconds, 0)
}

// covers reports whether id names a recursive removal of the path relative, or of a directory above that path.
func covers(id, relative string) bool {
	key, _, _ := strings.Cut(id, "-")
	for ; id != "" && keyOf(relative) != key; relative = path.Dir(relative) {
		if relative == "." {
			return false
		}
	}
	return id != ""
}

// EndRemoval finishes the recursive removal of a directory that was emptied but has to stay.
func (d *Disk) EndRemoval(top string) (err error) {
	defer explain(&err, "finish the removal of", top)
	_, relative, err := d.confine(top)
	if err != nil {
		return err
	}
	return d.inBucket(relative, func(bucket directory) error {
		name := unfinishedPrefix + keyOf(relative)
		if _, err := bucket.lstat(name); err != nil {
			return missingOK(err)
		}
		return cmp.Or(bucket.unlink(name), bucket.sync())
	})
}

// OpenForRemoval lets the daemon's account remove what is in a read-only directory. It first notes the
// directory's mode in the trash, so that an undelete makes the directory read-only again.
func (d *Disk) OpenForRemoval(dir string, by Remover) error {
	return d.withPinned("remove", dir, func(name string, st unix.Stat_t) error {
		if !isDir(st) || st.Mode&ownerAll == ownerAll || int(st.Uid) != unix.Geteuid() {
			return nil
		}
		m := memo{Label: label{User: by.User, Client: by.Client, Removal: by.Removal, Removed: d.Now().UTC()}, State: stateOf(st)}
		_, m.Label.Path, _ = d.confine(dir) // withPinned has checked dir
		if _, err := d.saveMemo(removedMemo, m); err != nil {
			return err
		}
		return unix.Chmod(name, st.Mode&0o7777|ownerAll)
	})
}

// Rmdir removes an empty directory, and notes its mode and mtime in the trash. An upload's hidden temporary file
// makes a directory non-empty. If the disk is too full for the note, Rmdir removes the directory all the same.
func (d *Disk) Rmdir(dir string, by Remover) error {
	return d.withPlace("remove the directory", dir, func(at *place) error {
		st, err := at.stat()
		if err != nil || !isDir(st) {
			return cmp.Or(err, notDir(at.path))
		}
		parent, err := fstat(at.dir.file)
		if err != nil {
			return err
		}
		m := memo{Label: by.label(parent), State: stateOf(st), Gone: true}
		m.Label.Path, m.Label.Removed = path.Join(path.Join(at.parents...), at.name), d.Now().UTC()
		name, err := d.saveMemo(removedMemo, m)
		if err != nil && !diskFull(err) {
			return err
		}
		if err := unix.Unlinkat(at.dir.fd(), at.name, unix.AT_REMOVEDIR); err != nil {
			if name != "" {
				_ = d.inBucket(m.Label.Path, func(bucket directory) error { return bucket.unlink(name) }) // or it expires
			}
			return missingMeans(notFound(dir), err)
		}
		return cmp.Or(at.dir.sync(), d.EndRemoval(dir))
	})
}
