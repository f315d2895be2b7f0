package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gridms/queue/job"
	"gridms/test/testutil"
)

// obeyPermissions binds the calling test by permissions, even as root. It takes the capabilities of the
// test's thread, which ends with the test.
func obeyPermissions(t *testing.T) {
	runtime.LockOSThread()
	var none [2]unix.CapUserData
	testutil.Must(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
}

func TestAReadOnlyDirectoryTakesFilesAgainAfterMakeDir(t *testing.T) {
	s := newSite(t)
	obeyPermissions(t)
	dir, when := s.path("a/b"), time.Unix(1_000_000_000, 123)
	testutil.Must(t, s.MakeDir(dir, 0o500))
	testutil.Equal(t, "a new private directory", s.stat("a/b").Mode, fs.ModeDir|0o700)

	testutil.Must(t, s.SetDirAttrs(dir, 0o077|fs.ModeSticky|fs.ModeSetgid, when))
	testutil.Equal(t, "its final mode", s.stat("a/b").Mode, fs.ModeDir|fs.ModeSticky|0o577)
	testutil.Equal(t, "its mtime", s.stat("a/b").ModTime, when)
	if err := upload(s.Disk, dir+"/f", "data", s.attempt(), Commit{}); !errors.Is(err, job.ErrDenied) {
		t.Fatalf("an upload into a read-only directory gave %v", err)
	}

	testutil.Must(t, s.MakeDir(dir, 0o500))
	s.store("a/b/f", "data")
}

func TestDirectoryCallsLeaveFilesLinksAndTheRootAlone(t *testing.T) {
	s := newSite(t)
	s.store("dir/file", "data")
	testutil.Must(t, os.Symlink("dir", s.path("link")))
	root, dir, file := s.stat("."), s.stat("dir"), s.stat("dir/file")
	for name, code := range map[string]job.Code{"link": job.ErrDenied, "link/new": job.ErrDenied, "dir/file": job.ErrConflict} {
		for _, err := range []error{s.MakeDir(s.path(name), 0o777), s.SetDirAttrs(s.path(name), 0o777, time.Unix(1, 0))} {
			if !errors.Is(err, code) {
				t.Errorf("%s: got %v, want %v", name, err, code)
			}
		}
	}
	testutil.Must(t, s.SetDirAttrs(s.root, 0o777, time.Unix(1, 0)))
	for name, was := range map[string]Info{".": root, "dir": dir, "dir/file": file} {
		if now := s.stat(name); now.Mode != was.Mode || !now.ModTime.Equal(was.ModTime) {
			t.Errorf("%s now has %v and %v", name, now.Mode, now.ModTime)
		}
	}
}

func TestSetAttrsKeepsTheRecordOfAReadOnlyFileUpToDate(t *testing.T) {
	s := newSite(t)
	obeyPermissions(t)
	testutil.Must(t, upload(s.Disk, s.path("f"), "data", s.attempt(), Commit{Mode: new(fs.FileMode(0o400))}))
	f := testutil.Value(s.Open(s.path("f")))
	defer f.Close()
	archived, when := f.Record.Archived, time.Unix(1_000_000_000, 123)
	testutil.Must(t, f.SetAttrs(0o444, when))
	testutil.Must(t, f.Sync())
	for _, info := range []Info{f.Info, s.stat("f")} {
		if info.Mode != 0o444 || !info.ModTime.Equal(when) || !info.Untouched() || !info.Record.Archived.Equal(archived) {
			t.Errorf("got %+v with the record %+v", info, info.Record)
		}
	}
}

func TestAPartialCopyThatIsAlreadyReadOnlyIsStartedAgain(t *testing.T) {
	s := newSite(t)
	obeyPermissions(t)
	testutil.Must(t, os.WriteFile(s.path(job.Attempt{Job: 1, N: 1}.TempName()), []byte("data"), 0o444))
	_, err := s.Resume(s.path("f"), job.Attempt{Job: 1, N: 2}, job.Checkpoint{Attempt: 1, Offset: 2}, io.Discard)
	if !errors.Is(err, job.ErrNotFound) {
		t.Fatalf("got %v, want the error that makes a store start again", err)
	}
}
