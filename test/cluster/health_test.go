package cluster

import (
	"slices"
	"strings"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

func TestALeaderThatIsAskedToDrainItselfIsSafeToStop(t *testing.T) {
	s, leader, _ := site.StartCluster(t, site.Options{Plain: true})
	for range 3 {
		ops := s.As("ops").On(leader)
		drain := ops.Start("drain", leader.Name, "--wait")
		testutil.Until(t, "the drain has ended", func() bool {
			for _, dm := range s.DMs {
				if nodes := dm.Nodes(); slices.ContainsFunc(nodes, func(n site.Node) bool { return n.State == "down" }) {
					t.Fatalf("during the handover, %s shows %+v", dm.Name, nodes)
				}
			}
			return !drain.Running()
		})
		drain.Wait().Want(0, "safe to stop")
		testutil.Equal(t, "the health", ops.Health(), "healthy")
		ops.Run("undrain", leader.Name).Want(0)
		leader, _ = site.Leader(s.DMs...)
	}
}

func TestADMIsNotSafeToStopRightAfterAnotherHasStopped(t *testing.T) {
	s, leader, followers := site.StartCluster(t, site.Options{Plain: true})
	followers[0].Kill()
	s.As("ops").On(leader).Run("drain", followers[1].Name, "--wait").Want(1, "do not stop it")
}

func TestEveryDMJudgesAlikeAndForgetsWhatIsOver(t *testing.T) {
	s, leader, followers := site.StartCluster(t, site.Options{Config: "dmf.poll = '50ms'\nschedule.require = \"kind != 'verify' or node == 'dm3'\""})
	ops, dm3 := s.As("ops").On(leader), s.DMs[2]
	onAll := func(command string) {
		for _, dm := range s.DMs {
			ops.Run(command, dm.Name).Want(0)
		}
	}
	wantOnPage := func(phrase string) {
		t.Helper()
		for _, dm := range s.DMs {
			testutil.Until(t, "the dashboard of "+dm.Name+" says "+phrase, func() bool {
				_, page := dm.Get("/", site.WebPassword)
				return strings.Contains(page, phrase)
			})
		}
	}
	site.AwaitHealth("healthy", s.DMs...)

	t.Log("Followers know of a file that is not on tape")
	f := s.OnDisk("a", kiB)
	for _, dm := range followers {
		testutil.Until(t, dm.Name+" knows of the file", func() bool { return dm.Metrics()["gridms_cluster_oldest_unmigrated_age_seconds"] > 0 })
	}

	t.Log("No job can start")
	onAll("drain")
	site.AwaitHealth("critical no_working_dm", s.DMs...)
	wantOnPage("no job can start")
	wantOnPage("drained<")
	onAll("undrain")
	site.AwaitHealth("healthy", s.DMs...)
	ops.Run("pause").Want(0)
	site.AwaitHealth("paused", s.DMs...)
	ops.Run("unpause").Want(0)

	t.Log("A drained DM may be stopped, unless jobs need that very DM")
	others := site.AllBut(s.DMs, dm3)
	ops = ops.On(others[0])
	ops.Run("drain", dm3.Name, "--wait").Want(0)
	dm3.Stop()
	awaitNode(t, others[0], dm3, "is down", func(n site.Node) bool { return n.State == "down" })
	site.AwaitHealth("healthy", others...)
	verify := ops.Submit("verify", f.Archived)
	site.AwaitHealth("warning no_dm_fits", others...)
	ops.Run("undrain", dm3.Name).Want(0)
	site.AwaitHealth("warning dm_down:dm3 no_dm_fits", others...)
	dm3.Restart()
	ops.Do("wait", verify)
	site.AwaitHealth("healthy", s.DMs...)
}
