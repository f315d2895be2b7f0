// Package disk is the only way to the shared disk. It confines paths to the
// root, publishes files whole and durably, records their checksums, and keeps what
// is removed or replaced in a trash. docs/dev/formats.md describes what it stores.
//
// Paths are absolute. Every operation opens the root again, checks for the marker file, and walks
// down from that same descriptor without following symbolic links. So a disk that is not mounted
// gives job.ErrUnavailable, never job.ErrNotFound, and nothing is written under its mount point.
//
// An attempt changes an archive path only by a rename: either of its own temporary file, or
// into its own trash directory. It creates these before it asks the queue for the right to
// publish, and [Disk.Fence] deletes them. So if a DM pauses between getting that right and the
// rename, and is fenced meanwhile, its rename fails and does no harm.
package disk

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"gridms/queue/job"
)

const markerName = job.HiddenPrefix + "-disk"

// A marker is the content of the file that shows the disk to be mounted.
type marker struct {
	Format  int    `json:"format"`
	Cluster string `json:"cluster"`
}

// A Disk is the shared disk as one DM sees it. It is safe for concurrent use.
type Disk struct {
	// Now gives the time at which a file is archived or trashed. New sets it to time.Now.
	Now func() time.Time

	root    string
	keep    time.Duration // how long the trash holds an entry
	umask   Umask
	records bool
	hook    func(step string) error
	syncs   dirSyncs
	mounts  mountWatch

	inspected atomic.Int64 // how many trash entries were opened, so that tests can count the work of a search

	// renameat2 is the system call, whose flags some file systems refuse.
	renameat2 func(fromDir int, from string, toDir int, to string, flags uint) error

	// goodMarker is the marker's stat from when it was last read. The marker is read again only if
	// its stat changes, which avoids a recall if DMF has moved it to tape.
	goodMarker atomic.Pointer[unix.Stat_t]
}

// New returns the disk at cfg.Root, which need not be mounted yet. The hook,
// unless nil, is called before each labelled step, and its error fails the step.
func New(cfg Config, hook func(step string) error) *Disk {
	if hook == nil {
		hook = func(string) error { return nil }
	}
	return &Disk{
		root: path.Clean(cfg.Root), keep: cfg.Trash.D(), umask: cfg.Umask, records: cfg.Records, hook: hook,
		renameat2: unix.Renameat2, Now: time.Now,
		mounts: mountWatch{fstab: "/etc/fstab"},
	}
}

// Root returns the directory that holds the archive.
func (d *Disk) Root() string { return d.root }

// KeepsRecords reports whether files get records, which is the setting disk.records.
func (d *Disk) KeepsRecords() bool { return d.records }

// Marker returns the path of a file that exists whenever the disk is mounted.
func (d *Disk) Marker() string { return path.Join(d.root, markerName) }

// Mark writes the marker, unless it is there. It gives job.ErrConflict if the
// marker names another cluster.
func (d *Disk) Mark(cluster string) (err error) {
	defer explain(&err, "write", d.Marker())
	root, err := d.openUnmarked(false)
	if err != nil {
		return err
	}
	defer root.close()

	var m marker
	if err = root.load(markerName, &m); errors.Is(err, fs.ErrNotExist) {
		if err = d.writeMarker(root, cluster); err != nil {
			return err
		}
		err = root.load(markerName, &m) // another DM may have written its marker first
	}
	if err != nil {
		return d.badMarker(err)
	}
	if m.Cluster != cluster {
		return job.Errorf(job.ErrConflict, "%s belongs to the cluster %q, not to %q; if that cluster is gone, delete %s",
			d.root, m.Cluster, cluster, d.Marker())
	}
	return root.sync()
}

func (d *Disk) writeMarker(root directory, cluster string) error {
	if err := d.hook("mark.write"); err != nil {
		return err
	}
	temp := markerName + "-" + rand.Text() + ".tmp"
	err := root.save(temp, 0o644, marker{format, cluster})
	if err == nil {
		if err = d.renameNew(root, temp, markerName, "mark.unlink"); errors.Is(err, unix.EEXIST) {
			err = nil
		}
	}
	return cmp.Or(err, root.unlink(temp))
}

// Check gives job.ErrUnavailable unless the disk is mounted, not read-only, and
// passes CheckMount and CheckWritable.
func (d *Disk) Check() error {
	unsafe := d.CheckMount() // first, because it rereads the mount table and so notices a repair
	st, err := d.statfs(d.openRoot)
	if err == nil && st.Flags&unix.ST_RDONLY != 0 {
		return job.Errorf(job.ErrUnavailable, "the shared disk %s is mounted read-only", d.root)
	}
	return cmp.Or(err, unsafe, d.CheckWritable())
}

// CheckWritable gives job.ErrUnavailable if this account may not create files in the root, as when
// its uid differs between the DMs.
func (d *Disk) CheckWritable() error {
	err := unix.Access(d.root, unix.W_OK|unix.X_OK)
	if errors.Is(err, fs.ErrPermission) {
		return job.Errorf(job.ErrUnavailable, "uid %d cannot write in %s: %v; give the daemon's account the same uid on every DM, "+
			"and let it own that directory", os.Getuid(), d.root, err)
	} else if err != nil {
		return job.Errorf(job.ErrUnavailable, "cannot write in %s: %v", d.root, err)
	}
	return nil
}

// Space returns the bytes that an ordinary account may still write, and the
// size of the disk. It takes no account of Config.KeepFree.
func (d *Disk) Space() (free, total int64, err error) { return space(d.statfs(d.openRoot)) }

// Used returns the bytes in use. Some of the remaining space may be reserved for root.
func (d *Disk) Used() (int64, error) {
	st, err := d.statfs(d.openRoot)
	return int64(st.Blocks-st.Bfree) * st.Frsize, err
}

// Probe is like Space, but also works before the disk has its marker.
func (d *Disk) Probe() (free, total int64, err error) {
	if err := d.CheckMount(); err != nil {
		return 0, 0, err
	}
	return space(d.statfs(func() (directory, error) { return d.openUnmarked(false) }))
}

func space(st unix.Statfs_t, err error) (free, total int64, _ error) {
	return int64(st.Bavail) * st.Frsize, int64(st.Blocks) * st.Frsize, err
}

func (d *Disk) statfs(open func() (directory, error)) (st unix.Statfs_t, err error) {
	root, err := open()
	if err != nil {
		return st, err
	}
	defer root.close()
	if err := unix.Fstatfs(root.fd(), &st); err != nil {
		return st, job.Errorf(job.ErrUnavailable, "cannot measure the shared disk %s: %v", d.root, err)
	}
	return st, nil
}

// openUnmarked opens the root without checking the marker. It fails if the mount is unsafe.
// The root, unlike any path below it, may be a symbolic link.
func (d *Disk) openUnmarked(rereadMounts bool) (directory, error) {
	f, err := openat(unix.AT_FDCWD, d.root, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return directory{}, job.Errorf(job.ErrUnavailable, "cannot open the shared disk %s: %v; is it mounted?", d.root, err)
	}
	root := directory{file: f}
	mount, err := d.mounts.state(f, d.root, rereadMounts)
	if err != nil {
		err = job.Errorf(job.ErrUnavailable, "cannot tell how the shared disk %s is mounted: %v", d.root, err)
	} else {
		root.nfs, err = mount.nfs, mount.refusal
	}
	if err != nil {
		root.close()
		return directory{}, err
	}
	return root, nil
}

// openRoot opens the root, and checks the marker to be sure that the disk is mounted.
func (d *Disk) openRoot() (directory, error) {
	root, err := d.openUnmarked(false)
	if err != nil {
		return directory{}, err
	}
	st, err := root.lstat(markerName)
	if good := d.goodMarker.Load(); err == nil && (good == nil || !sameVersion(*good, st)) {
		if err = root.load(markerName, new(marker)); err == nil {
			d.goodMarker.Store(&st)
		}
	}
	if err != nil {
		root.close()
		return directory{}, d.badMarker(err)
	}
	return root, nil
}

func (d *Disk) badMarker(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return job.Errorf(job.ErrUnavailable, "the shared disk is not mounted at %s: the marker %s is missing", d.root, markerName)
	}
	return job.Errorf(job.ErrUnavailable, "cannot use the shared disk's marker %s: %v", d.Marker(), err)
}
