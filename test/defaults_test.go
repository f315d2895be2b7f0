package test

import (
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"gridms/test/site"
)

// wantRefusedConfig expects check and serve to exit 2, with these phrases.
func wantRefusedConfig(t *testing.T, s *site.Site, phrases ...string) {
	t.Helper()
	for _, command := range []string{"check", "serve"} {
		site.Spawn(t, exec.Command(site.Program(t, "gridmsd"), command, "--config", s.ConfigFile())).Wait().Want(2, phrases...)
	}
}

func TestAClientWithOnlyANameAndAKeyIsRefusedWithTheLinesToAdd(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Plain: true, Config: "[[user]]\nname = 'new'"})
	wantRefusedConfig(t, s, `add paths = ["`+s.Root+`/new"]`, "add fes_paths = [")
}

func TestAnEmptyListOfPathsReachesNothing(t *testing.T) {
	s, _ := start(t, site.Options{Plain: true, Config: `
		[[user]]
		name = "idle"
		paths = []
		fes = ["*"]
		fes_paths = ["/"]
		[[user]]
		name = "atlas"
		fes_paths = []`})
	idle, f, removed := s.As("idle"), onDisk(s, "a", 10), onDisk(s, "removed", 10)
	s.As("lofar").Run("remove", removed.archived).Want(0)
	for _, path := range []string{f.archived.Path, "lofar/a", strings.TrimPrefix(f.archived.Path, "/")} {
		idle.Run("remove", path).Want(6, "(none)")
		idle.Run("restore", path, f.back).Want(6)
		idle.Run("store", f.source, path, "--replace").Want(6)
		idle.Run("locate", path).Want(6)
	}
	for _, command := range []string{"ls", "trash", "jobs", "status"} {
		if r := idle.Run(command).Want(0); containsAny(r.Stdout, s.Root) || command == "ls" && r.Stdout != "" {
			t.Errorf("want no path from %v", r)
		}
	}
	idle.Run("mkdir", "new").Want(1)
	f.archived.Want(f.data)

	s.As("atlas").Run("store", f.source, "a").Want(6, "fes_paths of atlas (none)")
}

func TestALocalAccountSeesNothingUnlessItIsInTheViewerGroup(t *testing.T) {
	if os.Geteuid() != 0 {
		site.Skip(t, "running as another account takes root")
	}
	s, _ := start(t, site.Options{Plain: true})
	f := onDisk(s, "a", 10)
	must(t, os.Chmod(s.Dir, 0o711))
	must(t, os.Chmod(s.DM.StateDir, 0o711))
	asNobody := func(groups []string, args ...string) site.Result {
		program, err := os.Open(site.Program(t, "gridms")) // its directory is closed to others
		must(t, err)
		defer program.Close()
		cmd := exec.Command(site.Need(t, "setpriv"), "--reuid=65534", "--regid=65534", "--groups="+strings.Join(groups, ","),
			"/proc/self/fd/3", "--config", os.DevNull, "--socket", s.DM.StateDir+"/gridms.sock")
		cmd.Args, cmd.ExtraFiles = append(cmd.Args, args...), []*os.File{program}
		return site.Spawn(t, cmd).Wait()
	}
	for _, command := range [][]string{{"jobs"}, {"status"}, {"trash"}, {"locate", f.archived.Path}, {"remove", f.archived.Path}} {
		asNobody([]string{"65534"}, command...).Want(6, "viewer_group")
	}
	daemons := []string{strconv.Itoa(os.Getegid())}
	asNobody(daemons, "jobs").Want(0, f.archived.Path)
	asNobody(daemons, "remove", f.archived.Path).Want(6, "viewer")

	s.Configure("gateway.viewer_group = '4242'")
	s.DM.Signal(syscall.SIGHUP)
	awaitLogLine(t, s.DM, "reloaded")
	asNobody(daemons, "jobs").Want(6)
	var many []string
	for i := range 100 {
		many = append(many, strconv.Itoa(4242-i))
	}
	asNobody(many, "jobs").Want(0, f.archived.Path)
}

func TestTheDashboardNeedsAPasswordAndWhatNeedsNoneShowsNoPath(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	lofar.Run("restore", s.Archive("lofar/gone"), s.Pool.File("back")).Want(3)
	for page, want := range map[string]int{"/": http.StatusUnauthorized, "/metrics": http.StatusOK, "/healthz": http.StatusOK} {
		if status, body := get(s.DM, page, ""); status != want || strings.Contains(body, s.Dir) {
			t.Errorf("without a password %s gave %d: %s", page, status, body)
		}
	}
	s.DM.Stop()
	s.Configure("web.password_file = ''")
	wantRefusedConfig(t, s, `add password_file = "web_password"`)
}
