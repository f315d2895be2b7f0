package shell

import (
	"errors"
	"fmt"
	"hash/adler32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"gridms/etc"
	"gridms/queue/job"
	"gridms/test/testutil"
)

func TestARefusedLineRunsNoneOfItsCommands(t *testing.T) {
	s := newSite(t, plainDisk)
	s.run("mkdir made; echo ran; vim a").want(127, "").saying(`"vim"`)
	s.run("mkdir made; echo ran; ls -Z").want(2, "").saying("nothing was run")
	s.run("mkdir made; echo ran >> a").want(2, "").saying("appending")
	s.run("ls $(echo -Z)").want(2, "").saying(`"-Z"`)
	s.run("ls").want(0, "")
	for _, nothing := range []string{"", " ", "# remark"} {
		s.run(nothing).want(2, "").saying("restore")
	}
}

func TestLinesOnStdin(t *testing.T) {
	s := newSite(t, plainDisk)
	s.Write("dir/a", "a")
	script := func(text string) result { return s.feed("lofar", "", strings.NewReader(text)) }
	script("cd dir\n\nls &&\n  false\necho $?; exit 3\necho no\n").want(3, "a\n1\n")
	script("dmattr -a path,state\ndir/a").want(0, "dir/a REG\n")
	script("echo one\ncd $DIR\necho two\n").want(2, "one\n").saying("$DIR")
	script("echo 'open\n").want(2, "")
	script("echo '"+strings.Repeat("\n", maxCommandLines)).want(2, "").saying("spread")
}

func TestInputThatBreaksOffIsNotActedOn(t *testing.T) {
	s := newSite(t, plainDisk)
	s.Write("dir/a", "a")
	for line, input := range map[string]string{"": "rm -r dir", "dmget": "dir/a\n", "grep a | dmget; rm -r dir": "dir/a\n", "tr a a | stage --batch": "dir/a\n"} {
		if r := s.feed("lofar", line, io.MultiReader(strings.NewReader(input), iotest.ErrReader(errors.New("cut off")))); r.exit == 0 {
			t.Error(r)
		}
	}
	if s.run("ls dir").want(0, "a\n"); len(s.jobs(job.Stage)) > 0 {
		t.Errorf("half a list was queued: %v", s.jobs(job.Stage))
	}
}

func TestOurOwnCommandsWorkInLinesAndPipes(t *testing.T) {
	s := newSite(t, plainDisk)
	s.Write("dir/a", "inner")
	s.Write("a", "outer")
	s.run("cd dir && remove a >/dev/null && ls . "+s.Path("a")).want(0, s.Path("a")+"\n\n.:\n")
	s.run("undelete dir/a >/dev/null && remove dir/a >/dev/null && undelete dir/a >/dev/null; ls dir").want(0, "a\n")
	s.run("find . -type f | stage --batch --json | grep -c '\"done\"'").want(0, "2\n")
	s.run("wait $(verify --no-wait a) >/dev/null; echo $?; stage missing 2>/dev/null").want(3, "0\n")
}

func TestRemovedAndOverwrittenFilesAreInTheTrash(t *testing.T) {
	s := newSite(t, plainDisk)
	for _, name := range []string{"a", "b", "c", "dir/sub/d"} {
		s.Write(name, name+"\n")
	}
	s.run("mv a b && rm c && rm -r dir && ls && head b").want(0, "b\na\n")
	s.run("mv b a && (undelete b; undelete c; undelete dir/sub/d) >/dev/null && head -q a b c dir/sub/d").want(0, "a\nb\nc\ndir/sub/d\n")
	if removes, moves := len(s.jobs(job.Remove)), len(s.jobs(job.Move)); removes != 2 || moves != 2 {
		t.Errorf("there were %d remove and %d move jobs", removes, moves)
	}
}

// onPaths has every way in which a line names a file, as _.
var onPaths = lines(`
ls -l _
dmls -l _
stat _
test -e _
test ! -e _
[ mine -nt _ ]
find _
dmfind _ -state REG
find mine -newer _
du _
df _
cd _
date -r _
mkdir _
mkdir -p _/new
rmdir _
rm _
rm -rf _
mv _ taken
mv mine _
chmod -R 777 _
dmget _
dmput -r _
dmattr _
adler32 _
xrdadler32 _
md5sum _
sha256sum < _
grep -s . _
cut -c1 _
head _
tail _
wc -c _
awk '{print}' _
tr a a < _
echo a > _
stage _
scp -f _
report _
`)

func TestEveryCommandRefusesPathsThatAreNotTheCallers(t *testing.T) {
	s := newSite(t, plainDisk)
	s.cfg.Commands = []Command{{Name: "report", Run: []string{"/bin/echo"}}}
	s.Write("mine", "mine")
	secret := s.Write("../atlas/secret", "secret")
	s.Write(".gridms-hidden", "secret")
	testutil.Must(t, os.Symlink("../atlas", s.Path("link")))
	testutil.Must(t, os.Symlink(secret, s.Path("filelink")))
	before := snapshot(t, s.Root)
	for _, p := range []string{"../atlas/secret", "../lofar/mine", secret, filepath.Dir(secret), "link/secret", "link", "link/", "filelink", ".gridms-hidden", "/etc/passwd"} {
		for _, line := range onPaths {
			r := s.run(strings.ReplaceAll(line, "_", p))
			if r.exit == 0 || r.stdout != "" && !strings.HasPrefix(line, "scp") || r.stdout+r.stderr == "" {
				t.Error(r)
			}
		}
	}
	s.run("echo ../*/s* link/* l*/* .g* "+s.Root+"/*/s* /e*").want(0, "../*/s* link/* l*/* .g* "+s.Root+"/*/s* /e*\n")
	s.run("ls -A; ls "+s.Root+"; find / -name 'secret*'; dmfind . -state REG").want(0, "filelink\nlink\nmine\nlofar\n./mine\n")
	for _, line := range []string{"rm -rf /", "rm -rf " + s.Root, "chmod -R 777 " + s.Root, "mv " + s.Path("") + " inside", "mv mine " + s.Root} {
		s.run(line).want(1, "").saying("Permission denied")
	}
	s.as("ops", "mv lofar elsewhere").want(1, "").saying("symbolic link")
	if after := snapshot(t, s.Root); after != before {
		t.Errorf("the disk was\n%s\nand is\n%s", before, after)
	}
}

func TestTheTopOfAUsersPathsStays(t *testing.T) {
	s := newSite(t, plainDisk)
	s.run("rmdir "+s.Path("")).want(1, "").saying("top of the paths")
	testutil.Must(t, os.Remove(s.Path("")))
	s.run("mkdir -p "+s.Path("a/b")+" && ls").want(0, "a\n")
}

func TestAViewerChangesNothing(t *testing.T) {
	s := newSite(t, withTape)
	s.cfg.Commands = []Command{{Name: "wipe", Run: []string{"/bin/rm"}}}
	s.Write("a", "a")
	testutil.Must(t, os.Mkdir(s.Path("dir"), 0o755))
	before := snapshot(t, s.Root)
	for _, line := range []string{"mkdir new", "rmdir dir", "rm a", "rm -rf dir", "mv a b", "chmod 600 a", "dmget a", "dmput a", "dmput -r a", "wipe a"} {
		if r := s.as("watch", "cd lofar; "+line).saying("viewer"); r.exit == 0 {
			t.Error(r)
		}
	}
	s.as("watch", "dmattr -a state lofar/a; test -w lofar/a").want(1, "REG\n")
	if snapshot(t, s.Root) != before {
		t.Error("the disk changed")
	}
}

func TestFilesCannotBeSetuidOrSetgid(t *testing.T) {
	s := newSite(t, plainDisk)
	s.Write("a", "a")
	for _, mode := range []string{"4755", "2755", "u+s", "g+s"} {
		s.run("chmod "+mode+" a").want(1, "").saying("setuid")
	}
	s.run("stat -c %a a").want(0, "644\n")
}

func TestADiskThatIsNotMountedDoesNotLookEmpty(t *testing.T) {
	s := newSite(t, plainDisk)
	testutil.Must(t, os.Remove(s.Disk.Marker()))
	for line, exit := range map[string]int{"test -e a": 2, "test ! -e a": 2, "rm -f a": 1, "mkdir -p a": 1, "ls": 2, "echo *; echo on": 75} {
		s.run(line).want(exit, "").saying("not mounted")
	}
}

func TestSumsReadTheDiskUnderAJob(t *testing.T) {
	s := newSite(t, plainDisk)
	p, sum := s.Write("a", "content"), fmt.Sprintf("%08x", adler32.Checksum([]byte("content")))
	s.run("adler32 a; xrdadler32 a; xrdadler32 < a").want(0, sum+"\n"+sum+" a\n"+sum+" -\n")
	if jobs := s.jobs(job.Verify); len(jobs) != 3 {
		t.Errorf("the jobs are %v", jobs)
	}

	s.run("verify a >/dev/null").want(0, "")
	when := testutil.Value(os.Stat(p)).ModTime()
	s.Write("a", "rotten!")
	testutil.Must(t, os.Chtimes(p, when, when))
	s.cfg.RecordedAdler32 = true
	s.run("adler32 a").want(0, sum+"\n")
	s.run("sha256sum < a").want(1, "")
	s.run("adler32 a").want(1, "") // now that the damage is known
}

func TestExpansionsAndPipesHaveLimits(t *testing.T) {
	s := newSite(t, plainDisk)
	s.Write("long", strings.Repeat("x", maxCaptured+1))
	s.Write("many", strings.Repeat("x ", maxWords+1))
	s.run("echo $(tr x y < long); echo on").want(2, "").saying("use a pipe")
	s.run("echo $(tr x y < many); echo on").want(2, "").saying("words")
	s.run("grep x long").want(2, "").saying("a line is longer")
	s.run(strings.Repeat("true | ", maxPipeline+1)+"true").want(2, "").saying("pipes")
	s.run("tr x y < long | head -c 3").want(0, "yyy")
}

func TestAliasesAndASitesOwnCommands(t *testing.T) {
	s := newSite(t, plainDisk)
	s.Write("dir/a", "a")
	s.cfg = Config{
		Aliases: []Alias{{"size", []string{"stat", "-c", "%s"}}, {"/opt/site/ls", []string{"ls", "-d"}}, {"dmls", []string{"dmls", "-d"}}},
		Commands: []Command{
			{Name: "report", Run: []string{"/bin/sh", "-c", `echo "$GRIDMS_USER$HOME" "$@"; cat; exit 9`, "report"}, Flags: []string{"-v"}, ReadOnly: true},
			{Name: "slow", Run: []string{"/bin/sleep", "1000"}, Timeout: etc.Duration(time.Millisecond)},
			{Name: "gone", Run: []string{"/no/such/program"}},
		},
	}
	testutil.Must(t, s.cfg.Validate())
	s.run("/usr/local/bin/size dir/a; /opt/site/ls dir; ls dir; dmls dir").want(0, "1\ndir\na\ndir\n")
	s.run("cd dir; echo input | report -v a '; id'").want(9, fmt.Sprintln("lofar -v", s.Path("dir/a"), s.Path("dir/; id")))
	s.run("report -v -- -v -x").want(9, fmt.Sprintln("lofar -v", s.Path("-v"), s.Path("-x")))
	s.run("echo ran; report -x").want(2, "").saying(`"-x"`)
	s.run("report $(echo --out=/etc)").want(2, "")
	s.run("report "+s.Root).want(1, "").saying("outside")
	s.as("watch", "report").want(9, "watch\n")
	s.run("slow").want(124, "")
	s.run("gone").want(126, "")

	for want, cfg := range map[string]Config{
		`no command "vim"`: {Aliases: []Alias{{"a", []string{"vim"}}}},
		`"-Z"`:             {Aliases: []Alias{{"a", []string{"ls", "-Z"}}}},
		"used twice":       {Aliases: []Alias{{"a", []string{"ls"}}}, Commands: []Command{{Name: "a", Run: []string{"/bin/true"}}}},
		"full path":        {Commands: []Command{{Name: "a", Run: []string{"true"}}}},
	} {
		if err := cfg.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTheDoorsAnswerToTheirUsualLines(t *testing.T) {
	s := newSite(t, plainDisk)
	s.Write("dir/a", "abc")
	const sftpInit = "\x00\x00\x00\x05\x01\x00\x00\x00\x03"
	for _, c := range []struct{ line, stdin, want string }{
		{sshftpLine, "", "220 "},
		{"/usr/sbin/globus-gridftp-server -ssh", "", "220 "},
		{"/usr/lib/openssh/sftp-server", sftpInit, "\x02\x00\x00\x00\x03"},
		{"cd dir; scp -f *", "\x00\x00\x00", "C0644 3 a\nabc"},
	} {
		if r := s.feed("lofar", c.line, strings.NewReader(c.stdin)); !strings.Contains(r.stdout, c.want) || strings.Contains(r.stdout, "500") {
			t.Error(r)
		}
	}
}

func TestADoorEndsTheScriptWhoseInputItTook(t *testing.T) {
	s := newSite(t, plainDisk)
	for script, exit := range map[string]int{
		"globus-gridftp-server -ssh; echo later\nQUIT\r\necho later\n": 0,
		"(scp -t .) || echo later\nnonsense\necho later\n":             1,
	} {
		if r := s.feed("lofar", "", strings.NewReader(script)); r.exit != exit || r.stdout == "" || strings.Contains(r.stdout, "later") {
			t.Errorf("%q: %v", script, r)
		}
	}
}
