package scoutam_test

import (
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"gridms/dmf/dmsim"
	"gridms/dmf/dmsim/front"
	"gridms/dmf/hsm"
	"gridms/dmf/hsm/hsmtest"
	"gridms/dmf/scoutam"
	"gridms/test/testutil"
)

func TestMain(m *testing.M) {
	front.Serve()
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

type site struct {
	*testing.T
	sim    *dmsim.Sim
	server *front.ScoutAM
	cfg    scoutam.Config
	root   string
}

// An interceptor sees each request first, and reports whether it has answered it.
type interceptor func(http.ResponseWriter, *http.Request) (answered bool)

func newSite(t *testing.T, intercept interceptor) *site {
	sim, err := dmsim.Open(t.TempDir())
	testutil.Must(t, err)
	s := &site{T: t, sim: sim, cfg: scoutam.DefaultConfig(), root: t.TempDir()}
	s.server = front.NewScoutAM(sim, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if intercept == nil || !intercept(w, r) {
				next.ServeHTTP(w, r)
			}
		})
	})
	t.Cleanup(s.server.Close)
	s.cfg.URL, s.cfg.Account, s.cfg.ServerRoot = s.server.URL, front.ScoutAccount, front.ScoutMount+s.root
	s.cfg.CAFile, s.cfg.PasswordFile = s.write("ca", string(s.server.CertificatePEM())), s.write("password", front.ScoutPassword+"\r\n")
	s.cfg.Samcli = front.Command(os.Args[0], sim, "samcli")
	return s
}

func (s *site) write(name, content string) (path string) {
	path = filepath.Join(s.root, name)
	testutil.Must(s, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (s *site) create(n int) (paths []string) {
	for i := range n {
		paths = append(paths, s.write(fmt.Sprint(i), "data"))
	}
	return paths
}

func (s *site) client() *hsm.Client {
	testutil.Must(s, s.cfg.Validate())
	c, err := scoutam.New(s.cfg, s.root, slog.New(slog.DiscardHandler))
	testutil.Must(s, err)
	return c
}

// expect also wants the client to be in no trouble.
func (s *site) expect(c *hsm.Client, paths []string, want hsm.State) {
	s.Helper()
	states, err := c.States(s.Context(), paths)
	for _, p := range paths {
		if _, trouble := c.Trouble(); states[p] != want || trouble != nil {
			s.Fatalf("%q is %q, want %s; error %v, trouble %v", p, states[p], want, err, trouble)
		}
	}
}

// expectTrouble wants a question to get no answer, for this reason.
func (s *site) expectTrouble(c *hsm.Client, paths []string, why string) error {
	s.Helper()
	states, err := c.States(s.Context(), paths)
	if len(states) > 0 || err == nil || !strings.Contains(err.Error(), why) || c.Answers() {
		s.Fatalf("got %q and %v, want trouble with %q", states, err, why)
	}
	return err
}

func TestScoutAMPassesTheSuite(t *testing.T) {
	t.Parallel()
	hsmtest.Run(t, func(t *testing.T) (*hsm.Client, string) {
		s := newSite(t, nil)
		return s.client(), s.root
	})
}

func TestAServerThatIsNotTrustedGetsNoPassword(t *testing.T) {
	t.Parallel()
	for name, distrust := range map[string]func(*scoutam.Config){
		"unknown issuer": func(c *scoutam.Config) { c.CAFile = "" },
		"other name":     func(c *scoutam.Config) { c.URL = strings.Replace(c.URL, "127.0.0.1", "localhost", 1) },
	} {
		s := newSite(t, nil)
		distrust(&s.cfg)
		s.expectTrouble(s.client(), s.create(1), "ca_file")
		testutil.Equal(t, "the logins with an "+name, s.server.Logins(), 0)
	}
}

func TestThePasswordFollowsNoRedirect(t *testing.T) {
	t.Parallel()
	other := newSite(t, nil)
	s := newSite(t, func(w http.ResponseWriter, r *http.Request) bool {
		http.Redirect(w, r, other.server.URL+r.URL.Path, http.StatusTemporaryRedirect)
		return true
	})
	s.expectTrouble(s.client(), s.create(1), "307")
	testutil.Equal(t, "the logins at the other server", other.server.Logins(), 0)
}

func TestAnExpiredTokenCostsOneLogin(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	c, paths := s.client(), s.create(30)
	s.expect(c, paths, hsm.DiskOnly)
	s.server.ExpireTokens()
	s.expect(c, paths, hsm.DiskOnly)
	testutil.Equal(t, "the number of logins", s.server.Logins(), 2)
}

func TestAWrongPasswordIsTriedOnceAndNeverShown(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	s.write("password", "hunter2")
	c, paths := s.client(), s.create(30)
	for range 3 {
		if err := s.expectTrouble(c, paths, "password_file"); strings.Contains(err.Error(), "hunter2") {
			t.Fatal(err)
		}
	}
	testutil.Equal(t, "the number of logins", s.server.Logins(), 1)
	s.write("password", front.ScoutPassword)
	s.expect(c, paths, hsm.DiskOnly)
}

func TestStateRequestsRunInParallelUpToTheBound(t *testing.T) {
	t.Parallel()
	const parallel = 3
	var running, arrived atomic.Int32
	var firstWave sync.WaitGroup
	firstWave.Add(parallel)
	s := newSite(t, func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/v1/file" {
			return false
		}
		if n := running.Add(1); n > parallel {
			t.Errorf("%d requests at once", n)
		}
		if arrived.Add(1) <= parallel {
			firstWave.Done()
		}
		firstWave.Wait()
		runtime.Gosched()
		running.Add(-1)
		fmt.Fprint(w, `{"archdone":false,"offlineblocks":"0","size":"4"}`)
		return true
	})
	s.cfg.Parallel = parallel
	s.expect(s.client(), s.create(100), hsm.DiskOnly)
	testutil.Equal(t, "the number of requests", arrived.Load(), 100)
}

func TestAnOutageIsNotAskedAboutEveryFile(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	s := newSite(t, func(http.ResponseWriter, *http.Request) bool { asked.Add(1); return false })
	testutil.Must(t, s.sim.Set(t.Context(), func(set *dmsim.Settings) { set.Fail = []string{"dmattr"} }))
	s.expectTrouble(s.client(), s.create(100), "503")
	if n := asked.Load(); n > 2*int32(s.cfg.Parallel) {
		t.Errorf("it took %d requests", n)
	}
}

func TestAWrongServerRootIsNotBelieved(t *testing.T) {
	t.Parallel()
	s, elsewhere := newSite(t, nil), newSite(t, nil)
	testutil.Must(t, s.sim.Migrate(t.Context(), elsewhere.write("0", "another file")))
	s.cfg.ServerRoot = elsewhere.cfg.ServerRoot
	s.expectTrouble(s.client(), s.create(1), "server_root")

	before := testutil.Value(os.ReadDir(s.root))
	if err := scoutam.Check(t.Context(), s.cfg, s.root); err == nil || !strings.Contains(err.Error(), "does not find a new file") {
		t.Errorf("the check of another tree gave %v", err)
	}
	testutil.Equal(t, "the number of files after the check", len(testutil.Value(os.ReadDir(s.root))), len(before))

	s.cfg.ServerRoot = "/not/mounted"
	if err := scoutam.Check(t.Context(), s.cfg, s.root); err == nil || !strings.Contains(err.Error(), front.ScoutMount) {
		t.Errorf("the check gave %v", err)
	}
}

func TestTheVolumeIsTold(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	paths := s.create(1)
	testutil.Must(t, s.sim.Release(t.Context(), paths...))
	where, _ := s.sim.Status(t.Context(), paths...)
	found, _ := s.client().Statuses(t.Context(), paths)
	testutil.Equal(t, "the status", found[paths[0]], hsm.Status{State: hsm.TapeOnly, Volume: where[0].Volume})
}

func TestANameThatIsNotUTF8ReachesNoOtherFile(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	c, odd, other := s.client(), []string{s.write("r\xe9sum", "odd")}, []string{s.write("r\uFFFDsum", "other")}
	testutil.Must(t, s.sim.Release(t.Context(), odd[0], other[0]))
	testutil.Must(t, c.Recall(t.Context(), odd))
	s.expect(c, odd, hsm.Invalid)
	s.expect(c, other, hsm.TapeOnly)
}

func TestWithoutTheRoleToCancelRecallsGoOn(t *testing.T) {
	t.Parallel()
	s := newSite(t, func(w http.ResponseWriter, r *http.Request) bool {
		denied := strings.HasPrefix(r.URL.Path, "/v1/scheduler/")
		if denied {
			w.WriteHeader(http.StatusForbidden)
		}
		return denied
	})
	c, paths := s.client(), s.create(5)
	if err := c.Cancel(t.Context(), paths); err == nil || !strings.Contains(err.Error(), "role") || s.server.Logins() != 2 {
		t.Errorf("got %v after %d logins", err, s.server.Logins())
	}
	s.expect(c, paths, hsm.DiskOnly)
}

func TestACancelAffectsOthersUnlessOnlyGridMSStages(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	testutil.Equal(t, "CancelsForAll by default", s.client().Traits().CancelsForAll, true)
	s.cfg.OnlyGridMSStages = true
	testutil.Equal(t, "CancelsForAll with only_gridms_stages", s.client().Traits().CancelsForAll, false)
}

func TestWithoutSamcliFilesAreLeftToThePolicy(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	s.cfg.Samcli = nil
	c, paths := s.client(), s.create(1)
	testutil.Must(t, c.Migrate(t.Context(), paths))
	testutil.Must(t, c.Release(t.Context(), paths))
	s.expect(c, paths, hsm.DiskOnly)
}

func TestABadTableNamesItsKey(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	for key, spoilers := range map[string][]func(*scoutam.Config){
		"url": {
			func(c *scoutam.Config) { c.URL = "http://scoutam:8080" },
			func(c *scoutam.Config) { c.URL = "https://me:hunter2@scoutam" },
		},
		"account":     {func(c *scoutam.Config) { c.Account = "" }},
		"server_root": {func(c *scoutam.Config) { c.ServerRoot = "mnt" }},
		"parallel":    {func(c *scoutam.Config) { c.Parallel = 0 }},
		"samcli":      {func(c *scoutam.Config) { c.Samcli = []string{"sudo", "/usr/bin/ssh", "server", "samcli"} }},
		"ca_file":     {func(c *scoutam.Config) { c.CAFile = c.PasswordFile }},
		"password_file": {
			func(c *scoutam.Config) { c.PasswordFile = s.write("empty", "\n") },
			func(c *scoutam.Config) { c.PasswordFile = s.write("two", "hunter2\nlines\n") },
		},
	} {
		for _, spoil := range spoilers {
			cfg := s.cfg
			spoil(&cfg)
			err := cfg.Validate()
			if err == nil {
				_, err = scoutam.New(cfg, s.root, slog.New(slog.DiscardHandler))
			}
			if err == nil || !strings.Contains(err.Error(), key) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("a bad %s gave %v", key, err)
			}
		}
	}
}
