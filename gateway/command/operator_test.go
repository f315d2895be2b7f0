package command

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gridms/gateway/archive"
	"gridms/gateway/client"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/test/testutil"
)

// troubledSite draws a site in any amount of trouble, with text of any kind.
func troubledSite(t *rapid.T) archive.Status {
	pieces := []string{"dm", "a long message ", strings.Repeat("x", 90), "磁带磁带磁带", "\x1b[2J", "\u009b", "\u202e", "\n", "\xff"}
	texts, n := rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 5), 1, 7).Draw(t, "texts"), 0
	text := func() string { n++; return strings.Join(texts[n%len(texts)], "") }
	some := func(most int) int { return rapid.SampledFrom([]int{0, 1, 4, most}).Draw(t, "number") }
	st := archive.Status{Node: text(), Leader: text(), Trouble: text(), SlotsReason: text()}
	st.Total = int64(some(1 << 50))
	for range some(16) {
		st.Nodes = append(st.Nodes, archive.NodeStatus{Name: text(), Up: some(1) > 0, Disk: text(), DMF: text(), Replica: text(), Digest: text()})
	}
	for range some(48) {
		f := archive.FES{Name: text(), Failures: some(1000), Boost: some(10_000), LastError: text()}
		f.Calls.RefusedLogin = job.Event{At: time.Now(), What: text()}
		st.FES, st.Pauses = append(st.FES, f), append(st.Pauses, archive.Pause{FES: f.Name})
	}
	for range some(16) {
		w := archive.Wait{Reason: text()}
		w.User, w.Jobs, w.State = text(), some(10_000_000), rapid.SampledFrom(job.States()).Draw(t, "state")
		st.Waits = append(st.Waits, w)
		st.Totals = append(st.Totals, queue.Total{Step: queue.Step{State: w.State, Kind: w.Kind}, Jobs: w.Jobs, Bytes: w.Bytes})
	}
	return st
}

func wantFit(t *rapid.T, lines []string, columns, rows int) {
	unsafe := func(line string) bool {
		return Width(line) > columns || strings.ContainsFunc(line, func(r rune) bool { return !strconv.IsGraphic(r) })
	}
	if len(lines) > rows || slices.ContainsFunc(lines, unsafe) {
		t.Fatalf("this is not for a screen of %d by %d:\n%s", columns, rows, strings.Join(lines, "\n"))
	}
}

func TestEveryScreenFitsWhateverTheSite(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		st := troubledSite(t)
		o := newOverview(st, archive.Judge(st), true)
		f := archive.FESStatus{Problems: o.Problems, Pauses: st.Pauses, Lanes: st.Waits}
		if len(st.FES) > 0 {
			node := st.FES[0]
			f.Name, f.Boost, f.Calls, f.LastError = node.Name, node.Boost, node.Calls, job.Event{At: node.LastFailure, What: node.LastError}
			f.Backlog.ByKind = map[job.Kind]queue.Load{}
			for _, w := range st.Waits {
				f.Backlog.ByKind[w.Kind] = queue.Load{Jobs: w.Jobs, Bytes: w.Bytes}
			}
		}
		for _, p := range []page{o.page(st), newFESReport(f).page()} {
			var out strings.Builder
			s := newSession(nil, IO{Stdout: &out}, "")
			s.show(p, false)
			s.flush()
			wantFit(t, strings.Split(out.String(), "\n"), 80, 23)
			if len(o.Problems) > 0 && !strings.HasPrefix(out.String(), "PROBLEM") {
				t.Fatalf("this does not lead with what is wrong:\n%s", &out)
			}
		}

		l := sample{overview: o, status: st}
		for _, f := range st.FES {
			l.Running = append(l.Running, runningJSON{Job: client.Job{User: f.Name, FES: f.Name, Path: f.LastError}})
		}
		size := frame{columns: rapid.IntRange(20, 200).Draw(t, "columns"), rows: rapid.IntRange(1, 60).Draw(t, "rows")}
		wantFit(t, (&watch{rates: []int64{0, 5}}).frame(l, size), size.columns, size.rows)
	})
}

func TestAFloodOfOneProblemHidesNoOther(t *testing.T) {
	st := archive.Status{Node: "dm1", HSM: "DMF", Leader: "dm1", Slots: 8}
	st.Total, st.KeepFree = 33e12, 1e12
	for i := range 4 {
		st.Nodes = append(st.Nodes, archive.NodeStatus{Name: fmt.Sprint("dm", i+1), Up: i < 3, DMF: "dmget has not answered for 10m", DMFSince: time.Now()})
	}
	for i := range 48 {
		st.FES = append(st.FES, archive.FES{Name: fmt.Sprintf("pool%02d", i+1), Failures: 3, LastFailure: time.Now(), LastError: "connection refused"})
	}
	show := func(all bool) result {
		var out strings.Builder
		s := newSession(nil, IO{Stdout: &out}, "")
		s.show(newOverview(st, archive.Judge(st), true).page(st), all)
		s.flush()
		return result{t: t, stdout: out.String()}.wantWidth()
	}
	t.Log("\n" + show(false).want(0, "dm4 is down", "disk is full", "DMF fails on dm1", "48 FES nodes are failing", "status --all").stdout)
	show(true).want(0, "pool48 has had 3 failures")
}

func TestStatusTellsAPlainDiskFromAHealthyDMF(t *testing.T) {
	newSite(t).run("lofar", "status").want(0, "plain disk")
	equal(t, strings.HasPrefix(newOverview(archive.Status{}, archive.Health{}, true).dmfLine(), "healthy"), true)
}

func TestAClientAsksOnlyAboutItsOwnFESNodesAndJobs(t *testing.T) {
	s := newSite(t)
	s.held("lofar", "store", "/pool/a", "private")
	s.run("viewer", "status", "--fes", "pool1").want(2, "did you mean pool01")
	s.run("viewer", "status", "--fes", "pool01").want(0, "1 store job", "private", "held until").wantWidth()
	equal(t, len(decode[fesReport](s.run("atlas", "status", "--fes", "pool01", "--json").want(0))[0].Backlog), 0)
	s.ChangeRights(func(c *archive.Config) { c.Users[1].FES = []string{"other*"} })
	s.run("atlas", "status", "--fes", "pool01").want(6)
}

func TestUsageSumsTheDailyTotals(t *testing.T) {
	s := newSite(t)
	const formula = `=HYPERLINK("x");@a`
	s.ChangeRights(func(c *archive.Config) { c.Users[1].Groups = []string{formula} })
	s.run("lofar", "verify", s.write("lofar/a", "hello")).want(0)
	s.run("lofar", "verify", s.write("lofar/b", "abc"), "--size", "4").want(4)
	s.run("atlas", "verify", s.write("atlas/a", "hi")).want(0)

	t.Log("\n" + s.run("viewer", "usage").want(0, "lofar", "total", "7 B").wantWidth().stdout)
	equal(t, s.run("lofar", "usage", "--json", "--since", "yesterday", "--until", "today", "--by", "user,fes").want(0).stdout,
		`{"bytes":5,"failed":1,"files":1,"user":"lofar"}`+"\n")
	rows := testutil.Value(csv.NewReader(strings.NewReader(s.run("admin", "usage", "--csv", "--by", "group").want(0).stdout)).ReadAll())
	equal(t, fmt.Sprint(rows), `[[group files bytes failed] ['=HYPERLINK("x");'@a 1 2 0] [lofar 1 5 1]]`)

	s.run("admin", "usage", "--until", "2d").want(0, "no job")
	s.run("admin", "usage", "--since", "9999-12").want(0, "no job")
	s.run("admin", "usage", "--since", "0001", "--until", strconv.Itoa(time.Now().UTC().Year())).want(0, "lofar")
	for _, line := range []string{"--by colour", "--by day,day", "--since 2026-13", "--since 2026 --until 2025", "--csv --json"} {
		s.run("admin", append([]string{"usage"}, strings.Fields(line)...)...).want(2)
	}
}

func TestCompletionOffersWhatTheCallerMayName(t *testing.T) {
	s := newSite(t)
	s.ChangeRights(func(c *archive.Config) { c.Peers = map[string]string{"dm1": ""} })
	for line, want := range map[string]string{
		"lofar store ":                  "pool01:",
		"lofar store --size 5 a ":       "a path",
		"lofar store --until=":          "disk tape",
		"lofar restore --keep ":         "a path",
		"lofar locate a b -- -":         "a path",
		"lofar jobs --user ":            "lofar",
		"lofar jobs --group ":           "lofar ops",
		"viewer jobs --user ":           "admin atlas lofar viewer",
		"admin nodes remove ":           "dm1",
		"admin drain -":                 "--help --json --wait",
		"admin shares ":                 "--help --json",
		"admin status --name ":          "",
		"admin usage --by kind,gro":     "day fes group kind month user year",
		"admin jobs --state ":           strings.ReplaceAll(join(slices.Sorted(slices.Values(job.States()))), ",", ""),
		"admin there-is-no-such-thing ": "",
	} {
		words := strings.Split(line, " ")
		choices, _, isPath := Complete(s.Caller(words[0]), words[1], words[2:len(words)-1], words[len(words)-1])
		if slices.Sort(choices); isPath {
			choices = []string{"a path"}
		}
		if got := strings.Join(choices, " "); got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}
