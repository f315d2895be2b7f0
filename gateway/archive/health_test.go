package archive

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gridms/queue"
	"gridms/queue/job"
	"gridms/test/testutil"
)

func healthySite() Status {
	st := Status{Node: "dm1", Leader: "dm1", Now: time.Now(), FES: []FES{{Name: "pool01"}}, NotOnTape: &queue.NotOnTape{Path: "/a", Since: time.Now()}}
	st.Nodes = []NodeStatus{{Name: "dm1", Up: true, Digest: "a"}, {Name: "dm2", Up: true, Digest: "a"}}
	st.Total, st.Free, st.KeepFree = 100, 50, 10
	st.Scrub.Every = time.Hour
	group := Holding{}
	group.Name, group.Quota.Files, group.CountedAt = "lofar", 10, st.Now
	st.Holdings = []Holding{group}
	return st
}

// causes holds, for each kind of problem, a change to a healthySite that causes that kind alone.
var causes = map[ProblemKind]func(*Status){
	NoLeader:        func(st *Status) { st.Leader = "" },
	QueueHalted:     func(st *Status) { st.Nodes[1].Replica = "no space" },
	QueueLost:       func(st *Status) { st.QueueLost = true },
	DamagedFile:     func(st *Status) { st.DamagedFiles, st.Damaged = 1, []Damage{{Path: "/a"}} },
	NoWorkingDM:     func(st *Status) { st.Nodes[0].Draining, st.Nodes[1].Draining = true, true },
	DMDown:          func(st *Status) { st.Nodes[1].Up = false },
	NoRoom:          func(st *Status) { st.NoRoom = "all is pinned" },
	DiskFull:        func(st *Status) { st.Free = st.KeepFree },
	DiskMissing:     func(st *Status) { st.Nodes[1].Disk = "not mounted" },
	BadVolume:       func(st *Status) { st.BadVolumes = []queue.BadVolume{{Name: "L1"}} },
	NoDMFits:        func(st *Status) { st.Waits = []Wait{{Unplaced: true}} },
	HSMFails:        func(st *Status) { st.Nodes[1].DMF = "dmget hangs" },
	NotOnTape:       func(st *Status) { st.NotOnTape.Overdue = true },
	FESUnreachable:  func(st *Status) { st.FES[0].Failures, st.FES[0].Outage.Since = 1, st.Now },
	FESFailing:      func(st *Status) { st.FES[0].Failures, st.FES[0].LastFailure = 1, st.Now },
	FESFull:         func(st *Status) { st.FullFES = []queue.FullFES{{Name: "pool01"}} },
	FESRefused:      func(st *Status) { st.FES[0].Calls.RefusedLogin.At = st.Now },
	FESRemoved:      func(st *Status) { st.RemovedFES = []string{"pool02"} },
	ClockSkew:       func(st *Status) { st.Nodes[1].Skew = new(-time.Minute) },
	ClockJumped:     func(st *Status) { st.Jump = time.Hour },
	ConfigsDiffer:   func(st *Status) { st.Nodes[1].Digest = "b" },
	ReloadFailed:    func(st *Status) { st.Nodes[1].ReloadError = "no such file" },
	RestartNeeded:   func(st *Status) { st.Nodes[0].Digest, st.Nodes[1].Digest = "a*", "a" },
	BadCertificate:  func(st *Status) { st.Nodes[1].CertificateError = "it expired" },
	HintsUnreadable: func(st *Status) { st.Nodes[1].Hints = "bad JSON" },
	StateUnknown:    func(st *Status) { st.Nodes[1].Unanswered = "/a" },
	NearQuota:       func(st *Status) { st.Holdings[0].Files = 9 },
	QuotaNotCounted: func(st *Status) { st.Holdings[0].Unreadable = 1 },
	ScrubLate:       func(st *Status) { st.Scrub.Late = true },
	ScrubIncomplete: func(st *Status) { st.Scrub.Unreadable = 2 },
}

func TestEachKindOfProblemFollowsFromItsCause(t *testing.T) {
	testutil.Equal(t, "the health", fmt.Sprint(Judge(healthySite())), "{healthy []}")
	for _, kind := range ProblemKinds() {
		if causes[kind] == nil {
			t.Fatalf("add a cause for %s", kind)
		}
		st := healthySite()
		st.Pauses = []Pause{{}} // a problem outranks a pause
		causes[kind](&st)
		if h := Judge(st); len(h.Problems) != 1 || !h.Has(kind) || h.Verdict != kind.Severity() {
			t.Errorf("the cause of %s gives %+v", kind, h)
		}
	}
}

func TestAProblemEndsWithItsCause(t *testing.T) {
	later := func(st *Status) { st.Now = st.Now.Add(fesMemory) }
	stopDrained := func(st *Status) { st.Nodes[1].Up, st.Nodes[1].Draining = false, true }
	for _, tt := range []struct {
		kind  ProblemKind
		event string
		after func(*Status)
		stays bool
	}{
		{DMDown, "the DM is drained", stopDrained, false},
		{QueueHalted, "the DM is drained and stopped", stopDrained, false},
		{DiskMissing, "the DM is drained and stopped", stopDrained, false},
		{HSMFails, "the DM is drained and stopped", stopDrained, false},
		{ClockSkew, "the DM is drained and stopped", stopDrained, false},
		{ConfigsDiffer, "the DM is drained and stopped", stopDrained, false},
		{FESFailing, "an hour without jobs", later, false},
		{FESFailing, "an hour with jobs", func(st *Status) { later(st); st.UnfinishedByFES = map[string]int{"pool01": 1} }, true},
		{FESRefused, "an hour", later, false},
		{FESRefused, "a login", func(st *Status) { st.FES[0].Calls.Login.At = st.Now.Add(time.Second) }, false},
		{QuotaNotCounted, "the quota is lifted", func(st *Status) { st.Holdings[0].Quota.Files = 0 }, false},
		{ScrubIncomplete, "the scrub is turned off", func(st *Status) { st.Scrub.Every = 0 }, false},
	} {
		st := healthySite()
		causes[tt.kind](&st)
		tt.after(&st)
		testutil.Equal(t, fmt.Sprintf("whether %s is a problem after %s", tt.kind, tt.event), Judge(st).Verdict != Healthy, tt.stays)
	}
}

func TestARestartThatAllDMsNeedIsAProblem(t *testing.T) {
	st := healthySite()
	st.Nodes[0].Digest, st.Nodes[1].Digest = "a*", "a*"
	h := Judge(st)
	if h.Verdict != Warning || h.Has(ConfigsDiffer) || h.Problems[0].Message != "2 DMs need a restart to apply their config: dm1, dm2" {
		t.Errorf("the health is %+v", h)
	}
}

func TestAPoolIsTroubledJustWhileItHasAProblem(t *testing.T) {
	jobFails := func(code job.Code, lastSuccess time.Duration) func(*Status) {
		return func(st *Status) {
			failed := queue.FailedJob{Event: job.Event{At: st.Now.Add(-time.Minute)}, Code: code}
			st.FESOutcomes = map[string]queue.FESOutcome{"pool01": {LastSuccess: st.Now.Add(-lastSuccess), LastFailed: failed}}
		}
	}
	outOfRetries := jobFails(job.ErrFailed, time.Hour)
	for _, tt := range []struct {
		event string
		cause func(*Status)
		want  PoolState
	}{
		{"a failed login", causes[FESUnreachable], PoolUnreachable},
		{"a broken transfer", causes[FESFailing], PoolFailing},
		{"a lack of room", causes[FESFull], PoolFull},
		{"a refused login", causes[FESRefused], PoolRefused},
		{"its removal", func(st *Status) { st.RemovedFES = []string{"pool01"} }, PoolRemoved},
		{"a job out of retries", outOfRetries, PoolFailing},
		{"a success after that", jobFails(job.ErrFailed, time.Second), PoolIdle},
		{"an hour after that", func(st *Status) { outOfRetries(st); st.Now = st.Now.Add(fesMemory) }, PoolIdle},
		{"the end of the outage", func(st *Status) { outOfRetries(st); st.FES[0].Recovered = st.Now }, PoolIdle},
		{"a user's mistake", jobFails(job.ErrNotFound, time.Hour), PoolIdle},
	} {
		st := healthySite()
		tt.cause(&st)
		pool := Pool{Name: "pool01", facts: factsOf(st, "pool01")}
		testutil.Equal(t, "the state after "+tt.event, pool.state(st), tt.want)
		testutil.Equal(t, "whether there is a problem after "+tt.event, Judge(st).Verdict != Healthy, tt.want.Troubled())
	}
}

func TestTheManualListsEachKindOnceWithItsSeverity(t *testing.T) {
	manual := string(testutil.Value(os.ReadFile("../../docs/monitoring.md")))
	_, table, _ := strings.Cut(manual, "| kind | means |")
	table, _, _ = strings.Cut(table, "\n\n")
	var listed, want []string
	for _, row := range regexp.MustCompile(`(?m)^\| (\S+) \|`).FindAllStringSubmatch(table, -1) {
		listed = append(listed, row[1])
	}
	for _, kind := range ProblemKinds() {
		format := map[Verdict]string{Warning: "`%s`", Critical: "**`%s`**"}[kind.Severity()]
		want = append(want, fmt.Sprintf(format, kind))
	}
	slices.Sort(listed)
	slices.Sort(want)
	testutil.Equal(t, "the kinds in the manual", strings.Join(listed, " "), strings.Join(want, " "))
}
