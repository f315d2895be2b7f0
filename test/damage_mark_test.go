package test

import (
	"testing"

	"gridms/test/site"
)

func TestADamagedFileIsListedAgainWhenItIsUndeleted(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f := onDisk(s, "a", 9000)
	flipBit(t, f)
	lofar.Run("verify", f.archived).Want(4)
	lofar.Do("remove", f.archived)
	lofar.Do("undelete", f.archived)
	wantDamaged(t, s, f.archived, true)
}

// pauseAfterReading starts a verify, and holds it between its read and its verdict.
func pauseAfterReading(s *site.Site, lofar site.Client, f sample) (resume func() site.Result) {
	s.DM.Arm("verify.check", site.Pause)
	verify := lofar.Start("verify", f.archived)
	s.DM.Reach("verify.check")
	s.DM.Spare("verify.check")
	return func() site.Result {
		s.DM.Release("verify.check")
		return verify.Wait()
	}
}

func TestAnEarlierCleanReadDoesNotClearALaterMark(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f := onDisk(s, "a", 9000)
	resume := pauseAfterReading(s, lofar, f)
	flipBit(t, f)
	lofar.Run("restore", f.archived, f.back).Want(4)
	resume().Want(4)
	wantDamaged(t, s, f.archived, true)
}

func TestAnEarlierBadReadDoesNotUndoALaterCleanOne(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f := onDisk(s, "a", 9000)
	flipBit(t, f)
	resume := pauseAfterReading(s, lofar, f)
	overwrite(t, f.archived.Path, 0, f.data)
	lofar.Do("restore", f.archived, f.back)
	resume().Want(0)
	wantDamaged(t, s, f.archived, false)
}
