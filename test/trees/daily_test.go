package trees

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"gridms/dmf/dmsim"
	"gridms/test/site"
	"gridms/test/testutil"
)

// A dailyPage runs the commands of docs/daily.md, with a site's paths in place of the page's.
type dailyPage struct {
	t        *testing.T
	site     *site.Site
	sections map[string]string // by heading; run deletes each
	volume   string            // stands in for the page's L00042
}

func readDailyPage(t *testing.T) *dailyPage {
	p := &dailyPage{t: t, sections: map[string]string{}}
	for _, section := range strings.Split(string(testutil.Value(os.ReadFile("../../docs/daily.md"))), "\n## ")[1:] {
		heading, text, _ := strings.Cut(section, "\n")
		p.sections[heading] = text
	}
	return p
}

// block returns the code in one language under a heading.
func (p *dailyPage) block(heading, language string) (code string) {
	p.t.Helper()
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(p.sections[heading], -1) {
		code += match[1]
	}
	if code == "" {
		p.t.Fatalf("the page has no %s under %q", language, heading)
	}
	return code
}

// run runs the commands under a heading in one shell, wants each to exit 0, and wants the phrases in their output.
func (p *dailyPage) run(heading string, phrases ...string) {
	p.t.Helper()
	s := p.site
	script := strings.NewReplacer("/archive", s.Root, "/var/lib/gridms", s.DM.StateDir, "L00042", p.volume).Replace(p.block(heading, "sh"))
	client := fmt.Sprintf(`gridms() { '%s' --config /dev/null --socket '%s/gridms.sock' "$@"; }`, site.Program(p.t, "gridms"), s.DM.StateDir)
	shell := exec.Command("bash", "-e", "-o", "pipefail", "-c", client+"\n"+script)
	shell.Dir = s.Dir
	site.Spawn(p.t, shell).Wait().Want(0, phrases...)
	delete(p.sections, heading)
}

func TestTheDailyTasksWorkAsTheManualSays(t *testing.T) {
	testutil.Slow(t)
	site.Need(t, "jq")
	t.Parallel()
	page := readDailyPage(t)
	const config = "dmf.poll = '50ms'\nqueue.retries = 0\n[[group]]\nname = 'lofar'\npaths = ['$ROOT/lofar']\n"
	s := site.Start(t, site.Options{HSM: "hsm", Config: config + page.block("Scrub", "toml")})
	page.site = s
	lofar := s.As("lofar")
	a, b := s.OnTape("L2012/a", 1000), s.OnTape("L2012/sub/b; =c", 2000)
	s.Tape.Set(func(settings *dmsim.Settings) { settings.MigrateAfter = 0 })
	fresh := s.OnDisk("L2013/fresh", 4000)

	page.run("Is it on tape?", "on tape  2 files", fresh.Archived.Path)
	lofar.Run("locate", "-r", "--expect", "tape", ".").Want(10)

	testutil.Until(t, "the group is counted", func() bool { return lofar.Run("holdings", "--json").Says(`"files":3,`) })
	page.run("Who holds what?", "lofar", "7.0 kB", "total    2 files")

	page.run("A dump for the experiment's consistency check")
	dump := string(testutil.Value(os.ReadFile(s.Path("dump.csv"))))
	testutil.Equal(t, "the lines of the dump", strings.Count(dump, "\n"), 4)
	if want := fmt.Sprintf("\"%s\",2000,%s,,OFL,true,%s,false,", b.Archived.Path, site.Sum(b.Data), s.Tape.Volume(b.Archived)); !strings.Contains(dump, want) {
		t.Errorf("the dump lacks %s:\n%s", want, dump)
	}

	page.run("Scrub", "scrub")
	checked := site.JSON[struct {
		CheckedAt string `json:"checked_at"`
	}](lofar.Run("locate", "--json", a.Archived))
	testutil.Equal(t, "the file has been checked", checked[0].CheckedAt != "", true)

	lofar.Run("remove", "-r", "L2013").Want(0)
	page.run("Undo a removal", fresh.Archived.Path)
	fresh.Archived.Want(fresh.Data)

	late := s.Pool.File("late")
	lofar.Run("store", late, "L2015/late").Want(3)
	late.Write([]byte("late"))
	page.run("What failed last night?", "1  not_found  pool01", "(not_found: ", "1 job would be queued again", "done: store "+late.String())

	lofar.Do("remove", s.OnDisk("L2014/a", 10).Archived)
	page.run("Who deleted this?", "\",\"lofar\"]\n[\"", "\n[\"") // one line from each command

	s.Tape.Offline(a.Archived, b.Archived)
	page.volume = s.Tape.Volume(a.Archived)
	s.Tape.Break(page.volume, "media error")
	lofar.Run("stage", a.Archived).Want(1)
	page.run("What was on the bad tape?", page.volume)
	lofar.Run("locate", "-r", "--expect", "tape", "L2012").Want(4, "media error")
	s.Gridms("ops", s.DMs, "wait", "--name", page.volume).Wait().Want(1, a.Archived.Path)

	for heading := range page.sections {
		t.Errorf("nothing runs the commands under %q", heading)
	}
}

func TestAnOfflineFileGetsItsRecordAndIsListedWithoutARecall(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	data := testutil.Data("old", 5000)
	old := s.Archive("lofar/old/a").Write(data)
	s.Tape.Offline(old)

	lofar.Input(fmt.Sprintf("path,adler32,size\n%v,%s,5000\n", old, site.Sum(data))).Run("record", "--batch").Want(0, "1 recorded")
	site.AwaitAudit(t, s.DM.AuditLog(), "event", "record", "user", "lofar", "path", old.Path, "adler32", site.Sum(data))
	lofar.Run("locate", "-r", "--expect", "tape", "old").Want(0, "OFL", site.Sum(data))

	mend := s.Tape.Fail("dmattr")
	lofar.Run("locate", "-r", "--expect", "tape", "old").Want(75, "INV", site.Sum(data))
	mend()
	testutil.Equal(t, "the file's state", s.Tape.State(old), "OFL")
	testutil.Equal(t, "the calls of dmget", s.Tape.Calls("dmget"), 0)
	restored := lofar.Run("restore", "--json", old, s.Pool.File("back")).Want(0)
	testutil.Equal(t, "the restore had no checksum to compare", restored.Says("unverified"), false)
}
