package tape_test

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"gridms/dmf/hsm"
	"gridms/dmf/hsm/hsmtest"
	"gridms/etc"
	"gridms/mover/disk"
	"gridms/mover/tape"
	"gridms/queue/job"
)

// notWhole are the states that may yet end in a whole copy on tape, and prove none.
var notWhole = []hsm.State{hsm.DiskOnly, hsm.Migrating, hsm.PartlyOffline, hsm.RecallQueued, hsm.RecallStarted, hsm.Invalid, "XYZ"}

func TestUntilTapeBelievesOnlyAWholeCopy(t *testing.T) {
	s := newSite(t)
	s.hsm.Stall(true)
	path := s.create("a", hsm.DiskOnly)
	id := s.store(path, true)
	for _, state := range notWhole {
		s.hsm.Set(state, path)
		s.awaitRounds(path)
		if got := s.job(id).State; got != job.Archiving {
			t.Fatalf("with the file %s, the job is %s", state, got)
		}
	}
	s.hsm.Set(hsm.DiskOnly, path)
	s.hsm.Stall(false)
	s.await(id, job.Done)
}

func TestUntilTapeFailsIfTheStoredFileCannotGetThere(t *testing.T) {
	s := newSite(t)
	for name, c := range map[string]struct {
		harm  func(path string) error
		state hsm.State
		want  job.Code
	}{
		"removed": {os.Remove, hsm.DiskAndTape, job.ErrFailed},
		"changed": {func(path string) error { return os.Truncate(path, 1) }, hsm.DiskAndTape, job.ErrFailed},
		"exempt":  {func(string) error { return nil }, hsm.NeverMigrated, job.ErrImpossible},
	} {
		path := s.create(name, hsm.Migrating)
		id := s.store(path, true)
		s.must(c.harm(path))
		s.hsm.Set(c.state, path)
		if got := s.await(id, job.Failed).Error; got.Code != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestDmputWaitsForAWholeCopy(t *testing.T) {
	s := newSite(t)
	s.hsm.Stall(true)
	outcomes := map[string]chan error{}
	for i, state := range notWhole {
		path, outcome := s.create(fmt.Sprint(i), state), make(chan error, 1)
		outcomes[path] = outcome
		go func() { outcome <- s.tape.Migrate(t.Context(), []string{path}, tape.MigrateOptions{Wait: true})[0] }()
	}
	for path, outcome := range outcomes {
		s.until("dmput keeps asking", func() bool { return s.asked("states", path) >= 2 || len(outcome) > 0 })
		if len(outcome) > 0 {
			t.Fatalf("with the file %s, dmput gave %v", s.hsm.Get(path), <-outcome)
		}
	}
	for path := range outcomes {
		s.hsm.Set(hsm.DiskAndTape, path)
	}
	for _, outcome := range outcomes {
		s.must(<-outcome)
	}
}

func TestDmputKeepsADamagedFileOffTape(t *testing.T) {
	s := newSite(t)
	paths := []string{s.create("bad", hsm.DiskOnly, damaged), s.create("bad on tape", hsm.DiskAndTape, damaged), s.create("good", hsm.DiskOnly)}
	errs := s.tape.Migrate(t.Context(), paths, tape.MigrateOptions{Release: true, Wait: true})
	if !errors.Is(errs[0], job.ErrMismatch) || errs[1] != nil || errs[2] != nil {
		t.Fatalf("got %v", errs)
	}
	for i, want := range []hsm.State{hsm.DiskOnly, hsm.TapeOnly, hsm.TapeOnly} {
		if got := s.hsm.Get(paths[i]); got != want {
			t.Errorf("%s is %s, want %s", paths[i], got, want)
		}
	}
}

func TestOnlyASoundFileOnTapeIsReleasedWhenItsPinEnds(t *testing.T) {
	s := newSite(t)
	for path, want := range map[string]int{
		s.create("on tape", hsm.DiskAndTape):          1,
		s.create("damaged", hsm.DiskAndTape, damaged): 0,
		s.create("disk only", hsm.DiskOnly):           0,
		s.create("exempt", hsm.NeverMigrated):         0,
	} {
		s.await(s.submit(job.Request{Kind: job.Stage, Path: path, Pin: time.Millisecond}), job.Done)
		s.awaitNoRow(path)
		if got := s.asked("release", path); got != want {
			t.Errorf("%s was released %d times", path, got)
		}
	}
}

func TestARecallThatTheHSMIgnoresIsAskedForAgain(t *testing.T) {
	s := newSite(t)
	s.hsm.Stall(true)
	path := s.create("a", hsm.TapeOnly)
	id := s.submit(job.Request{Kind: job.Stage, Path: path})
	s.until("the HSM is asked twice", func() bool { return s.asked("recall", path) >= 2 })
	if shown, errs := s.tape.Attributes(t.Context(), []string{path}, false); shown[0]["state"] != "UNM" {
		t.Errorf("while it waits, users see %v, %v", shown, errs)
	}
	s.hsm.Stall(false)
	s.await(id, job.Done)
}

func TestTheCheckAfterAReadIsFresh(t *testing.T) {
	s := newSite(t)
	path := s.create("a", hsm.DiskAndTape)
	s.must(s.tape.CheckBeforeReading(t.Context(), path))
	for state, want := range map[hsm.State]error{
		hsm.TapeOnly: tape.ErrOffline, hsm.PartlyOffline: tape.ErrOffline, hsm.Recalling: tape.ErrOffline,
		hsm.Invalid: job.ErrFailed, hsm.Migrating: nil,
	} {
		s.hsm.Set(state, path)
		if got := s.tape.CheckOnline(t.Context(), path)[0]; !errors.Is(got, want) {
			t.Errorf("%s: got %v, want %v", state, got, want)
		}
	}
	s.hsm.Fail(errors.New("down"))
	if got := s.tape.CheckOnline(t.Context(), path)[0]; !errors.Is(got, job.ErrUnavailable) {
		t.Errorf("without the HSM: got %v", got)
	}
}

func TestRoomIsMadeFromTheFilesThatHaveBeenUnusedForLongest(t *testing.T) {
	s := newSite(t)
	create := func(name string, age time.Duration) string {
		then := time.Now().Add(-age)
		path := s.create(name, hsm.DiskAndTape, func(r *disk.Record) { r.Archived = then })
		s.must(os.Chtimes(path, then, time.Time{}))
		return path
	}
	young, old := create("a", time.Minute), create("b", time.Hour)
	s.free.Store(new(func() int64 {
		if s.hsm.Get(old) == hsm.TapeOnly {
			return fileSize
		}
		return 0
	}))
	s.until("the DM has reported a full disk", func() bool {
		status, err := s.queue.Status(t.Context())
		return err == nil && status.Free == 0
	})
	s.await(s.submitStore(s.disk.Root()+"/new", fileSize/2, false), job.Running)
	if s.hsm.Get(young) != hsm.DiskAndTape {
		t.Error("the younger file was released too")
	}
}

func TestTheBacklogNamesTheOldestFileWithoutATapeCopy(t *testing.T) {
	s := newSite(t)
	paths := []string{s.create("a", hsm.Migrating), s.create("b", hsm.Migrating), s.create("c", hsm.Migrating)}
	for _, path := range paths {
		s.await(s.store(path, false), job.Done)
	}
	expect := func(path string) {
		t.Helper()
		s.until(fmt.Sprintf("the oldest is %q", path), func() bool { return s.notOnTape().Path == path })
	}
	expect(paths[0])
	s.hsm.Set(hsm.DiskAndTape, paths[0])
	expect(paths[1])
	s.must(os.Remove(paths[1]))
	expect(paths[2])
	s.hsm.Set(hsm.TapeOnly, paths[2])
	expect("")
}

func TestAnOfflineFileTakesNoSpaceWhateverItsStatSays(t *testing.T) {
	s := newSite(t)
	answers, errs := s.tape.Attributes(t.Context(), []string{s.create("offline", hsm.TapeOnly), s.create("online", hsm.DiskAndTape)}, true)
	if answers[0]["space"] != "0" || answers[1]["space"] != "" {
		t.Errorf("got %v, %v", answers, errs)
	}
}

func TestTheBacklogKnowsFilesWhoseJobsAreForgotten(t *testing.T) {
	s := newSite(t, func(_ *hsmtest.Fake, c *hsm.Config) { c.MigrateAfter = etc.Duration(100 * time.Millisecond) }) // the walk rests for a tenth
	s.hsm.Stall(true)
	old := s.create("old", hsm.DiskOnly, func(r *disk.Record) { r.Archived = r.Archived.Add(-30 * 24 * time.Hour) })
	young := s.create("young", hsm.Migrating)
	s.create("safe", hsm.DiskAndTape)
	s.await(s.store(young, false), job.Done)
	expect := func(path string, want int64) {
		t.Helper()
		s.until(fmt.Sprintf("%d bytes lack a copy, and the oldest is %q", want, path), func() bool {
			found := s.notOnTape()
			return *found.Bytes == want && found.Path == path && found.Overdue == (path == old)
		})
	}
	expect(old, 2*fileSize)
	s.hsm.Set(hsm.DiskAndTape, old)
	expect(young, fileSize)
	s.hsm.Set(hsm.DiskAndTape, young)
	expect("", 0)
}
