package cluster

import (
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"gridms/dmf/dmsim"
	"gridms/etc"
	"gridms/test/site"
	"gridms/test/testutil"
)

const shortLease = "cluster.lease = '3s'"

// catchAt holds the first attempt that comes to step after begin, and returns its DM.
func catchAt(t *testing.T, s *site.Site, step string, begin func()) (caught *site.DM) {
	t.Helper()
	for _, dm := range s.DMs {
		dm.Arm(step, site.Pause)
	}
	begin()
	testutil.Until(t, "a DM reaches "+step, func() bool {
		if at := slices.IndexFunc(s.DMs, func(dm *site.DM) bool { return dm.Reached(step) }); at >= 0 {
			caught = s.DMs[at]
		}
		return caught != nil
	})
	for _, dm := range site.AllBut(s.DMs, caught) {
		dm.Release(step)
	}
	return caught
}

func TestTheJobOfADMThatIsKilledInMidCopyFinishesElsewhere(t *testing.T) {
	s, _, _ := site.StartCluster(t, site.Options{Plain: true, Links: true, Config: shortLease + "\nschedule.slots = 1\nqueue.retries = 0"})
	f := s.InPool("a", 4*miB)
	for _, move := range [][]any{{"store", f.Source, f.Archived}, {"restore", f.Archived, f.Back}} {
		s.As("lofar").StartMidCopy(move...)
		running := s.As("lofar").Newest()
		victim := s.DMNamed(running.Node)
		rest := site.AllBut(s.DMs, victim)
		call := s.Gridms("lofar", append([]*site.DM{victim}, rest...), append(move, "--json")...)
		victim.Kill()
		s.Pool.Link.Thaw()

		if j := call.Wait().Want(0).Job(); j.ID != running.ID || j.Node == victim.Name {
			t.Fatalf("want job %d done on another DM than %s, got %+v", running.ID, victim.Name, j)
		}
		if status := s.As("ops").On(rest[0]).Status(); status.Jobs["running"] != 0 || status.Disk.Reserved != 0 || len(s.Temporaries()) > 0 {
			t.Fatalf("want the slot, the space and the temporary file back, got %+v and %v", status, s.Temporaries())
		}
		victim.Restart()
		site.Leader(s.DMs...)
	}
	f.Archived.Want(f.Data)
	f.Back.Want(f.Data)
}

func TestALeaderThatDiesBetweenTheRenameAndTheReportHasDoneTheJobOnce(t *testing.T) {
	s, leader, followers := site.StartCluster(t, site.Options{Plain: true, Config: shortLease})
	f := s.InPool("a", kiB)
	f.Archived.Write(testutil.Data("old", kiB))
	var call *site.Process
	leader.Arm("store.report", site.Pause)
	onlyOn(s, leader, func() {
		call = s.Gridms("lofar", append([]*site.DM{leader}, followers...), "store", f.Source, f.Archived, "--replace", "--delete-source", "--json")
		leader.Reach("store.report")
	})
	renamed, err := os.Stat(f.Archived.Path)
	testutil.Must(t, err)
	leader.Kill()

	done := call.Wait().Want(0, "trying again").Job()
	f.Archived.Want(f.Data)
	f.Source.WantAbsent()
	now, err := os.Stat(f.Archived.Path)
	testutil.Must(t, err)
	lofar := s.As("lofar").On(followers[0])
	testutil.Equal(t, "whether the file is the one that was renamed", os.SameFile(renamed, now), true)
	testutil.Equal(t, "the one job", lofar.Jobs()[0].ID, done.ID)
	testutil.Equal(t, "the number of files in the trash", len(site.JSON[any](lofar.Run("trash", "--json").Want(0))), 1)
}

func TestADMThatWakesAfterItsLeasePublishesNothing(t *testing.T) {
	// Each job's work is undone while the DM sleeps, so that doing it again would show.
	t.Parallel()
	type plot struct {
		command []any
		undo    func(lofar site.Client)
		check   func()
	}
	for step, write := range map[string]func(*testing.T, *site.Site) plot{
		"upload.rename": func(_ *testing.T, s *site.Site) plot {
			f := s.InPool("a", kiB)
			return plot{[]any{"store", f.Source, f.Archived}, func(c site.Client) { f.Archived.Want(f.Data); c.Do("remove", f.Archived) }, f.Archived.WantAbsent}
		},
		"restore.rename": func(t *testing.T, s *site.Site) plot {
			f := s.OnDisk("a", kiB)
			return plot{[]any{"restore", f.Archived, f.Back}, func(site.Client) { f.Back.Want(f.Data); testutil.Must(t, os.Remove(f.Back.Path)) }, f.Back.WantAbsent}
		},
		"remove.rename": func(_ *testing.T, s *site.Site) plot {
			f := s.OnDisk("a", kiB)
			return plot{[]any{"remove", f.Archived}, func(c site.Client) { f.Archived.WantAbsent(); c.Do("store", f.Source, f.Archived) }, func() { f.Archived.Want(f.Data) }}
		},
	} {
		t.Run(step, func(t *testing.T) {
			s, _, _ := site.StartCluster(t, site.Options{Plain: true, Config: shortLease})
			p := write(t, s)
			var id int64
			sleeper := catchAt(t, s, step, func() { id = s.As("lofar").Submit(p.command...) })
			sleeper.Signal(syscall.SIGSTOP)
			lofar := s.As("lofar").On(site.AllBut(s.DMs, sleeper)[0])
			done := lofar.Await(id, "done")
			testutil.Equal(t, "the number of temporary files that the sleeper could still rename", len(s.Temporaries()), 0)
			p.undo(lofar)

			sleeper.Release(step)
			sleeper.Signal(syscall.SIGCONT)
			site.Leader(s.DMs...)
			sleeper.Stop() // which waits for its attempts
			p.check()
			testutil.Equal(t, "the job", s.Gridms("lofar", s.DMs, "status", "--json", id).Wait().Want(0).Job(), done)
			testutil.Equal(t, "the number of temporary files", len(s.Temporaries()), 0)
		})
	}
}

func TestARemoveWhoseAnswerIsLostSparesTheNextFileOfThatName(t *testing.T) {
	s, leader, followers := site.StartCluster(t, site.Options{Plain: true})
	f, next := s.OnDisk("a", kiB), s.InPool("next", kiB)
	lofar, door := s.As("lofar").On(leader), followers[0]
	s.As("ops").Run("drain", door.Name).Want(0)

	var call *site.Process
	remover := catchAt(t, s, "remove.rename", func() { call = s.Gridms("lofar", followers, "remove", f.Archived, "--json") })
	call.Signal(syscall.SIGSTOP)
	door.Kill()
	remover.Release("remove.rename")
	removal := lofar.Do("wait", "--kind", "remove")
	lofar.Do("store", next.Source, f.Archived)

	call.Signal(syscall.SIGCONT)
	testutil.Equal(t, "the client's job", call.Wait().Want(0, "trying again").Job().ID, removal.ID)
	f.Archived.Want(next.Data)
}

func TestAnElectionInterruptsNoTransferRecallOrWaitingClient(t *testing.T) {
	s, _, _ := site.StartCluster(t, site.Options{Links: true})
	old, f := s.OnTape("old", kiB), s.InPool("a", 4*miB)
	s.As("lofar").StartMidCopy("store", f.Source, f.Archived)
	store := s.As("lofar").Newest()

	// The DM that copies must not be the one to die.
	mover := s.DMNamed(store.Node)
	lofar := s.As("lofar").On(mover)
	s.As("ops").Run("drain", mover.Name).Want(0)
	leader, _ := site.Leader(site.AllBut(s.DMs, mover)...)
	s.Tape.Set(func(d *dmsim.Settings) { d.Mount, d.TapeSize = etc.Duration(3*time.Second), 1 })
	s.Tape.Restart() // so that the tape has to be loaded again
	waiters := []*site.Process{lofar.Start("wait", "--json", store.ID), lofar.Start("stage", "--json", old.Archived)}
	s.Tape.Await(old.Archived, "UNM")

	leader.Kill()
	site.Leader(site.AllBut(site.AllBut(s.DMs, mover), leader)...)
	s.Pool.Link.Thaw()
	if j := waiters[0].Wait().Want(0).Job(); j.Attempts != 1 || j.Node != mover.Name {
		t.Errorf("the transfer was interrupted: %+v", j)
	}
	waiters[1].Wait().Want(0)
	f.Archived.Want(f.Data)
	old.Archived.Want(old.Data)
	testutil.Equal(t, "the number of recalls", s.Tape.Count(dmsim.Queued, old.Archived), 1)
}

func TestANewLeaderDoesNotPromiseTheSameSpaceAgain(t *testing.T) {
	s, leader, followers := site.StartCluster(t, site.Options{Plain: true, Links: true, DiskSize: 10 * miB, Config: site.NeverHung})
	a, b := s.InPool("a", 6*miB), s.InPool("b", 6*miB)
	lofar := s.As("lofar").On(followers[0])
	var first *site.Process
	onlyOn(s, followers[0], func() { first = lofar.StartMidCopy("store", a.Source, a.Archived) })
	id := lofar.Submit("store", b.Source, b.Archived, "--size", len(b.Data))
	lofar.AwaitReason(id, "space")

	// Draining the others has moved the lead to the DM that copies.
	s.As("ops").Run("drain", followers[0].Name).Want(0)
	leader, rest := site.Leader(leader, followers[1])
	leader.Kill()
	site.Leader(rest...)
	lofar.AwaitReason(id, "space")
	s.Pool.Link.Thaw()
	first.Wait().Want(0)
	testutil.Equal(t, "the waiting job's attempts", lofar.Job(id).Attempts, 0)

	a.Archived.Write(nil) // as if DMF had released it
	lofar.Do("wait", id)
	b.Archived.Want(b.Data)
}
