package command

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gridms/gateway/archive"
	"gridms/gateway/internal/testdm"
	"gridms/queue/job"
	"gridms/test/testutil"
)

func TestStatusSaysWhatWaitsAndWhy(t *testing.T) {
	s := newSite(t)
	s.write("lofar/a", "hello")
	s.run("admin", "pause", "--fes", "pool1").want(2, "pool01")
	s.run("admin", "pause", "--group", "lofra").want(2, "lofar")
	s.run("admin", "pause", "--kind", "verify").want(0, "paused: verify jobs")
	id := strings.TrimSpace(s.run("lofar", "verify", "a", "--no-wait").want(0).stdout)
	testutil.Until(t, "the job waits for a slot", func() bool { return s.row(id).Wait == job.ForSlot })

	r := s.run("lofar", "status").want(0, "1 queued", "1 verify job of lofar").wantWidth()
	t.Log("\n" + r.stdout)
	equal(t, strings.Fields(r.stdout)[0], "PAUSED")
	s.run("lofar", "status", id).want(0, "pause")
	s.run("lofar", "status", "--json").want(0,
		`"leader":"dm1"`, `"nodes":[{"name":"dm1","up":true,"running":0,`, `"slots":`, `"disk":{"free":`, `"reserved":0`, `"queued":1`, `"running":0}`)

	s.run("admin", "unpause").want(0, "nothing is paused")
	s.run("lofar", "wait", id).want(0)
	s.run("lofar", "shares").want(0, "lofar", "100.0%").wantWidth()
}

func TestStatusLeadsWithWhatIsWrong(t *testing.T) {
	since := time.Now().Add(-time.Hour)
	st := archive.Status{Node: "dm1", HSM: "ScoutAM", Leader: "dm1", Nodes: []archive.NodeStatus{
		{Name: "dm1", Up: true, DMF: strings.Repeat("dmget hangs ", 20), DMFSince: since},
		{Name: "dm2"},
		{Name: "dm3", Up: true, Disk: "not mounted: /" + strings.Repeat("x", 200)},
	}}
	var out strings.Builder
	s := newSession(nil, IO{Stdout: &out}, "")
	s.show(newOverview(st, archive.Judge(st), true).page(st), false)
	s.flush()
	result{t: t, stdout: out.String()}.want(0, "ScoutAM fails on dm1 since "+when(since), "\nScoutAM ", "the shared disk on dm3: not mounted", "no spare DM").wantWidth()
	if want := "PROBLEM    dm2 is down"; !strings.HasPrefix(out.String(), want) {
		t.Errorf("the screen begins %.80q", out.String())
	}
}

func TestWithoutAQuorumReadsAreStaleAndNothingSucceeds(t *testing.T) {
	testutil.Slow(t)
	s := newSiteWith(t, testdm.Options{AbsentPeer: true})
	answers := map[string]<-chan result{}
	for line := range strings.SplitSeq("status|status --json|jobs|status 1|wait 1|wait --name n|cancel 1|stage a --no-wait|pause|locate -r . --not-on-tape", "|") {
		answers[line] = s.start(call{user: "admin"}, strings.Fields(line)...)
	}
	for line, answer := range answers {
		switch r := <-answer; line {
		case "status":
			r.want(0, "PROBLEM    no leader", "stale").wantWidth()
		case "status --json":
			equal(t, strings.Contains(r.want(0, `"stale":true`).stdout, `"leader":`), false)
		case "jobs":
			r.want(0, "stale")
		case "locate -r . --not-on-tape":
			r.want(75, "copy of the queue may be stale")
		default:
			r.want(75)
		}
	}
}

func TestBoostShowsInThePriority(t *testing.T) {
	s := newSite(t)
	id := s.held("lofar", "store", "/pool/a", "a")
	boosts := func() (sum float64) {
		for _, term := range decode[priorityJSON](s.run("lofar", "priority", id, "--json").want(0))[0].Terms {
			if term.Component == "boost" {
				sum += term.Value
			}
		}
		return sum
	}
	s.run("admin", "boost", id, "--points", "7").want(0, "1 job boosted")
	s.run("admin", "boost", "--fes", "pool01").want(0)
	equal(t, boosts(), 10_007)
	s.run("admin", "status").want(0, "pool01 by 10000")
	t.Log("\n" + s.run("lofar", "priority", id).want(0, "job_boost", "priority").stdout)
	s.run("admin", "boost", "--fes", "pool01", "--points", "0").want(0)
	equal(t, boosts(), 7)
}

func TestADrainedDMTakesNoJobs(t *testing.T) {
	s := newSite(t)
	s.write("lofar/a", "hello")
	s.run("admin", "drain", "dm9").want(3)
	s.run("admin", "nodes", "add", "dm9").want(2, "peer address")
	s.run("admin", "drain", "dm1", "--wait").want(0, "safe to stop", "only DM")
	s.run("admin", "nodes").want(0, "leader", "drained").wantWidth()
	id := strings.TrimSpace(s.run("lofar", "verify", "a", "--no-wait").want(0).stdout)
	testutil.Until(t, "the job waits for a slot", func() bool { return s.row(id).Wait == job.ForSlot })
	s.run("admin", "undrain", "dm1").want(0)
	s.run("lofar", "wait", id).want(0)
}

func TestStoppingIsUnsafeIfTheOthersLoseTheirQuorum(t *testing.T) {
	for _, tt := range []struct {
		canLose                int
		up, otherDrained, safe bool
	}{{1, true, false, true}, {0, true, false, false}, {0, false, false, true}, {1, true, true, false}, {2, true, true, true}} {
		st := archive.Status{CanLose: tt.canLose, Nodes: make([]archive.NodeStatus, 3)}
		st.Nodes[1] = archive.NodeStatus{Name: "dm2", Up: true, Voter: true, Draining: tt.otherDrained}
		safe, message := safeToStop(st, archive.NodeStatus{Name: "dm1", Up: tt.up, Voter: true})
		equal(t, fmt.Sprint(safe, strings.Contains(message, "safe to stop")), fmt.Sprint(tt.safe, tt.safe))
	}
}
