package command

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"gridms/dmf/hsm"
	"gridms/dmf/hsm/hsmtest"
	"gridms/gateway/client"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/test/testutil"
)

func (s *site) expectTape(paths ...string) result {
	return s.run("lofar", append([]string{"locate", "-r", "--expect", "tape"}, paths...)...)
}

// onTape makes a file in lofar's directory that holds "hello", and has a tape copy but no record.
func (s *site) onTape(library *hsmtest.Fake, name string) string {
	p := s.write("lofar/"+name, "hello")
	library.Set(hsm.DiskAndTape, p)
	return p
}

func TestExpectFailsForADirectoryWithoutFiles(t *testing.T) {
	s, library := newTapeSite(t)
	s.onTape(library, "full/a")
	testutil.Must(t, os.MkdirAll(s.path("lofar/empty/sub"), 0o755))
	s.expectTape("full", "empty").want(3, "empty holds no file")
	s.expectTape(".").want(0)
	s.run("lofar", "locate", "-r", "empty").want(0)
}

func TestExpectWaitsForJobsThatMayChangeTheSet(t *testing.T) {
	s, library := newTapeSite(t)
	s.onTape(library, "obs/set/a")
	for line, exit := range map[string]int{
		"store -r /pool/d obs":         10,
		"store -r /pool/d obs/set":     10,
		"store -r /pool/d obs/set/sub": 10,
		"store /pool/b obs/set/b":      10,
		"store /pool/b obs/set2":       0,
		"store -r /pool/d obs/se":      0,
		"stage -r obs":                 0,
	} {
		t.Log(line)
		args := strings.Fields(line)
		id := s.held("lofar", args[0], args[1:]...)
		s.expectTape("obs/set").want(exit)
		s.run("lofar", "cancel", id).want(0)
		s.Settle()
	}
	s.expectTape("obs/set").want(0)

	move := job.Request{Kind: job.Move, User: "admin", Path: s.path("lofar/b"), To: s.path("lofar/obs/set/b")}
	move.Hold = true
	testutil.Value(s.Queue.Submit(t.Context(), queue.Submission{Requests: []job.Request{move}}))
	s.expectTape("obs/set").want(10, "another user's job (move)")

	id := s.held("lofar", "store", "-r", "/pool/d", "new")
	s.expectTape("new").want(10, "job "+id+" (store) is unfinished")
	s.run("lofar", "locate", "--expect", "tape", "new/a").want(10)
}

func TestExpectComparesTheSizesAndChecksumsOfAList(t *testing.T) {
	s, library := newTapeSite(t)
	for _, name := range []string{"d/verified", "d/imported", "d/bare"} {
		s.onTape(library, name)
	}
	s.run("lofar", "verify", "d/verified").want(0)
	s.pipe("d/imported,"+helloSum+",5", "record", "--batch").want(0)
	const helloMD5 = "5d41402abc4b2a76b9719d911017c592"
	expect := func(line string) result {
		return s.pipe("path,adler32,size,md5\n"+line, "locate", "-r", "--batch", "--expect", "tape")
	}
	for line, exit := range map[string]int{
		"d/verified," + helloSum + ",5": 0,
		"d/verified," + helloSum + ",6": 4,
		"d/verified,0badf00d,5":         4,
		"d/verified,,," + helloMD5:      7,
		"d/imported,0badf00d":           4,
		"d/imported," + helloSum:        7,
		"d/bare,,5":                     0,
		"d/bare,,4":                     4,
		"d/bare," + helloSum:            7,
		"d,,15":                         4,
	} {
		t.Log(line)
		expect(line).want(exit)
	}
	s.pipe("d/verified\t0badf00d\t5", "locate", "--batch", "--expect", "tape").want(4, "but the list says 0badf00d")
	s.pipe("d/verified\t0badf00d\t5", "locate", "--batch").want(0)

	// The advice in the message works.
	all := fmt.Sprintf("d/verified,%[1]s,5,%[2]s\nd/imported,%[1]s,5,%[2]s\nd/bare,%[1]s,5,%[2]s", helloSum, helloMD5)
	s.pipe("path,adler32,size,md5\n"+all, "verify", "--batch").want(0)
	expect(all).want(0)
	expect("d/verified,,," + strings.Repeat("1", 32)).want(4)
}

func TestExpectFailsIfAFileIsRenamedDuringTheListing(t *testing.T) {
	s, library := newTapeSite(t)
	first := s.onTape(library, "big/0")
	paths := []string{first}
	for i := 1; i < 3500; i++ { // so many pages that the directory is still being read when the first is printed
		paths = append(paths, s.path(fmt.Sprint("lofar/big/", i)))
		testutil.Must(t, os.Link(first, paths[i]))
	}
	library.Set(hsm.TapeOnly, paths...)
	library.Set(hsm.TapeOnly, first+"x")
	rename := &onFirstWrite{do: func() { testutil.Must(t, os.Rename(first, first+"x")) }}
	s.call(call{user: "lofar", stdout: rename}, "locate", "-r", "big", "--expect", "tape").want(3, "changed during the listing")
	s.expectTape("big", "--summary").want(0)
}

func TestExpectFailsForAnUnknownVolumeWhileAVolumeIsBad(t *testing.T) {
	s, library := newTapeSite(t)
	known, lost := s.onTape(library, "known"), s.onTape(library, "lost")
	s.onTape(library, "unknown")
	library.Place(known, "L1", 1)
	library.Set(hsm.TapeOnly, lost)
	library.Place(lost, "L2", 1)
	s.expectTape("unknown").want(0)

	s.run("lofar", "stage", "--no-wait", "lost").want(0)
	testutil.Until(t, "the volume is bad", func() bool {
		library.FailRecalls("media error", lost)
		return len(testutil.Value(s.Queue.BadVolumes())) > 0
	})
	s.expectTape("unknown").want(7, "a volume is bad")
	s.expectTape("known").want(0)
	equal(t, s.listed(0, "--not-on-tape"), "lost unknown")
}

func TestAFileOverwrittenAtTheSameSizeIsShownAsChanged(t *testing.T) {
	s, library := newTapeSite(t)
	s.onTape(library, "verified")
	s.onTape(library, "imported")
	s.run("lofar", "verify", "verified").want(0)
	s.pipe("imported,"+helloSum+",5", "record", "--batch").want(0)
	s.expectTape(".").want(0)
	for _, name := range []string{"verified", "imported"} {
		later := time.Now().Add(time.Minute)
		testutil.Must(t, os.Chtimes(s.write("lofar/"+name, "HELLO"), later, later))
		s.expectTape(name).want(7, "has changed since")
		s.run("lofar", "locate", "--csv", name).want(0, ",true\n")
		listed := s.run("lofar", "locate", "--json", name).want(0)
		equal(t, decode[client.Location](listed)[0].Changed, true)
		s.pipe(listed.stdout, "locate", "--batch").want(0)

		s.write("lofar/"+name, "hello")
		s.run("lofar", "verify", name).want(0)
		s.expectTape(name).want(0)
	}
}

func TestARecursiveListOfFilesAsksTheHSMOnce(t *testing.T) {
	s, library := newTapeSite(t)
	var paths []string
	for i := range 50 {
		paths = append(paths, s.onTape(library, fmt.Sprint(i)))
	}
	before := len(library.Calls("states"))
	equal(t, strings.Count(s.pipe(strings.Join(paths, "\n"), "locate", "-r", "--batch").want(0).stdout, "\n"), len(paths))
	// The walk may ask too, but not in the order of the list.
	calls := library.Calls("states")[before:]
	equal(t, slices.ContainsFunc(calls, func(asked []string) bool { return slices.Equal(asked, paths) }), true)
}
