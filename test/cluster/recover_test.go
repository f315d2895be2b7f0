package cluster

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"gridms/test/site"
	"gridms/test/testutil"
)

func TestASurvivorThatLagsDoesNotRemoveAFileThatWasStoredSince(t *testing.T) {
	s, _, followers := site.StartCluster(t, site.Options{Plain: true})
	survivor := followers[0]
	lofar, ops := s.As("lofar").On(followers[1]), s.As("ops").On(followers[1])
	f := s.OnDisk("a", 100)
	ops.Run("pause").Want(0)
	removal := lofar.Submit("remove", f.Archived)
	lofar.On(survivor).Await(removal, "queued")
	survivor.Kill()

	ops.Run("unpause").Want(0)
	lofar.Await(removal, "done")
	lofar.Do("store", f.Source, f.Archived)
	for _, dm := range s.DMs {
		dm.Kill()
	}

	survivor.Tool("recover").Want(0)
	survivor.Restart()
	s.As("ops").On(survivor).Run("unpause").Want(0)
	lofar.On(survivor).Await(removal, "held")
	f.Archived.Want(f.Data)
}

func TestAClusterThatHasLostAllItsStateSaysSoAndRepeatsNoID(t *testing.T) {
	s, leader, _ := site.StartCluster(t, site.Options{Plain: true})
	lost := holdJob(s, leader, "lost")
	testutil.Equal(t, "the first id of a new site", lost, 1)
	for _, dm := range s.DMs {
		dm.Wipe()
	}
	for _, dm := range s.DMs {
		dm.Launch()
	}
	leader, followers := site.Leader(s.DMs...)
	holdJob(s, followers[0], "new")
	s.As("lofar").Run("status", lost).Want(3)
	leader.Kill()
	leader.Restart()
	site.AwaitHealth("warning queue_lost", s.DMs...)
	s.As("ops").On(followers[0]).Run("status").Want(0, "every DM had lost its state")
}

func TestALossIsNoticedWhenTheSharedDiskComesLate(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	f := s.InPool("a", kiB)
	lost := lofar.Submit("store", f.Source, f.Archived)
	lofar.Await(lost, "done")
	s.DM.Wipe()
	lastYear := time.Now().AddDate(-1, 0, 0)
	testutil.Must(t, os.Chtimes(filepath.Join(s.Root, ".gridms-disk"), lastYear, lastYear))
	testutil.Must(t, os.Rename(s.Root, s.Root+".away"))
	s.DM.Launch()
	s.DM.AwaitLog("cannot mark the shared disk")
	testutil.Must(t, os.Rename(s.Root+".away", s.Root))

	site.AwaitHealth("warning queue_lost", s.DM)
	holdJob(s, s.DM, "new")
	lofar.Run("status", lost).Want(3)
}
