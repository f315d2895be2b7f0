package jobs

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"gridms/test/site"
	"gridms/test/testutil"
)

// The new file has the size and mtime of the old one, as when rsync -a repairs a replica.
func TestASourceThatIsReplacedInMidCopyIsNeverSpliced(t *testing.T) {
	t.Parallel()
	const size = 20 * miB // more than one stretch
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

func TestARestoreWhoseTemporaryFileIsEmptiedOrRemovedIsRetried(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	const size, firstStretch = 20 * miB, 16 * miB
	for name, meddle := range map[string]func(path string) error{
		"removed": os.Remove,
		"emptied": func(path string) error { // a later write gives the file its length again
			testutil.Must(t, os.Truncate(path, 0))
			return os.Truncate(path, firstStretch)
		},
	} {
		f := s.OnDisk(name, size)
		s.DM.Arm("copy.stretch", site.Pause)
		call := lofar.Start("restore", f.Archived, f.Back)
		s.DM.Reach("copy.stretch")
		temps := testutil.Value(filepath.Glob(filepath.Join(filepath.Dir(f.Back.Path), ".gridms*")))
		testutil.Equal(t, "the number of temporary files", len(temps), 1)
		testutil.Must(t, meddle(temps[0]))
		s.DM.Release("copy.stretch")
		call.Wait().Want(0)
		f.Back.Want(f.Data)
	}
}
