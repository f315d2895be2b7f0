package fes

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"sync"
	"syscall"

	"gridms/mover/fes/internal/sftp3"
	"gridms/mover/sftpwire"
)

const (
	// maxCopyLinks is the most SSH connections that carry one copy, its own included.
	maxCopyLinks = 8

	// A copy takes at most one link for each bytesPerLink, since a link spends three round trips on joining.
	bytesPerLink = 4 * sftp3.Window
)

var errReplaced = errors.New("the file was replaced or changed while it was written")

// A stripe is a further link that carries part of a copy, and its handle of the file.
type stripe struct {
	*sftpSession
	handle   sftp3.Handle
	giveBack func()
}

// A stripeSet is the stripes of one copy to or from a distant node. The copy starts at once on its own link, the
// lead, and each stripe joins when it is ready. A stripe that cannot join is left out. One that fails later fails the copy.
//
// Stripes end with the lead, whose stall timeout counts their traffic.
type stripeSet struct {
	lead   *sftpSession
	file   *route
	joined []*stripe

	ready chan *stripe    // unbuffered
	ctx   context.Context // ends when the copy takes no more stripes
	stop  context.CancelFunc
}

// newStripeSet returns an empty set. Call close when the copy has ended.
func (s *sftpSession) newStripeSet(file *route) *stripeSet {
	set := &stripeSet{lead: s, file: file, ready: make(chan *stripe)}
	set.ctx, set.stop = context.WithCancel(s.link.ctx)
	return set
}

// wanted returns how many stripes would speed up a copy of so many bytes.
func (set *stripeSet) wanted(bytes int64) int {
	links := int(min(bytes/bytesPerLink, maxCopyLinks))
	if limit := set.lead.host.Streams; limit > 0 {
		links = min(links, limit)
	}
	if links <= 1 {
		return 0
	}
	return min(links, set.lead.link.windows()) - 1
}

// download copies the bytes [from, size) from the file that the lead has open.
func (set *stripeSet) download(handle sftp3.Handle, from, size int64, drain func([]byte) error) error {
	if n := set.wanted(size - from); n > 0 {
		// Each stripe opens the file by name, and SFTP tells no inode. So compare all that it does tell.
		if ours, ok := set.lead.fstat(handle); ok {
			set.recruit(n, sftp3.Open, func(theirs sftpwire.Attrs) bool { return reflect.DeepEqual(ours, theirs) })
		}
	}
	return set.endBrokenStripes(sftp3.File{Client: set.lead.sftp, Handle: handle}.Download(from, size, drain, set.join))
}

// upload copies the bytes [from, size) to the file that the lead has open. They are safe only after finish.
func (set *stripeSet) upload(handle sftp3.Handle, from, size int64, fill func([]byte) error) (written int64, _ error) {
	set.recruit(set.wanted(size-from), sftp3.Update, func(theirs sftpwire.Attrs) bool { return *theirs.Size < size })
	written, err := sftp3.File{Client: set.lead.sftp, Handle: handle}.Upload(from, size, fill, set.join)
	return written, set.endBrokenStripes(err)
}

// finish fsyncs and closes the file on every link, after an upload up to size. One fsync would not do:
// a server may buffer the writes of each handle, and report their errors only there.
func (set *stripeSet) finish(handle sftp3.Handle, size int64) error {
	set.stop()
	// The lead goes first, since the stripes look for its last byte.
	if err := set.lead.finish(set.file, handle); err != nil {
		return err
	}
	errs := make([]error, len(set.joined))
	var others sync.WaitGroup
	for i, s := range set.joined {
		others.Go(func() { errs[i] = s.finishUpload(set.file, size) })
	}
	set.lead.link.enter(syncing)
	defer set.lead.link.enter(working)
	others.Wait()
	return set.endBrokenStripes(cmp.Or(errs...))
}

func (s *stripe) finishUpload(file *route, size int64) error {
	s.link.enter(working)
	defer s.link.enter(lent)
	// The file was shorter when this stripe joined, and only the lead writes the last byte. So
	// this size shows that both have written to one file.
	if now, ok := s.fstat(s.handle); !ok || *now.Size != size {
		return cmp.Or(s.broken(), errReplaced)
	}
	handle := s.handle
	s.handle = ""
	return s.finish(file, handle)
}

// fstat describes an open file, and reports whether it is a regular file of known size and mtime.
func (s *sftpSession) fstat(handle sftp3.Handle) (_ sftpwire.Attrs, ok bool) {
	r := s.sftp.Do(sftp3.Fstat(handle))
	return r.Attrs, r.Err == nil && r.Attrs.Kind == syscall.S_IFREG && r.Attrs.Size != nil && !r.Attrs.ModTime.IsZero()
}

// recruit starts to prepare up to n stripes. Each opens the file by the request open, and joins only if fits approves of what it has opened.
func (set *stripeSet) recruit(n int, open func(path string) sftp3.Request, fits func(sftpwire.Attrs) bool) {
	pool, h := set.lead.link.pool, set.lead.host
	for ; n > 0 && pool.reserveStripe(h); n-- {
		go func() {
			s := set.borrow()
			if s == nil {
				pool.releaseStripe(h)
				return
			}
			if !s.openAgain(set.file, open, fits) {
				s.close()
				return
			}
			select {
			case set.ready <- s:
			case <-set.ctx.Done():
				s.close()
			}
		}()
	}
}

// borrow gets a link for a stripe that has been reserved, and ties it to the lead. It returns nil if there is none.
func (set *stripeSet) borrow() *stripe {
	lead, h := set.lead.link, set.lead.host
	l := lead.pool.lend(set.ctx, h)
	if l == nil {
		return nil
	}
	// A new login may have found an agent, or under the node's name another machine.
	session, ok := l.session.(*sftpSession)
	if !ok || l.socket.RemoteAddr().String() != lead.socket.RemoteAddr().String() {
		lead.pool.putIdle(h, l)
		return nil
	}
	endWithLead := func() { l.end(lead.err()) }
	untie := context.AfterFunc(lead.ctx, endWithLead)
	lead.stripes.Store(l, nil)
	return &stripe{sftpSession: session, giveBack: func() {
		lead.stripes.Delete(l)
		if !untie() {
			endWithLead() // the AfterFunc may not have run yet
		}
		l.enter(idle)
		lead.pool.putIdle(h, l)
		lead.pool.releaseStripe(h)
	}}
}

// openAgain opens the lead's file, after the same checks for symbolic links. It reports whether the stripe may join.
func (s *stripe) openAgain(file *route, open func(string) sftp3.Request, fits func(sftpwire.Attrs) bool) bool {
	s.link.enter(probing) // the link may have died while it was idle
	defer s.link.enter(lent)
	file = &route{levels: file.levels}
	err := statRoutes(s.sftp, file)
	if err == nil {
		s.handle, err = s.open(file, 0, open, "open it")
	}
	if err != nil {
		return false
	}
	attrs, ok := s.fstat(s.handle)
	return ok && fits(attrs)
}

// join is the copy's sftp3.Joiner.
func (set *stripeSet) join() []sftp3.File {
	var files []sftp3.File
	for {
		select {
		case s := <-set.ready:
			set.joined = append(set.joined, s)
			files = append(files, sftp3.File{Client: s.sftp, Handle: s.handle})
		default:
			return files
		}
	}
}

// endBrokenStripes ends the link of each stripe whose session has broken. If that caused err, it returns why the link ended.
func (set *stripeSet) endBrokenStripes(err error) error {
	for _, s := range set.joined {
		err = s.link.endIfBroken(err)
	}
	return err
}

// close gives back the links that have joined. Those still on their way give themselves back.
func (set *stripeSet) close() {
	set.stop()
	for _, s := range set.joined {
		s.close()
	}
}

func (s *stripe) close() {
	s.link.enter(working)
	if s.handle != "" {
		s.sftp.Release(s.handle)
	}
	_ = s.link.endIfBroken(nil) // there is no error to explain
	s.giveBack()
}
