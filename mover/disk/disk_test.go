package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/BurntSushi/toml"
	"golang.org/x/sys/unix"

	"gridms/queue/job"
	"gridms/test/testutil"
)

func wantUnavailable(t *testing.T, d *Disk) {
	t.Helper()
	path := filepath.Join(d.Root(), "dir/a")
	errs := everyCall(d, path)
	errs["Check"] = d.Check()
	_, _, errs["Space"] = d.Space()
	_, errs["Fence"] = d.Fence(path, job.Attempt{Job: 1, N: 1})
	errs["Expire"] = d.Expire(t.Context(), time.Now(), nil)
	errs["Trash"] = nil
	for _, err := range d.Trash(t.Context(), d.root) {
		errs["Trash"] = err
	}
	for call, err := range errs {
		wantCode(t, call, err, job.ErrUnavailable)
	}
}

func TestNothingIsWrittenUnderAnEmptyMountPoint(t *testing.T) {
	s := siteAt(t, mount(t, t.TempDir(), "tmpfs", "size=1m"))
	s.store("dir/a", "data")
	u, err := s.Create(s.path("dir/b"), s.attempt())
	testutil.Must(t, err)
	testutil.Must(t, unix.Unmount(s.root, unix.MNT_DETACH))

	wantCode(t, "a Commit under way", u.Commit(Commit{}), job.ErrUnavailable)
	testutil.Must(t, u.Abort())
	wantUnavailable(t, s.Disk)
	if names, _ := os.ReadDir(s.root); len(names) != 0 {
		t.Errorf("the mount point holds %v", names)
	}
}

func TestOnlyMarkAndProbeWorkWithoutTheMarker(t *testing.T) {
	d := New(Config{Root: filepath.Join(t.TempDir(), "archive")}, nil)
	wantCode(t, "Mark without a root", d.Mark("test"), job.ErrUnavailable)
	wantUnavailable(t, d)

	testutil.Must(t, os.Mkdir(d.Root(), 0o755))
	wantUnavailable(t, d)
	if free, total, err := d.Probe(); err != nil || free <= 0 || free > total {
		t.Errorf("Probe = %d, %d, %v", free, total, err)
	}
	testutil.Must(t, d.Mark("test"))
	testutil.Must(t, d.Check())
}

func TestMarkNeverOverwrites(t *testing.T) {
	onBothKinds(t, func(t *testing.T, newSite func(*testing.T) *site) {
		s := newSite(t)
		testutil.Must(t, s.Mark("test"))
		wantCode(t, "another cluster's Mark", s.Mark("other"), job.ErrConflict)

		testutil.Must(t, os.Remove(s.Marker()))
		slow := s.dm(at("mark.write", func() error { return s.Mark("test") }))
		wantCode(t, "the Mark that came second", slow.Mark("other"), job.ErrConflict)
		s.wantContent(markerName, `{"format":1,"cluster":"test"}`+"\n")
		s.wantTidy()
	})
}

func TestAMarkerThatCannotBeReadStopsEverything(t *testing.T) {
	for content, want := range map[string]string{`{"format":2}`: "upgrade", "": "damaged", "{}": "damaged"} {
		s := newSite(t)
		testutil.Must(t, s.Check())
		testutil.Must(t, os.WriteFile(s.Marker(), []byte(content), 0o644))
		wantUnavailable(t, s.Disk)
		if err := s.Mark("test"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Mark over %q gave %v, want it to say %q", content, err, want)
		}
		s.wantContent(markerName, content)
	}
}

func TestAReadOnlyDiskIsUnavailable(t *testing.T) {
	s := siteAt(t, mount(t, t.TempDir(), "tmpfs", "size=1m"))
	testutil.Must(t, unix.Mount("", s.root, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
	wantCode(t, "Check", s.Check(), job.ErrUnavailable)
	wantCode(t, "a store", upload(s.Disk, s.path("a"), "x", s.attempt(), Commit{}), job.ErrUnavailable)
}

func TestADiskThatTheAccountCannotWriteIsUnavailable(t *testing.T) {
	s := newSite(t)
	testutil.Must(t, os.Chmod(s.root, 0o555))
	defer os.Chmod(s.root, 0o755)
	checked := make(chan error)
	go func() {
		// Root may write anywhere, so change this thread's real uid. The thread ends with the goroutine.
		runtime.LockOSThread()
		const nobody, unchanged = 65534, ^uintptr(0)
		unix.RawSyscall(unix.SYS_SETRESUID, nobody, unchanged, unchanged)
		checked <- s.Check()
	}()
	if err := <-checked; !errors.Is(err, job.ErrUnavailable) || !strings.Contains(err.Error(), "same uid") {
		t.Errorf("the check gave %v", err)
	}
}

func TestBadPathsAreRefused(t *testing.T) {
	s := newSite(t)
	for path, code := range map[string]job.Code{
		s.root + "/../a":                 job.ErrDenied,
		s.root + "2/a":                   job.ErrDenied,
		s.Marker():                       job.ErrDenied,
		s.path(".gridms/trash"):          job.ErrDenied,
		s.path("dir/.gridms-1-1.tmp"):    job.ErrDenied,
		s.path("a\x00b"):                 job.ErrUsage,
		s.path(strings.Repeat("n", 256)): job.ErrUsage,
		"a":                              job.ErrUsage,
	} {
		errs := everyCall(s.Disk, path)
		_, errs["Fence"] = s.Fence(path, s.attempt())
		for call, err := range errs {
			wantCode(t, call+" of "+path, err, code)
		}
	}
}

func TestLinksAreNeitherFollowedNorMoved(t *testing.T) {
	for _, link := range []string{"a", "a/b", "a/b/file"} {
		for _, target := range []string{"inside", "outside", "nowhere"} {
			t.Run(link+" to "+target, func(t *testing.T) {
				s, outside := newSite(t), newSite(t)
				s.store("a/b/file", "trashed")
				s.remove("a/b/file")
				s.store("other/a/b/file", "theirs")
				outside.store("a/b/file", "theirs")
				to := map[string]string{"inside": s.path("other"), "outside": outside.root, "nowhere": s.path("void")}[target]
				testutil.Must(t, os.RemoveAll(s.path(link)))
				testutil.Must(t, os.Symlink(filepath.Join(to, link), s.path(link)))

				for call, err := range everyCall(s.Disk, s.path("a/b/file")) {
					wantCode(t, call, err, job.ErrDenied)
				}
				_, err := s.Fence(s.path("a/b/file"), s.attempt())
				testutil.Must(t, err)
				_, err = os.Readlink(s.path(link))
				testutil.Must(t, err)
				s.wantContent("other/a/b/file", "theirs")
				outside.wantContent("a/b/file", "theirs")
				s.wantTidy("trashed")
			})
		}
	}
}

func TestTheRootMayBeALink(t *testing.T) {
	link := filepath.Join(t.TempDir(), "archive")
	testutil.Must(t, os.Symlink(t.TempDir(), link))
	s := siteAt(t, link+"/")
	s.store("dir/a", "data")
	s.wantContent("dir/a", "data")
}

func TestThingsOfTheWrongKind(t *testing.T) {
	s := newSite(t)
	s.store("dir/file", "data")
	testutil.Must(t, unix.Mkfifo(s.path("fifo"), 0o644))
	notAFile := map[string]job.Code{"Open": job.ErrUsage, "Remove": job.ErrUsage, "store": job.ErrConflict}
	belowAFile := map[string]job.Code{"Stat": job.ErrNotFound, "Open": job.ErrNotFound, "Remove": job.ErrNotFound, "store": job.ErrConflict}
	for name, codes := range map[string]map[string]job.Code{
		".": notAFile, "dir": notAFile, "fifo": notAFile, "dir/file/x": belowAFile, "fifo/x/y": belowAFile,
	} {
		errs := everyCall(s.Disk, s.path(name))
		for call, code := range codes {
			wantCode(t, call+" of "+name, errs[call], code)
		}
		_, err := s.Fence(s.path(name), s.attempt())
		testutil.Must(t, err)
	}
	if !s.stat(".").Mode.IsDir() || !s.stat("dir").Mode.IsDir() || s.stat("fifo").Mode.Type() != fs.ModeIrregular {
		t.Error("Stat does not tell directories and FIFOs from files")
	}
	s.wantTidy()
}

func wantMode(t *testing.T, path string, want fs.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	testutil.Must(t, err)
	if info.Mode() != want {
		t.Errorf("%s has mode %v, want %v", path, info.Mode(), want)
	}
}

func TestModesFollowTheConfigAndNotTheDaemonsUmask(t *testing.T) {
	s := newSite(t)
	s.umask = 0o002
	testutil.Must(t, os.Chmod(s.root, fs.ModeSetgid|0o750))
	defer unix.Umask(unix.Umask(0o077))

	s.store("a/b/file", "old")
	s.store("a/b/file", "new")
	wantMode(t, s.path("a/b/file"), 0o664)
	wantMode(t, s.path("a/b"), fs.ModeDir|fs.ModeSetgid|0o775)
	wantMode(t, s.root, fs.ModeDir|fs.ModeSetgid|0o750)
	wantMode(t, s.path(".gridms"), fs.ModeDir|fs.ModeSetgid|0o700)
}

func TestADefaultACLOutranksTheUmask(t *testing.T) {
	s := newSite(t)
	const ownerAndGroupOnly = "\x02\x00\x00\x00" +
		"\x01\x00\x07\x00\xff\xff\xff\xff" + "\x04\x00\x07\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
	if err := unix.Setxattr(s.root, "system.posix_acl_default", []byte(ownerAndGroupOnly), 0); err != nil {
		t.Skipf("needs ACLs in the temporary directory: %v", err)
	}
	s.store("dir/a", "data")
	wantMode(t, s.path("dir"), fs.ModeDir|0o770)
	wantMode(t, s.path("dir/a"), 0o660)
}

func TestConfig(t *testing.T) {
	read := func(line string) (Config, error) {
		cfg := DefaultConfig()
		cfg.Root = "/archive"
		if _, err := toml.Decode(line, &cfg); err != nil {
			return cfg, err
		}
		return cfg, cfg.Validate()
	}
	for line, want := range map[string]Umask{``: 0o022, `umask = "027"`: 0o027, `umask = "0002"`: 0o002, `umask = 0o077`: 0o077, `umask = 0`: 0} {
		if cfg, err := read(line); err != nil || cfg.Umask != want {
			t.Errorf("%s gave the umask %v, %v", line, cfg.Umask, err)
		}
	}
	for _, line := range []string{
		`umask = 22`, `umask = "028"`, `umask = ""`, `umask = "1022"`, `umask = "222"`, `umask = -1`, `umask = true`,
		`root = ""`, `root = "archive"`, `trash = "0s"`,
	} {
		key, _, _ := strings.Cut(line, " ")
		if _, err := read(line); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s gave %v, want an error that names the key", line, err)
		}
	}
}
