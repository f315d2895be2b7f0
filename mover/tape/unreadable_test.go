package tape_test

import (
	"os"
	"testing"

	"gridms/dmf/hsm"
	"gridms/mover/disk"
	"gridms/queue"
	"gridms/queue/job"
)

func TestASuccessfulRecallClearsOnlyTheMarkOfAFailedOne(t *testing.T) {
	const mismatch = "its checksum differs"
	s := newSite(t)
	sound, rotten := s.offline("sound", "L1", 1), s.offline("rotten", "L1", 2)
	s.must(s.queue.NoteDamage(t.Context(), []queue.Damage{{Path: rotten, Cause: mismatch, Found: s.queue.Now(), Unmarked: true}}, nil))
	stageAndExpect := func(state job.State, causes map[string]string) {
		t.Helper()
		for path, want := range causes {
			s.await(s.submit(job.Request{Kind: job.Stage, Path: path}), state)
			listed, err := s.queue.DamageOf(path)
			if s.must(err); listed.Cause != want {
				t.Errorf("once its job is %s, %s has the damage %q, want %q", state, path, listed.Cause, want)
			}
		}
	}
	s.hsm.FailRecalls("media error", sound, rotten)
	stageAndExpect(job.Failed, map[string]string{sound: "it cannot be read from volume L1: media error", rotten: mismatch})
	s.hsm.FailRecalls("", sound, rotten)
	stageAndExpect(job.Done, map[string]string{sound: "", rotten: mismatch})
}

func TestAnUntriedFileStaysInDoubtAfterTheFailedFilesOfItsVolumeAreGone(t *testing.T) {
	s := newSite(t)
	failed, untried, elsewhere := s.offline("failed", "L1", 1), s.offline("untried", "L1", 2), s.offline("elsewhere", "L2", 1)
	s.hsm.FailRecalls("media error", failed)
	s.await(s.submit(job.Request{Kind: job.Stage, Path: failed}), job.Failed)
	s.must(os.Remove(failed))
	s.awaitNoBadVolume()

	// Stale hints place a file that was stored again on its old volume.
	rewritten := s.create("rewritten", hsm.TapeOnly, func(r *disk.Record) { r.Archived = s.queue.Now() })
	s.hsm.Place(rewritten, "L1", 1)
	for path, want := range map[string]bool{untried: true, elsewhere: false, rewritten: false} {
		if got := s.tape.CheckCopy(t.Context(), path); got.Doubtful != want || got.Damage != nil {
			t.Errorf("the tape copy of %s is %+v", path, got)
		}
	}
}
