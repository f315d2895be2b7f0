package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gridms/queue/job"
	"gridms/test/testutil"
)

// A site is a marked disk, with the means to look at it from outside.
type site struct {
	*Disk
	t    *testing.T
	jobs job.ID
}

var bob = Remover{User: "bob"}

func newSite(t *testing.T) *site { return siteAt(t, t.TempDir()) }

func siteAt(t *testing.T, root string) *site {
	t.Helper()
	cfg := DefaultConfig()
	cfg.Root = root
	s := &site{Disk: New(cfg, nil), t: t}
	testutil.Must(t, s.Mark("test"))
	return s
}

// onBothKinds runs test with renameat2, and as on NFS, which refuses its flags.
func onBothKinds(t *testing.T, test func(t *testing.T, newSite func(*testing.T) *site)) {
	t.Run("renameat2", func(t *testing.T) { test(t, newSite) })
	t.Run("link", func(t *testing.T) {
		test(t, func(t *testing.T) *site {
			s := newSite(t)
			s.renameat2 = func(int, string, int, string, uint) error { return unix.EINVAL }
			return s
		})
	})
}

// mount mounts a file system on dir for the rest of the test.
func mount(t *testing.T, dir, kind, options string) string {
	t.Helper()
	if err := unix.Mount(kind, dir, kind, 0, options); err != nil {
		t.Skipf("needs root, to mount %s: %v", kind, err)
	}
	t.Cleanup(func() { unix.Unmount(dir, unix.MNT_DETACH) })
	return dir
}

// dm returns another DM's view of the disk, with a hook.
func (s *site) dm(hook func(step string) error) *Disk {
	d := New(Config{Root: s.root, Umask: s.umask, Records: s.records}, hook)
	d.keep, d.renameat2 = s.keep, s.renameat2
	return d
}

// at returns a hook that calls do before one step.
func at(step string, do func() error) func(string) error {
	return func(s string) error {
		if s != step {
			return nil
		}
		return do()
	}
}

func (s *site) path(name string) string { return filepath.Join(s.root, name) }

func (s *site) attempt() job.Attempt {
	s.jobs++
	return job.Attempt{Job: s.jobs, N: 1}
}

// upload stores content as a mover would.
func upload(d *Disk, path, content string, a job.Attempt, c Commit) error {
	u, err := d.Create(path, a)
	if err != nil {
		return err
	}
	if _, err = u.WriteAt([]byte(content), 0); err == nil {
		c.Size = int64(len(content))
		err = u.Commit(c)
	}
	return errors.Join(err, u.Abort())
}

func (s *site) store(name, content string) {
	s.t.Helper()
	testutil.Must(s.t, upload(s.Disk, s.path(name), content, s.attempt(), Commit{Replace: true, User: "ann"}))
}

func (s *site) remove(name string) {
	s.t.Helper()
	testutil.Must(s.t, s.Remove(s.path(name), s.attempt(), bob, nil))
}

func (s *site) stat(name string) Info {
	s.t.Helper()
	info, err := s.Stat(s.path(name))
	testutil.Must(s.t, err)
	return info
}

// content returns "" for a missing file.
func (s *site) content(name string) string {
	s.t.Helper()
	data, err := os.ReadFile(s.path(name))
	testutil.Must(s.t, missingOK(err))
	return string(data)
}

func (s *site) wantContent(name, want string) {
	s.t.Helper()
	if got := s.content(name); got != want {
		s.t.Fatalf("%s holds %.40q, want %.40q", name, got, want)
	}
}

// entries lists the trash, oldest first.
func (s *site) entries() []Entry {
	s.t.Helper()
	var all []Entry
	for e, err := range s.Trash(s.t.Context(), s.root) {
		testutil.Must(s.t, err)
		all = append(all, e)
	}
	slices.SortFunc(all, func(a, b Entry) int { return a.Removed.Compare(b.Removed) })
	return all
}

func (s *site) inTrash(pattern string) []string {
	found, err := filepath.Glob(s.path(".gridms/trash/*/" + pattern))
	testutil.Must(s.t, err)
	return found
}

// trashed returns the content of every file in the trash, sorted.
func (s *site) trashed() []string {
	s.t.Helper()
	var all []string
	for _, p := range s.inTrash("*/data") {
		all = append(all, s.content(strings.TrimPrefix(p, s.root)))
	}
	slices.Sort(all)
	return all
}

// wantTidy checks that the trash holds just these, and that nothing is left over.
func (s *site) wantTidy(trashed ...string) {
	s.t.Helper()
	slices.Sort(trashed)
	if got := s.trashed(); !slices.Equal(got, trashed) {
		s.t.Fatalf("the trash holds %q, want %q", got, trashed)
	}
	if parts := s.inTrash("*"); len(parts) != 2*len(trashed) || len(s.entries()) != len(trashed) {
		s.t.Fatalf("the trash has the parts %q for %d files", parts, len(trashed))
	}
	testutil.Must(s.t, filepath.WalkDir(s.root, func(p string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(p, ".tmp") {
			s.t.Errorf("%s was left behind", p)
		}
		return err
	}))
}

// everyCall returns the error of each call that takes a path, Fence aside.
func everyCall(d *Disk, path string) map[string]error {
	a := job.Attempt{Job: 99, N: 1}
	_, statErr := d.Stat(path)
	_, openErr := d.Open(path)
	return map[string]error{
		"Stat": statErr, "Open": openErr,
		"store":    upload(d, path, "new", a, Commit{Replace: true}),
		"Remove":   d.Remove(path, a, bob, nil),
		"Undelete": d.Undelete(path, "", a, nil),
	}
}

func wantCode(t *testing.T, what string, err error, code job.Code) {
	t.Helper()
	if err == nil || job.AsError(err).Code != code {
		t.Errorf("%s gave %v (%#v), want the code %q", what, err, job.AsError(err), code)
	}
}

func touchAt(t *testing.T, path string, when time.Time) {
	t.Helper()
	testutil.Must(t, os.Chtimes(path, when, when))
}
