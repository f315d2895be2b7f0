package jobs

import (
	"os"
	"syscall"
	"testing"
	"time"

	"gridms/test/site"
	"gridms/test/testutil"
)

const (
	// With this, a copy saves its progress as often as it can: every 16 MiB.
	eagerCheckpoints = "queue.checkpoint = '1ms'"

	resumeSize = 24 * miB
	diesAfter  = 22 * miB
)

// freezeLate starts a command, and freezes its link when most of the file has passed.
func freezeLate(t *testing.T, s *site.Site, via *site.DM, command ...any) *site.Process {
	t.Helper()
	s.Pool.Link.FreezeAfter(diesAfter)
	call := s.As("lofar").On(via).Start(command...)
	testutil.Until(t, "most of the file has passed", s.Pool.Link.Frozen)
	return call
}

// allowOnlyTheRest lets too few bytes through for a copy that starts again.
func allowOnlyTheRest(s *site.Site) {
	s.Pool.Link.Cut()
	s.Pool.Link.Thaw()
	s.Pool.Link.FreezeAfter(resumeSize / 2)
}

func TestAStoreThatIsCutGoesOnFromItsCheckpoint(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true, Links: true, Config: eagerCheckpoints})
	f := s.InPool("a", resumeSize)
	call := freezeLate(t, s, s.DM, "store", f.Source, f.Archived, "--md5", site.MD5(f.Data), "--json")
	allowOnlyTheRest(s)
	if j := call.Wait().Want(0).Job(); j.Attempts != 2 || j.Adler32 != site.Sum(f.Data) {
		t.Errorf("want two attempts and the checksum %s in %+v", site.Sum(f.Data), j)
	}
	f.Archived.Want(f.Data)
	s.Settle()
	lofar.Do("verify", f.Archived)
}

func TestACopyDoesNotVouchForAKeptPartThatHasRotted(t *testing.T) {
	bothWays(t, eagerCheckpoints, resumeSize, func(t *testing.T, s *site.Site, f site.Sample, command []any, delivered site.File) {
		call := freezeLate(t, s, s.DM, append(command, "--adler32", site.Sum(f.Data))...)
		s.DM.Kill()
		call.Wait()
		site.Overwrite(t, s.Temporaries()[0], 100, []byte("rot"))
		s.Pool.Link.Thaw()
		s.DM.Restart()
		s.As("lofar").Do("wait", 1)
		delivered.Want(f.Data)
		s.Settle()
	})
}

func TestACopyOfASourceThatHasChangedStartsAgain(t *testing.T) {
	s, _ := site.StartParallel(t, site.Options{Plain: true, Links: true, Config: eagerCheckpoints})
	f := s.InPool("a", resumeSize)
	call := freezeLate(t, s, s.DM, "store", f.Source, f.Archived)
	s.DM.Kill()
	call.Wait()
	other := testutil.Data("other", resumeSize)
	if err := os.WriteFile(f.Source.Path, other, 0o600); err != nil {
		t.Fatal(err)
	}
	s.Pool.Link.Thaw()
	s.DM.Restart()
	s.As("lofar").Do("wait", 1)
	f.Archived.Want(other)
	s.Settle()
}

// The new file has the size and mtime of the old one, as when rsync -a repairs a replica.
func TestASourceThatIsReplacedBetweenTwoAttemptsIsNeverSpliced(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true, Links: true, Config: eagerCheckpoints})
	f, hourAgo := s.InPool("a", resumeSize), time.Now().Add(-time.Hour)
	next := s.Pool.File("next").Write(testutil.Data("next", resumeSize))
	testutil.Must(t, os.Chtimes(f.Source.Path, hourAgo, hourAgo))
	testutil.Must(t, os.Chtimes(next.Path, hourAgo, hourAgo))
	call := freezeLate(t, s, s.DM, "store", f.Source, f.Archived)
	s.DM.Kill()
	call.Wait()
	testutil.Must(t, os.Rename(next.Path, f.Source.Path))
	s.Pool.Link.Thaw()
	s.DM.Restart()
	lofar.Run("wait", 1).Want(4, "changed")
	f.Archived.WantAbsent()
	s.Settle()
}

func TestAPausedAttemptCannotHarmTheCopyThatWentOnFromItsCheckpoint(t *testing.T) {
	s, leader, followers := site.StartCluster(t, site.Options{Plain: true, Links: true, Config: eagerCheckpoints + "\ncluster.lease = '5s'"})
	f := s.InPool("a", resumeSize)
	call := freezeLate(t, s, leader, "store", f.Source, f.Archived, "--adler32", site.Sum(f.Data), "--no-wait")
	call.Wait().Want(0)
	paused := s.DMNamed(s.As("lofar").Job(1).Node)
	temp, err := os.OpenFile(s.Temporaries()[0], os.O_WRONLY, 0) // as the paused DM has it
	if err != nil {
		t.Fatal(err)
	}
	defer temp.Close()
	paused.Signal(syscall.SIGSTOP)
	allowOnlyTheRest(s)

	s.As("lofar").On(site.AllBut(append(followers, leader), paused)[0]).Await(1, "done")
	if _, err := temp.WriteAt([]byte("a late write"), diesAfter); err != nil {
		t.Fatal(err)
	}
	paused.Signal(syscall.SIGCONT)
	s.Settle()
	f.Archived.Want(f.Data)
	s.As("lofar").Do("verify", f.Archived)
}

func TestTheSpaceOfALostAttemptDoesNotKeepItsOwnJobWaiting(t *testing.T) {
	for name, config := range map[string]string{"resumed": eagerCheckpoints, "started again": ""} {
		t.Run(name, func(t *testing.T) {
			s, _ := site.StartParallel(t, site.Options{Plain: true, Links: true, DiskSize: 30 * miB, Config: config})
			f := s.InPool("a", resumeSize)
			call := freezeLate(t, s, s.DM, "store", f.Source, f.Archived)
			s.DM.Kill()
			call.Wait()
			s.Pool.Link.Thaw()
			s.DM.Restart()
			s.As("lofar").Do("wait", 1)
			f.Archived.Want(f.Data)
		})
	}
}
