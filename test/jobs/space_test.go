package jobs

import (
	"fmt"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

func TestOfTwoStoresThatDoNotBothFitOneRunsAndOneWaits(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true, Links: true, DiskSize: 10 * miB, Config: site.NeverHung})
	a, b := s.InPool("a", 6*miB), s.InPool("b", 6*miB)
	first := lofar.StartMidCopy("store", a.Source, a.Archived)
	id := lofar.Submit("store", b.Source, b.Archived, "--size", len(b.Data))
	lofar.AwaitReason(id, "space")
	if status := lofar.Status(); status.Jobs["running"] != 1 || status.Disk.Reserved < 4*miB {
		t.Errorf("want one job that holds its space, in %+v", status)
	}

	s.Pool.Link.Thaw()
	first.Wait().Want(0)
	small := s.OnDisk("small", kiB)
	small.Archived.Want(small.Data)
	testutil.Equal(t, "the waiting job's attempts", lofar.Job(id).Attempts, 0)

	a.Archived.Write(nil) // as if DMF had released it
	testutil.Equal(t, "the number of attempts", lofar.Do("wait", id).Attempts, 1)
	b.Archived.Want(b.Data)

	huge := s.InPool("huge", 11*miB)
	lofar.Run("store", huge.Source, huge.Archived).Want(7)
}

func TestAStoreGoesOnOnceTheFullSharedDiskHasRoom(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true, Links: true, DiskSize: 16 * miB, Config: "queue.retries = 0"})
	earlier, f := s.OnDisk("earlier", kiB), s.InPool("a", 6*miB)
	call := lofar.StartMidCopy("store", f.Source, f.Archived)
	free := site.Fill(t, s.Root)
	s.Pool.Link.Thaw()
	lofar.AwaitReason(lofar.Newest().ID, "space", "full")
	f.Archived.WantAbsent()
	lofar.Do("restore", earlier.Archived, earlier.Back)

	free()
	call.Wait().Want(0)
	f.Archived.Want(f.Data)
	s.Settle()
}

// The one retry is for room that comes between a refused write and the question why.
func TestARestoreGoesOnOnceTheFullPoolHasRoom(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{PoolSize: 8 * miB, Config: "queue.retries = 1"})
	f := s.OnTape("a", 2*miB)
	free := site.Fill(t, s.Pool.Dir)
	id := lofar.Submit("restore", f.Archived, f.Back)
	lofar.AwaitReason(id, "space", "full")
	testutil.Until(t, "it has outlived its retries", func() bool { return lofar.Job(id).Attempts > 3 })
	f.Back.WantAbsent()

	free()
	lofar.Do("wait", id)
	f.Back.Want(f.Data)
	s.Settle()
}

func TestAFullStateDiskRefusesJobsAndLosesNone(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true, StateSize: 64 * miB})
	var accepted []site.Sample
	var refused site.Sample
	submit := func() site.Result {
		f := s.InPool(fmt.Sprint(len(accepted)), kiB)
		r := lofar.Run("store", f.Source, f.Archived, "--hold", "--no-wait")
		if refused = f; r.Exit == 0 {
			accepted = append(accepted, f)
		}
		return r
	}
	submit().Want(0)
	free := site.Fill(t, s.DM.StateDir)
	var r site.Result
	testutil.Until(t, "a job is refused", func() bool { r = submit(); return r.Exit != 0 })
	if r.Want(75); !testutil.ContainsAny(r.Stderr, "space", "full") {
		t.Errorf("want the cause from %v", r)
	}

	free()
	testutil.Until(t, "jobs are accepted again", func() bool {
		return lofar.Run("store", refused.Source, refused.Archived, "--hold", "--no-wait").Exit == 0
	})
	lofar.Run("resume", "--state", "held").Want(0)
	lofar.Run("wait", "--kind", "store").Want(0)
	testutil.Equal(t, "the number of jobs", len(lofar.Jobs()), len(accepted)+1)
	for _, f := range append(accepted, refused) {
		f.Archived.Want(f.Data)
	}
}
