package disk

import "sync"

// dirSyncs lets files that land in a directory together share its fsync. A caller
// joins the next fsync and never the one under way, which may have missed its change.
type dirSyncs struct {
	mu   sync.Mutex
	busy map[dirID]*syncLine
}

type dirID struct{ device, inode uint64 }

// A syncLine is the callers at one directory.
type syncLine struct {
	turn sync.Mutex // held during an fsync

	// dirSyncs.mu guards these.
	callers int
	next    func() error // runs once, and gives all who call it the outcome
}

// sync makes what has been done in f durable.
func (s *dirSyncs) sync(f directory) error {
	st, err := fstat(f.file)
	if err != nil {
		return err
	}
	return s.share(dirID{st.Dev, st.Ino}, f.sync)
}

func (s *dirSyncs) share(id dirID, fsync func() error) error {
	s.mu.Lock()
	line := s.busy[id]
	if line == nil {
		line = new(syncLine)
		s.busy[id] = line
	}
	if line.callers++; line.next == nil {
		line.next = sync.OnceValue(func() error {
			line.turn.Lock()
			defer line.turn.Unlock()
			s.mu.Lock()
			line.next = nil
			s.mu.Unlock()
			return fsync()
		})
	}
	next := line.next
	s.mu.Unlock()

	err := next()

	s.mu.Lock()
	defer s.mu.Unlock()
	if line.callers--; line.callers == 0 {
		delete(s.busy, id)
	}
	return err
}

// step is the step of a walk that makes the way durable.
func (s *dirSyncs) step(parent directory, name string) (directory, error) {
	if err := s.sync(parent); err != nil {
		return directory{}, err
	}
	return parent.enter(name)
}
