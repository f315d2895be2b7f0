package fes

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"time"

	"gridms/etc"
	"gridms/mover/fes/internal/sftp3"
	"gridms/queue/job"
)

func (s *sftpSession) makeDir(dir *route, mode fs.FileMode) error {
	if !dir.exists() {
		if err := dir.checkNameFree(); err != nil {
			return err
		}
		if err := s.makeParents(dir); err != nil {
			return err
		}
		refused := s.sftp.Do(sftp3.Mkdir(dir.path(), mode|etc.OwnerAll)).Err
		if err := statRoutes(s.sftp, dir); err != nil {
			return err
		}
		if !dir.exists() {
			return s.explainWriteError(dir, "make the directory", 0, cmp.Or(refused, errors.New("the new directory has vanished")))
		}
	}
	if err := dir.checkDir(); err != nil || dir.isConfigured() {
		return err
	}
	if has := *dir.deepest.Mode; has&etc.OwnerAll != etc.OwnerAll {
		return classify("make it writable", s.sftp.Do(sftp3.Chmod(dir.path(), has|etc.OwnerAll)).Err)
	}
	return nil
}

func (s *sftpSession) setDirAttrs(dir *route, mode fs.FileMode, mtime time.Time) error {
	if err := dir.checkDir(); err != nil || dir.isConfigured() {
		return err
	}
	if err := s.setstat(dir, etc.PreservedDirMode(mode, *dir.deepest.Mode), mtime); err != nil {
		return err
	}
	return s.syncDirs(dir.levels)
}

// setstat sets the mode and mtime of the file or directory in which r ends.
func (s *sftpSession) setstat(r *route, mode fs.FileMode, mtime time.Time) error {
	if seconds := mtime.Unix(); seconds < 0 || seconds > math.MaxUint32 {
		return job.Errorf(job.ErrImpossible, "SFTP cannot set the mtime %s, which is before 1970 or after 2105; use the transport direct",
			mtime.UTC().Format(time.DateOnly))
	}
	return classify("change its mode and mtime", s.sftp.Do(sftp3.Setstat(r.path(), mode, time.Now(), mtime)).Err)
}
