package site

import (
	"os"
	"time"
)

// SetClock sets the daemon's wall clock to the machine's plus offset, at once and
// for its later runs. The times that the kernel gives to files do not follow.
func (dm *DM) SetClock(offset time.Duration) {
	s := dm.site
	s.t.Helper()
	s.write(dm.faults("clock.new"), offset.String())
	must(s.t, os.Rename(s.Path(dm.faults("clock.new")), s.Path(dm.faults("clock"))))
}
