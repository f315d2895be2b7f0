package disk

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/sys/unix"
)

const (
	// ctimeStep is longer than any file system keeps giving the same ctime to new changes. The coarsest
	// have whole seconds.
	ctimeStep = 2 * time.Second

	// maxDirVersions is how many directories dirSyncs remembers.
	maxDirVersions = 4096
)

// dirSyncs saves fsyncs of directories. Files that are published in one directory at the same time share one
// fsync of it, and a directory above them is not fsynced again until it changes.
type dirSyncs struct {
	running singleflight.Group

	mu       sync.Mutex
	versions map[string]*dirVersion // by dirID
}

// A dirVersion is the state of a directory for as long as its ctime stays the same.
type dirVersion struct {
	ctime   unix.Timespec
	seen    time.Time   // when this DM first saw that ctime
	durable atomic.Bool // an fsync has covered every change that can have that ctime
}

func dirID(st unix.Stat_t) string { return fmt.Sprint(st.Dev, st.Ino) }

// sync makes what has been done in dir durable.
func (s *dirSyncs) sync(dir directory) error {
	st, err := fstat(dir.file)
	if err != nil {
		return err
	}
	return s.share(dirID(st), dir.sync)
}

// share returns once an fsync of the directory id, begun after this call, has succeeded.
// If an fsync that was already under way fails, share returns that error.
func (s *dirSyncs) share(id string, fsync func() error) error {
	own := false
	run := func() (any, error) {
		own = true
		return nil, fsync()
	}
	_, err, _ := s.running.Do(id, run)
	if err == nil && !own { // that fsync began before this call, and may have missed the change
		_, err, _ = s.running.Do(id, run)
	}
	return err
}

// shareIfChanged is share, but does nothing if the directory id is already durable with this ctime. Two changes
// in quick succession can get the same ctime. So an fsync counts for later calls only if it began
// ctimeStep after the ctime was first seen. That needs no agreement between this DM's clock and the disk's.
func (s *dirSyncs) shareIfChanged(id string, ctime unix.Timespec, fsync func() error) error {
	v := s.version(id, ctime)
	if v.durable.Load() {
		return nil
	}
	final := time.Since(v.seen) >= ctimeStep
	err := s.share(id, fsync)
	if err == nil && final {
		v.durable.Store(true)
	}
	return err
}

// version returns what is known about the directory id while it has this ctime.
func (s *dirSyncs) version(id string, ctime unix.Timespec) *dirVersion {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v := s.versions[id]; v != nil && v.ctime == ctime {
		return v
	}
	if s.versions == nil || len(s.versions) >= maxDirVersions {
		s.versions = map[string]*dirVersion{}
	}
	v := &dirVersion{ctime: ctime, seen: time.Now()}
	s.versions[id] = v
	return v
}

// step is a stepFunc that makes each directory durable that it passes through.
func (s *dirSyncs) step(parent directory, name string) (directory, error) {
	st, err := fstat(parent.file)
	if err != nil {
		return directory{}, err
	}
	if err := s.shareIfChanged(dirID(st), st.Ctim, parent.sync); err != nil {
		return directory{}, err
	}
	return parent.enter(name)
}
