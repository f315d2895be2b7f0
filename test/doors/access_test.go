package doors

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

func TestAClientSeesItsOwnJobsAViewerAllAndOnlyAnAdminChangesThem(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	atlas, watch, ops := s.As("atlas"), s.As("watch"), s.As("ops")
	stored, f := s.OnDisk("stored", 1), s.InPool("a", 1)
	id := lofar.Submit("store", f.Source, f.Archived, "--hold")

	testutil.Equal(t, "the number of jobs that atlas sees", len(atlas.Jobs()), 0)
	for _, command := range []string{"status", "wait", "cancel", "resume"} {
		if r := atlas.Run(command, id); r.Exit != 3 && r.Exit != 6 || testutil.ContainsAny(r.Stdout+r.Stderr, f.Archived.Path) {
			t.Errorf("want a refusal that tells nothing from %v", r)
		}
	}
	atlas.Run("cancel", "--state", "held")
	testutil.Equal(t, "the number of jobs that a viewer sees", len(watch.Jobs("--user", "lofar")), 2)
	watch.Run("cancel", id).Want(6)
	watch.Run("store", f.Source, f.Archived).Want(6)
	watch.Run("remove", stored.Archived).Want(6)
	testutil.Equal(t, "the job's state", watch.Job(id).State, "held")
	ops.Run("cancel", id).Want(0)
	lofar.Run("wait", id).Want(8)
}

func TestAKeyOpensOnlyItsOwnLoginAndOnlyFromItsAddresses(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Plain: true})
	keys := s.Key("lofar") + ".pub"
	key, err := os.ReadFile(keys)
	testutil.Must(t, err)
	testutil.Must(t, os.WriteFile(keys, fmt.Appendf(nil, "from=%q %s", s.Pool.IP, key), 0o600))
	s.DM.Restart()

	lofar := s.As("lofar")
	lofar.Run("status").Want(0)
	lofar.From(s.IP(200)).Run("status").Want(255, "Permission denied (publickey)")
	lofar.With("-l", "ops").Run("status").Want(255, "Permission denied (publickey)")
}

func TestAUserReachesOnlyItsFESNodesAndItsPathsThere(t *testing.T) {
	s, _ := site.StartParallel(t, site.Options{Plain: true, FES: 2, Config: `
		[[user]]
		name = "local"
		paths = ["$ROOT"]
		fes_paths = ["$SITE/pool01/mine", "$SITE/pool02/mine"]`})
	local, data := s.As("local"), []byte("data")
	here, there := s.FES[0].File("mine/a").Write(data), s.FES[1].File("mine/a").Write(data)

	testutil.Equal(t, "the node", local.From(s.FES[1].IP).Do("store", there.Path, "a").FES, "pool02")
	s.Archive("a").Want(data)
	local.Run("store", there, "b").Want(6, "pool02")
	local.Run("store", s.Pool.File("mine-not/a").Write(data), "b").Want(6)
	s.As("lofar").From(s.IP(200)).Run("store", here.Path, "b").Want(2)
	s.As("lofar").Run("store", "pool01:"+s.ConfigFile(), "b").Want(6)
}

func TestPathsThatLeadElsewhereAreRefusedByEveryCommand(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{})
	f, theirs := s.OnDisk("a", 10), []byte("atlas only")
	secret := s.Archive("atlas/a").Write(theirs)
	s.Archive("lofar2/a").Write(theirs)
	testutil.Must(t, os.Symlink("../atlas", s.Archive("lofar/folder-link").Path))
	testutil.Must(t, os.Symlink(secret.Path, s.Archive("lofar/file-link").Path))

	for name, exit := range map[string]int{
		"atlas/a": 6, "lofar2/a": 6, "lofar/../atlas/a": 6, "lofar/../lofar/a": 6,
		"lofar/folder-link/a": 6, "lofar/file-link": 6,
		"lofar/.gridms-1-1.tmp": 6, "lofar/.gridms/a": 6, "lofar/a\n" + secret.Path: 2, "lofar/\x1b[2J": 2, "lofar/\xff": 2,
	} {
		path := s.Root + "/" + name
		for _, command := range [][]any{
			{"store", f.Source, path, "--replace"}, {"restore", path, f.Back}, {"stage", path}, {"verify", path}, {"remove", path},
		} {
			if r := lofar.Run(command...).Want(exit); testutil.ContainsAny(r.Stderr, "\x1b") {
				t.Errorf("a control character came back from %v", r)
			}
		}
	}
	secret.Want(theirs)
	f.Back.WantAbsent()

	testutil.Must(t, os.Symlink(s.Archive("atlas").Path, s.Pool.File("link").Path))
	for _, name := range []string{"link/a", "../archive/atlas/a", ".gridms-1-1.tmp"} {
		remote := s.Pool.File("").String() + "/" + name
		lofar.Run("store", remote, "stolen").Want(6)
		lofar.Run("restore", f.Archived, remote, "--replace").Want(6)
	}
	secret.Want(theirs)
	s.Archive("lofar/stolen").WantAbsent()
}

func TestAFESNodeWithAnotherHostKeyGetsNothing(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Plain: true, Config: "mover.known_hosts = 'wrong_hosts'\nqueue.pool_timeout = '0s'"})
	key, err := os.ReadFile(s.Key("atlas") + ".pub")
	testutil.Must(t, err)
	testutil.Must(t, os.WriteFile(s.Path("wrong_hosts"), fmt.Appendf(nil, "%s %s", s.Pool.Address, key), 0o600))
	s.DM.Restart()
	s.As("lofar").Run("restore", s.Archive("lofar/a").Write([]byte("a")), s.Pool.File("a")).Want(1, "host key")
	s.Pool.File("a").WantAbsent()
}

func TestAReloadAdmitsNewUsersAndABadFileChangesNothing(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true})
	s.Configure("[[user]]\nname = 'alice'\npaths = []\nfes_paths = []")
	s.As("alice").Run("status").Want(255)
	s.DM.Signal(syscall.SIGHUP)
	testutil.Until(t, "the new user can log in", func() bool { return s.As("alice").Run("status").Exit == 0 })

	s.Configure("disk.keep_fre = 0")
	s.DM.Signal(syscall.SIGHUP)
	testutil.Until(t, "the mistake is logged", func() bool { return len(s.DM.Logged("keep_fre", "keep_free", "line")) > 0 })
	lofar.Run("status").Want(0)
}
