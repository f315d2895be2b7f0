package disk

import "sync"

// folderSyncs lets files that land in a folder together share its fsync. A caller
// joins the next fsync and never the one under way, which may have missed its change.
type folderSyncs struct {
	mu   sync.Mutex
	busy map[folderID]*syncLine
}

type folderID struct{ device, inode uint64 }

// A syncLine is the callers at one folder.
type syncLine struct {
	turn sync.Mutex // held during an fsync

	// folderSyncs.mu guards these.
	callers int
	next    func() error // runs once, and gives all who call it the outcome
}

// sync makes what has been done in f durable.
func (s *folderSyncs) sync(f folder) error {
	st, err := fstat(f.file)
	if err != nil {
		return err
	}
	return s.share(folderID{st.Dev, st.Ino}, f.sync)
}

func (s *folderSyncs) share(id folderID, fsync func() error) error {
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
func (s *folderSyncs) step(parent folder, name string) (folder, error) {
	if err := s.sync(parent); err != nil {
		return folder{}, err
	}
	return parent.enter(name)
}
