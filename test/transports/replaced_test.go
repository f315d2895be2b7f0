package transports

import (
	"os"
	"testing"
	"time"

	"gridms/test/site"
	"gridms/test/testutil"
)

// The new file has the size and mtime of the old one, as when rsync -a repairs a replica.
func TestASourceThatIsReplacedInMidCopyIsNeverSpliced(t *testing.T) {
	t.Parallel()
	const size = 20 << 20 // more than one stretch
	for _, transport := range []string{"sftp", "direct", "gridftp"} {
		t.Run(transport, func(t *testing.T) {
			testutil.Slow(t)
			s, lofar := site.StartParallel(t, site.Options{Plain: true, Transport: transport})
			f, hourAgo := s.InPool("a", size), time.Now().Add(-time.Hour)
			next := s.Pool.File("next").Write(testutil.Data("next", size))
			testutil.Must(t, os.Chtimes(f.Source.Path, hourAgo, hourAgo))
			testutil.Must(t, os.Chtimes(next.Path, hourAgo, hourAgo))

			s.DM.Arm("copy.stretch", site.Pause)
			call := lofar.Start("store", f.Source, f.Archived)
			s.DM.Reach("copy.stretch")
			testutil.Must(t, os.Rename(next.Path, f.Source.Path))
			s.DM.Release("copy.stretch")

			if transport == "sftp" { // it keeps the old file open
				call.Wait().Want(0)
				f.Archived.Want(f.Data)
				return
			}
			call.Wait().Want(4, "changed")
			f.Archived.WantAbsent()
		})
	}
}
