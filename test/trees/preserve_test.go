package trees

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"gridms/test/site"
	"gridms/test/testutil"
)

var observed = time.Date(2012, 3, 4, 5, 6, 7, 123_456_789, time.UTC)

func setAttrs(t *testing.T, path string, mode fs.FileMode, mtime time.Time) {
	t.Helper()
	testutil.Must(t, os.Chmod(path, mode))
	testutil.Must(t, os.Chtimes(path, time.Time{}, mtime))
}

func wantAttrs(t *testing.T, path string, mode fs.FileMode, mtime time.Time) fs.FileInfo {
	t.Helper()
	info, err := os.Stat(path)
	if testutil.Must(t, err); info.Mode() != mode || !info.ModTime().Equal(mtime) {
		t.Fatalf("%s has %v and %v, want %v and %v", path, info.Mode(), info.ModTime().UTC(), mode, mtime)
	}
	return info
}

// pollToEnd repeats a command with --poll until its job has ended. Only a poll may be answered by an earlier job.
func pollToEnd(t *testing.T, c site.Client, words ...any) (last site.Result) {
	t.Helper()
	const unfinished = 10
	testutil.Until(t, "the polled job ends", func() bool {
		last = c.Run(append(words, "--poll")...)
		return last.Exit != unfinished
	})
	return last
}

func TestModeAndMtimeAreSetBeforeAFileGetsItsName(t *testing.T) {
	for transport, kept := range map[string]time.Time{"direct": observed, "sftp": observed.Truncate(time.Second)} {
		t.Run(transport, func(t *testing.T) {
			s, lofar := site.StartParallel(t, site.Options{Plain: true, Transport: transport})
			f := s.InPool("a", 100)
			setAttrs(t, f.Source.Path, 0o577|fs.ModeSetuid|fs.ModeSetgid, observed)
			for _, leg := range []struct {
				verb     string
				from, to site.File
			}{{"store", f.Source, f.Archived}, {"restore", f.Archived, f.Back}} {
				s.DM.Arm(leg.verb+".permit", site.Pause)
				command := lofar.Start(leg.verb, "-p", leg.from, leg.to)
				s.DM.Reach(leg.verb + ".permit")
				wantAttrs(t, s.Temporaries()[0], 0o577, kept)
				s.DM.Release(leg.verb + ".permit")
				command.Wait().Want(0)
				wantAttrs(t, leg.to.Path, 0o577, kept)
				leg.to.Want(f.Data)
			}
		})
	}
}

func TestARepeatMendsTheModeAndMtimeWithoutCopying(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Transport: "direct"})
	f := s.OnDisk("a", 100)
	lofar.Do("restore", f.Archived, f.Back)
	archived, back := testutil.Value(os.Stat(f.Archived.Path)), testutil.Value(os.Stat(f.Back.Path))
	for _, step := range []struct {
		mode  fs.FileMode
		mtime time.Time
	}{{0o666, observed}, {0o400, observed}, {0o400, observed.Add(time.Millisecond)}} {
		setAttrs(t, f.Source.Path, step.mode, step.mtime)
		pollToEnd(t, lofar, "store", "-p", f.Source, f.Archived).Want(0)
		pollToEnd(t, lofar, "restore", "-p", f.Archived, f.Back).Want(0)
		if !os.SameFile(archived, wantAttrs(t, f.Archived.Path, step.mode, step.mtime)) || !os.SameFile(back, wantAttrs(t, f.Back.Path, step.mode, step.mtime)) {
			t.Fatal("a file was copied again")
		}
	}
	lofar.Do("verify", f.Archived)
	s.Tape.Offline(f.Archived)
	setAttrs(t, f.Source.Path, 0o440, observed.Add(time.Millisecond))
	lofar.Do("store", "-p", f.Source, f.Archived)
	testutil.Equal(t, "recalls after the source's mtime has changed once", s.Tape.Counts().FilesRecalled, 0)

	offline := s.InPool("b", 100)
	setAttrs(t, offline.Source.Path, 0o640, observed)
	lofar.Do("store", offline.Source, offline.Archived)
	s.Tape.Offline(offline.Archived)
	lofar.Do("store", "-p", offline.Source, offline.Archived)
	wantAttrs(t, offline.Archived.Path, 0o640, observed)
	testutil.Equal(t, "the state of the mended file", s.Tape.State(offline.Archived), "OFL")
	lofar.Do("restore", offline.Archived, offline.Back)
	offline.Back.Want(offline.Data)
}

// The two files have the same size, mtime and Adler-32.
func TestAnEarlierSuccessIsNotReusedForAFileReplacedUnderTheSameMtime(t *testing.T) {
	for _, records := range []bool{true, false} {
		t.Run(fmt.Sprint("records=", records), func(t *testing.T) {
			s, lofar := site.StartParallel(t, site.Options{Plain: true, Config: fmt.Sprint("disk.records = ", records)})
			first, second := []byte("abba"), []byte("baab")
			testutil.Equal(t, "the checksum", site.Sum(first), site.Sum(second))
			a, b, back := s.Pool.File("a").Write(first), s.Pool.File("b").Write(second), s.Pool.File("back")
			setAttrs(t, a.Path, 0o644, observed)
			setAttrs(t, b.Path, 0o644, observed)
			archived, other := s.Archive("lofar/a"), s.Archive("lofar/other")

			lofar.Do("store", "-p", a, archived)
			lofar.Do("store", "-p", "--replace", b, archived)
			pollToEnd(t, lofar, "store", "-p", a, archived).Want(5)

			lofar.Do("store", "-p", a, other)
			lofar.Do("restore", "-p", other, back)
			lofar.Do("restore", "-p", "--replace", archived, back)
			pollToEnd(t, lofar, "restore", "-p", other, back).Want(5)
		})
	}
}

func TestAnAgentWithoutModesRefusesToPreserveThem(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Plain: true})
	old := s.Path("old-agent")
	site.WriteProgram(t, old, "#!/bin/sh\n"+site.Program(t, "gridms")+` agent | sed -u 's/"modes":true//'`+"\n")
	forceCommand(t, s, old)
	lofar := startWithAgent(s, old)
	f := s.InPool("a", 100)
	lofar.Run("store", "-p", "agent:"+f.Source.Path, f.Archived).Want(7, "upgrade gridms")
	lofar.Run("store", "-r", "agent:"+s.Pool.Dir, s.Archive("lofar/tree")).Want(7, "upgrade gridms")
	lofar.Do("store", "agent:"+f.Source.Path, f.Archived)
}

// forceCommand makes the pool run program for every session of the DMs, so that it offers them no SFTP.
func forceCommand(t *testing.T, s *site.Site, program string) {
	keys := s.Path("mover_key.pub")
	line := fmt.Sprintf("command=%q %s", program, testutil.Value(os.ReadFile(keys)))
	testutil.Must(t, os.WriteFile(keys, []byte(line), 0o600))
}

// startWithAgent starts the DM through the words of wrapper. It knows the pool also as "agent", with that program.
func startWithAgent(s *site.Site, program string, wrapper ...string) site.Client {
	s.Configure(fmt.Sprintf("[[fes]]\nname = 'agent'\ntransport = 'direct'\naddress = %q\nlogin = %q\npaths = [%q]\nagent = %q",
		s.Pool.Address, s.Pool.Login, s.Pool.Dir, program))
	s.Configure("[[user]]\nname = 'lofar'\nfes = ['*']")
	s.DM.LaunchWith(s.ConfigFile(), wrapper...)
	s.DM.Ready()
	return s.As("lofar")
}

func TestAReadOnlyTreeGoesThereAndBackWithoutRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		site.Skip(t, "only root could remove the read-only trees afterwards")
	}
	t.Parallel()
	s := site.New(t, site.Options{Plain: true})
	setpriv := site.Need(t, "setpriv")
	agent := s.Path("unprivileged-agent")
	site.WriteProgram(t, agent, "#!/bin/sh\nexec "+setpriv+" --inh-caps=-all --bounding-set=-all "+site.Program(t, "gridms")+" agent\n")
	lofar := startWithAgent(s, agent, setpriv, "--inh-caps=-all", "--bounding-set=-all")

	source, archived, back := s.Pool.File("set"), s.Archive("lofar/set"), s.Pool.File("back")
	for _, added := range []map[string]fs.FileMode{{"a": 0o444, "d/b": 0o400}, {"c": 0o400, "d/e/f": 0o444}} {
		for name, mode := range added {
			setAttrs(t, s.Pool.File("set/"+name).Write([]byte(name)).Path, mode, observed)
			setAttrs(t, filepath.Dir(filepath.Join(source.Path, name)), 0o555, observed)
		}
		lofar.Run("store", "-r", "agent:"+source.Path, archived).Want(0)
		lofar.Run("restore", "-r", archived, "agent:"+back.Path).Want(0)
		wantSame(t, archived, snapshotTree(t, source))
		wantSame(t, back, snapshotTree(t, source))
	}
}
