package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

// holdJob queues a job that stays as it is.
func holdJob(s *site.Site, dm *site.DM, name string) int64 {
	return s.As("lofar").On(dm).Submit("remove", s.Archive("lofar/"+name), "--hold")
}

// awaitNode waits until what asked says of dm fits.
func awaitNode(t *testing.T, asked, dm *site.DM, what string, fits func(site.Node) bool) {
	t.Helper()
	testutil.Until(t, dm.Name+" "+what, func() bool {
		nodes := asked.Nodes()
		return slices.ContainsFunc(nodes, func(n site.Node) bool { return n.Role == "leader" }) &&
			slices.ContainsFunc(nodes, func(n site.Node) bool { return n.Name == dm.Name && fits(n) })
	})
}

// storeMany stores enough files at once for each DM to get some, and returns the jobs.
func storeMany(s *site.Site, via *site.DM, prefix string) []site.Job {
	var list strings.Builder
	for i := range 12 {
		f := s.InPool(fmt.Sprint(prefix, i), kiB)
		fmt.Fprintln(&list, f.Source, f.Archived)
	}
	return site.JSON[site.Job](s.As("lofar").On(via).Input(list.String()).Run("store", "--batch", "--json").Want(0))
}

func wantNoneOn(t *testing.T, dm *site.DM, jobs []site.Job) {
	t.Helper()
	if at := slices.IndexFunc(jobs, func(j site.Job) bool { return j.Node == dm.Name }); at >= 0 {
		t.Fatalf("%s should take no jobs, and ran %+v", dm.Name, jobs[at])
	}
}

func TestAClusterFormsOnlyOfAllItsDMsAndRefusesAWrongSecretOrName(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{DMs: 3, Plain: true})
	odd := s.DMs[2]
	s.DMs[0].Launch()
	s.DMs[1].Launch()
	testutil.Must(t, os.WriteFile(s.Path("other.key"), testutil.Data("other", 32), 0o600))
	for config, reason := range map[string]string{
		"cluster.secret_file = 'other.key'": "different cluster secret",
		"cluster.name = 'other'":            "its cluster name is",
	} {
		// A refusal is logged once a minute for each peer, so the first DM starts afresh too.
		s.DM.Kill()
		s.DM.Launch()
		odd.LaunchWith(odd.OwnConfig(config))
		s.DM.AwaitLog("refused a peer", odd.Name, reason)
		odd.AwaitLog("refused a peer", reason)
		odd.Wipe()
	}
	s.As("lofar").Run("remove", s.Archive("lofar/a"), "--no-wait").Want(75)
	s.DM.AwaitLog("waiting to form the cluster", odd.Name)

	odd.Launch()
	site.Leader(s.DMs...)
	for _, n := range s.DM.Nodes() {
		if n.Version == "" || n.Digest != s.DM.Nodes()[0].Digest || n.CanLose != 1 {
			t.Errorf("want a version, the common digest and room for one failure in %+v", n)
		}
	}
}

func TestAWriteOnOneDMIsSeenAtOnceOnAnyOther(t *testing.T) {
	s, leader, followers := site.StartCluster(t, site.Options{Plain: true})
	for i, dm := range s.DMs {
		id := holdJob(s, dm, dm.Name)
		testutil.Equal(t, "the state", s.As("lofar").On(s.DMs[(i+1)%3]).Job(id).State, "held")
		s.As("lofar").On(s.DMs[(i+2)%3]).Run("cancel", id).Want(0)
		testutil.Equal(t, "the state", s.As("lofar").On(dm).Job(id).State, "cancelled")
	}

	// A DM that lags says so, and never that the job does not exist.
	followers[0].Arm("log.write", site.Pause)
	id := holdJob(s, leader, "late")
	s.As("lofar").On(followers[0]).Run("status", id).Want(75, "stale")
	followers[0].Release("log.write")
	s.Gridms("lofar", followers[:1], "status", id).Wait().Want(0, "held")
}

func TestWithoutAQuorumASubmitExits75AndItsRepeatMakesOneJob(t *testing.T) {
	s, leader, followers := site.StartCluster(t, site.Options{Plain: true})
	lofar, f := s.As("lofar").On(leader), s.InPool("a", kiB)
	earlier := holdJob(s, leader, "earlier")
	site.WantEqualReplicas(s.DMs...) // so that the next entry is the submit

	for _, dm := range followers {
		dm.Arm("log.write", site.Pause)
	}
	call := lofar.Start("store", f.Source, f.Archived, "--hold", "--no-wait")
	for _, dm := range followers {
		dm.Reach("log.write")
		dm.Kill()
		dm.Release("log.write")
	}
	call.Wait().Want(75, "no quorum")
	lofar.Run("status").Want(0, "stale")
	if status := lofar.Status(); status.Leader != "" || status.Jobs["held"] != 1 {
		t.Errorf("want no leader, and the last known jobs, in %+v", status)
	}
	lofar.Run("status", earlier).Want(0, "held", "stale")

	// The entry in the old leader's log now wins its majority, unknown to the client.
	followers[0].Restart()
	id := s.As("lofar").On(followers[0]).Submit("store", f.Source, f.Archived, "--hold")
	lofar.Run("resume", id).Want(0)
	lofar.Do("wait", id)
	f.Archived.Want(f.Data)
	testutil.Equal(t, "the number of stores", len(lofar.Jobs("--kind", "store")), 1)
}

func TestADMWithoutTheSharedDiskTakesNoJobsAndWritesNothing(t *testing.T) {
	t.Parallel()
	unshare, nsenter := site.Need(t, "unshare"), site.Need(t, "nsenter")
	if exec.Command(unshare, "-m", "true").Run() != nil {
		site.Skip(t, "a mount namespace takes root")
	}
	s := site.New(t, site.Options{DMs: 3, Plain: true})
	for _, dm := range s.DMs {
		dm.LaunchWith(s.ConfigFile(), unshare, "-m")
	}
	blind, others := site.Leader(s.DMs...)
	there := func(argv ...string) {
		site.Spawn(t, exec.Command(nsenter, append([]string{"-m", "-t", fmt.Sprint(blind.PID())}, argv...)...)).Wait().Want(0)
	}
	old, empty := s.OnDisk("old", kiB), t.TempDir()
	there("mount", "--bind", empty, s.Root)

	awaitNode(t, others[0], blind, "has stood down", func(n site.Node) bool { return n.Disk != "" && !n.Taking && n.Role == "follower" })
	wantNoneOn(t, blind, storeMany(s, blind, "a"))
	s.As("lofar").On(blind).Do("restore", old.Archived, old.Back)
	if left, err := os.ReadDir(empty); err != nil || len(left) > 0 {
		t.Errorf("the mount point holds %v (%v)", left, err)
	}

	there("umount", "--lazy", s.Root)
	site.Leader(s.DMs...)
}

func TestADMWithBrokenDMFCommandsTakesNoJobsAndGivesUpTheLead(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{DMs: 3})
	for _, dm := range s.DMs {
		dm.LaunchWith(dm.OwnConfig(fmt.Sprintf(
			`dmf.dmattr = ['sh', '-c', 'test ! -e $SITE/%s-broken && exec "$0" "$@"', %q, 'dmsim', '--dir', '$SITE/dmsim', 'dmattr']`,
			dm.Name, site.Program(t, "gridmsd"))))
	}
	sick, others := site.Leader(s.DMs...)
	f := s.OnTape("a", kiB)
	testutil.Must(t, os.WriteFile(s.Path(sick.Name+"-broken"), nil, 0o600))

	awaitNode(t, others[0], sick, "has stood down", func(n site.Node) bool { return n.DMF != "" && !n.Taking && n.Role == "follower" })
	wantNoneOn(t, sick, append(storeMany(s, sick, "b"), s.As("lofar").On(sick).Do("restore", f.Archived, f.Back)))
	f.Back.Want(f.Data)

	testutil.Must(t, os.Remove(s.Path(sick.Name+"-broken")))
	site.Leader(s.DMs...)
}

func TestALostOrDamagedSQLiteFileIsRebuilt(t *testing.T) {
	s, _, _ := site.StartCluster(t, site.Options{Plain: true})
	done := storeMany(s, s.DM, "a")
	// All at once, so that each has only its own log to go by.
	for i, harm := range []func(file string) error{
		os.Remove,
		func(file string) error { return os.WriteFile(file, testutil.Data("junk", 64*kiB), 0o600) },
		func(file string) error { return os.Truncate(file, 6000) },
	} {
		s.DMs[i].Stop()
		testutil.Must(t, harm(filepath.Join(s.DMs[i].StateDir, "queue.db")))
	}
	for _, dm := range s.DMs {
		dm.Launch()
	}
	site.Leader(s.DMs...)
	s.DMs[1].AwaitLog("rebuilding")
	testutil.Equal(t, "the number of done jobs", len(s.As("lofar").Jobs("--state", "done")), len(done))
	site.WantEqualReplicas(s.DMs...)
}

func TestDamageInALargeSQLiteFileStopsTheDaemonAndItsNextStartRebuilds(t *testing.T) {
	s := site.Start(t, site.Options{Plain: true})
	done := storeMany(s, s.DM, "a")
	s.DM.Stop()
	// Make the header claim free pages that do not exist, which only the check notices. SQLite ignores the padding.
	file, err := os.OpenFile(filepath.Join(s.DM.StateDir, "queue.db"), os.O_WRONLY, 0)
	testutil.Must(t, err)
	_, err = file.WriteAt([]byte{0, 0, 0, 9}, 36)
	testutil.Must(t, errors.Join(err, file.Truncate(1<<30+4096), file.Close()))

	s.DM.Launch()
	s.DM.Wait().Want(1, "has failed its check")
	s.DM.Restart()
	s.DM.AwaitLog("rebuilding")
	testutil.Equal(t, "the number of done jobs", len(s.As("lofar").Jobs("--state", "done")), len(done))
}

func TestADMThatComesBackEmptyCatchesUpAndNoIDIsReused(t *testing.T) {
	s, _, _ := site.StartCluster(t, site.Options{Plain: true})
	var last int64
	// In the end no DM has the directory that it began with.
	for _, dm := range s.DMs {
		id := holdJob(s, dm, dm.Name)
		if id <= last {
			t.Fatalf("job %d came after job %d", id, last)
		}
		last = id
		dm.Wipe()
		dm.Launch()
		dm.AwaitLog("joined the cluster")
		site.Leader(append([]*site.DM{dm}, site.AllBut(s.DMs, dm)...)...)
	}
	testutil.Equal(t, "the number of held jobs", len(s.As("lofar").Jobs("--state", "held")), len(s.DMs))
	site.WantEqualReplicas(s.DMs...)
}

func TestAKillDuringASnapshotLeavesTheReplicasEqual(t *testing.T) {
	s, _, followers := site.StartCluster(t, site.Options{Plain: true, Config: "cluster.snapshot_every = 8"})
	victim, rest := followers[0], site.AllBut(s.DMs, followers[0])
	lofar, n := s.Failover("lofar", testutil.Timeout, rest...), 0
	write := func() {
		n++
		lofar.Run(t.Context(), "remove", s.Archive(fmt.Sprint("lofar/", n)), "--hold", "--no-wait").Want(0)
	}
	for _, step := range []string{"snapshot.take", "snapshot.persist", "snapshot.restore"} {
		victim.Arm(step, site.Kill)
		if step == "snapshot.restore" { // by now, the log no longer begins at the beginning
			victim.Wipe()
			victim.Launch()
		}
		testutil.Until(t, "it dies at "+step, func() bool { write(); return !victim.Running() })
		victim.Reach(step)
		victim.Restart()
		site.WantEqualReplicas(s.DMs...)
	}
	victim.AwaitLog("restored from a snapshot")
	testutil.Equal(t, "the number of jobs", len(s.As("lofar").On(victim).Jobs()), n)
}

func TestDMsAreAddedAndRemoved(t *testing.T) {
	s, first, _ := site.StartCluster(t, site.Options{Plain: true})
	id := holdJob(s, first, "a")
	old := slices.Clone(s.DMs)
	added := s.AddDM(0)
	for _, dm := range old {
		dm.Signal(syscall.SIGHUP)
		dm.AwaitLog("msg=reloaded")
	}
	s.Gridms("ops", old, "nodes", "add", added.Name).Wait().Want(0, added.Name, "joining")
	added.Launch()
	site.Leader(s.DMs...)
	testutil.Equal(t, "the job's state", s.As("lofar").On(added).Job(id).State, "held")

	s.As("lofar").Run("nodes", "remove", first.Name).Want(6)
	s.As("ops").Run("nodes", "remove", "dm9").Want(3)
	rest := site.AllBut(s.DMs, first)
	s.Gridms("ops", rest, "nodes", "remove", first.Name).Wait().Want(0)
	site.Leader(rest...)
	testutil.Equal(t, "the number of DMs", len(added.Nodes()), 3)
	wantNoneOn(t, first, storeMany(s, added, "b"))
	first.AwaitLog("was removed from the cluster")

	// Of three with one down, neither of the two that work can be spared.
	rest[0].Kill()
	site.Leader(rest[1:]...)
	s.Gridms("ops", rest, "nodes", "remove", added.Name).Wait().Want(7, "no quorum")
	s.Gridms("ops", rest, "nodes", "add", first.Name).Wait().Want(0)
	site.Leader(rest[1], added, first)
	site.WantEqualReplicas(rest[1], added, first)
}

func TestDrainFinishesTransfersHandsOverAndSaysWhetherStoppingIsSafe(t *testing.T) {
	s, leader, followers := site.StartCluster(t, site.Options{Plain: true, Links: true})
	ops, f := s.As("ops").On(followers[0]), s.InPool("a", 4*miB)
	var call *site.Process
	onlyOn(s, leader, func() { call = s.As("lofar").On(leader).StartMidCopy("store", f.Source, f.Archived, "--json") })

	drain := ops.Start("drain", leader.Name, "--wait")
	awaitNode(t, followers[0], leader, "has handed over", func(n site.Node) bool { return n.Draining && n.Role == "follower" })
	testutil.Equal(t, "whether drain still waits", drain.Running(), true)
	s.Pool.Link.Thaw()
	drain.Wait().Want(0, "safe to stop")
	testutil.Equal(t, "the number of attempts", call.Wait().Want(0).Job().Attempts, 1)

	leader.Stop()
	awaitNode(t, followers[0], leader, "is down", func(n site.Node) bool { return !n.Up })
	ops.Run("drain", followers[1].Name, "--wait").Want(1, "do not stop it")
	ops.Run("undrain", followers[1].Name).Want(0)

	leader.Restart()
	wantNoneOn(t, leader, storeMany(s, leader, "b"))
	ops.Run("undrain", leader.Name).Want(0)
	site.Leader(s.DMs...)
}

// onlyOn has the jobs that begin starts run on one DM.
func onlyOn(s *site.Site, dm *site.DM, begin func()) {
	all := func(command string) {
		for _, other := range site.AllBut(s.DMs, dm) {
			s.As("ops").On(dm).Run(command, other.Name).Want(0)
		}
	}
	all("drain")
	begin()
	all("undrain")
}

func TestAClusterIsRecoveredFromABackup(t *testing.T) {
	s, _, followers := site.StartCluster(t, site.Options{Plain: true})
	f, file := s.InPool("a", kiB), s.Path("backup.db")
	saved := s.As("lofar").On(followers[0]).Submit("store", f.Source, f.Archived, "--hold")
	followers[0].Tool("backup", file).Want(0)
	lost := holdJob(s, s.DM, "lost")
	s.DM.Tool("recover", "--from", file).Want(1, "is running")
	for _, dm := range s.DMs {
		dm.Wipe()
	}

	s.DMs[1].Tool("recover", "--from", file).Want(0)
	for _, dm := range s.DMs {
		dm.Launch()
	}
	site.Leader(s.DMs...)
	lofar := s.As("lofar")
	lofar.Run("resume", saved).Want(0)
	lofar.Do("wait", saved)
	f.Archived.Want(f.Data)
	holdJob(s, s.DM, "new")
	lofar.Run("wait", lost).Want(3) // its id names no other job
	site.WantEqualReplicas(s.DMs...)
}

func TestAClusterIsRecoveredFromOneSurvivorAndTheOldOneHalts(t *testing.T) {
	s, survivor, others := site.StartCluster(t, site.Options{Plain: true})
	id := holdJob(s, survivor, "a")
	survivor.Kill()
	site.Leader(others...)

	// The other two are a healthy majority, so this is a mistake.
	survivor.Tool("recover").Want(1, "stop every DM first")

	// It cannot be seen while they are down. Still, two queues must never run one archive.
	for _, dm := range others {
		dm.Kill()
	}
	survivor.Tool("recover").Want(0)
	for _, dm := range others {
		dm.Launch()
	}
	site.Leader(others...)
	survivor.Restart()
	for _, dm := range others {
		dm.AwaitLog("stopped taking part", "before its recovery")
	}
	s.As("lofar").On(others[0]).Run("cancel", id).Want(75)
	testutil.Equal(t, "the job's state", s.As("lofar").On(survivor).Job(id).State, "held")

	for _, dm := range others {
		dm.Wipe()
		dm.Launch()
	}
	site.Leader(survivor, others[0], others[1])
	storeMany(s, others[0], "b")
	site.WantEqualReplicas(s.DMs...)
}

func TestTheLocalSocketOfAFollowerServesTheWholeCluster(t *testing.T) {
	s, leader, followers := site.StartCluster(t, site.Options{Plain: true})
	local := func(words ...any) site.Result {
		args := append([]string{"--config", "/dev/null", "--socket", filepath.Join(followers[0].StateDir, "gridms.sock"), "--retry-for", "0s"}, site.Words(words...)...)
		return site.Spawn(t, exec.Command(site.Program(t, "gridms"), args...)).Wait()
	}
	id := holdJob(s, leader, "a")
	local("nodes").Want(0, leader.Name, "can lose 1 DM")
	local("cancel", id).Want(0) // as an admin, for the job is lofar's
	testutil.Equal(t, "the job's state", s.As("lofar").On(followers[1]).Job(id).State, "cancelled")
	followers[0].Stop()
	local("status").Want(75)
}
