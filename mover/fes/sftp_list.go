package fes

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"gridms/mover/direct"
	"gridms/mover/fes/internal/sftp3"
	"gridms/mover/sftpwire"
)

const (
	// readsPerPage is how many READDIR requests go in one round trip. OpenSSH answers each with 100 names.
	readsPerPage = 4

	// maxRemembered is the most names that a directory may have and still be read twice. It bounds memory.
	maxRemembered = 1 << 20
)

// An sftpListing reads one directory. OpenSSH's server reports a failed readdir as the end of the directory, and
// leaves out the names that it cannot stat. So an sftpListing reads the directory twice, and returns each name that
// either pass finds. It fails if both passes are visibly incomplete.
type sftpListing struct {
	session *sftpSession
	dir     *route
	pass    listingPass

	second   bool  // pass is the second one
	firstErr error // why the first pass was incomplete

	seed maphash.Seed
	seen map[uint64]struct{} // the hashes of the first pass's names; nil if there are over maxRemembered
}

// A listingPass is one reading of a directory, from OPENDIR to the end.
type listingPass struct {
	handle sftp3.Handle
	ended  bool

	dots           int // how many of "." and ".." were listed
	links          int // the link count of ".", or 0 if the server does not give it
	subdirectories int
}

// list opens a directory and reads its first page, in two round trips.
func (s *sftpSession) list(dir *route) (r dirReader, err error) {
	l := &sftpListing{session: s, dir: dir, seed: maphash.MakeSeed(), seen: map[uint64]struct{}{}}
	if err := l.open(); err != nil {
		return r, err
	}
	if r.info, err = describe(dir.deepest); err != nil {
		s.endListing(l.pass.handle)
		return r, err
	}
	r.next = l.next
	r.page, err = l.next()
	return r, err
}

// open begins a pass.
func (l *sftpListing) open() error {
	s, dir := l.session, l.dir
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
	l.pass = listingPass{handle: opened.Handle}
	err := dir.record(ofRoute(dir, replies[len(requests):]))
	if err == nil {
		err = cmp.Or(dir.checkDir(), classify("list it", cmp.Or(opened.Err, searched.Err)))
	}
	if err != nil {
		s.endListing(opened.Handle)
	}
	return err
}

// next returns the next page. The verdict on a pass comes in a call of its own, so that no name is lost to an error.
func (l *sftpListing) next() (direct.Page, error) {
	if l.pass.ended {
		// Servers without OpenSSH's fsync extension may never list "." and "..".
		err := l.pass.check(l.session.sftp.Offers(sftp3.Fsync("")))
		switch {
		case l.second && l.firstErr == nil:
			return direct.Page{}, nil
		case l.second, l.seen == nil:
			return direct.Page{}, err
		}
		l.second, l.firstErr = true, err
		if err := l.open(); err != nil {
			return direct.Page{}, err
		}
	}
	entries, err := l.read()
	if err != nil || l.pass.ended {
		l.session.endListing(l.pass.handle)
	}
	return direct.Page{Entries: entries, More: err == nil}, err
}

// read returns the new entries of one round trip.
func (l *sftpListing) read() (entries []direct.DirEntry, _ error) {
	// Take the names of every reply, even after an EOF: the server may have reordered the requests, or have
	// recovered from an error. In both cases only an EOF in the last reply ends the pass.
	for _, reply := range l.session.sftp.Batch(slices.Repeat([]sftp3.Request{sftp3.Readdir(l.pass.handle)}, readsPerPage)...) {
		l.pass.ended = errors.Is(reply.Err, sftpwire.EOF)
		if reply.Err != nil && !l.pass.ended {
			return nil, classify("list it", reply.Err)
		}
		for _, n := range reply.Names {
			if l.pass.count(n) || !l.isNew(n.Name) {
				continue
			}
			info, err := describe(n.Attrs)
			if err != nil {
				return nil, err
			}
			entries = append(entries, direct.DirEntry{Name: n.Name, Kind: n.Attrs.Kind, Info: info})
		}
	}
	return entries, nil
}

// isNew reports whether name is yet to be returned. In the first pass, it remembers name.
func (l *sftpListing) isNew(name string) bool {
	hash := maphash.String(l.seed, name)
	if l.second {
		_, seen := l.seen[hash]
		return !seen
	}
	if len(l.seen) == maxRemembered {
		l.seen = nil
	} else if l.seen != nil {
		l.seen[hash] = struct{}{}
	}
	return true
}

// count notes what check needs to know about n. It reports whether n is "." or "..".
func (p *listingPass) count(n sftp3.Name) (isDot bool) {
	switch {
	case n.Attrs.Kind != syscall.S_IFDIR:
		return false
	case n.Name != "." && n.Name != "..":
		p.subdirectories++
		return false
	}
	p.dots++
	if columns := strings.Fields(n.Long); n.Name == "." && len(columns) > 1 {
		p.links, _ = strconv.Atoi(columns[1])
	}
	return true
}

// check returns an error if the pass, which has ended, is known to lack names. listsDots says that the server
// lists "." and ".." when nothing goes wrong.
func (p *listingPass) check(listsDots bool) error {
	const advice = "look for I/O errors on the node, or use the transport direct"
	// A directory has two links, and one more for each subdirectory. File systems that do not count give 1.
	switch want := p.links - 2; {
	case p.dots == 1, p.dots == 0 && listsDots:
		return fmt.Errorf(`the node's listing lacks "." or "..", so it is incomplete; %s`, advice)
	case p.subdirectories < want:
		return fmt.Errorf("the node lists only %d of its %d subdirectories; %s", p.subdirectories, want, advice)
	}
	return nil
}

// endListing has the next open close the directory's handle, which saves a round trip.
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
