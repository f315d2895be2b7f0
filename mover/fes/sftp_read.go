package fes

import (
	"errors"

	"gridms/mover/direct"
	"gridms/mover/fes/internal/sftp3"
	"gridms/mover/sftpwire"
)

// A pausedRead is a file that has been read up to offset, and is kept open for the rest. To open
// it again by name might give another file, and SFTP tells no inode by which to notice that.
type pausedRead struct {
	path   string
	offset int64
	handle sftp3.Handle
}

func (s *sftpSession) read(file *route, from, size int64, drain func([]byte) error) error {
	if err := direct.CheckRange(from, size); err != nil {
		return err
	}
	handle, err := s.openToRead(file, from, size)
	if err != nil {
		return err
	}
	if s.gridftp.canCopy(file, from, size) {
		err = s.gridftp.download(file, from, size, drain)
		s.sftp.Release(handle) // the GridFTP server has opened the file itself
	} else {
		stripes := s.newStripeSet(file)
		defer stripes.close()
		err = stripes.download(handle, from, size, drain)
		s.link.opens += len(stripes.joined)
		if isStretch := size-from >= sftp3.Window && file.checkSize(size+1) == nil; isStretch && err == nil {
			s.paused = &pausedRead{file.path(), size, handle}
		} else {
			s.sftp.Release(handle) // the outcome cannot change what was read
		}
	}
	if errors.Is(err, sftpwire.EOF) {
		return direct.TooShort(size)
	}
	return classify("read it", err)
}

// openToRead returns the handle of the paused read if this read continues it. Otherwise it opens the file.
func (s *sftpSession) openToRead(file *route, from, size int64) (sftp3.Handle, error) {
	if p := s.paused; p != nil && p.path == file.path() && p.offset == from && file.checkRegular() == nil {
		s.paused = nil
		return p.handle, nil
	}
	s.endReads()
	s.link.opens++
	return s.open(file, size, sftp3.Open, "read it")
}

func (s *sftpSession) endReads() {
	if s.paused != nil {
		s.sftp.Release(s.paused.handle)
		s.paused = nil
	}
}
