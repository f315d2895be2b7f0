package dmsim_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gridms/dmf/dmsim"
	"gridms/dmf/hsm"
)

func TestBytesReallyLeaveAndComeBack(t *testing.T) {
	for name, parent := range map[string]string{"disk": "", "tmpfs": "/dev/shm"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			dir, err := os.MkdirTemp(parent, "dmsim")
			if err != nil {
				t.Skipf("no directory on %s: %v", name, err)
			}
			defer os.RemoveAll(dir)
			s.dir = dir
			for _, size := range []int{1, 4096, 100_001} {
				f := s.create(fmt.Sprint(size), size)
				s.must(os.Chmod(f, 0o444))
				s.expect(hsm.DiskOnly, f)
				s.run("dmput", f)
				s.expect(hsm.DiskAndTape, f)
				s.run("dmput", "-rw", f)
				got := s.run("dmattr", "-a", "size,space,state", "-d", ":", f)
				if data, _ := os.ReadFile(f); got != fmt.Sprintf("%d:0:OFL\n", size) || !bytes.Equal(data, make([]byte, size)) {
					t.Fatalf("after the release: %s", got)
				}
				s.run("dmget", f)
				s.expect(hsm.DiskAndTape, f)
				if info, _ := os.Stat(f); !s.intact(f) || info.Mode() != 0o444 {
					t.Fatalf("%s came back changed", f)
				}
			}
		})
	}
}

func TestAHugeSparseFileStaysSparse(t *testing.T) {
	s := newSite(t)
	path := s.create("huge", 0)
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	s.must(err)
	defer f.Close()
	_, err = f.WriteAt([]byte("far"), 5<<30)
	s.must(err)
	s.must(s.sim.Release(t.Context(), path))
	s.must(s.sim.Recall(t.Context(), path))
	got := make([]byte, 3)
	f.ReadAt(got, 5<<30)
	if info, _ := f.Stat(); string(got) != "far" || info.Sys().(*syscall.Stat_t).Blocks > 10_000 {
		t.Fatalf("read %q from %+v", got, info.Sys())
	}
}

func TestStateFollowsTheInodeAndItsContents(t *testing.T) {
	s := newSite(t)
	a, b, link := s.create("a", 5000), s.dir+"/b", s.dir+"/link"
	s.run("dmput", "-r", a)
	s.must(os.Rename(a, b))
	s.must(os.Link(b, link))
	s.must(os.Chtimes(b, time.Now(), time.Now()))
	s.expect(hsm.TapeOnly, b, link)
	s.must(os.Chtimes(b, longAgo, longAgo))
	s.run("dmget", link, b)
	if s.contents[b] = s.contents[a]; !s.intact(b) || s.count(dmsim.Recalled) != 1 {
		t.Fatal("want one recall, of the same bytes")
	}

	s.must(os.WriteFile(b, make([]byte, 5000), 0o644))
	s.expect(hsm.DiskOnly, b)
	s.run("dmput", "-r", b)
	s.expect(hsm.DiskOnly, s.create("b", 5000)) // rewritten while offline

	for range 5 { // ext4 hands out the same inode number at once
		c := s.create("c", 5000)
		s.expect(hsm.DiskOnly, c)
		s.run("dmput", c)
		s.must(os.Remove(c))
	}
}

func TestARecallFindsAFileThatWasRenamedMeanwhile(t *testing.T) {
	s := newSite(t)
	a, b := s.create("a", 5000), s.dir+"/b"
	s.run("dmput", "-r", a)
	s.run("set", "speed=20kB")
	s.run("dmget", "-q", a)
	s.must(os.Rename(a, b))
	s.contents[b] = s.contents[a]
	s.create("a", 5000)
	s.eventually("the recall is done", func() bool { return s.state(b) == hsm.DiskAndTape })
	if !s.intact(a) || !s.intact(b) {
		t.Fatal("the recall wrote to the wrong file")
	}
}

func TestLostRequests(t *testing.T) {
	s := newSite(t)
	quick, waiting := s.create("quick", 10), s.create("waiting", 10)
	s.run("dmput", "-r", quick, waiting)
	s.run("set", "lose_requests=true")
	s.run("dmget", "-q", quick)
	s.expect(hsm.TapeOnly, quick)

	s.run("restart") // empties the drives
	s.run("set", "lose_requests=false", "mount=1h")
	s.run("dmget", "-nq", "-a", quick)
	dmget := s.start("dmget", waiting)
	s.eventually("both are queued", func() bool { return s.count(dmsim.Queued) == 2 })
	s.run("set", "mount=0s")
	s.run("restart")
	s.must(dmget.Wait())
	s.expect(hsm.TapeOnly, quick)
	s.expect(hsm.DiskAndTape, waiting)
}

func TestAutomaticMigrationSparesSmallFiles(t *testing.T) {
	s := newSite(t)
	empty, small, large := s.create("empty", 0), s.create("small", 99), s.create("large", 100)
	s.run("dmput", "-w", empty)
	s.run("set", "min_size=100", "migrate_after=1h")
	s.expect(hsm.DiskOnly, large)
	s.run("set", "migrate_after=1ms")
	s.eventually("the large file migrates", func() bool { return s.state(large) == hsm.DiskAndTape })
	s.run("dmput", "-r", "-w", small)
	s.expect(hsm.DiskOnly, empty, small)
}

func TestBadTapes(t *testing.T) {
	s := newSite(t)
	f := s.create("f", 1000)
	s.run("dmput", "-r", f)
	s.run("rot", f)
	if s.run("dmget", f); s.intact(f) {
		t.Fatal("a rotten tape gave the right bytes")
	}
	s.run("dmput", "-r", f)
	tapes, _ := filepath.Glob(s.sim.Dir() + "/tape/*")
	s.must(os.Remove(tapes[0]))
	if _, stderr, exit := s.try("", "dmget", f); exit != 1 || !strings.Contains(stderr, "reading the tape") {
		t.Fatalf("a lost tape gave exit %d, %q", exit, stderr)
	}
	s.expect(hsm.TapeOnly, f)
}

func TestAHangLastsUntilItIsLifted(t *testing.T) {
	s := newSite(t)
	f := s.create("f", 10)
	s.run("set", "hang=dmput")
	dmput := s.start("dmput", "-r", f)
	s.eventually("dmput has started", func() bool { return s.count(dmsim.Started) == 1 })
	s.expect(hsm.DiskOnly, f)
	s.run("set", "hang=")
	s.must(dmput.Wait())
	s.expect(hsm.TapeOnly, f)
	if ends, _ := s.sim.Events(dmsim.Ended); len(ends) != 1 || ends[0].PID != dmput.Process.Pid || ends[0].Paths != 1 || ends[0].Flags[0] != "-r" {
		t.Fatalf("the log says %+v", ends)
	}
}

func TestKilledCommandsLoseNothing(t *testing.T) {
	s := newSite(t)
	var files []string
	for i := range 100 {
		files = append(files, s.create(fmt.Sprint(i), 50_000))
	}
	s.must(s.sim.Migrate(t.Context(), files...))
	// Without -w, a dmput on a busy machine may end before it has touched a file, and leave the work to the next command.
	for _, step := range slices.Repeat([][]string{{"dmput", "-r", "-w"}, {"dmget"}}, 2) {
		// The ctime shows that work has begun, and reading it takes no lock.
		ctime := func() syscall.Timespec {
			var st syscall.Stat_t
			s.must(syscall.Stat(files[3], &st))
			return st.Ctim
		}
		s.must(s.sim.Migrate(t.Context(), files...))
		before, args := ctime(), slices.Concat(step, files)
		s.eventually("the clock has moved on", func() bool { return time.Since(time.Unix(before.Unix())) > 20*time.Millisecond })
		victim := s.start(args...)
		s.eventually("the work has begun", func() bool { return ctime() != before })
		victim.Process.Kill()
		victim.Wait()
		for _, rival := range []*exec.Cmd{s.start(args...), s.start(args...)} {
			s.must(rival.Wait())
		}
	}
	s.expect(hsm.DiskAndTape, files...)
	for _, f := range files {
		if !s.intact(f) {
			t.Fatalf("%s was damaged", f)
		}
	}
}

func BenchmarkTenThousandFilesThereAndBack(b *testing.B) {
	sim, err := dmsim.Open(b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	dir, files := b.TempDir(), make([]string, 10_000)
	for i := range files {
		files[i] = fmt.Sprint(dir, "/", i)
		os.WriteFile(files[i], []byte(files[i]), 0o600)
	}
	for b.Loop() {
		for batch := range slices.Chunk(files, 500) {
			if err := sim.Release(b.Context(), batch...); err != nil {
				b.Fatal(err)
			}
			if err := sim.Recall(b.Context(), batch...); err != nil {
				b.Fatal(err)
			}
		}
	}
}
