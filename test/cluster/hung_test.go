package cluster

import (
	"os"
	"slices"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

const (
	// With noDiskTimeouts no timeout ends an attempt, and a store saves a checkpoint after 16 MiB.
	noDiskTimeouts = "mover.stall_timeout = '1h'\nmover.sync_timeout = '1h'\nqueue.checkpoint = '1ms'\nschedule.slots = 8\n"

	checkpointedSize = 17 * miB

	// A DM that is paused at diskProbe believes that its shared disk hangs.
	diskProbe = "disk.probe"
)

// hangAt submits a job, and waits until the job's attempt on dm hangs at step.
func hangAt(s *site.Site, dm *site.DM, step string, command ...any) int64 {
	dm.Arm(step, site.Pause)
	id := s.As("lofar").On(dm).Submit(command...)
	dm.Reach(step)
	return id
}

func wantJobOn(t *testing.T, dm *site.DM, attempts int, j site.Job) {
	t.Helper()
	if j.Node != dm.Name || j.Attempts != attempts {
		t.Errorf("want attempt %d on %s, got %+v", attempts, dm.Name, j)
	}
}

func TestADMWhoseDiskHangsGivesItsJobsBack(t *testing.T) {
	testutil.Slow(t)
	s, sick, healthy := site.StartCluster(t, site.Options{Plain: true, Config: noDiskTimeouts + "queue.retries = 0"})
	small, large := s.InPool("small", kiB), s.InPool("large", checkpointedSize)
	restored, removed := s.OnDisk("restored", kiB), s.OnDisk("removed", kiB)
	jobs := map[string]int64{} // by the step at which each hangs
	onlyOn(s, sick, func() {
		hang := func(step string, command ...any) { jobs[step] = hangAt(s, sick, step, command...) }
		hang("upload.rename", "store", small.Source, small.Archived)
		hang("upload.fsync", "store", large.Source, large.Archived)
		hang("remove.rename", "remove", removed.Archived)
		hang("file.read", "restore", restored.Archived, restored.Back)
	})
	sick.Arm(diskProbe, site.Pause)

	lofar := s.As("lofar").On(healthy[0])
	for step, id := range jobs {
		if j := lofar.Await(id, "done"); j.Attempts != 2 || j.Node == sick.Name {
			t.Errorf("want the job that hung at %s done by a second attempt on another DM, got %+v", step, j)
		}
	}
	resumed := slices.Contains(slices.Concat(healthy[0].Trace(), healthy[1].Trace()), "upload.resume")
	testutil.Equal(t, "whether the large store resumed from its checkpoint", resumed, true)
	small.Archived.Want(small.Data)
	restored.Back.Want(restored.Data)
	removed.Archived.WantAbsent()

	// Undo the jobs' work, so that a hung call that did the work again would show.
	lofar.Do("remove", small.Archived)
	lofar.Do("store", removed.Source, removed.Archived)
	testutil.Must(t, os.Remove(restored.Back.Path))
	for step := range jobs {
		sick.Release(step)
	}
	sick.Release(diskProbe)
	// An attempt logs its failure when the DM abandons it, and again when its hung call has returned.
	testutil.Until(t, "the hung attempts have ended", func() bool { return len(sick.Logged("an attempt failed", "gives the job back")) == 2*len(jobs) })
	small.Archived.WantAbsent()
	large.Archived.Want(large.Data)
	restored.Back.WantAbsent()
	removed.Archived.Want(removed.Data)
	testutil.Equal(t, "the number of temporary files", len(s.Temporaries()), 0)
	site.Leader(s.DMs...)
}

func TestADiskThatHangsOnEveryDMMovesNoJob(t *testing.T) {
	testutil.Slow(t)
	s, runner, others := site.StartCluster(t, site.Options{Plain: true, Config: noDiskTimeouts})
	f := s.InPool("a", kiB)
	var id int64
	onlyOn(s, runner, func() { id = hangAt(s, runner, "upload.fsync", "store", f.Source, f.Archived) })
	site.Leader(s.DMs...)

	// The DM that runs the job is the first to notice the hang, and the last to see it end.
	for _, dm := range append([]*site.DM{runner}, others...) {
		dm.Arm(diskProbe, site.Pause)
		dm.Reach(diskProbe)
	}
	for _, dm := range s.DMs {
		awaitNode(t, runner, dm, "knows that its disk hangs", func(n site.Node) bool { return n.Disk != "" })
	}
	for _, dm := range others {
		dm.Release(diskProbe)
		awaitNode(t, runner, dm, "takes jobs again", func(n site.Node) bool { return n.Taking })
	}
	runner.Release(diskProbe)
	runner.Release("upload.fsync")

	wantJobOn(t, runner, 1, s.As("lofar").Await(id, "done"))
	f.Archived.Want(f.Data)
}

func TestADMWhoseDiskIsSlowKeepsTheJobsThatMovingWouldNotHelp(t *testing.T) {
	testutil.Slow(t)
	s, slow, _ := site.StartCluster(t, site.Options{Plain: true, Links: true, Config: noDiskTimeouts})
	lofar, ops := s.As("lofar").On(slow), s.As("ops").On(slow)
	bouncing, control := s.InPool("bouncing", kiB), s.OnDisk("control", kiB)
	resuming, copying := s.InPool("resuming", checkpointedSize), s.InPool("copying", 4*miB)

	// The DM gives one job back. The pause keeps that job from starting elsewhere.
	var bouncingID, resumingID, copyingID, controlID int64
	onlyOn(s, slow, func() { bouncingID = hangAt(s, slow, "upload.rename", "store", bouncing.Source, bouncing.Archived) })
	ops.Run("pause").Want(0)
	slow.Arm(diskProbe, site.Pause)
	lofar.Await(bouncingID, "queued")
	slow.Release(diskProbe)
	site.Leader(s.DMs...)

	onlyOn(s, slow, func() {
		slow.Arm("upload.rename", site.Pause)
		ops.Run("unpause").Want(0)
		slow.Reach("upload.rename")
		slow.Arm("upload.fsync", site.Fail) // so that a second attempt resumes from the checkpoint
		resumingID = hangAt(s, slow, "upload.resume", "store", resuming.Source, resuming.Archived)
		lofar.StartMidCopy("store", copying.Source, copying.Archived)
		copyingID = lofar.Newest().ID
		controlID = hangAt(s, slow, "remove.rename", "remove", control.Archived)
	})
	slow.Arm(diskProbe, site.Pause)

	// The control job hung last. So once it has moved, the DM has decided about the other jobs too.
	lofar.Await(controlID, "done")
	for _, step := range []string{diskProbe, "upload.rename", "upload.resume", "remove.rename"} {
		slow.Release(step)
	}
	s.Pool.Link.Thaw()
	wantJobOn(t, slow, 2, lofar.Await(bouncingID, "done"))
	wantJobOn(t, slow, 2, lofar.Await(resumingID, "done"))
	wantJobOn(t, slow, 1, lofar.Await(copyingID, "done"))
	for _, f := range []site.Sample{bouncing, resuming, copying} {
		f.Archived.Want(f.Data)
	}
}
