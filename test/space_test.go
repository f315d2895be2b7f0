package test

import (
	"fmt"
	"testing"

	"gridms/test/site"
)

func TestOfTwoStoresThatDoNotBothFitOneRunsAndOneWaits(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true, Links: true, DiskSize: 10 * miB})
	a, b := inPool(s, "a", 6*miB), inPool(s, "b", 6*miB)
	first := midCopy(t, s, lofar, "store", a.source, a.archived)
	id := lofar.Submit("store", b.source, b.archived, "--size", len(b.data))
	awaitReason(t, lofar, id, "space")
	if status := lofar.Status(); status.Jobs["running"] != 1 || status.Disk.Reserved < 4*miB {
		t.Errorf("want one job that holds its space, in %+v", status)
	}

	s.Pool.Link.Thaw()
	first.Wait().Want(0)
	small := onDisk(s, "small", kiB)
	small.archived.Want(small.data)
	equal(t, "the waiting job's attempts", lofar.Job(id).Attempts, 0)

	a.archived.Write(nil) // as if DMF had released it
	equal(t, "the number of attempts", lofar.Do("wait", id).Attempts, 1)
	b.archived.Want(b.data)

	huge := inPool(s, "huge", 11*miB)
	lofar.Run("store", huge.source, huge.archived).Want(7)
}

func TestAStoreGoesOnOnceTheFullSharedDiskHasRoom(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true, Links: true, DiskSize: 16 * miB, Config: "queue.retries = 0"})
	earlier, f := onDisk(s, "earlier", kiB), inPool(s, "a", 6*miB)
	call := midCopy(t, s, lofar, "store", f.source, f.archived)
	free := site.Fill(t, s.Root)
	s.Pool.Link.Thaw()
	awaitReason(t, lofar, newest(lofar).ID, "space", "full")
	f.archived.WantAbsent()
	lofar.Do("restore", earlier.archived, earlier.back)

	free()
	call.Wait().Want(0)
	f.archived.Want(f.data)
	s.Settle()
}

// The one retry is for room that comes between a refused write and the question why.
func TestARestoreGoesOnOnceTheFullPoolHasRoom(t *testing.T) {
	s, lofar := start(t, site.Options{PoolSize: 8 * miB, Config: "queue.retries = 1"})
	f := onTape(s, "a", 2*miB)
	free := site.Fill(t, s.Pool.Dir)
	id := lofar.Submit("restore", f.archived, f.back)
	awaitReason(t, lofar, id, "space", "full")
	site.Until(t, "it has outlived its retries", func() bool { return lofar.Job(id).Attempts > 3 })
	f.back.WantAbsent()

	free()
	lofar.Do("wait", id)
	f.back.Want(f.data)
	s.Settle()
}

func TestAFullStateDiskRefusesJobsAndLosesNone(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true, StateSize: 64 * miB})
	var accepted []sample
	var refused sample
	submit := func() site.Result {
		f := inPool(s, fmt.Sprint(len(accepted)), kiB)
		r := lofar.Run("store", f.source, f.archived, "--hold", "--no-wait")
		if refused = f; r.Exit == 0 {
			accepted = append(accepted, f)
		}
		return r
	}
	submit().Want(0)
	free := site.Fill(t, s.DM.StateDir)
	var r site.Result
	site.Until(t, "a job is refused", func() bool { r = submit(); return r.Exit != 0 })
	if r.Want(75); !containsAny(r.Stderr, "space", "full") {
		t.Errorf("want the cause from %v", r)
	}

	free()
	site.Until(t, "jobs are accepted again", func() bool {
		return lofar.Run("store", refused.source, refused.archived, "--hold", "--no-wait").Exit == 0
	})
	lofar.Run("resume", "--state", "held").Want(0)
	lofar.Run("wait", "--kind", "store").Want(0)
	equal(t, "the number of jobs", len(lofar.Jobs()), len(accepted)+1)
	for _, f := range append(accepted, refused) {
		f.archived.Want(f.data)
	}
}
