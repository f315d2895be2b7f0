package fes

import (
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gridms/queue/job"
)

func TestFilesAndFoldersAreFsynced(t *testing.T) {
	need(t, sftpServerPath)
	s := newSite(t)
	s.sshd(sftpServerPath + " -e -l VERBOSE 2>" + s.file("sftp.log"))
	c, seen := s.conn(), 0
	wantSynced := func(want ...string) {
		t.Helper()
		log, err := os.ReadFile(s.file("sftp.log"))
		must(t, err)
		var got []string
		for _, match := range regexp.MustCompile(`fsync "(.*)"`).FindAllSubmatch(log[seen:], -1) {
			got = append(got, strings.TrimPrefix(string(match[1]), s.root))
		}
		if seen = len(log); !slices.Equal(got, want) {
			t.Fatalf("fsynced %q, want %q", got, want)
		}
	}
	must(t, os.Mkdir(s.path("old"), 0o755))
	must(t, s.write(c, "old/a/b/temp", noise(10)))
	wantSynced("/old/a/b/temp", "/old", "/old/a", "/old/a/b")
	must(t, c.Rename(t.Context(), s.path("old/a/b/temp"), s.path("old/a/b/file"), false))
	wantSynced("", "/old", "/old/a", "/old/a/b")
}

func TestPermissionDenied(t *testing.T) {
	need(t, sftpServerPath)
	server := sftpServerPath
	if os.Getuid() == 0 {
		need(t, "setpriv")
		server = "setpriv --inh-caps=-all --bounding-set=-all " + server
	}
	s := newSite(t).sshd(server)
	c := s.conn()
	put(t, s.path("mine"), nil)
	must(t, os.Mkdir(s.path("closed"), 0))
	for _, err := range everyCall(t, s, c, s.path("closed/a")) {
		wantError(t, err, job.ErrDenied, "permission denied")
	}

	must(t, os.Chmod(s.path("mine"), 0))
	must(t, os.Chmod(s.root, 0o500))
	defer os.Chmod(s.root, 0o700)
	for _, err := range []error{
		c.Read(t.Context(), s.path("mine"), 0, 0, io.Discard),
		s.write(c, "a", nil),
		s.write(c, "new/a", nil),
		c.Rename(t.Context(), s.path("mine"), s.path("a"), false),
		c.Remove(t.Context(), s.path("mine")),
	} {
		wantError(t, err, job.ErrDenied, "permission denied")
	}
}

func TestFullDiskIsUnavailableUntilThereIsRoom(t *testing.T) {
	s := newSite(t)
	if err := syscall.Mount("tmpfs", s.root, "tmpfs", 0, "size=4m,nr_inodes=3"); err != nil {
		t.Skipf("mounting a small disk takes root: %v", err)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(s.root, syscall.MNT_DETACH)) })
	c := s.sshd("internal-sftp").conn()

	put(t, s.path("hog"), noise(3<<20))
	wantError(t, s.write(c, "a", noise(2<<20)), job.ErrUnavailable, "full", "pool01:"+s.path("a"))
	wantNoFile(t, s.path("a"))
	put(t, s.path("hog"), nil)
	s.roundTrip(c, "a", noise(2<<20))

	wantError(t, s.write(c, "b", nil), job.ErrUnavailable, "inodes")
	wantError(t, s.write(c, "new/b", nil), job.ErrUnavailable, "inodes")
}
