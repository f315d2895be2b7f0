package dmsim_test

import (
	"bytes"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gridms/dmf/dmsim"
	"gridms/dmf/hsm"
)

// TestMain lets the test binary serve as the stand-in's commands.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "dmsim" {
		os.Exit(dmsim.Main(os.Args[2:], os.Stdin, os.Stdout, os.Stderr))
	}
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	os.Exit(m.Run())
}

var longAgo = time.Date(2020, 3, 28, 0, 44, 5, 123456789, time.Local)

// site is a stand-in and a directory of files for it.
type site struct {
	*testing.T
	sim      *dmsim.Sim
	dir      string
	contents map[string][]byte
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{T: t, dir: t.TempDir(), contents: map[string][]byte{}}
	var err error
	s.sim, err = dmsim.Open(t.TempDir())
	s.must(err)
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) create(name string, size int) string {
	path, data := filepath.Join(s.dir, name), make([]byte, size)
	rand.Read(data)
	s.must(os.WriteFile(path, data, 0o644))
	s.must(os.Chtimes(path, longAgo, longAgo))
	s.contents[path] = data
	return path
}

func (s *site) intact(path string) bool {
	data, err := os.ReadFile(path)
	s.must(err)
	info, err := os.Stat(path)
	s.must(err)
	return bytes.Equal(data, s.contents[path]) && info.ModTime().Equal(longAgo)
}

func (s *site) try(stdin string, args ...string) (stdout, stderr string, exit int) {
	var out, errs strings.Builder
	exit = dmsim.Main(append([]string{"--dir", s.sim.Dir()}, args...), strings.NewReader(stdin), &out, &errs)
	return out.String(), errs.String(), exit
}

func (s *site) run(args ...string) string {
	s.Helper()
	stdout, stderr, exit := s.try("", args...)
	if exit != 0 || stderr != "" {
		s.Fatalf("%.200q: exit %d, %s", args, exit, stderr)
	}
	return stdout
}

// start runs a command as a process of its own.
func (s *site) start(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), os.Args[0], append([]string{"dmsim"}, args...)...)
	cmd.Env = append(os.Environ(), "DMSIM_DIR="+s.sim.Dir())
	s.must(cmd.Start())
	return cmd
}

func (s *site) state(path string) hsm.State {
	s.Helper()
	state, err := s.sim.State(s.Context(), path)
	s.must(err)
	return state
}

func (s *site) expect(want hsm.State, paths ...string) {
	s.Helper()
	for _, path := range paths {
		if got := s.state(path); got != want {
			s.Fatalf("%s is %s, want %s", path, got, want)
		}
	}
}

func (s *site) count(kind dmsim.Kind) int {
	events, err := s.sim.Events(kind)
	s.must(err)
	return len(events)
}

func (s *site) eventually(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(deadline) {
			s.Fatalf("never saw that %s", what)
		}
	}
}
