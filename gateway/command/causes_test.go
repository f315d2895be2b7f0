package command

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gridms/queue/job"
	"gridms/test/testutil"
)

func TestWhatFailedCanBeFoundSummedUpAndRetried(t *testing.T) {
	s := newSite(t)
	ids := func(r result) string {
		var all []job.ID
		for _, j := range r.jobs() {
			all = append(all, j.ID)
		}
		return fmt.Sprint(all)
	}
	found := func(filter ...string) string {
		return ids(s.run("lofar", append([]string{"jobs", "--json"}, filter...)...).want(0))
	}
	s.run("lofar", "verify", "old").want(3)
	s.held("lofar", "stage", "old and held")
	endsLate := s.held("lofar", "verify", "ends late")
	evening := s.Queue.Now().Add(time.Microsecond).Format(time.RFC3339Nano)
	s.run("lofar", "resume", endsLate).want(0)
	s.run("lofar", "wait", endsLate).want(3)
	s.run("lofar", "verify", "./odd: name, 2").want(3)
	s.write("lofar/a", "hello")
	s.run("lofar", "verify", "a", "--adler32", "1").want(4)
	s.run("lofar", "verify", "a", "--adler32", "abcdefab").want(4)
	s.run("lofar", "verify", "missing").want(3)
	s.run("lofar", "cancel", s.held("lofar", "stage", "a")).want(0)
	s.run("atlas", "verify", "secret").want(3)

	equal(t, found("--since", evening), "[3 4 5 6 7 8]")
	equal(t, found("--since", evening, "--error", "not_found", "--limit", "2"), "[4 7]")
	equal(t, found("--error", "4,cancelled"), "[5 6 8]")
	equal(t, found("--error", "mismatch", "--state", "held", "--dry-run"), "[]")
	s.run("viewer", "jobs", "--state", "held", "--user", "atlas").want(0)
	s.run("viewer", "jobs", "--state", "failed", "--user", "atlsa").want(3, `--user "atlsa" is not in the config; did you mean atlas?`)
	s.run("viewer", "jobs", "--state", "failed", "--user", job.ScrubUser).want(0)
	s.run("admin", "retry", "--user", "atlsa").want(3, "did you mean atlas?")
	s.run("viewer", "jobs", "--summary", "--fes", "poool").want(3, `--fes "poool" is not in the config`)
	s.run("lofar", "jobs", "--error", "broken").want(2, "not_found")
	s.run("lofar", "jobs", "--summary", "--state", "done").want(2)

	r := s.run("lofar", "jobs", "--state", "failed", "--since", evening).want(0, "(not_found: ", "(mismatch: ", "3 jobs with not_found, such as job 7")
	equal(t, strings.Count(r.stdout, "\n"), 1+5)
	got := ""
	for _, c := range decode[cause](s.run("lofar", "jobs", "--summary", "--json", "--since", evening).want(0)) {
		got += fmt.Sprintf("%d %s %d; ", c.Jobs, string(c.Code), c.Example)
	}
	equal(t, got, "3 not_found 7; 2 mismatch 6; ")
	s.run("viewer", "jobs", "--summary").want(0, "   5  not_found", "secret")

	// A retried job is recent, so that a wait with the same filter waits for it.
	s.run("admin", "pause").want(0)
	s.write("lofar/old", "found")
	s.run("lofar", "retry", "1").want(0)
	equal(t, found("--since", evening, "--state", "queued,held"), "[1]")
}

func TestTheCausesAfterAListAreOfTheNewestJobsOnly(t *testing.T) {
	s := newSite(t)
	var list strings.Builder
	for i := range maxMentionedJobs + 1 {
		fmt.Fprintf(&list, "file%d\n", i)
	}
	s.pipe(list.String(), "verify", "--batch", "--hold", "--no-wait").want(0)
	s.run("lofar", "cancel", "--state", "held").want(0)
	s.run("lofar", "jobs", "--state", "cancelled").want(0, "causes below are of the newest 1000 jobs", count(maxMentionedJobs, "job")+" with cancelled")
	s.run("lofar", "jobs", "--state", "cancelled", "--summary").want(0, "1001  cancelled")
}

func TestAWaitSinceSomeTimeTakesOlderJobsThatAreUnfinished(t *testing.T) {
	s := newSite(t)
	s.write("lofar/d/e/a", "hello")
	s.run("lofar", "verify", "d/e/missing").want(3)
	file, tree := s.held("lofar", "verify", "d/e/late"), s.held("lofar", "verify", "-r", "d")
	since := s.Queue.Now().Add(time.Microsecond)
	s.run("lofar", "verify", "d/e/a").want(0)

	v := testutil.Value(s.Caller("lofar").Current(t.Context()))
	set := testutil.Value(v.SelectToWait(t.Context(), job.Filter{Path: s.path("lofar/d/e"), Since: since}, s.Caller("lofar").MemoryBudget()))
	equal(t, fmt.Sprint(slices.Collect(set.IDs())), fmt.Sprintf("[%s %s 4]", file, tree))

	// --error selects only jobs that have failed, so it cannot succeed.
	s.run("lofar", "wait", "--error", "not_found").want(3, "job 1 failed")
	s.run("lofar", "wait", "--error", "mismatch", "--since", "1h").want(3, "no job matches")
}

func TestADryRunChangesNothingAndForetellsTheOutcome(t *testing.T) {
	s := newSite(t)
	s.run("lofar", "remove", "a").want(3)
	s.run("lofar", "verify", "b").want(3)
	s.write("lofar/a", "newer")
	s.run("lofar", "verify", "a").want(0)
	s.run("admin", "pause").want(0)
	s.held("lofar", "remove", "c")
	s.run("lofar", "remove", "--no-wait", "d").want(0)

	for _, c := range []struct {
		line    string
		exit    int
		outcome string
	}{
		{"boost --state held --points 5", 0, "1 job %sboosted"},
		{"hold 3 4 5", 1, "1 job %sheld, 1 needed no change"},
		{"resume --since 1h", 0, "2 jobs %sresumed"},
		{"cancel --kind remove", 0, "2 jobs %scancelled"},
		{"retry --error not_found", 0, "1 job %squeued again, 1 skipped"},
	} {
		before := s.run("admin", "jobs", "--json").stdout
		s.run("admin", strings.Fields(c.line+" --dry-run")...).want(c.exit, "KIND", fmt.Sprintf(c.outcome, "would be "))
		equal(t, s.run("admin", "jobs", "--json").stdout, before)
		s.run("admin", strings.Fields(c.line)...).want(c.exit, fmt.Sprintf(c.outcome, ""))
	}
	s.run("viewer", "cancel", "--dry-run", "2").want(6)
	s.run("lofar", "cancel", "--dry-run").want(2, "give job ids")
	s.run("lofar", "wait", "--dry-run", "--since", "1h").want(2, `"jobs" lists`)
	s.run("lofar", "wait", "--dry-run", "3").want(2)
	s.run("admin", "boost", "--fes", "pool01", "--dry-run").want(0, "pool01 would have boost 10000")
	s.run("lofar", "boost", "--fes", "pool01", "--dry-run").want(6)
	equal(t, len(decode[overview](s.run("admin", "status", "--json"))[0].Boosts), 0)
}

func TestErrorsThatDifferOnlyInNamesAndNumbersHaveOneCause(t *testing.T) {
	of := func(fes, path, message string) string {
		j := job.Job{Request: job.Request{FES: fes, FESPath: "/pool" + path, Path: "/archive" + path}}
		return pattern(&j, &job.Error{Message: strings.NewReplacer("FES", fes, "PATH", path).Replace(message)})
	}
	for a, b := range map[string]string{
		"FES:/poolPATH: no such file":                          "FES:/poolPATH: no such file",
		"gave up on FES after 1d: FES: dial tcp 10.0.0.1:22":   "gave up on FES after 1d: FES: dial tcp 10.0.0.21:2200",
		"/archivePATH has 1 byte, and the Adler-32 0a0b0c0d":   "/archivePATH has 1.5 GB, and the Adler-32 abcdefab",
		"FES:/pool/.gridms-1-2.tmp: permission denied (uid 5)": "FES:/pool/x/.gridms-31-1.tmp: permission denied (uid 5)",
	} {
		equal(t, of("east", "/a", a), of("west-2", "/b c: d", b))
	}
	if of("p", "/a", "FES:/poolPATH: no such file") == of("p", "/a", "FES:/poolPATH: permission denied") {
		t.Error("two causes are taken for one")
	}
}
