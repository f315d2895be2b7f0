package admin

import (
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

func TestAFullPoolIsAProblemUntilItHasRoomOrNoRestoreWaits(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true, PoolSize: 4 * miB})
	f := s.OnDisk("a", miB)
	free := site.Fill(t, s.Pool.Dir)

	id := lofar.Submit("restore", f.Archived, f.Back)
	site.AwaitHealth("warning fes_full:pool01", s.DM)
	lofar.Run("status", "--fes", "pool01").Want(0, "PROBLEM    pool01 is full")
	testutil.Equal(t, "the health for another client", s.As("atlas").Health(), "warning")
	lofar.Run("cancel", id).Want(0)
	site.AwaitHealth("healthy", s.DM)

	id = lofar.Submit("restore", f.Archived, f.Back)
	site.AwaitHealth("warning fes_full:pool01", s.DM)
	free()
	lofar.Do("wait", id)
	testutil.Equal(t, "the health", s.As("ops").Health(), "healthy")
}

func TestAFailingPoolIsNoProblemOnceItHasLeftTheConfig(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	reload := func(config []byte) {
		testutil.Must(t, os.WriteFile(s.ConfigFile(), config, 0o600))
		s.DM.Signal(syscall.SIGHUP)
	}
	without := testutil.Value(os.ReadFile(s.ConfigFile()))
	s.Configure("[[fes]]\nname = 'pool02'\naddress = '" + s.IP(200) + ":2200'\nlogin = 'nobody'\npaths = ['/pool']")
	reload(testutil.Value(os.ReadFile(s.ConfigFile())))
	testutil.Until(t, "the pool is known", func() bool { return lofar.Run("status", "--fes", "pool02").Exit == 0 })

	lofar.Submit("store", "pool02:/pool/a", s.Archive("lofar/a"))
	site.AwaitHealth("warning fes_unreachable:pool02", s.DM)
	held := lofar.Submit("store", "pool02:/pool/b", s.Archive("lofar/b"), "--hold")
	reload(without)
	site.AwaitHealth("warning fes_removed:pool02", s.DM)
	lofar.Run("cancel", held).Want(0)
	site.AwaitHealth("healthy", s.DM)
}

func TestAReasonThatHoldsForOneJobIsNotGivenForAll(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	follow := func(name string) {
		f := s.InPool(name, 1)
		lofar.Submit("verify", f.Archived, "--after", lofar.Submit("store", f.Source, f.Archived, "--hold"))
	}
	follow("a")
	lofar.Run("status", "--json").Want(0, "it follows job 1,")
	follow("b")
	shown := lofar.Run("status", "--json").Want(0).Stdout
	if !strings.Contains(shown, "each follows a job that is not done") || regexp.MustCompile(`follows job \d`).MatchString(shown) {
		t.Errorf("jobs 2 and 4 follow jobs 1 and 3, and this is shown: %s", shown)
	}
	// The dashboard gives a reason only beside the job that it belongs to.
	for page, want := range map[string]string{"/": `(?s)>2</a>.*follows job 1,.*\+1 more`, "/job?id=4": "follows job 3,"} {
		if _, shown := s.DM.Get(page, site.WebPassword); !regexp.MustCompile(want).MatchString(shown) {
			t.Errorf("want %s in %s: %s", want, page, shown)
		}
	}
	lofar.Run("status", 4).Want(0, "it follows job 3,")
}
