package command

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"gridms/gateway/client"
	"gridms/queue/job"
	"gridms/test/testutil"
)

func TestOfSeveralFailuresTheLowestIDDecides(t *testing.T) {
	s := newSite(t)
	s.write("lofar/a", "hello")
	good, missing, cancelled := s.held("lofar", "verify", "a"), s.held("lofar", "verify", "missing"), s.held("lofar", "verify", "c")
	s.run("lofar", "cancel", cancelled).want(0)
	waiter := s.start(call{user: "lofar"}, "wait", cancelled, missing+","+good, "--json")
	s.run("lofar", "resume", good, missing).want(0, "2 jobs resumed")
	equal(t, len((<-waiter).want(3).jobs()), 3)
	s.run("lofar", "wait", good, cancelled).want(8)
	s.run("lofar", "wait", good, good).want(0)
}

func TestWhatIsNotKnownToBeDoneIsNoSuccess(t *testing.T) {
	s := newSite(t)
	s.write("lofar/a", "hello")
	done := s.run("lofar", "verify", "a", "--json").want(0).job().ID.String()
	s.run("lofar", "wait", done, "99").want(3, "no job 99")
	s.run("lofar", "wait", "--name", "misspelt").want(3)
	s.run("lofar", "cancel", "--name", "misspelt").want(3)
	s.run("lofar", "cancel", done).want(1, "too late")
	s.run("lofar", "cancel", "--kind", "verify").want(0, "0 jobs cancelled", "too late")

	ctx, hangUp := context.WithCancel(t.Context())
	waiter := s.start(call{user: "lofar", ctx: ctx}, "verify", "b", "--hold")
	testutil.Until(t, "there are two jobs", func() bool { return len(s.jobs()) == 2 })
	hangUp()
	(<-waiter).want(75)
	equal(t, s.row("2").State, job.Held)

	reader, full := io.Pipe()
	reader.CloseWithError(errors.New("no space left"))
	s.call(call{user: "lofar", stdout: full}, "jobs").want(1, "incomplete")
}

func TestASetIsHandledAsOne(t *testing.T) {
	s := newSite(t)
	s.write("lofar/a", "hello")
	bystander := s.held("lofar", "verify", "other", "--name", "day")
	s.pipe("a\nlate\n", "verify", "--batch", "--name", "night", "--hold", "--no-wait").want(0)
	s.run("lofar", "status", "--name", "night").want(0, "2 held", "until it is resumed").wantWidth()
	s.run("lofar", "resume", "--name", "night").want(0, "2 jobs")
	s.run("lofar", "wait", "--name", "night").want(3, "late")
	sum := decode[summary](s.run("lofar", "status", "--name", "night", "--json").want(0))[0]
	equal(t, sum.Failed.Path, s.path("lofar/late"))
	equal(t, sum.BytesDone, 5)

	s.write("lofar/late", "x")
	s.run("lofar", "retry", "--name", "night").want(0, "1 job queued again")
	s.run("lofar", "wait", "--name", "night").want(0)
	s.run("lofar", "status", "--name", "night").want(0, "2 done", "100%")
	equal(t, s.row(bystander).State, job.Held)
}

func TestAClientKnowsNothingOfOthersJobs(t *testing.T) {
	s := newSite(t)
	id := s.held("lofar", "stage", "a", "--name", "n")
	for _, args := range [][]string{{"status"}, {"wait"}, {"cancel"}, {"resume"}, {"priority"}, {"stage", "a", "--after"}} {
		theirs, none := s.run("atlas", append(args, id)...).want(3), s.run("atlas", append(args, "9")...)
		equal(t, strings.Replace(theirs.stderr, id, "9", 1), none.stderr)
	}
	s.run("atlas", "cancel", "--user", "lofar").want(3)
	s.run("atlas", "cancel", "--name", "n").want(3)
	s.run("atlas", "status", "--name", "n").want(3)
	equal(t, s.run("atlas", "jobs").want(0).stdout, "")
	sc := decode[overview](s.run("atlas", "status", "--json").want(0))[0]
	equal(t, sc.Jobs[job.Held]+len(sc.Waiting), 0)
	equal(t, s.row(id).State, job.Held)
}

func TestAViewerChangesNothingAndOnlyAnAdminOperates(t *testing.T) {
	s := newSite(t)
	id := s.held("lofar", "stage", "a")
	s.run("viewer", "status", id).want(0, "held")
	for line := range strings.SplitSeq("stage a|remove --batch|undelete a|cancel 1|resume 1|retry 1|hold --user lofar", "|") {
		s.run("viewer", strings.Fields(line)...).want(6, "viewer")
	}
	for line := range strings.SplitSeq("boost 1|boost --fes pool01|pause|unpause|drain dm1|undrain dm1|nodes add dm2|nodes remove dm1", "|") {
		s.run("viewer", strings.Fields(line)...).want(6)
		s.run("lofar", strings.Fields(line)...).want(6, "admin")
	}
	equal(t, s.run("admin", "cancel", id, "--json").want(0).job().State, job.Cancelled)
}

// A terminal passes on each write, for as long as the test listens.
type terminal chan string

func (t terminal) Write(p []byte) (int, error) {
	select {
	case t <- string(p):
	default:
	}
	return len(p), nil
}

func TestATerminalShowsWhyAJobWaits(t *testing.T) {
	s := newSite(t)
	screen := make(terminal, 1000)
	waiter := s.start(call{user: "lofar", terminal: screen}, "verify", "a", "--hold")
	equal(t, <-screen, "\rjob 1 held: held until it is resumed\x1b[K")
	s.run("lofar", "cancel", "1").want(0)
	equal(t, (<-waiter).want(8).stdout, "")
}

func TestTheBarGivesRateAndETA(t *testing.T) {
	var b bar
	start := time.Now()
	j := client.Job{ID: 7, State: job.Running, Size: new(int64(1e9)), BytesDone: new(int64(1e8))}
	b.ofJob(j, start)
	*j.BytesDone = 5e8
	equal(t, b.ofJob(j, start.Add(4*time.Second)), "job 7 [##########          ]  50% 500 MB of 1.0 GB, 100 MB/s, ETA 5s")
}

func TestASetsETAFollowsItsPace(t *testing.T) {
	now := time.Now()
	sum := summary{Jobs: map[job.State]int{}, files: client.Tree{Listed: true}}
	for state, size := range map[job.State]int64{job.Done: 100, job.Queued: 300, job.Failed: 5000} {
		j := job.Job{State: state, Size: &size, Started: now.Add(-time.Minute)}
		sum.addJob(j, public)
		sum.addFile(j, public)
	}
	sum.estimate(now)
	equal(t, sum.ETA.Sub(now), 3*time.Minute)
}

func TestTextFromOutsideCannotSteerATerminal(t *testing.T) {
	var stdout, stderr strings.Builder
	s := newSession(nil, IO{Stdout: &stdout, Stderr: &stderr, Terminal: true}, "")
	j := job.Job{State: job.Failed, Error: &job.Error{Code: job.ErrFailed, Message: "a\nb\x1b[2J\u009b\u202e"}}
	s.showJob(public(j))
	s.json = true
	s.outcome(t.Context(), j)
	if all := stdout.String() + stderr.String(); strings.ContainsAny(all, "\x1b\u009b\u202e") || strings.Contains(all, "a\nb") {
		t.Errorf("%q", all)
	}
	lines := strings.Split(strings.TrimSpace(stdout.String()), "\n")
	equal(t, result{t: t, stdout: lines[len(lines)-1]}.job().Error.Message, j.Error.Message)
}
