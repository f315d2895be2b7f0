package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"gridms/checksum"
	"gridms/etc"
	"gridms/mover/internal/cache"
	"gridms/queue/job"
)

// Every checkPathEvery bytes, an upload checks that its directory has not been moved.
const checkPathEvery = 4 << 20

var errEnded = errors.New("the upload has ended")

// An Upload is a file being written to the archive. It appears under its name only through Commit, and never
// after an error. Unless Commit succeeds, the caller must call Abort. An Upload is safe for concurrent use.
type Upload struct {
	at      *place
	attempt job.Attempt
	file    *os.File
	pieces  checksum.Pieces
	flusher cache.Flusher
	failure atomic.Pointer[error] // the first error, which every later call returns

	mu       sync.RWMutex // WriteAt, ReadAt and Checkpoint hold it shared, and so run in parallel
	ended    bool
	leftover error  // why Abort could not clean up
	entry    *entry // the trash entry for the file to be replaced, or nil
}

// Commit holds the arguments of Upload.Commit.
type Commit struct {
	Size    int64
	MD5     *checksum.MD5 // of the whole file, if the caller has computed it
	Source  job.Source
	Replace bool   // move an existing file at the path to the trash
	User    string // recorded in the replaced file's trash entry

	// Mode, if set, gives the file's exact permissions. Otherwise they are SourceMode, or 0o666 if
	// that is nil too, less the umask.
	Mode, SourceMode *fs.FileMode

	ModTime time.Time // if zero: the time of the last write

	// Permit, unless nil, is asked for the right to publish once the file is
	// durable. Its Info always has a Record, even if the disk cannot keep it.
	// replaces says that another file is about to go to the trash.
	Permit func(info Info, replaces bool) error
}

// Create starts an upload to path, and makes the directories above it.
func (d *Disk) Create(path string, a job.Attempt) (_ *Upload, err error) {
	defer explain(&err, "create", path)
	if err := d.hook("upload.create"); err != nil {
		return nil, err
	}
	at, err := d.locate(path, d.umask.enterOrMake)
	if err != nil {
		return nil, err
	}
	file, err := at.createTemp(a.TempName())
	if err != nil {
		at.close()
		return nil, err
	}
	return &Upload{at: at, attempt: a, file: file}, nil
}

func (p *place) createTemp(temp string) (*os.File, error) {
	occupied, err := p.occupied()
	if err == nil && occupied {
		err = p.checkInodesForTrash()
	}
	if err != nil {
		return nil, err
	}
	// A leftover is never reused: it may be a second link to an archived file.
	// The file is private until its mode is known.
	file, err := openat(p.dir.fd(), temp, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", temp, err)
	}
	return file, nil
}

// checkInodesForTrash fails if too few inodes are free to move the old file to the trash. It
// runs before the upload, since some clients ignore an error at the end.
func (p *place) checkInodesForTrash() error {
	const needed = 16 // the file, an entry, its label and the directories above it, and some to spare
	var disk unix.Statfs_t
	if err := unix.Fstatfs(p.dir.fd(), &disk); err != nil {
		return err
	}
	if disk.Files > 0 && disk.Ffree < needed {
		return unix.ENOSPC
	}
	return nil
}

// WriteAt writes one piece. Pieces may come in any order but must not overlap.
func (u *Upload) WriteAt(p []byte, off int64) (int, error) {
	if err := u.withLock(u.mu.RLocker(), "write", func() error { return u.write(p, off) }); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (u *Upload) write(p []byte, off int64) error {
	if err := u.at.disk.hook("upload.write"); err != nil {
		return err
	}
	if err := u.pieces.Add(off, p); err != nil {
		return err
	}
	if _, err := u.file.WriteAt(p, off); err != nil {
		return err
	}
	if err := u.flusher.Wrote(u.file, off, int64(len(p))); err != nil {
		return err
	}
	// If the directory has been moved, fail now: some clients ignore an error at the end.
	if end := off + int64(len(p)); off/checkPathEvery != end/checkPathEvery {
		return u.at.checkPath(directory.enter)
	}
	return nil
}

// Overwrite writes p at off as in an ordinary file: gaps become zeros, and earlier bytes may
// be overwritten. An upload uses either Overwrite or WriteAt, never both.
func (u *Upload) Overwrite(p []byte, off int64) error {
	return u.edit(func(size int64) error {
		if len(p) == 0 {
			return nil
		}
		if off > size {
			if err := u.pieces.AddZeros(size, off-size); err != nil {
				return err
			}
		}
		covered := min(max(size-off, 0), int64(len(p)))
		if covered > 0 {
			if err := u.rewrite(p[:covered], off); err != nil {
				return err
			}
		}
		return u.write(p[covered:], off+covered)
	})
}

func (u *Upload) rewrite(p []byte, off int64) error {
	old := make([]byte, len(p))
	if _, err := u.file.ReadAt(old, off); err != nil {
		return err
	}
	if err := u.pieces.Replace(off, old, p); err != nil {
		return err
	}
	_, err := u.file.WriteAt(p, off)
	return err
}

// Extend appends zeros, as a hole, to a file that is shorter than size.
func (u *Upload) Extend(size int64) error {
	return u.edit(func(now int64) error {
		if size <= now {
			return nil
		}
		if err := u.pieces.AddZeros(now, size-now); err != nil {
			return err
		}
		return u.file.Truncate(size)
	})
}

// edit runs change while nothing else uses the file, and gives it the file's size.
func (u *Upload) edit(change func(size int64) error) error {
	return u.withLock(&u.mu, "write", func() error {
		written, err := u.Checksums()
		if err != nil {
			return err
		}
		return change(written.Size)
	})
}

// ReadAt reads back what has been written.
func (u *Upload) ReadAt(p []byte, off int64) (int, error) {
	u.mu.RLock()
	defer u.mu.RUnlock()
	if err := u.usable(); err != nil {
		return 0, err
	}
	return u.file.ReadAt(p, off)
}

// Replaced returns the ID of the trash entry to which Commit has moved an older
// file, or "" if the name was free.
func (u *Upload) Replaced() string {
	u.mu.RLock()
	defer u.mu.RUnlock()
	if u.entry == nil {
		return ""
	}
	return u.entry.id()
}

// Checksums returns the checksums of what has been written. A gap gives job.ErrMismatch.
func (u *Upload) Checksums() (checksum.Set, error) {
	if err := u.failure.Load(); err != nil {
		return checksum.Set{}, *err
	}
	written, whole := u.pieces.Set()
	if !whole {
		return written, job.Errorf(job.ErrMismatch, "parts of %s never arrived; nothing was archived", u.at.path)
	}
	return written, nil
}

// Commit publishes the file. When it returns nil, the whole file is durable under its name. If
// the name exists, it gives job.ErrConflict, unless c.Replace is set. If it fails after
// c.Permit has agreed, the file may already be published, and is then complete.
func (u *Upload) Commit(c Commit) error {
	return u.withLock(&u.mu, "store", func() error { return u.commit(c) })
}

func (u *Upload) commit(c Commit) error {
	st, record, err := u.seal(c)
	if err != nil {
		return err
	}
	var permit func() error
	if c.Permit != nil {
		info := describe(st)
		info.Record = &record
		permit = func() error { return c.Permit(info, u.entry != nil) }
	}
	if err := u.publish(st, c.Replace, c.User, permit); err != nil {
		return err
	}
	if err := u.at.disk.hook("upload.syncdirs"); err != nil {
		return err
	}
	if err := u.at.syncPath(st); err != nil {
		return err
	}
	u.end()
	return nil
}

// publish calls permit, and then renames the temporary file, whose stat is st, to its final name.
func (u *Upload) publish(st unix.Stat_t, replace bool, user string, permit func() error) error {
	occupied, err := u.at.occupied()
	switch {
	case err != nil:
		return err
	case occupied && !replace:
		return u.at.taken()
	case occupied:
		if err := u.at.disk.hook("upload.entry"); err != nil {
			return err
		}
		if u.entry, err = u.at.disk.newEntry(u.at.path, u.attempt, label{User: user, Successor: st.Ino}); err != nil {
			return err
		}
	}

	if err := ask(permit); err != nil {
		return err
	}
	if occupied {
		return u.replace(st)
	}
	return u.rename(st, replace)
}

// seal checks the temporary file, records its checksum and makes it durable.
func (u *Upload) seal(c Commit) (st unix.Stat_t, r Record, err error) {
	written, err := u.Checksums()
	if err != nil {
		return st, r, err
	}
	size := written.Size
	if size != c.Size {
		return st, r, job.Errorf(job.ErrMismatch, "%s received %d bytes, expected %d; nothing was archived", u.at.path, size, c.Size)
	}
	if !c.ModTime.IsZero() {
		if err := setModTime(procName(u.file), c.ModTime); err != nil {
			return st, r, err
		}
	}
	if st, err = fstat(u.file); err != nil || st.Size != size {
		return st, r, cmp.Or(err, errChanged)
	}

	written.MD5 = c.MD5
	r = Record{Set: written, ModTime: modTime(st), Archived: u.at.disk.Now(), Source: c.Source}
	if err := u.at.disk.hook("upload.record"); err != nil {
		return st, r, err
	}
	if u.at.disk.KeepsRecords() {
		if err := writeRecord(u.file, r, 0); err != nil {
			return st, r, err
		}
	}
	perm := u.permissions(c)
	if err := u.file.Chmod(perm); err != nil {
		return st, r, err
	}
	st.Mode = unix.S_IFREG | uint32(perm)

	if err := u.at.disk.hook("upload.fsync"); err != nil {
		return st, r, err
	}
	if err := u.flusher.Sync(u.file); err != nil {
		return st, r, err
	}
	cache.Drop(u.file, 0, 0)
	return st, r, nil
}

func (u *Upload) permissions(c Commit) fs.FileMode {
	if c.Mode != nil {
		return c.Mode.Perm()
	}
	wanted := fs.FileMode(0o666)
	if c.SourceMode != nil {
		wanted = c.SourceMode.Perm() | 0o400 // the daemon must be able to read it back
	}
	return wanted & u.at.disk.umask.allowed(u.at.dir)
}

// rename publishes the file when no file was at its path a moment ago.
func (u *Upload) rename(st unix.Stat_t, mayReplace bool) error {
	if err := u.at.disk.hook("upload.rename"); err != nil {
		return err
	}
	err := u.at.publish(u.attempt.TempName(), st, "upload.unlink")
	if mayReplace && errors.Is(err, job.ErrConflict) {
		return errChanged // a file has appeared; the next attempt will move it to the trash
	}
	return err
}

// replace links the old file into the trash, and renames over it.
func (u *Upload) replace(st unix.Stat_t) error {
	d, dir, name, temp := u.at.disk, u.at.dir, u.at.name, u.attempt.TempName()
	if err := d.hook("upload.trash"); err != nil {
		return err
	}
	if err := u.entry.receive(u.at, directory.link); err != nil {
		return err
	}
	if err := u.entry.dir.sync(); err != nil {
		return err
	}

	if err := d.hook("upload.rename"); err != nil {
		return err
	}
	if err := u.at.checkBeforeRename(temp, st); err != nil {
		return err
	}
	old, err := u.entry.dir.lstat(dataName)
	if err != nil {
		return missingMeans(errFenced, err)
	}
	if err := dir.expect(name, old, errChanged); err != nil {
		return err
	}
	// Another file could take the name just after that check. So, where the file system can,
	// exchange the two names, and let rescue move such a file to the trash.
	err = d.renameat2(dir.fd(), temp, dir.fd(), name, unix.RENAME_EXCHANGE)
	if etc.Unsupported(err) {
		return missingMeans(errFenced, dir.rename(temp, dir, name))
	} else if err != nil {
		return missingMeans(errFenced, err)
	}
	if err := d.hook("upload.unlink"); err != nil {
		return err
	}
	if err := u.entry.rescue(u.at, temp); err != nil {
		return err
	}
	return dir.unlink(temp)
}

// Abort ends the upload, and does nothing after a Commit that succeeded. When
// it returns nil no temporary file is left; otherwise the attempt needs a Fence.
func (u *Upload) Abort() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.ended {
		u.leftover = u.discard()
		explain(&u.leftover, "clean up after the upload of", u.at.path)
		u.end()
	}
	return u.leftover
}

func (u *Upload) discard() error {
	if err := u.at.disk.hook("upload.abort"); err != nil {
		return err
	}
	var entries []*entry
	if u.entry != nil {
		entries = append(entries, u.entry)
	}
	if _, err := closeEntries(entries); err != nil {
		return err
	}
	return u.at.clear(u.attempt.TempName(), entries)
}

func (u *Upload) end() {
	u.ended = true
	u.flusher.Wait()
	_ = u.file.Close() // it is either synced or unwanted
	u.at.close()
	if u.entry != nil {
		u.entry.close()
	}
}

// usable returns the reason why the upload cannot go on, if there is one.
func (u *Upload) usable() error {
	if err := u.failure.Load(); err != nil {
		return *err
	}
	if u.ended {
		return fmt.Errorf("%s: %w", u.at.path, errEnded)
	}
	return nil
}

// withLock runs work while holding lock, which is u.mu or its RLocker, unless the upload has failed or ended.
// An error from work fails the upload for good, and reads "cannot ERRORVERB PATH".
func (u *Upload) withLock(lock sync.Locker, errorVerb string, work func() error) error {
	lock.Lock()
	defer lock.Unlock()
	if err := u.usable(); err != nil {
		return err
	}
	err := work()
	if err != nil {
		explain(&err, errorVerb, u.at.path)
		u.failure.CompareAndSwap(nil, &err)
	}
	return err
}
