package fes

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"slices"
	"syscall"
	"time"

	"gridms/etc"
	"gridms/mover/direct"
	"gridms/mover/fes/internal/sftp3"
	"gridms/mover/sftpwire"
	"gridms/queue/job"
)

// readsPerPage is how many READDIR requests go in one round trip. OpenSSH answers each with 100 names.
const readsPerPage = 4

// list opens a directory and reads its first page, in two round trips.
func (s *sftpSession) list(dir *route) (dirReader, error) {
	// OpenSSH leaves out every name that it cannot stat, so a directory without search permission
	// would look empty. A stat of "." inside the directory needs the same permission.
	requests := []sftp3.Request{sftp3.Opendir(dir.path()), sftp3.Lstat(dir.path() + "/.")}
	for _, handle := range s.listed {
		requests = append(requests, sftp3.Close(handle))
	}
	s.listed = nil
	// OPENDIR follows links. So stat the route afterwards, in the same round trip.
	stats, ofRoute := routeRequests([]*route{dir})
	replies := s.sftp.Batch(append(requests, stats...)...)
	opened, searched := replies[0], replies[1]
	if opened.Err == nil {
		s.listing = append(s.listing, opened.Handle)
	}
	err := dir.record(ofRoute(dir, replies[len(requests):]))
	if err == nil {
		err = cmp.Or(dir.checkDir(), classify("list it", cmp.Or(opened.Err, searched.Err)))
	}
	r := dirReader{next: func() (direct.Page, error) { return s.readPage(opened.Handle) }}
	if err == nil {
		r.info, err = describe(dir.deepest)
	}
	if err != nil {
		s.endListing(opened.Handle)
		return r, err
	}
	r.page, err = r.next()
	return r, err
}

// readPage reads the next names of an open directory. The last page, or an error, ends its listing.
func (s *sftpSession) readPage(dir sftp3.Handle) (page direct.Page, _ error) {
	defer func() {
		if !page.More {
			s.endListing(dir)
		}
	}()
	more := true
	// Take the names of every reply, even after an EOF, in case the server has reordered the requests.
	for _, reply := range s.sftp.Batch(slices.Repeat([]sftp3.Request{sftp3.Readdir(dir)}, readsPerPage)...) {
		if errors.Is(reply.Err, sftpwire.EOF) {
			more = false
		} else if reply.Err != nil {
			return direct.Page{}, classify("list it", reply.Err)
		}
		for _, n := range reply.Names {
			if n.Attrs.Kind == syscall.S_IFDIR && (n.Name == "." || n.Name == "..") {
				continue
			}
			info, err := describe(n.Attrs)
			if err != nil {
				return direct.Page{}, err
			}
			page.Entries = append(page.Entries, direct.DirEntry{Name: n.Name, Kind: n.Attrs.Kind, Info: info})
		}
	}
	page.More = more
	return page, nil
}

// endListing has the next list close the directory's handle, which saves a round trip.
func (s *sftpSession) endListing(dir sftp3.Handle) {
	if i := slices.Index(s.listing, dir); i >= 0 {
		s.listing, s.listed = slices.Delete(s.listing, i, i+1), append(s.listed, dir)
	}
}

func (s *sftpSession) endListings() {
	var requests []sftp3.Request
	for _, handle := range slices.Concat(s.listing, s.listed) {
		requests = append(requests, sftp3.Close(handle))
	}
	s.listing, s.listed = nil, nil
	s.sftp.Batch(requests...) // the outcome cannot change what was read
}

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
