package command

import (
	"strings"
	"testing"
	"time"

	"gridms/gateway/client"
	"gridms/queue/job"
)

func TestATreeIsOneNamedJobWhateverItsPathsEndIn(t *testing.T) {
	s := newSite(t)
	first := s.run("lofar", "store", "-r", "--hold", "--no-wait", "pool01:/pool/obs/", "raw/").want(0, "have the name tree-")
	id := strings.TrimSpace(first.stdout)
	j := s.row(id)
	equal(t, j.FESPath, "/pool/obs")
	equal(t, j.Path, s.path("lofar/raw"))
	equal(t, j.Recursive && j.Preserve, true)
	equal(t, s.held("lofar", "store", "-r", "pool01:/pool/obs", "raw"), id)
	s.run("lofar", "store", "-r", "--poll", "pool01:/pool/obs", "raw").want(10, "job "+id+" is ahead")
	s.run("lofar", "status", "--name", j.Name).want(0, "store -r", "[listing").wantWidth()
}

func TestATreeKeepsToTheCallersRights(t *testing.T) {
	s := newSite(t)
	for _, args := range [][]string{
		{"store", "-r", "pool01:/", "raw"},
		{"store", "-r", "pool01:/pool/obs", s.Root},
		{"restore", "-r", s.path("atlas"), "pool01:/pool/obs"},
		{"restore", "-r", "raw", "pool01:/pool/.."},
		{"stage", "-r", s.Root},
		{"verify", "-r", ".."},
		{"undelete", "-r", s.path("atlas/raw")},
		{"remove", "-r", s.path("atlas/raw")},
		{"remove", "-r", "."}, // the top of the user's paths
	} {
		s.run("lofar", append(args, "--no-wait")...).want(6)
	}
	s.run("viewer", "verify", "-r", s.Root).want(6, "viewer")
	equal(t, len(s.jobs()), 0)
}

func TestSinceIsNotRoundedToDays(t *testing.T) {
	s := newSite(t)
	before := time.Now()
	since := s.row(s.held("lofar", "undelete", "-r", "a", "--since", "90m")).Since.Add(90 * time.Minute)
	if since.Before(before) || since.After(time.Now()) {
		t.Errorf("90m ago is 90 minutes before %v, want before a time just after %v", since, before)
	}
	midnight := time.Date(2020, 3, 28, 0, 0, 0, 0, time.Local).UTC().Format(time.RFC3339)
	for word, want := range map[string]string{"2020-03-28": midnight, "2020-03-28T14:30:00+02:00": "2020-03-28T12:30:00Z"} {
		equal(t, s.row(s.held("lofar", "undelete", "-r", word, "--since", word)).Since.UTC().Format(time.RFC3339), want)
	}
}

func TestATreesBarNeverLooksCompleteEarly(t *testing.T) {
	for want, tree := range map[string]client.Tree{
		"[listing             ]      2 of 2 files, 9 B of 9 B so far":          {Files: 2, DoneFiles: 2, Bytes: 9, DoneBytes: 9},
		"[################### ]  99% 2 of 2 files, 9 B of 9 B":                 {Listed: true, Files: 2, DoneFiles: 2, Bytes: 9, DoneBytes: 9},
		"[##################  ]  90% 1 of 2 files, 9 B of 10 B":                {Listed: true, Files: 2, DoneFiles: 1, Bytes: 10, DoneBytes: 9},
		"[##########          ]  50% 1 of 2 files, 9 B of 10 B, 1 failed":      {Listed: true, Files: 2, DoneFiles: 1, FailedFiles: 1, Bytes: 10, DoneBytes: 9},
		"[#####               ]  25% 1 of 4 files, 0 B of 0 B, 2 other errors": {Listed: true, Files: 4, DoneFiles: 1, Problems: 2},
	} {
		equal(t, treeProgress(client.Job{State: job.Queued, Tree: &tree}), want)
	}
}

func TestASetsProgressCountsItsFailedJobs(t *testing.T) {
	s := newSite(t)
	s.write("lofar/a", "hello")
	s.write("lofar/b", "hello")
	s.write("lofar/c", "0123456789")
	s.pipe("a\nb\nc\t00000001\t10\n", "verify", "--batch", "--name", "night").want(4)
	s.run("lofar", "status", "--name", "night").want(0, " 50% 2 of 3 files, 10 B of 20 B, 1 failed")
	sum := decode[summary](s.run("lofar", "status", "--name", "night", "--json").want(0))[0]
	equal(t, [3]int64{sum.Size, sum.BytesDone, sum.BytesFailed}, [3]int64{20, 10, 10})
}

func TestARetryByFilterSkipsATreeThatRemovesOrReplaces(t *testing.T) {
	s := newSite(t)
	s.write("lofar/raw/a", "hello")
	for _, args := range [][]string{
		{"remove", "-r", "raw"},
		{"store", "-r", "--replace", "pool01:/pool/obs", "new"},
		{"restore", "-r", "--replace", "raw", "pool01:/pool/obs"},
	} {
		id := s.held("lofar", args[0], args[1:]...)
		s.run("lofar", "cancel", id).want(0)
		s.run("lofar", "retry", "--state", "cancelled", "--kind", args[0]).want(0, "job "+id+" is skipped: it would list")
		equal(t, s.row(id).State, job.Cancelled)
	}
}
