package dmf_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"gridms/dmf"
	"gridms/dmf/dmsim"
	"gridms/dmf/hsm"
	"gridms/dmf/hsm/hsmtest"
)

// TestMain lets the test binary serve as the stand-in's commands.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "dmsim" {
		os.Exit(dmsim.Main(os.Args[2:], os.Stdin, os.Stdout, os.Stderr))
	}
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw that %s", what)
		}
	}
}

func create(t *testing.T, dir string, names ...string) (paths []string) {
	t.Helper()
	for _, name := range names {
		paths = append(paths, filepath.Join(dir, name))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600))
	}
	return paths
}

func numbered(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint("f", i))
	}
	return names
}

func quiet(cfg dmf.Config) *hsm.Client { return dmf.New(cfg, slog.New(slog.DiscardHandler)) }

func troubled(c *hsm.Client) bool {
	_, err := c.Trouble()
	return err != nil
}

func standIn(t *testing.T) (*dmsim.Sim, dmf.Config) {
	t.Parallel()
	sim, err := dmsim.Open(t.TempDir())
	must(t, err)
	return sim, sim.Config(os.Args[0], "dmsim")
}

func calls(t *testing.T, sim *dmsim.Sim, command string) []dmsim.Event {
	events, err := sim.Events(dmsim.Started)
	must(t, err)
	return slices.DeleteFunc(events, func(e dmsim.Event) bool { return e.Command != command })
}

func TestDMFPassesTheSuite(t *testing.T) {
	hsmtest.Run(t, func(t *testing.T) (*hsm.Client, string) {
		sim, err := dmsim.Open(t.TempDir())
		must(t, err)
		return quiet(sim.Config(os.Args[0], "dmsim")), t.TempDir()
	})
}

func TestAwkwardNamesGoToTapeAndBack(t *testing.T) {
	sim, cfg := standIn(t)
	c, ctx, dir := quiet(cfg), t.Context(), t.TempDir()
	moved := create(t, dir, "a", " lead", "two  gaps", "x DUL", "żółć 磁带", "-r", `$(id) 'q' \`)
	twins := create(t, dir, "a ", "two gaps", "x")
	expect := func(state hsm.State) {
		t.Helper()
		want := map[string]hsm.State{}
		for _, p := range moved {
			want[p] = state
		}
		for _, p := range twins {
			want[p] = hsm.DiskOnly
		}
		got, err := c.States(ctx, slices.Concat([]string{dir + "/missing"}, moved, twins))
		if err != nil || !maps.Equal(got, want) {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}
	must(t, c.Migrate(ctx, moved))
	must(t, c.Release(ctx, moved))
	expect(hsm.TapeOnly)
	must(t, c.Recall(ctx, moved))
	expect(hsm.DiskAndTape)

	var flags []string
	for _, e := range slices.Concat(calls(t, sim, "dmput"), calls(t, sim, "dmget")) {
		flags = append(flags, strings.Join(e.Flags, " "))
	}
	if want := []string{"", "-r -w", "-a -q"}; !slices.Equal(flags, want) {
		t.Errorf("the flags were %q, want %q", flags, want)
	}
}

func TestANewlineInANameReachesNoOtherFile(t *testing.T) {
	_, cfg := standIn(t)
	c, ctx := quiet(cfg), t.Context()
	bystander := create(t, t.TempDir(), "bystander")[0]
	dir := t.TempDir() + "/x\n" + filepath.Dir(bystander)
	must(t, os.MkdirAll(dir, 0o755))
	odd := create(t, dir, "bystander", "bystander OFL\n")
	must(t, c.Release(ctx, odd))
	got, err := c.States(ctx, append(odd, bystander))
	if must(t, err); got[odd[0]] != hsm.TapeOnly || got[odd[1]] != hsm.TapeOnly || got[bystander] != hsm.DiskOnly {
		t.Errorf("only the odd names should be offline: %q", got)
	}
}

func TestBadPathsNeverReachDMF(t *testing.T) {
	sim, cfg := standIn(t)
	c, ctx := quiet(cfg), t.Context()
	files := create(t, t.TempDir(), "good", "bystander")
	for _, bad := range []string{"", "relative", "/x\x00" + files[1], "/" + strings.Repeat("x", 4095)} {
		_, err := c.States(ctx, []string{bad})
		for _, err := range []error{err, c.Recall(ctx, []string{bad}), c.Release(ctx, []string{bad, files[0]})} {
			if !strings.Contains(fmt.Sprint(err), "not a path for DMF") {
				t.Errorf("%.20q: got %v", bad, err)
			}
		}
	}
	if n := len(calls(t, sim, "dmattr")) + len(calls(t, sim, "dmget")); n != 0 || troubled(c) {
		t.Errorf("%d processes ran for bad paths; trouble: %v", n, troubled(c))
	}
	if got, _ := c.States(ctx, files); got[files[0]] != hsm.TapeOnly || got[files[1]] != hsm.DiskOnly {
		t.Errorf("only the good path should be offline: %v", got)
	}
}

func TestManyCallersShareAFewProcesses(t *testing.T) {
	sim, cfg := standIn(t)
	c, paths := quiet(cfg), create(t, t.TempDir(), numbered(1200)...)
	var callers sync.WaitGroup
	for _, p := range paths {
		callers.Go(func() {
			if got, err := c.States(t.Context(), []string{p}); err != nil || len(got) != 1 || got[p] != hsm.DiskOnly {
				t.Errorf("%s: got %v, %v", p, got, err)
			}
		})
	}
	callers.Wait()
	if ran := calls(t, sim, "dmattr"); len(ran) > 40 || slices.ContainsFunc(ran, func(e dmsim.Event) bool { return e.Paths > 500 }) {
		t.Errorf("%d processes, or more than 500 paths in one: %v", len(ran), ran)
	}
	must(t, c.Recall(t.Context(), paths))
	if ran := calls(t, sim, "dmget"); len(ran) != 3 || ran[0].Paths != 500 || ran[2].Paths != 200 {
		t.Errorf("want batches of 500, 500 and 200: %v", ran)
	}
}

func TestHungTapeCommandsLeaveRoomForDmattr(t *testing.T) {
	sim, cfg := standIn(t)
	c, paths := quiet(cfg), create(t, t.TempDir(), "a")
	must(t, sim.Set(t.Context(), func(s *dmsim.Settings) { s.Hang = []string{"dmget", "dmput"} }))
	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	for range 6 {
		callers.Go(func() { c.Recall(ctx, paths) })
		callers.Go(func() { c.Migrate(ctx, paths) })
	}
	hung := func() int { return len(calls(t, sim, "dmget")) + len(calls(t, sim, "dmput")) }
	eventually(t, "three commands hang", func() bool { return hung() >= 3 })
	limited, stop := context.WithTimeout(ctx, 20*time.Second)
	defer stop()
	if err := c.Probe(limited, paths[0]); err != nil || hung() != 3 {
		t.Errorf("with %d commands hanging, dmattr gave %v", hung(), err)
	}
	cancel()
	callers.Wait()
	if troubled(c) {
		t.Error("a caller that gives up is no trouble")
	}
}

func TestAnOutageIsReportedAndLoggedOnce(t *testing.T) {
	sim, cfg := standIn(t)
	var log strings.Builder
	c, ctx := dmf.New(cfg, slog.New(slog.NewTextHandler(&log, nil))), t.Context()
	paths := create(t, t.TempDir(), "a")
	must(t, sim.Release(ctx, paths...))
	must(t, sim.Set(ctx, func(s *dmsim.Settings) { s.Fail = []string{"dmget"} }))

	before := time.Now()
	first := c.Recall(ctx, paths)
	between := time.Now()
	second := c.Recall(ctx, paths)
	must(t, c.Probe(ctx, paths[0]))
	since, err := c.Trouble()
	if first == nil || second == nil || !strings.Contains(fmt.Sprint(err), "not available") || since.Before(before) || since.After(between) {
		t.Fatalf("recalls gave %v and %v; trouble since %v: %v", first, second, since, err)
	}

	must(t, sim.Set(ctx, func(s *dmsim.Settings) { s.Fail = nil }))
	must(t, c.Recall(ctx, paths))
	if troubled(c) || strings.Count(log.String(), "\n") != 2 {
		t.Errorf("want no trouble and two lines, got %v and\n%s", troubled(c), &log)
	}
}

func TestMissingFilesAreTroubleOnlyForAProbe(t *testing.T) {
	_, cfg := standIn(t)
	c, ctx, gone := quiet(cfg), t.Context(), []string{t.TempDir() + "/gone"}
	states, err := c.States(ctx, gone)
	must(t, errors.Join(err, c.Recall(ctx, gone), c.Migrate(ctx, gone), c.Release(ctx, gone)))
	if len(states) != 0 || troubled(c) {
		t.Fatalf("got %v; trouble: %v", states, troubled(c))
	}
	if c.Probe(ctx, gone[0]) == nil || !troubled(c) {
		t.Fatal("a probe with no answer passed")
	}
	must(t, c.Probe(ctx, create(t, t.TempDir(), "marker")[0]))
	if troubled(c) {
		t.Fatal("a good probe left the trouble")
	}
}

func TestConfig(t *testing.T) {
	must(t, dmf.DefaultConfig().Validate())
	err := dmf.Config{Config: hsm.Config{Timeout: -1}}.Validate()
	for _, key := range []string{"dmget", "dmput", "dmattr", "poll", "timeout", "recall_timeout", "tape_timeout", "migrate_after", "batch", "calls"} {
		if !strings.Contains(fmt.Sprint(err), "[dmf] "+key+" ") {
			t.Errorf("%s is not named in: %v", key, err)
		}
	}
}
