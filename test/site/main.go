package site

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"gridms/test/namespace"
)

// raceVariable, if set, makes every Main a MainWithRace.
const raceVariable = "GRIDMS_TEST_RACE"

// MainWithRace is Main for tests whose daemons get the race detector if the tests
// have it. That makes a daemon some five times slower, which is too slow for all.
func MainWithRace(m *testing.M) {
	programs.race = true
	Main(m)
}

// Main runs a package's tests. Its TestMain must call it. Under -short only
// the tests that are listed as quick run, unless -run asks for others.
func Main(m *testing.M, quick ...func(*testing.T)) {
	if spec := os.Getenv(deviceVariable); spec != "" {
		serveDevice(spec)
	}
	if os.Getenv(transportVariable) == "gridftp" {
		namespace.Network.Enter()
	}
	// These tests mostly wait, so more of them fit than there are processors. But even an idle
	// cluster takes a tenth of one, and several packages run at once.
	_ = flag.Set("test.parallel", strconv.Itoa(min(2*runtime.GOMAXPROCS(0), 24)))
	flag.Parse()
	if testing.Short() && flag.Lookup("test.run").Value.String() == "" {
		_ = flag.Set("test.run", matching(quick))
	}
	dir, err := os.MkdirTemp("", "gridms-bin")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	programs.dir, programs.race = dir, programs.race || os.Getenv(raceVariable) != ""
	m.Run()
	reportSkips()
}

// matching returns the pattern for -run that selects just these tests.
func matching(tests []func(*testing.T)) string {
	var names []string
	for _, test := range tests {
		qualified := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		names = append(names, qualified[strings.LastIndex(qualified, ".")+1:])
	}
	return "^(" + strings.Join(names, "|") + ")$"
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
