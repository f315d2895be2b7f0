package fes

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"gridms/mover/direct"
	"gridms/mover/sftpwire"
	"gridms/queue/job"
	"gridms/test/testutil"
)

// list returns the last entry for each path below name. It fails if an entry precedes its directory.
func (s *site) list(c *Conn, name string) (map[string]Entry, error) {
	found := map[string]Entry{}
	return found, c.List(s.t.Context(), s.path(name), func(e Entry) error {
		if _, twice := found[e.Path]; twice && e.Err == nil || e.Path != "." && !found[path.Dir(e.Path)].IsDir {
			s.t.Errorf("%q comes twice, or before its directory", e.Path)
		}
		found[e.Path] = e
		return nil
	})
}

func (s *site) mustList(c *Conn, name string) map[string]Entry {
	s.t.Helper()
	found, err := s.list(c, name)
	testutil.Must(s.t, err)
	return found
}

// finest returns when as finely as the site's transport carries it.
func (s *site) finest(when time.Time) time.Time {
	if slices.Contains(agentTransports, s.node.Transport) {
		return when
	}
	return when.Truncate(time.Second)
}

func wantAttrs(t *testing.T, path string, mode fs.FileMode, mtime time.Time) {
	t.Helper()
	info, err := os.Lstat(path)
	if testutil.Must(t, err); info.Mode() != mode || !info.ModTime().Equal(mtime) {
		t.Errorf("%s has %v and %v, want %v and %v", path, info.Mode(), info.ModTime(), mode, mtime)
	}
}

// unprivilegedNode is a node whose programs are bound by permissions, even if the test runs as root.
func unprivilegedNode(t *testing.T, transport string) *site {
	if os.Getuid() != 0 {
		return realNode(t, transport)
	}
	need(t, "setpriv")
	return wrappedNode(newSite(t), transport, "setpriv --inh-caps=-all --bounding-set=-all")
}

var longAgo = time.Unix(1_234_567_890, 123_456_789)

// TestTrees holds every transport to the promises of the calls on directories. The scenarios of one
// transport share a node, and each works in a directory of its own.
func TestTrees(t *testing.T) {
	onEach(t, transports, func(t *testing.T, transport string) {
		node := unprivilegedNode(t, transport)
		c := node.conn()
		for i, scenario := range treeSuite {
			t.Run(scenario.name, func(t *testing.T) {
				s := &site{t: t, node: node.node, root: node.path(fmt.Sprint(i))}
				testutil.Must(t, os.Mkdir(s.root, 0o755))
				scenario.run(t, s, c)
			})
		}
		testutil.Equal(t, "logins", node.accepted.Load(), 1)
	})
}

var treeSuite = []struct {
	name string
	run  func(*testing.T, *site, *Conn)
}{
	{"a listing has every name, size, mode and mtime", func(t *testing.T, s *site, c *Conn) {
		files := []string{"a b", "-rf", "*", "a\nb", "r\xe9sum\xe9/\xff", "zażółć/日本", `a\b`, "...", "\ufffd", "d/e/f"}
		for i := range 450 { // several pages of the longest names
			files = append(files, fmt.Sprintf("many/%03d%s", i, strings.Repeat("\xfe", 252)))
		}
		for _, name := range files {
			put(t, s.path(name), []byte(name))
			testutil.Must(t, errors.Join(os.Chmod(s.path(name), 0o640|fs.ModeSetuid), os.Chtimes(s.path(name), longAgo, longAgo)))
		}
		put(t, s.path("d/"+job.Attempt{Job: 7, N: 1}.TempName()), nil)
		testutil.Must(t, errors.Join(os.Mkdir(s.path("empty"), 0), os.Chmod(s.path("empty"), 0o750|fs.ModeSticky), os.Chtimes(s.path("empty"), longAgo, longAgo)))

		found := s.mustList(c, "")
		for _, name := range files {
			e := found[name]
			if e.Err != nil || e.IsDir || e.Size != int64(len(name)) || e.Mode != 0o640 || !e.ExactModTime.Equal(s.finest(longAgo)) || e.ModTime.Nanosecond() != 0 {
				t.Fatalf("%q: got %+v", name, e)
			}
			delete(found, name)
		}
		if e := found["empty"]; !e.IsDir || e.Mode != 0o750|fs.ModeSticky || !e.ExactModTime.Equal(s.finest(longAgo)) {
			t.Errorf("got %+v", e)
		}
		if dirs := slices.Sorted(maps.Keys(found)); !slices.Equal(dirs, []string{".", "d", "d/e", "empty", "many", "r\xe9sum\xe9", "zażółć"}) {
			t.Errorf("the other entries are %q", dirs)
		}
	}},

	{"what cannot be copied is named, and the rest is listed", func(t *testing.T, s *site, c *Conn) {
		for _, name := range []string{"good/file", "closed/file", "unsearchable/file", ".gridms-notes", ".gridms-7-0.tmp", ".gridms-1-1.tmp/file"} {
			put(t, s.path(name), nil)
		}
		testutil.Must(t, errors.Join(os.Symlink("good", s.path("link")), syscall.Mkfifo(s.path("fifo"), 0o600)))
		for name, mode := range map[string]fs.FileMode{"closed": 0, "unsearchable": 0o444} {
			testutil.Must(t, os.Chmod(s.path(name), mode))
			defer os.Chmod(s.path(name), 0o755)
		}
		found := s.mustList(c, "")
		for name, code := range map[string]job.Code{
			"link": job.ErrDenied, "fifo": job.ErrUsage, "closed": job.ErrDenied, "unsearchable": job.ErrDenied,
			".gridms-notes": job.ErrDenied, ".gridms-1-1.tmp": job.ErrDenied, ".gridms-7-0.tmp": job.ErrConflict,
		} {
			wantError(t, found[name].Err, code, "pool01:"+s.path(name))
			delete(found, name)
		}
		if rest := slices.Sorted(maps.Keys(found)); !slices.Equal(rest, []string{".", "good", "good/file"}) {
			t.Errorf("the other entries are %q", rest)
		}
	}},

	{"a directory that becomes a link during the listing is not entered", func(t *testing.T, s *site, c *Conn) {
		put(t, s.path("outside/secret"), nil)
		put(t, s.path("top/inner/file"), nil)
		var last Entry
		testutil.Must(t, c.List(t.Context(), s.path("top"), func(e Entry) error {
			if last = e; e.Path == "." {
				return errors.Join(os.RemoveAll(s.path("top/inner")), os.Symlink("../outside", s.path("top/inner")))
			}
			return nil
		}))
		wantError(t, last.Err, job.ErrDenied, "symbolic link")
	}},

	{"depth and length have limits", func(t *testing.T, s *site, c *Conn) {
		deepest := strings.Repeat("d/", direct.MaxDepth)
		put(t, s.path("deep/"+deepest+"file"), nil)
		put(t, s.path("deep/"+deepest+"d/file"), nil)
		found := s.mustList(c, "deep")
		testutil.Equal(t, "entries", len(found), 1+direct.MaxDepth+2)
		testutil.Must(t, found[deepest+"file"].Err)
		wantError(t, found[deepest+"d"].Err, job.ErrUsage, "directories deep")

		long := "n"
		for len(s.path("long/"+long)) <= maxListedDir {
			long += "/" + strings.Repeat("n", 200)
		}
		put(t, s.path("long/"+long+"/file"), nil)
		wantError(t, s.mustList(c, "long")[long].Err, job.ErrUsage, "at most")
	}},

	{"the caller's error ends a listing, and leaves nothing open", func(t *testing.T, s *site, c *Conn) {
		for i := range 450 {
			put(t, s.path(fmt.Sprintf("%0200d", i)), nil)
		}
		enough := errors.New("enough")
		for range 2 {
			wantError(t, c.List(t.Context(), s.root, func(Entry) error { return enough }), enough)
		}
		testutil.Equal(t, "entries", len(s.mustList(c, "")), 451)
	}},

	{"only directories within the node's paths are touched", func(t *testing.T, s *site, c *Conn) {
		put(t, s.path("real/file"), nil)
		testutil.Must(t, os.Symlink("real", s.path("link")))
		before := testutil.Value(os.Stat(s.path("real")))
		for dir, code := range map[string]job.Code{
			t.TempDir(): job.ErrDenied, s.path("real/.."): job.ErrDenied, s.path(".gridms-1-1.tmp"): job.ErrDenied,
			s.path("link"): job.ErrDenied, s.path("link/new"): job.ErrDenied, s.path("real/file"): job.ErrUsage,
		} {
			wantError(t, c.List(t.Context(), dir, func(Entry) error { return nil }), code)
			wantError(t, c.MakeDir(t.Context(), dir, 0o755), code)
			wantError(t, c.SetDirAttrs(t.Context(), dir, 0o700, longAgo), code)
		}
		wantError(t, c.SetAttrs(t.Context(), s.path("link/file"), 0o600, longAgo), job.ErrDenied)
		wantError(t, c.SetAttrs(t.Context(), s.path("real"), 0o600, longAgo), job.ErrUsage)
		wantAttrs(t, s.path("real"), before.Mode(), before.ModTime())

		_, err := s.list(c, "none")
		wantError(t, err, job.ErrNotFound)
		wantError(t, c.SetDirAttrs(t.Context(), s.path("none"), 0o700, longAgo), job.ErrNotFound)

		configured := s.node.Paths[0]
		testutil.Must(t, os.Chmod(configured, 0o550))
		defer os.Chmod(configured, 0o755)
		before = testutil.Value(os.Stat(configured))
		testutil.Must(t, errors.Join(c.MakeDir(t.Context(), configured, 0o755), c.SetDirAttrs(t.Context(), configured, 0o777, longAgo)))
		wantAttrs(t, configured, before.Mode(), before.ModTime())
	}},

	{"a read-only directory is made, filled and opened again", func(t *testing.T, s *site, c *Conn) {
		ctx, dir := t.Context(), s.path("new/dir")
		testutil.Must(t, c.MakeDir(ctx, dir, 0o500))
		testutil.Equal(t, "the new directory's mode", testutil.Value(os.Stat(dir)).Mode(), fs.ModeDir|0o700)
		testutil.Must(t, s.write(c, "new/dir/a", nil))
		testutil.Must(t, c.SetAttrs(ctx, dir+"/a", 0o477|fs.ModeSetuid, longAgo))
		wantAttrs(t, dir+"/a", 0o477, s.finest(longAgo))
		testutil.Must(t, c.SetDirAttrs(ctx, dir, 0o577|fs.ModeSticky|fs.ModeSetgid, longAgo))
		wantAttrs(t, dir, fs.ModeDir|fs.ModeSticky|0o577, s.finest(longAgo))
		wantError(t, s.write(c, "new/dir/b", nil), job.ErrDenied)

		testutil.Must(t, c.MakeDir(ctx, dir, 0o500))
		testutil.Must(t, s.write(c, "new/dir/b", nil))
	}},

	{"an mtime before 1970 is kept or refused", func(t *testing.T, s *site, c *Conn) {
		put(t, s.path("a"), nil)
		when := time.Unix(-1000, 5)
		if err := c.SetAttrs(t.Context(), s.path("a"), 0o644, when); slices.Contains(agentTransports, s.node.Transport) {
			testutil.Must(t, err)
			wantAttrs(t, s.path("a"), 0o644, when)
		} else {
			wantError(t, err, job.ErrImpossible, "before 1970")
		}
	}},
}

func TestAgentReportsANameThatVanishesBeforeItsStat(t *testing.T) {
	s := realNode(t, transportDirect)
	const n = 200 // the agent reads these names at once, and sends them in two pages
	for i := range n {
		testutil.Must(t, os.MkdirAll(s.path(fmt.Sprintf("top/%0250d", i)), 0o755))
	}
	var missed, vanished int
	testutil.Must(t, s.conn().List(t.Context(), s.path("top"), func(e Entry) error {
		if e.Vanished {
			vanished++
		}
		if errors.Is(e.Err, job.ErrNotFound) {
			missed++
		}
		for i := 0; e.Path == "." && i < n; i++ {
			testutil.Must(t, os.Rename(s.path(fmt.Sprintf("top/%0250d", i)), s.path(fmt.Sprint(i))))
		}
		return nil
	}))
	if missed != n || vanished == 0 {
		t.Errorf("%d of %d moved directories are reported, %d of them as vanished", missed, n, vanished)
	}
}

func TestListingCutShortIsAnError(t *testing.T) {
	onEach(t, []string{transportSFTP, transportDirect}, func(t *testing.T, transport string) {
		s := realNode(t, transport)
		put(t, s.path("a/b/file"), nil)
		c := s.conn()
		wantError(t, c.List(t.Context(), s.root, func(e Entry) error {
			if e.Path == "a" {
				started := s.processes()
				return started[len(started)-1].Kill()
			}
			return nil
		}), ErrUnreachable)

		ctx, cancel := context.WithCancel(t.Context())
		wantError(t, c.List(ctx, s.root, func(Entry) error {
			cancel()
			<-c.link.ctx.Done()
			return nil
		}), context.Canceled)
		testutil.Equal(t, "entries", len(s.mustList(c, "")), 4)
	})
}

// listingOnce returns a node whose first READDIR gets the answer that first makes, and all others EOF.
func listingOnce(t *testing.T, first func(packet) packet) *site {
	var answered atomic.Bool
	return oddNode(t, quirks{request: on(sftpwire.TypeReaddir, func(p packet) packet {
		if answered.Swap(true) {
			return p.status(uint32(sftpwire.EOF))
		}
		return first(p)
	})})
}

// names returns a reply to p that claims count names, and holds the fields.
func (p packet) names(count uint32, fields ...any) packet {
	return sftpwire.Encode(sftpwire.TypeName, binary.BigEndian.Uint32(p[1:]), count, fields)[4:]
}

// regularFile returns the fields of one entry of a listing, whose attributes have an extension.
func regularFile(name string) []any {
	const flags = sftpwire.HasSize | sftpwire.HasMode | sftpwire.HasTimes | sftpwire.HasExtensions
	return []any{name, "", flags, uint64(5), uint32(syscall.S_IFREG | 0o644), uint32(1), uint32(1), uint32(1), "name", "value"}
}

func TestListingRefusesWhatNoDirectoryHolds(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"..", ".", "", "a/b", "../x", "/etc", "a\x00b"} {
		s := listingOnce(t, func(p packet) packet { return p.names(2, regularFile("good"), regularFile(name)) })
		found, err := s.list(s.conn(), "")
		wantError(t, err, job.ErrDenied, "cannot be the name of a file")
		if paths := slices.Sorted(maps.Keys(found)); !slices.Equal(paths, []string{".", "good"}) {
			t.Errorf("with the name %q, the listing held %q", name, paths)
		}
	}
	for words, answer := range map[string]func(packet) packet{
		"cut short":     func(p packet) packet { return p.names(1<<32-1, regularFile("a")) },
		"no names":      func(p packet) packet { return p.names(0) },
		"does not give": func(p packet) packet { return p.names(1, "a", "", uint32(0)) },
		"cannot list":   func(p packet) packet { return p.status(statusFailure) },
	} {
		s := listingOnce(t, answer)
		if _, err := s.list(s.conn(), ""); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want an error that says %q", err, words)
		}
	}
}

func TestSFTPListingNoticesWhatOpenSSHLeavesOut(t *testing.T) {
	t.Parallel()
	dir := func(name string, links int) []any {
		const flags = sftpwire.HasSize | sftpwire.HasMode | sftpwire.HasTimes
		return []any{name, fmt.Sprintf("drwxr-xr-x %4d root root", links), flags, uint64(0), uint32(syscall.S_IFDIR | 0o755), uint32(1), uint32(1)}
	}
	dot, dotDot, a, b := dir(".", 2), dir("..", 9), regularFile("a"), regularFile("b")
	for name, test := range map[string]struct {
		passes       [2][]any
		found, fault string
	}{
		"an error in the first pass":  {[2][]any{{dot, dotDot, a}, {dot, dotDot, a, b}}, ". a b", ""},
		"an error in the second pass": {[2][]any{{dot, dotDot, a, b}, {a}}, ". a b", ""},
		"nothing at first":            {[2][]any{nil, {dot, dotDot, a}}, ". a", ""},
		"an unreadable directory":     {[2][]any{}, ".", "incomplete"},
		"an early end":                {[2][]any{{a, dot}, {a, dot}}, ". a", "incomplete"},
		"a hidden subdirectory":       {[2][]any{{dir(".", 3), dotDot, a}, {dir(".", 3), dotDot, a}}, ". a", "0 of its 1 subdirectories"},
		"links that are not counted":  {[2][]any{{dir(".", 1), dotDot}, {dir(".", 1), dotDot}}, ".", ""},
	} {
		t.Run(name, func(t *testing.T) {
			var opened int
			var unsent []any
			s := oddNode(t, quirks{extensions: []string{fsyncExtension}, request: func(p packet) packet {
				switch names := unsent; {
				case p.kind() == sftpwire.TypeOpendir:
					unsent, opened = test.passes[opened], opened+1
				case p.kind() == sftpwire.TypeReaddir && names == nil:
					return p.status(uint32(sftpwire.EOF))
				case p.kind() == sftpwire.TypeReaddir:
					unsent = nil
					return p.names(uint32(len(names)), names...)
				}
				return nil
			}})
			found := s.mustList(s.conn(), "")
			testutil.Equal(t, "the entries", strings.Join(slices.Sorted(maps.Keys(found)), " "), test.found)
			if err := found["."].Err; (err == nil) != (test.fault == "") || !strings.Contains(fmt.Sprint(err), test.fault) {
				t.Errorf("got %v, want an error that says %q", err, test.fault)
			}
		})
	}
}

func TestOpenSSHGivesWhatTheChecksOfAListingNeed(t *testing.T) {
	s := realNode(t, transportSFTP)
	put(t, s.path("top/sub/file"), nil)
	testutil.Must(t, s.conn().callOnDir(t.Context(), s.path("top"), func(open session, dir *route) error {
		l := sftpListing{session: open.(*sftpSession), dir: dir, seed: maphash.MakeSeed()}
		defer open.endListings()
		testutil.Must(t, l.open())
		_, err := l.read()
		links := int(testutil.Value(os.Stat(dir.path())).Sys().(*syscall.Stat_t).Nlink)
		testutil.Equal(t, "the pass", l.pass, listingPass{handle: l.pass.handle, ended: true, dots: 2, links: links, subdirectories: 1})
		return err
	}))
}

func TestSFTPListingClosesEveryDirectory(t *testing.T) {
	t.Parallel()
	var open, most atomic.Int32
	s := oddNode(t, quirks{request: func(p packet) packet {
		switch p.kind() {
		case sftpwire.TypeOpendir:
			most.Store(max(most.Load(), open.Add(1)))
		case sftpwire.TypeClose:
			open.Add(-1)
		}
		return nil
	}})
	for i := range 20 {
		put(t, s.path(fmt.Sprint(i, "/file")), nil)
	}
	testutil.Equal(t, "entries", len(s.mustList(s.conn(), "")), 41)
	if open.Load() != 0 || most.Load() > 3 {
		t.Errorf("%d directories were open at once, and %d still are", most.Load(), open.Load())
	}
}

func TestOldAgentListsBySFTPOrSaysToUpgrade(t *testing.T) {
	t.Parallel()
	s := realNode(t, transportDirect)
	s.node.Agent = s.oldAgent()
	put(t, s.path("a"), nil)
	c := s.conn()
	_, err := s.list(c, "")
	wantError(t, err, job.ErrImpossible, "upgrade gridms")
	wantError(t, c.SetAttrs(t.Context(), s.path("a"), 0o600, longAgo), job.ErrImpossible, "upgrade gridms")
	testutil.Equal(t, "ModeUnknown", testutil.Value(c.Stat(t.Context(), s.path("a"))).ModeUnknown, true)

	testutil.Equal(t, "entries", len(s.mustList(s.sshd("internal-sftp").conn(), "")), 2)
}
