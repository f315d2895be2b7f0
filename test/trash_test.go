package test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"gridms/test/site"
)

func TestARemovedFileComesBackFromTheTrashEvenOffline(t *testing.T) {
	s, lofar := start(t, site.Options{})
	f := onTape(s, "a", 9000)
	lofar.Run("remove", f.archived).Want(0)
	f.archived.WantAbsent()
	lofar.Run("restore", f.archived, f.back).Want(3)
	lofar.Run("trash").Want(0, f.archived.Path)
	equal(t, "another user's view of the trash", s.As("atlas").Run("trash", "--json").Want(0).Stdout, "")

	lofar.Run("undelete", f.archived).Want(0)
	lofar.Do("restore", f.archived, f.back)
	f.back.Want(f.data)
	equal(t, "the trash", lofar.Run("trash", "--json").Want(0).Stdout, "")
	lofar.Run("undelete", s.Archive("lofar/never")).Want(3)
}

func TestAReplacedFileIsKeptAndUndeleteNeverOverwrites(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	old, newer := onDisk(s, "a", 100), inPool(s, "b", 200)
	lofar.Do("store", newer.source, old.archived, "--replace")
	lofar.Run("undelete", old.archived).Want(5)
	old.archived.Want(newer.data)

	must(t, os.Remove(old.archived.Path))
	lofar.Run("undelete", old.archived).Want(0)
	old.archived.Want(old.data)
}

func TestTheTrashExpiresByTimeOfRemovalAndNeverEarly(t *testing.T) {
	const kept = 3 * time.Second
	s, lofar := start(t, site.Options{Plain: true, Config: "disk.trash = '3s'"})
	data := site.Data("an hour old", 100)
	old := s.Archive("lofar/old").Write(data)
	removed := time.Now()
	lofar.Run("remove", old).Want(0)
	site.Until(t, "the trash is emptied", func() bool { return !anywhereOnDisk(t, s, data) })
	if after := time.Since(removed); after < kept {
		t.Errorf("the file was destroyed after only %v", after)
	}
	lofar.Run("undelete", old).Want(3)
}

// anywhereOnDisk reports whether some file on the shared disk, hidden or not, holds data.
func anywhereOnDisk(t *testing.T, s *site.Site, data []byte) (found bool) {
	t.Helper()
	must(t, filepath.WalkDir(s.Root, func(path string, _ fs.DirEntry, _ error) error {
		found = found || site.File{Path: path}.Holds(data)
		return nil
	}))
	return found
}
