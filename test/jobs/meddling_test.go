package jobs

import (
	"os"
	"path/filepath"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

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
