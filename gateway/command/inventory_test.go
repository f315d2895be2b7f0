package command

import (
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"gridms/dmf/hsm"
	"gridms/dmf/hsm/hsmtest"
	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/gateway/client"
	"gridms/gateway/command/internal/batch"
	"gridms/gateway/internal/testdm"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/test/testutil"
)

// helloSum is the Adler-32 of "hello".
const helloSum = "062c0215"

func newTapeSite(t *testing.T) (*site, *hsmtest.Fake) {
	library := &hsmtest.Fake{}
	limits := hsm.DefaultConfig()
	limits.Poll = etc.Duration(50 * time.Millisecond)
	return newSiteWith(t, testdm.Options{HSM: library.Client(limits)}), library
}

// listed runs locate -r on lofar's directory, and returns the sorted names of the files that it prints.
func (s *site) listed(exit int, flags ...string) string {
	s.t.Helper()
	var names []string
	for _, l := range decode[client.Location](s.run("lofar", append([]string{"locate", "-r", "--json", "."}, flags...)...).want(exit)) {
		names = append(names, strings.TrimPrefix(l.Asked, s.path("lofar")+"/"))
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestTheInventorySaysWhatIsOnTapeAndRecallsNothing(t *testing.T) {
	s, library := newTapeSite(t)
	both, offline, fresh := s.write("lofar/both", "hello"), s.write("lofar/sub/offline", "abc"), s.write("lofar/fresh", "x")
	library.Set(hsm.DiskOnly, fresh, s.write("lofar/empty", ""))
	library.Set(hsm.DiskAndTape, both)
	library.Set(hsm.TapeOnly, offline)
	library.Place(offline, "L2", 1)

	equal(t, s.listed(0), "both empty fresh sub/offline")
	equal(t, s.listed(0, "--not-on-tape"), "fresh")
	equal(t, s.listed(7, "--volume", "L2"), "sub/offline") // the volume of "both" is not known
	library.Place(both, "L1", 1)
	equal(t, s.listed(0, "--volume", "L2"), "sub/offline")
	s.run("lofar", "locate", "-r", ".", "--volume", "l2").want(0, `no file here is on the volume "l2"`)
	s.run("lofar", "locate", "-r", ".", "--summary", "--json").want(0, `{"files":4,"bytes":9,"on_tape_files":2,"on_tape_bytes":8,"damaged_files":0}`)
	s.run("lofar", "locate", "-r", ".", "--summary", "--csv", "--volume", "L1").want(0, "\n1,5,1,5,0\n")
	equal(t, s.run("lofar", "locate", "-r", "sub").want(0).stdout, fmt.Sprintf("%-3s %13d %-8s %s\n", "OFL", 3, "-", offline))

	equal(t, s.listed(10, "--expect", "tape", "--damaged"), "") // a filter does not narrow what is expected
	for _, state := range []hsm.State{hsm.Migrating, hsm.PartlyOffline, hsm.NeverMigrated, hsm.Invalid} {
		library.Set(state, fresh)
		s.run("lofar", "locate", "--expect", "tape", "fresh").want(10, "not on tape: 1 file")
	}
	library.Set(hsm.DiskAndTape, fresh)
	s.listed(0, "--expect", "tape")
	library.FailRecalls("media error", offline)
	equal(t, s.listed(10, "--expect", "tape", "--not-on-tape"), "sub/offline")
	equal(t, len(library.Calls("recall")), 0)
}

func TestTheInventoryShowsDamageThatOnlyTheQueueKnows(t *testing.T) {
	s, library := newTapeSite(t)
	var found []queue.Damage
	for i := range 120 { // more than one read of the list of damaged files returns
		p := s.write(fmt.Sprintf("lofar/%03d", i), "hello")
		library.Set(hsm.TapeOnly, p)
		if i != 7 {
			found = append(found, queue.Damage{Path: p, Cause: "media error", Found: time.Now(), Unmarked: true, Unreadable: true})
		}
	}
	testutil.Must(t, s.Queue.NoteDamage(t.Context(), found, nil))
	s.run("lofar", "locate", "-r", ".", "--summary", "--json", "--expect", "tape").want(4, `"on_tape_files":1,`, `"damaged_files":119`)
	equal(t, len(strings.Fields(s.listed(0, "--damaged"))), 119)
}

func TestWhileTheHSMIsDownTheInventoryGivesChecksumsButCallsNothingOnTape(t *testing.T) {
	s, library := newTapeSite(t)
	file := s.write("lofar/a", "hello")
	library.Set(hsm.DiskAndTape, file)
	library.Place(file, "L1", 1)
	s.pipe("a,"+helloSum+",5", "record", "--batch").want(0)
	library.Fail(errors.New("the daemon is down"))

	s.run("lofar", "locate", "a").want(75, "INV", " 5 "+helloSum+" "+file, "does not answer")
	l := decode[client.Location](s.run("lofar", "locate", "-r", ".", "--json", "--expect", "tape").want(75))
	equal(t, len(l), 1)
	equal(t, fmt.Sprint(*l[0].Size, l[0].Adler32, l[0].OnTape, l[0].Volume == ""), "5 "+helloSum+" <nil> true")
	s.run("lofar", "locate", "-r", ".", "--summary", "--json").want(75, `"on_tape_files":0,`, `"unknown_files":1`)
	equal(t, s.listed(75, "--not-on-tape"), "a")
	equal(t, s.listed(75, "--volume", "L1"), "")
}

func TestAListingThatMissesAnythingDoesNotExitZero(t *testing.T) {
	s, library := newTapeSite(t)
	good, silent := s.write("lofar/good", "1"), s.write("lofar/silent", "2")
	library.Set(hsm.DiskAndTape, good, silent)
	testutil.Must(t, os.Symlink(s.path("atlas"), s.path("lofar/link")))
	s.write("atlas/secret", "3")

	equal(t, s.listed(0), "good silent")
	equal(t, s.listed(7, "--expect", "tape"), "good link silent")
	for dir, exit := range map[string]int{"link": 6, s.path("atlas"): 6, s.Root: 6, "none": 3} {
		r := s.run("lofar", "locate", "-r", dir, "good").want(exit, good)
		equal(t, strings.Contains(r.stdout+r.stderr, "secret"), false)
	}
	s.pipe("good\n\"broken\n", "locate", "--batch").want(2, "line 2")
	s.call(call{user: "lofar", stdout: fullDisk{}}, "locate", "-r", ".").want(1, "incomplete")
	library.Garble("no idea", silent)
	s.run("lofar", "locate", "-r", ".").want(75, "DUL", "INV", "the tape state of 1 file is unknown")
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

// An onFirstWrite counts the lines written to it, and calls do before the first.
type onFirstWrite struct {
	do    func()
	once  sync.Once
	lines int
}

func (w *onFirstWrite) Write(p []byte) (int, error) {
	w.once.Do(w.do)
	w.lines += strings.Count(string(p), "\n")
	return len(p), nil
}

func TestALongListingStreamsAndNoticesWhatChangesUnderIt(t *testing.T) {
	const files = 2500
	s, library := newTapeSite(t)
	first := s.write("lofar/big/0", "x")
	paths := []string{first}
	for i := 1; i < files; i++ {
		paths = append(paths, s.path(fmt.Sprint("lofar/big/", i)))
		testutil.Must(t, os.Link(first, paths[i]))
	}
	library.Set(hsm.TapeOnly, paths...)
	during := func(exit int, do func(), args ...string) (lines int) {
		t.Helper()
		out := &onFirstWrite{do: do}
		stdin := strings.NewReader(strings.Join(paths, "\n"))
		s.call(call{user: "lofar", stdin: stdin, stdout: out}, append([]string{"locate"}, args...)...).want(exit)
		return out.lines
	}
	equal(t, during(0, func() {}, "--batch"), files)
	equal(t, during(0, func() {}, "-r", "big"), files)

	// The HSM is asked once after it has failed, not once for each of the remaining pages.
	var calls int
	equal(t, during(75, func() { library.Fail(errors.New("down")); calls = len(library.Calls("states")) }, "-r", "big"), files)
	if more := len(library.Calls("states")) - calls; more > 1 {
		t.Errorf("the failed HSM was asked %d times", more)
	}
	library.Fail(nil)

	moveAway := func() { testutil.Must(t, os.Rename(s.path("lofar/big"), s.path("lofar/moved"))) }
	during(3, moveAway, "-r", "big")

	revoke := func() { s.ChangeRights(func(c *archive.Config) { c.Users[0].Paths = []string{} }) }
	if lines := during(6, revoke, "-r", "moved"); lines >= files {
		t.Errorf("all %d files were listed after the rights were taken away", lines)
	}
}

var awkwardNames = []string{
	"plain", "two  words", "ends in a space ", "=1+1", "a;=1+1", "a,b", `say "hi"`, "it's", `back\nslash`, "new\nline", "tab\there",
	"caf\xe9", "é😀", "\x1b[2J", "#hash", "deadbeef 5", "nbsp\u00a0",
}

func TestEveryFormOfLocateAndTrashIsAListOfTheSameFiles(t *testing.T) {
	s := newSite(t)
	var want []string
	for _, name := range awkwardNames {
		want = append(want, s.write("lofar/"+name, "hello"))
	}
	slices.Sort(want)
	wantList := func(r result) string {
		t.Helper()
		equal(t, strings.ContainsAny(r.want(0).stdout, "\x1b\t"), false)
		for _, kind := range []job.Kind{job.Stage, job.Verify, job.Remove, job.Undelete, batch.Locate} {
			list, err := batch.Read(strings.NewReader(r.stdout), kind)
			testutil.Must(t, err)
			var got []string
			for e := range list.All() {
				got = append(got, e.Source)
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				t.Fatalf("%s read %q from %v", kind, got, r)
			}
		}
		return r.stdout
	}
	s.pipe(wantList(s.run("lofar", "locate", "-r", ".")), "verify", "--batch").want(0)
	for _, form := range [][]string{{}, {"--json"}, {"--csv"}} {
		list := wantList(s.run("lofar", append([]string{"locate", "-r", "."}, form...)...))
		s.pipe(list, "record", "--batch").want(0, fmt.Sprintf("0 recorded, %d had", len(want)))
		s.pipe(list, "restore", "--batch").want(2)
	}
	rows, err := csv.NewReader(strings.NewReader(s.run("lofar", "locate", "-r", ".", "--csv").stdout)).ReadAll()
	testutil.Must(t, err)
	equal(t, len(rows), 1+len(want))

	for _, form := range [][]string{{}, {"--json"}} {
		s.pipe(s.run("lofar", "locate", "-r", ".", "--csv").stdout, "remove", "--batch").want(0)
		equal(t, s.listed(0), "")
		s.pipe(wantList(s.run("lofar", append([]string{"trash"}, form...)...)), "undelete", "--batch").want(0)
	}
	wantList(s.run("lofar", "locate", "-r", "."))
}

func TestAListFromTrashRevivesTheEntriesThatItNames(t *testing.T) {
	s := newSite(t)
	for _, content := range []string{"first", "second", "third"} {
		s.write("lofar/a", content)
		s.run("lofar", "remove", "a").want(0)
	}
	lines := slices.Collect(strings.Lines(s.run("lofar", "trash", "--json").stdout))
	s.pipe(lines[0]+lines[1], "undelete", "--batch").want(0)
	s.Want("a", "second")
}

// An auditLog keeps the durable lines, or refuses them.
type auditLog struct {
	mu     sync.Mutex
	lines  []string
	broken error
}

func (*auditLog) Refused(string, error)      {}
func (*auditLog) Did(string, string, ...any) {}

func (a *auditLog) Durably(_, event string, details ...any) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.broken == nil {
		a.lines = append(a.lines, fmt.Sprint(event, details))
	}
	return a.broken
}

func TestRecordImportsChecksumsButNeverOverwritesOrCallsThemChecked(t *testing.T) {
	s, library := newTapeSite(t)
	old := s.write("lofar/old", "hello")
	library.Set(hsm.TapeOnly, old)
	library.Set(hsm.DiskOnly, s.write("lofar/short", "hell"), s.write("lofar/wrong", "hello"))
	foreign := s.write("atlas/a", "hello")
	describe := func(name string) client.Location {
		return decode[client.Location](s.run("lofar", "locate", "--json", name))[0]
	}
	log := &auditLog{broken: job.Errorf(job.ErrUnavailable, "the audit log is full")}
	record := func(list string) result {
		var out strings.Builder
		stdio := IO{Stdin: strings.NewReader(list), Stdout: &out, Stderr: &out}
		exit := Run(t.Context(), s.Caller("lofar").WithAuditor(log), []string{"record", "--batch"}, stdio, "")
		return result{t: t, exit: exit, stdout: out.String()}
	}
	record("old "+helloSum+" 5").want(75, "the audit log is full")
	log.broken = nil
	record("old,"+helloSum+",5\nwrong,"+helloSum).want(2, "line 2", "nothing was recorded")
	s.call(call{user: "viewer", stdin: strings.NewReader(old + "\t1\t5")}, "record", "--batch").want(6)
	equal(t, describe("old").Adler32, nil)

	record(fmt.Sprintf("short;%[1]s;5\nold;%[1]s;5\n%[2]s;%[1]s;5\nnone;%[1]s;5\n", helloSum, foreign)).want(4, "has 4 bytes", "1 recorded, 0 had that record already, 3 refused")
	equal(t, fmt.Sprint(log.lines), fmt.Sprintf("[record[path %s size 5 adler32 %s]]", old, helloSum))
	equal(t, describe("short").Adler32, nil)
	record("old\t"+helloSum+"\t5").want(0, "0 recorded, 1 had")
	record("old\t0badf00d\t5").want(4, "the record was kept")
	equal(t, fmt.Sprint(describe("old").Adler32, describe("old").CheckedAt.IsZero(), len(log.lines)), helloSum+" true 1")
	_, vouched := s.Caller("lofar").Files().RecordedSum(old)
	equal(t, vouched, false)
	equal(t, len(library.Calls("recall")), 0)

	s.run("lofar", "verify", "old").want(0)
	equal(t, describe("old").CheckedAt.IsZero(), false)
	record("wrong 0badf00d 5").want(0)
	s.run("lofar", "verify", "wrong").want(4, "its imported record says")
}
