package shell

import (
	"os"
	"strings"
	"testing"

	"gridms/dmf"
	"gridms/queue/job"
)

// rot records the checksum of a file, and then changes its first byte behind the archive's back.
func (s *site) rot(name string) {
	s.t.Helper()
	if r := s.run("md5sum " + name); r.exit != 0 {
		s.t.Fatal(r)
	}
	before, content := must(os.Stat(s.path(name))), must(os.ReadFile(s.path(name)))
	content[0]++
	check(os.WriteFile(s.path(name), content, 0))
	check(os.Chtimes(s.path(name), before.ModTime(), before.ModTime()))
}

func TestCatRecallsAFileAsARestoreJob(t *testing.T) {
	s := newSite(t, withTape)
	check(s.tape.Release(t.Context(), s.write("a", "from tape\n")))
	s.feed("lofar", "cat a - a", strings.NewReader("typed\n")).want(0, "from tape\ntyped\nfrom tape\n")
	if state, jobs := s.state("a"), s.jobs(job.Restore); state != dmf.DUL || len(jobs) != 2 || jobs[0].State != job.Done {
		t.Errorf("the file is %s, after the jobs %v", state, jobs)
	}
	s.as("atlas", "cat "+s.path("a")).want(1, "").saying("Permission denied")
	s.as("watch", "cat "+s.path("a")).want(1, "").saying("Permission denied")
}

func TestCatNeverSendsAllOfADamagedFile(t *testing.T) {
	s := newSite(t, plainDisk)
	for name, size := range map[string]int{"small": 10, "large": 3 << 20} {
		s.write(name, strings.Repeat("a", size))
		s.rot(name)
		if r := s.run("cat " + name).saying("cat: " + name); r.exit != 1 || len(r.stdout) >= size {
			t.Errorf("%d bytes came from %v", len(r.stdout), r)
		}
	}
}
