package fes

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"gridms/etc"
	"gridms/mover/direct"
	"gridms/mover/fes/internal/sftp3"
	"gridms/mover/sftpwire"
	"gridms/queue/job"
)

const (
	// With fewer than lowSpace bytes free, a disk counts as full: it may refuse even a small file.
	lowSpace = 1 << 20

	maxOpenDirs = 16
)

func (s *sftpSession) write(file *route, from, size int64, mode fs.FileMode, fill func([]byte) error) error {
	if err := direct.CheckRange(from, size); err != nil {
		return err
	}
	if from > 0 {
		handle, err := s.open(file, from, sftp3.Update, "write it")
		if err != nil {
			return err
		}
		return s.upload(file, handle, from, size, fill)
	}
	if err := file.checkNameFree(); err != nil {
		return err
	}
	changed := file.dirs()[file.found-1:] // the new directories and their parent
	if err := s.makeParents(file); err != nil {
		return err
	}
	if err := file.checkNameFree(); err != nil {
		return err
	}
	created := s.sftp.Do(sftp3.Create(file.path(), mode))
	if created.Err != nil {
		return s.explainNameError(file, "create it", created.Err)
	}
	err := s.upload(file, created.Handle, 0, size, fill)
	if err == nil && len(changed) > 1 {
		err = s.syncDirs(changed)
	}
	if err != nil {
		// Remove the file: writes after the failed one may have succeeded, so it can have the right
		// length but holes. If the removal fails too, err is still the error to report.
		s.sftp.Do(sftp3.Remove(file.path()))
	}
	return err
}

// makeParents creates the missing parent directories of file, from the top down. It stats each one
// before going below it, since another program may have put a link or a file there meanwhile.
func (s *sftpSession) makeParents(file *route) error {
	for file.found < len(file.dirs()) {
		level := file.found
		dir := file.levels[level]
		err := s.sftp.Do(sftp3.Mkdir(dir, fs.ModePerm)).Err
		if err := statRoutes(s.sftp, file); err != nil {
			return err
		}
		if file.exists() { // the caller decides what to do about a name that has been taken meanwhile
			return nil
		}
		if err := file.checkNameFree(); err != nil {
			return err
		}
		if file.found <= level {
			return s.explainWriteError(file, "make the directory "+dir, 0, cmp.Or(err, fmt.Errorf("the new directory %s has vanished", dir)))
		}
	}
	return nil
}

// upload writes, fsyncs and closes a file.
func (s *sftpSession) upload(file *route, handle sftp3.Handle, from, size int64, fill func([]byte) error) error {
	stripes := s.newStripeSet(file)
	defer stripes.close()
	var err error
	if s.gridftp.canCopy(file, from, size) {
		err = s.gridftp.upload(file, from, size, fill)
	} else {
		var written int64
		written, err = stripes.upload(handle, from, size, fill)
		err = s.explainWriteError(file, "write it", size-from-written, err)
	}
	if err != nil {
		s.sftp.Do(sftp3.Close(handle))
		return err
	}
	return stripes.finish(handle, size)
}

// finish fsyncs and closes a file.
func (s *sftpSession) finish(file *route, handle sftp3.Handle) error {
	s.link.enter(syncing) // on NFS it is the close that takes the time
	replies := s.sftp.Batch(sftp3.Fsync(handle), sftp3.Close(handle))
	s.link.enter(working)
	if err := replies[0].Err; err != nil && !errors.Is(err, sftpwire.Unsupported) {
		return s.explainWriteError(file, "fsync it", 0, err)
	}
	return s.explainWriteError(file, "close it", 0, replies[1].Err)
}

func (s *sftpSession) chmod(file *route, mode fs.FileMode) error {
	if err := file.checkRegular(); err != nil {
		return err
	}
	return classify("change its mode", s.sftp.Do(sftp3.Chmod(file.path(), mode.Perm())).Err)
}

func (s *sftpSession) setAttrs(file *route, mode fs.FileMode, mtime time.Time) error {
	handle, err := s.open(file, 0, sftp3.Open, "open it") // first, since mode may forbid reading
	if err != nil {
		return err
	}
	if err := s.setstat(file, mode.Perm(), mtime); err != nil {
		s.sftp.Do(sftp3.Close(handle))
		return err
	}
	return s.finish(file, handle)
}

func (s *sftpSession) rename(source, target *route, replace bool) error {
	if err := source.checkRegular(); err != nil {
		return fmt.Errorf("renaming %s: %w", source.path(), err)
	}
	// OpenSSH's plain rename never overwrites, but that of other servers does.
	if err := target.checkNameFree(); err != nil && (!replace || !errors.Is(err, job.ErrConflict)) {
		return err
	}
	action, request := "rename "+source.path()+" to it", sftp3.Rename(source.path(), target.path())
	if overwrite := sftp3.Replace(source.path(), target.path()); replace && s.sftp.Offers(overwrite) {
		request = overwrite
	} else if target.exists() {
		// Removing the old file first could leave the node with neither.
		action = "replace it (the server lacks posix-rename, so remove the file first)"
	}
	// Sync every level: an earlier attempt may have made one and died before syncing it. The first
	// directories are opened in the round trip of the rename, and fsynced only after its reply.
	dirs := target.dirs()
	opens := s.dirOpens(dirs[:min(len(dirs), maxOpenDirs)])
	replies := s.sftp.Batch(append(opens, request)...)
	opened, err := replies[:len(opens)], replies[len(opens)].Err
	if err == nil {
		if err := s.syncOpenDirs(opened); err != nil {
			return err
		}
		return s.syncDirs(dirs[len(opens):])
	}
	for _, dir := range opened {
		if dir.Err == nil {
			s.sftp.Release(dir.Handle)
		}
	}
	if replace {
		return s.explainWriteError(target, action, 0, err)
	}
	return s.explainNameError(target, action, err)
}

func (s *sftpSession) sync(file *route) error {
	handle, err := s.open(file, 0, sftp3.Open, "open it")
	if err != nil {
		return err
	}
	if err := s.finish(file, handle); err != nil {
		return err
	}
	return s.syncDirs(file.dirs())
}

// syncDirs fsyncs dirs. It skips a directory that the server refuses to open as a file.
func (s *sftpSession) syncDirs(dirs []string) error {
	for some := range slices.Chunk(dirs, maxOpenDirs) {
		if err := s.syncOpenDirs(s.sftp.Batch(s.dirOpens(some)...)); err != nil {
			return err
		}
	}
	return s.sftp.Err()
}

// dirOpens returns the requests that open dirs for syncOpenDirs, or none if the server cannot fsync.
func (s *sftpSession) dirOpens(dirs []string) (opens []sftp3.Request) {
	if !s.sftp.Offers(sftp3.Fsync("")) {
		return nil
	}
	for _, dir := range dirs {
		opens = append(opens, sftp3.Open(dir))
	}
	return opens
}

// syncOpenDirs fsyncs and closes the directories, given the replies to dirOpens.
func (s *sftpSession) syncOpenDirs(opened []sftp3.Reply) error {
	var syncs []sftp3.Request
	for _, dir := range opened {
		if dir.Err == nil {
			syncs = append(syncs, sftp3.Fsync(dir.Handle), sftp3.Close(dir.Handle))
		}
	}
	s.link.enter(syncing)
	defer s.link.enter(working)
	for _, reply := range s.sftp.Batch(syncs...) {
		// Any code other than Failure means that this server cannot fsync directories.
		if errors.Is(reply.Err, sftpwire.Failure) {
			return classify("fsync the directories above it", reply.Err)
		}
	}
	return s.sftp.Err()
}

// explainNameError explains a failure to create or rename to a name that was free a moment
// ago. SFTP 3 has no code for "file exists", so it stats the name again.
func (s *sftpSession) explainNameError(file *route, action string, err error) error {
	if err := statRoutes(s.sftp, file); err != nil {
		return err
	}
	return cmp.Or(file.checkNameFree(), s.explainWriteError(file, action, 0, err))
}

// explainWriteError turns err, which may be nil, into an error for users. need is the number of
// bytes left to write. SFTP 3 has no code for a full disk, so it asks the server for the free space.
func (s *sftpSession) explainWriteError(file *route, action string, need int64, err error) error {
	if errors.Is(err, sftpwire.NoSpace) || errors.Is(err, sftpwire.QuotaExceeded) {
		return diskFull(action, err.Error())
	}
	if !errors.Is(err, sftpwire.Failure) {
		return classify(action, err)
	}
	switch disk := s.sftp.Do(sftp3.Statvfs(file.levels[file.found-1])); {
	case disk.Err != nil:
	case disk.Space.Free < uint64(max(need, lowSpace)):
		return diskFull(action, etc.FormatBytes(int64(disk.Space.Free))+" free")
	case disk.Space.OutOfInodes:
		return diskFull(action, "no inodes free")
	}
	return fmt.Errorf("%w; check the node's disk and the login account's quota", classify(action, err))
}

func diskFull(action, evidence string) error {
	return job.FESFull("cannot %s: the node's disk or quota is full (%s)", action, evidence)
}
