package test

import (
	"fmt"
	"io/fs"
	"os"
	"testing"
	"time"

	"gridms/test/site"
)

// pausedAt starts a command, and returns once the daemon has come to a step.
func pausedAt(s *site.Site, step string, words ...any) *site.Process {
	s.DM.Arm(step, site.Pause)
	call := s.As("lofar").Start(words...)
	s.DM.Reach(step)
	return call
}

func TestAnEmptySourceThatGrowsIsNotArchived(t *testing.T) {
	s, _ := start(t, site.Options{Plain: true})
	f := inPool(s, "a", 0)
	call := pausedAt(s, "store.check", "store", f.source, f.archived, "--adler32", site.Sum(nil))
	f.source.Write([]byte("the first line"))
	s.DM.Release("store.check")
	call.Wait().Want(4)
	f.archived.WantAbsent()
}

func TestAFreshSourceThatChangesWithinItsSecondIsNotArchived(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true, Links: true})
	f := inPool(s, "a", 8*miB)
	must(t, os.Chtimes(f.source.Path, time.Time{}, time.Now().Add(time.Hour))) // fresh, however slow the test
	call := midCopy(t, s, lofar, "store", f.source, f.archived)
	overwrite(t, f.source.Path, 0, site.Data("other", 8*miB))
	s.Pool.Link.Thaw()
	call.Wait().Want(4, "changed")
	f.archived.WantAbsent()
}

func TestDeleteSourceSparesAFileThatItHasNotStored(t *testing.T) {
	s, _ := start(t, site.Options{Plain: true})
	exits := map[string]int{"store.delete-source": 5, "store.set-aside": 5, "store.delete-aside": 0}
	for step, change := range map[string]func(f sample) []byte{
		"store.delete-source": func(f sample) []byte { // with the same size and mtime
			other := site.Data("other", len(f.data))
			overwrite(t, f.source.Path, 0, other)
			return other
		},
		"store.set-aside": func(f sample) []byte {
			must(t, os.Remove(f.source.Path))
			f.source.Write([]byte("the next file"))
			return []byte("the next file")
		},
		"store.delete-aside": func(f sample) []byte {
			f.source.Write([]byte("the next file"))
			return []byte("the next file")
		},
	} {
		f := inPool(s, step, 9000)
		call := pausedAt(s, step, "store", f.source, f.archived, "--delete-source")
		next := change(f)
		s.DM.Release(step)
		call.Wait().Want(exits[step])
		f.archived.Want(f.data)
		f.source.Want(next)
		s.Settle()
	}
}

func TestASourceThatTurnsUpAgainIsNotDeletedOnTheRecordsWord(t *testing.T) {
	s, _ := start(t, site.Options{Plain: true})
	f := onDisk(s, "a", 9000)
	flipBit(t, f)
	must(t, os.Rename(f.source.Path, f.source.Path+".away"))
	call := pausedAt(s, "store.delete-source", "store", f.source, f.archived, "--delete-source")
	must(t, os.Rename(f.source.Path+".away", f.source.Path))
	s.DM.Release("store.delete-source")
	call.Wait().Want(5, "not deleted")
	f.source.Want(f.data)
}

func TestDeleteSourceReadsTheArchivedFileFirst(t *testing.T) {
	s, _ := start(t, site.Options{Plain: true})
	f := inPool(s, "a", 9000)
	call := pausedAt(s, "store.delete-source", "store", f.source, f.archived, "--delete-source")
	flipBit(t, f)
	s.DM.Release("store.delete-source")
	call.Wait().Want(4, "not deleted", "damaged")
	f.source.Want(f.data)
	wantDamaged(t, s, f.archived, true)
}

func TestTheSweepSparesASourceThatIsSetAside(t *testing.T) {
	s, _ := start(t, site.Options{Config: "dmf.migrate_after = '1s'"})
	aside, orphan := s.Archive("lofar/.gridms-7-0.tmp").Write([]byte("a")), s.Archive("lofar/.gridms-7-1.tmp").Write([]byte("b"))
	site.Until(t, "the other file is swept", func() bool { return !orphan.Exists() })
	aside.Want([]byte("a"))
}

func TestARestoreWhoseFileGoesBeforeItsReportIsNotJoined(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f := onDisk(s, "a", 9000)
	first := pausedAt(s, "restore.report", "restore", f.archived, f.back)
	must(t, os.Remove(f.back.Path))
	repeat := lofar.Submit("restore", f.archived, f.back)
	s.DM.Release("restore.report")
	first.Wait()
	lofar.Do("wait", repeat)
	f.back.Want(f.data)
}

func TestAModeIsNeverWidened(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	for source, want := range map[fs.FileMode]fs.FileMode{0o600: 0o600, 0o440: 0o440, 0o777: 0o755} {
		f := inPool(s, fmt.Sprintf("%o", source), 9000)
		must(t, os.Chmod(f.source.Path, source))
		lofar.Do("store", f.source, f.archived)
		lofar.Do("restore", f.archived, f.back)
		for _, file := range []site.File{f.archived, f.back} {
			info, err := os.Stat(file.Path)
			must(t, err)
			equal(t, "the mode of "+file.Path, info.Mode(), want)
		}
	}
}
