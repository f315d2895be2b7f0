package fes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"gridms/etc"
	"gridms/mover/direct"
	"gridms/mover/fes/internal/sftp3"
	"gridms/queue/job"
)

const (
	// lowSpace is so little room that a file system may refuse even a small file.
	lowSpace = 1 << 20

	maxOpenDirs = 16
)

func (c sftpConn) Write(ctx context.Context, path string, from, size int64, mode fs.FileMode, r io.Reader) error {
	return c.call(ctx, func(l *link, routes []*route) error {
		file := routes[0]
		if err := direct.CheckRange(from, size); err != nil {
			return err
		}
		if from > 0 {
			return l.extend(file, from, size, r)
		}
		if err := file.checkNameFree(); err != nil {
			return err
		}
		changed := file.dirs()[file.found-1:] // the new directories and their parent
		if err := l.makeDirs(file); err != nil {
			return err
		}
		created := l.sftp.Do(sftp3.Create(file.path(), mode))
		if created.Err != nil {
			return l.explainNameError(file, "create it", created.Err)
		}
		err := l.fill(file, created.Handle, 0, size, r)
		if err == nil && len(changed) > 1 {
			err = l.syncDirs(changed)
		}
		if err != nil {
			// Writes after a failed one may have landed, so the file can have
			// the right length and holes. If this fails too, err says enough.
			l.sftp.Do(sftp3.Remove(file.path()))
		}
		return err
	}, path)
}

// extend goes on with a file that an earlier Write began.
func (l *link) extend(file *route, from, size int64, r io.Reader) error {
	if err := cmp.Or(file.checkRegular(), file.checkSize(from)); err != nil {
		return err
	}
	handle, err := l.open(sftp3.Update(file.path()), "write it")
	if err != nil {
		return err
	}
	return l.fill(file, handle, from, size, r)
}

// makeDirs makes the missing directories from the top, and looks at each before
// going below it: somebody else may have taken the name meanwhile.
func (l *link) makeDirs(file *route) error {
	for file.found < len(file.dirs()) {
		level := file.found
		dir := file.levels[level]
		err := l.sftp.Do(sftp3.Mkdir(dir)).Err
		if err := statRoutes(l.sftp, file); err != nil {
			return err
		}
		if err := file.checkNameFree(); err != nil {
			return err
		}
		if file.found <= level {
			return l.explainWriteError(file, "make the directory "+dir, 0, cmp.Or(err, fmt.Errorf("the new directory %s has vanished", dir)))
		}
	}
	return nil
}

// fill writes, fsyncs and closes a file.
func (l *link) fill(file *route, handle sftp3.Handle, from, size int64, r io.Reader) error {
	var err error
	if l.gridftp.canCopy(file, from, size) {
		err = l.gridftp.upload(file, from, size, callerReader{l, r})
	} else {
		err = l.upload(file, handle, from, size, callerReader{l, r})
	}
	if err != nil {
		l.sftp.Do(sftp3.Close(handle))
		return err
	}
	return l.finish(file, handle)
}

func (l *link) upload(file *route, handle sftp3.Handle, from, size int64, r io.Reader) error {
	written, err := l.sftp.Upload(handle, from, size, r)
	if err == nil && from+written < size {
		return job.Errorf(job.ErrMismatch, "the data to send ended after %d of %d bytes", from+written, size)
	}
	return l.explainWriteError(file, "write it", size-from-written, err)
}

// finish fsyncs and closes a file.
func (l *link) finish(file *route, handle sftp3.Handle) error {
	l.enter(syncing) // on NFS it is the close that takes the time
	replies := l.sftp.Batch(sftp3.Fsync(handle), sftp3.Close(handle))
	l.enter(working)
	if err := replies[0].Err; err != nil && !errors.Is(err, sftp3.Unsupported) {
		return l.explainWriteError(file, "fsync it", 0, err)
	}
	return l.explainWriteError(file, "close it", 0, replies[1].Err)
}

func (c sftpConn) Chmod(ctx context.Context, path string, mode fs.FileMode) error {
	return c.call(ctx, func(l *link, routes []*route) error {
		if err := routes[0].checkRegular(); err != nil {
			return err
		}
		return classify("change its mode", l.sftp.Do(sftp3.Chmod(routes[0].path(), mode)).Err)
	}, path)
}

func (c sftpConn) Rename(ctx context.Context, from, to string, replace bool) error {
	return c.call(ctx, func(l *link, routes []*route) error {
		source, target := routes[0], routes[1]
		if err := source.checkRegular(); err != nil {
			return fmt.Errorf("renaming %s: %w", source.path(), err)
		}
		// OpenSSH's plain rename never overwrites, but that of other servers does.
		if err := target.checkNameFree(); err != nil && (!replace || !errors.Is(err, job.ErrConflict)) {
			return err
		}
		action, request := "rename "+source.path()+" to it", sftp3.Rename(source.path(), target.path())
		if overwrite := sftp3.Replace(source.path(), target.path()); replace && l.sftp.Offers(overwrite) {
			request = overwrite
		} else if target.exists() {
			// Removing the old file first could leave the node with neither.
			action = "replace it (the server lacks posix-rename, so remove the file first)"
		}
		switch err := l.sftp.Do(request).Err; {
		case err == nil:
			// Sync every level: an earlier attempt may have made one and died before
			// syncing it.
			return l.syncDirs(target.dirs())
		case replace:
			return l.explainWriteError(target, action, 0, err)
		default:
			return l.explainNameError(target, action, err)
		}
	}, from, to)
}

func (c sftpConn) Sync(ctx context.Context, path string) error {
	return c.call(ctx, func(l *link, routes []*route) error {
		file := routes[0]
		if err := file.checkRegular(); err != nil {
			return err
		}
		opened := l.sftp.Do(sftp3.Open(file.path()))
		if opened.Err != nil {
			return classify("open it", opened.Err)
		}
		if err := l.finish(file, opened.Handle); err != nil {
			return err
		}
		return l.syncDirs(file.dirs())
	}, path)
}

// syncDirs fsyncs those directories that the server will open like files.
func (l *link) syncDirs(dirs []string) error {
	if !l.sftp.Offers(sftp3.Fsync("")) {
		return nil
	}
	for some := range slices.Chunk(dirs, maxOpenDirs) {
		var opens, syncs []sftp3.Request
		for _, dir := range some {
			opens = append(opens, sftp3.Open(dir))
		}
		for _, opened := range l.sftp.Batch(opens...) {
			if opened.Err == nil {
				syncs = append(syncs, sftp3.Fsync(opened.Handle), sftp3.Close(opened.Handle))
			}
		}
		l.enter(syncing)
		replies := l.sftp.Batch(syncs...)
		l.enter(working)
		for _, reply := range replies {
			// The other codes say that directories cannot be synced there.
			if errors.Is(reply.Err, sftp3.Failure) {
				return classify("fsync the directories above it", reply.Err)
			}
		}
	}
	return l.sftp.Err()
}

// explainNameError explains a failure to create or rename to a name that was free a moment
// ago. SFTP 3 has no code for "file exists", so it stats the name again.
func (l *link) explainNameError(file *route, action string, err error) error {
	if err := statRoutes(l.sftp, file); err != nil {
		return err
	}
	return cmp.Or(file.checkNameFree(), l.explainWriteError(file, action, 0, err))
}

// explainWriteError explains err, which may be nil, when need bytes were still to be
// written. SFTP 3 has no code for a full disk, so it asks for the free space.
func (l *link) explainWriteError(file *route, action string, need int64, err error) error {
	if errors.Is(err, sftp3.NoSpace) || errors.Is(err, sftp3.QuotaExceeded) {
		return diskFull(action, err.Error())
	}
	if !errors.Is(err, sftp3.Failure) {
		return classify(action, err)
	}
	switch disk := l.sftp.Do(sftp3.Statvfs(file.levels[file.found-1])); {
	case disk.Err != nil:
	case disk.Space.Free < uint64(max(need, lowSpace)):
		return diskFull(action, etc.FormatBytes(int64(disk.Space.Free))+" free")
	case disk.Space.OutOfInodes:
		return diskFull(action, "no inodes free")
	}
	return fmt.Errorf("%w; check the node's disk and the login account's quota", classify(action, err))
}

func diskFull(action, evidence string) error {
	return job.Errorf(job.ErrUnavailable, "cannot %s: the node's disk or quota is full (%s); the job goes on once there is room", action, evidence)
}
