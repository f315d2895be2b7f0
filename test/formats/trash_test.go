package formats

import (
	"os"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

func TestTheLastReleaseSharesTheTrash(t *testing.T) {
	if !site.HaveReleaseSource() {
		site.Skip(t, "git does not have commit "+site.ReleaseCommit)
	}
	s := site.New(t, site.Options{DMs: 3, Plain: true, Transport: "sftp"})
	old := s.BuildRelease()
	oldDM := s.DMs[2]
	s.DMs[0].Launch()
	s.DMs[1].Launch()
	old.Launch(oldDM)
	site.Leader(s.DMs...)
	lofar, ops := s.As("lofar"), s.As("ops")
	undrainAll := func() {
		for _, dm := range s.DMs {
			ops.Run("undrain", dm.Name).Want(0)
		}
	}
	runJobsOn := func(only *site.DM) {
		undrainAll()
		for _, dm := range s.DMs {
			if dm != only {
				ops.Run("drain", dm.Name).Want(0)
			}
		}
	}

	root, empty := s.Archive("lofar/set"), s.Archive("lofar/set/empty")
	byNew, byOld, single := s.Archive("lofar/set/new"), s.Archive("lofar/set/old"), s.Archive("lofar/set/single")
	for _, f := range []site.File{byNew, byOld, single} {
		f.Write(content(f.Path))
	}
	testutil.Must(t, os.Mkdir(empty.Path, 0o700))
	runJobsOn(s.DMs[0])
	lofar.Run("rm", "-r", byNew, single, empty).Want(0)

	// The release lists today's entries, passes over the memo of the empty directory, and undeletes.
	runJobsOn(oldDM)
	lofar.On(oldDM).Run("trash").Want(0, byNew.Path, single.Path)
	testutil.Equal(t, "the DM that undeletes", lofar.On(oldDM).Do("undelete", single).Node, oldDM.Name)
	single.Want(content(single.Path))
	lofar.On(oldDM).Do("remove", byOld)

	undrainAll()
	oldDM.Stop()
	oldDM.Launch()
	oldDM.Ready()
	site.Leader(s.DMs...)
	testutil.Until(t, "every DM knows -r", func() bool { return lofar.Run("undelete", "-r", root, "--since", "1h").Exit != 75 })
	byNew.Want(content(byNew.Path))
	byOld.Want(content(byOld.Path))
	if !empty.Exists() {
		t.Error("the empty directory is not back")
	}
}
