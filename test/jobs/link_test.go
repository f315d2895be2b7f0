package jobs

import (
	"os"
	"testing"
	"time"

	"gridms/test/site"
	"gridms/test/testutil"
)

// bothWays runs a scenario for a store and for a restore of a file of this size.
func bothWays(t *testing.T, config string, size int, scenario func(t *testing.T, s *site.Site, f site.Sample, command []any, delivered site.File)) {
	t.Parallel()
	o := site.Options{Plain: true, Links: true, Config: config}
	t.Run("store", func(t *testing.T) {
		s, _ := site.StartParallel(t, o)
		f := s.InPool("a", size)
		scenario(t, s, f, []any{"store", f.Source, f.Archived, "--json"}, f.Archived)
	})
	t.Run("restore", func(t *testing.T) {
		s, _ := site.StartParallel(t, o)
		f := s.InPool("a", size)
		scenario(t, s, f, []any{"restore", f.Archived.Write(f.Data), f.Back, "--json"}, f.Back)
	})
}

func TestACutLinkNeverExitsZeroAndTheJobCanBeRetried(t *testing.T) {
	bothWays(t, "queue.retries = 0", 4*miB, func(t *testing.T, s *site.Site, f site.Sample, command []any, delivered site.File) {
		lofar := s.As("lofar")
		call := lofar.StartMidCopy(command...)
		s.Pool.Link.Cut()
		s.Pool.Link.Thaw()
		id := call.Wait().Want(1, "pool01").Job().ID
		s.Settle()
		delivered.WantAbsent()
		lofar.Run("retry", id).Want(0)
		lofar.Do("wait", id)
		delivered.Want(f.Data)
	})
}

func TestAPeerThatFreezesInMidCopyIsAbandonedAndRetried(t *testing.T) {
	bothWays(t, "mover.stall_timeout = '2s'", 4*miB, func(t *testing.T, s *site.Site, f site.Sample, command []any, delivered site.File) {
		call := s.As("lofar").StartMidCopy(command...)
		before := s.Pool.Link.Accepted()
		testutil.Until(t, "the DM calls again", func() bool { return s.Pool.Link.Accepted() > before })
		s.Pool.Link.Thaw()
		if j := call.Wait().Want(0).Job(); j.Attempts < 2 {
			t.Errorf("want another attempt in %+v", j)
		}
		delivered.Want(f.Data)
		s.Settle()
	})
}

func TestAPeerThatAcceptsAndStaysSilentIsGivenUpOn(t *testing.T) {
	bothWays(t, "mover.stall_timeout = '1s'\nqueue.pool_timeout = '1s'", 1, func(t *testing.T, s *site.Site, _ site.Sample, command []any, delivered site.File) {
		s.Pool.Link.FreezeAfter(0)
		s.As("lofar").Run(command...).Want(1, "gave up on pool01", "did not finish the login")
		if n := s.Pool.Link.Accepted(); n < 2 {
			t.Errorf("the DM called %d times, want a retry", n)
		}
		delivered.WantAbsent()
	})
}

func TestASlowCopyIsNeverKilled(t *testing.T) {
	bothWays(t, "mover.stall_timeout = '3s'", 2*miB, func(t *testing.T, s *site.Site, f site.Sample, command []any, delivered site.File) {
		s.Pool.Link.Throttle(256 * kiB)
		j := s.As("lofar").Run(command...).Want(0).Job()
		if j.Attempts != 1 || j.FinishedAt.Sub(j.StartedAt) < 6*time.Second {
			t.Errorf("want one long attempt in %+v", j)
		}
		delivered.Want(f.Data)
	})
}

func TestASourceThatChangesInMidCopyIsNotArchived(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true, Links: true})
	const size = 8 * miB
	for name, change := range map[string]func(path string) error{
		"shrinks":      func(path string) error { return os.Truncate(path, size/2) },
		"grows":        func(path string) error { return os.Truncate(path, size+1) },
		"vanishes":     os.Remove,
		"is rewritten": func(path string) error { return os.WriteFile(path, testutil.Data("other", size), 0o644) },
	} {
		f := s.InPool(name, size)
		call := lofar.StartMidCopy("store", f.Source, f.Archived)
		testutil.Must(t, change(f.Source.Path))
		s.Pool.Link.Thaw()
		if r := call.Wait(); r.Exit != 3 && r.Exit != 4 {
			t.Errorf("the source %s: want a mismatch or no file from %v", name, r)
		}
		s.Settle()
		if f.Archived.Exists() {
			t.Errorf("the source %s, and is archived", name)
		}
	}
}

func TestManyFilesShareAConnection(t *testing.T) {
	s, _ := site.StartParallel(t, site.Options{Plain: true, Links: true})
	for _, name := range []string{"a", "b", "c", "d", "e", "f"} {
		s.OnDisk(name, kiB)
	}
	if n := s.Pool.Link.Accepted(); n > 2 {
		t.Errorf("six stores in a row took %d connections", n)
	}
}
