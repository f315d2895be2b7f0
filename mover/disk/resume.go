package disk

import (
	"cmp"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"gridms/checksum"
	"gridms/mover/internal/cache"
	"gridms/queue/job"
)

const readBackBlock = 1 << 20

// Checkpoint makes what has been written so far durable.
func (u *Upload) Checkpoint() error {
	return u.withLock(u.mu.RLocker(), "write", func() error {
		if err := u.at.disk.hook("upload.checkpoint"); err != nil {
			return err
		}
		return u.flusher.Sync(u.file)
	})
}

// Suspend ends an upload and leaves its temporary file, for Resume or Fence.
func (u *Upload) Suspend() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.ended {
		u.end()
	}
}

// Resume starts attempt a's upload with the bytes that an earlier attempt had written at the
// checkpoint from, and fences that attempt. It reads those bytes back, and also writes them to
// kept. It gives job.ErrNotFound if they are gone or do not match the checkpoint. The earlier
// attempt must never have had the right to publish.
//
// If from.Shared is set, the earlier attempt may be alive and still write to its open file.
// Its bytes are then moved to a new file, with an empty write to kept after each part to
// signal progress. On a file system that can share blocks between files, that copies no data.
func (d *Disk) Resume(path string, a job.Attempt, from job.Checkpoint, kept io.Writer) (_ *Upload, err error) {
	u, err := d.Create(path, a)
	if err != nil {
		return nil, err
	}
	defer explain(&err, "resume", path)
	err = u.takeOver(job.Attempt{Job: a.Job, N: from.Attempt}.TempName(), from, kept)
	if err == nil {
		err = u.readBack(from, kept)
	}
	if err != nil {
		return nil, cmp.Or(u.Abort(), err)
	}
	return u, nil
}

// readBack checks the bytes of a checkpoint by reading them from the disk. They may have
// been damaged since, or released by the HSM.
func (u *Upload) readBack(from job.Checkpoint, kept io.Writer) error {
	file, err := u.at.dir.open(u.attempt.TempName())
	if err != nil {
		return missingMeans(errFenced, err)
	}
	defer file.Close()
	cache.Drop(file, 0, 0)
	block := make([]byte, readBackBlock)
	for off := int64(0); off < from.Offset; off += readBackBlock {
		p := block[:min(readBackBlock, from.Offset-off)]
		if _, err := file.ReadAt(p, off); err != nil {
			return err
		}
		cache.DropBehind(file, off, len(p))
		if _, err := kept.Write(p); err != nil {
			return err
		}
		if err := u.pieces.Add(off, p); err != nil {
			return err
		}
	}
	if read, _ := u.pieces.Set(); !read.Matches(checksum.Set{Size: from.Offset, Adler32: from.Sum, CRC32C: &from.CRC32C}) {
		return job.Errorf(job.ErrNotFound, "the partial copy of %s has been damaged", u.at.path)
	}
	return nil
}

// takeOver makes the first from.Offset bytes of name, an earlier temporary file, the start of u's file.
func (u *Upload) takeOver(name string, from job.Checkpoint, progress io.Writer) error {
	dir := u.at.dir
	gone := job.Errorf(job.ErrNotFound, "the partial copy of %s is gone", u.at.path)
	old, err := openat(dir.fd(), name, unix.O_RDWR|unix.O_NOFOLLOW, 0)
	if errors.Is(err, unix.EACCES) { // the earlier attempt ended just after it gave the file a read-only mode
		return gone
	} else if err != nil {
		return missingMeans(gone, err)
	}
	defer func() { _ = old.Close() }()
	if st, err := fstat(old); err != nil || !isRegular(st) || st.Size < from.Offset || st.Nlink != 1 {
		return cmp.Or(err, gone)
	}
	if err := u.at.disk.hook("upload.resume"); err != nil {
		return err
	}

	if !from.Shared {
		if err := dir.rename(name, dir, u.attempt.TempName()); err != nil {
			return missingMeans(gone, err)
		}
		u.file, old = old, u.file
		return u.file.Truncate(from.Offset)
	}
	// The old file is about to get holes, so no later attempt may find it.
	if err := cmp.Or(dir.unlink(name), dir.sync()); err != nil {
		return err
	}
	return moveBytes(u.file, old, from.Offset, progress)
}

// moveBytes copies size bytes. It frees each part of from once that is copied, so as not to need twice the
// space. If the file system cannot punch holes, the space comes back when from is closed.
func moveBytes(to, from *os.File, size int64, progress io.Writer) error {
	const part = 16 * cache.Window
	for off := int64(0); off < size; off += part {
		n := min(part, size-off)
		if _, err := io.CopyN(to, from, n); errors.Is(err, io.EOF) { // by copy_file_range
			return errChanged
		} else if err != nil {
			return err
		}
		if err := to.Sync(); err != nil {
			return err
		}
		cache.Drop(to, off, n)
		_ = unix.Fallocate(int(from.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, off, n)
		if _, err := progress.Write(nil); err != nil { // signals progress, and fails if the job must stop
			return err
		}
	}
	return nil
}
