package site

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"gridms/test/netns"
)

// programs holds what was built in this run.
var programs struct {
	sync.Mutex
	race  bool
	dir   string
	built map[string]error
}

// raceVariable, if set, makes every Main a MainWithRace.
const raceVariable = "GRIDMS_TEST_RACE"

// MainWithRace is Main for tests whose daemons get the race detector if the tests
// have it. That makes a daemon some five times slower, which is too slow for all.
func MainWithRace(m *testing.M) {
	programs.race = true
	Main(m)
}

// Main runs a package's tests. Its TestMain must call it.
func Main(m *testing.M) {
	if spec := os.Getenv(deviceVariable); spec != "" {
		serveDevice(spec)
	}
	if os.Getenv(transportVariable) == "gridftp" {
		netns.Enter()
	}
	// These tests mostly wait, so more of them fit than there are processors.
	_ = flag.Set("test.parallel", strconv.Itoa(min(3*runtime.GOMAXPROCS(0), 24)))
	dir, err := os.MkdirTemp("", "gridms-bin")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	programs.dir, programs.built = dir, map[string]error{}
	m.Run()
	reportSkips()
}

// Program returns the path of cmd/name, built once a run with fault injection,
// and with the race detector as MainWithRace says.
func Program(t testing.TB, name string) string {
	t.Helper()
	programs.Lock()
	defer programs.Unlock()
	if programs.dir == "" {
		t.Fatal("TestMain must call site.Main")
	}
	path := filepath.Join(programs.dir, name)
	err, tried := programs.built[name]
	if !tried {
		err = build(name, path)
		programs.built[name] = err
	}
	if err != nil {
		t.Fatalf("building %s: %v", name, err)
	}
	return path
}

func build(name, path string) error {
	args := []string{"build", "-tags", "faults", "-o", path}
	if info, ok := debug.ReadBuildInfo(); ok && (programs.race || os.Getenv(raceVariable) != "") && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if out, err := exec.Command("go", append(args, "gridms/cmd/"+name)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return touchSources()
}

// touchSources lists every folder of the module. The go command notes what a
// test reads, and would otherwise repeat a cached pass after the programs changed.
func touchSources() error {
	mod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return err
	}
	root := filepath.Dir(strings.TrimSpace(string(mod)))
	return filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && path != root && strings.HasPrefix(d.Name(), ".") {
			return fs.SkipDir
		}
		return nil
	})
}

// Need returns the path of an installed program, or skips the test.
func Need(t testing.TB, program string) string {
	t.Helper()
	for _, name := range []string{program, "/usr/sbin/" + program} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Skip(t, program+" is not installed; test/run installs it")
	return ""
}

var skips struct {
	sync.Mutex
	lines []string
}

// Skip skips the test, and names it and the reason at the end of the run.
func Skip(t testing.TB, reason string) {
	t.Helper()
	skips.Lock()
	skips.lines = append(skips.lines, "skipped "+t.Name()+": "+reason+"\n")
	skips.Unlock()
	t.Skip(reason)
}

// reportSkips writes to the terminal if there is one, because "go test ./..."
// hides the output of a package that passes.
func reportSkips() {
	out := os.Stdout
	if tty, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		defer tty.Close()
		out = tty
	}
	slices.Sort(skips.lines)
	fmt.Fprint(out, strings.Join(skips.lines, ""))
}
