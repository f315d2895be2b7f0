package chaos

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gridms/test/testutil"
)

// A gauge is something that must not grow with the work that has been done.
type gauge struct {
	name   string
	metric string  // of the survivor; "" for what is measured on the disks
	unit   float64 // of the metric, in those of the name

	// It is flat if it grows by at most this share of itself and this many units.
	share, slack float64

	// One with a limit is never above that, and may grow up to it.
	limit float64
}

const kB, mB = 1e3, 1e6

var gauges = []gauge{
	{name: "goroutines", metric: "go_goroutines", unit: 1, slack: 10},    // each connection to a peer has a few
	{name: "descriptors", metric: "process_open_fds", unit: 1, slack: 5}, // SQLite's readers open as needed, up to eight
	// The collector aims at twice what it found alive. 16 MiB of that is the daemon's floor.
	{name: "live heap, MB", metric: "go_memstats_next_gc_bytes", unit: 2 * mB, slack: 0.5},
	{name: "resident, MB", metric: "process_resident_memory_bytes", unit: mB, share: 0.1, slack: 4},
	{name: "queue.db, kB", share: 0.1, slack: 50},
	{name: "raft.bolt, kB", share: 1}, // the file grows by doubling
	{name: "other state, kB", share: 0.25},
	{name: "queue.db-wal, kB", limit: 2 * (64 << 20) / kB}, // it is written back at 64 MiB
	{name: "state files", slack: 1},                        // a snapshot comes before the last one goes
	{name: "audit log, kB", limit: auditSize * (auditKeep + 1) / kB},
	{name: "temporary files"},
}

// A reading is a value for each gauge, by name.
type reading map[string]float64

func (r reading) String() string {
	var parts []string
	for _, g := range gauges {
		parts = append(parts, fmt.Sprintf("%s %.1f", g.name, r[g.name]))
	}
	return strings.Join(parts, "; ")
}

// scrape returns the survivor's metrics, or none if it does not answer.
func (w *world) scrape() map[string]float64 {
	c := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := c.Get("http://" + w.survivor.HTTP + "/metrics")
	if err != nil {
		return nil
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil
	}
	metrics := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		name, value := "", 0.0
		if _, err := fmt.Sscan(line, &name, &value); err == nil {
			metrics[name] = value
		}
	}
	return metrics
}

// measureAtRest returns the lowest value of each of the survivor's metrics, once it
// has let go of all that it holds only in case of more work. That varies by
// megabytes from one shift to the next, and would hide a leak.
func (s *soak) measureAtRest() reading {
	dm := s.survivor
	s.run("ops", "drain", dm.Name) // a leader has more goroutines and connections
	defer s.run("ops", "undrain", dm.Name)
	reloads := len(dm.Logged("msg=reloaded"))
	dm.Signal(syscall.SIGHUP) // which closes idle connections to the pools
	testutil.Until(s.t, dm.Name+" has reloaded", func() bool { return len(dm.Logged("msg=reloaded")) > reloads })
	testutil.Until(s.t, dm.Name+" follows", func() bool { return follows(s.scrape()) })
	s.mesh.Cut()

	// An idle daemon collects once in two minutes, and it takes two collections to
	// empty its pools of buffers. The garbage of these scrapes brings them on.
	const collections, needed = "go_gc_duration_seconds_count", 4
	r, first := reading{}, math.Inf(1)
	rested := within(testutil.Timeout, func() bool {
		metrics := s.scrape()
		if !follows(metrics) {
			return false
		}
		for _, g := range gauges {
			value, found := metrics[g.metric]
			if low, seen := r[g.name]; found && (!seen || value/g.unit < low) {
				r[g.name] = value / g.unit
			}
		}
		first = min(first, metrics[collections])
		return metrics[collections] >= first+needed
	})
	if !rested {
		s.t.Errorf("%s did not follow a leader through %d collections", dm.Name, needed)
	}
	maps.Copy(r, s.measureDirs())
	return r
}

func follows(metrics map[string]float64) bool {
	return metrics["gridms_dm_has_leader"] == 1 && metrics["gridms_dm_is_leader"] == 0
}

// measureDirs returns the size of the survivor's state, and for the rest the
// most that any DM has: those that are killed are the ones to leave files behind.
func (w *world) measureDirs() reading {
	left, err := os.ReadDir(os.TempDir())
	if err != nil {
		w.t.Error(err)
	}
	r := reading{"temporary files": float64(len(left) + len(w.Temporaries()))}
	for _, dm := range w.DMs {
		var files, audit float64
		// Files come and go during the walk, so its errors mean nothing.
		_ = filepath.WalkDir(dm.StateDir, func(path string, _ fs.DirEntry, _ error) error {
			info, err := os.Lstat(path)
			if err != nil || !info.Mode().IsRegular() {
				return nil //nolint:nilerr // as above
			}
			if strings.HasPrefix(info.Name(), "audit-durable.jsonl") {
				return nil // these files are kept by age, and so must grow
			}
			size := float64(info.Size()) / kB
			if strings.HasPrefix(info.Name(), "audit.jsonl") {
				audit += size
				return nil
			}
			if files++; dm == w.survivor {
				name := info.Name() + ", kB"
				if !slices.ContainsFunc(gauges, func(g gauge) bool { return g.name == name }) {
					name = "other state, kB" // mostly the snapshot
				}
				r[name] += size
			}
			return nil
		})
		r["state files"], r["audit log, kB"] = max(r["state files"], files), max(r["audit log, kB"], audit)
	}
	// The file itself grows only when the write-ahead log is written back.
	r["queue.db, kB"] = float64(w.survivor.QueueSize()) / kB
	return r
}

// wantFlat compares the medians of the two halves of the shifts that followed the
// warm-up. A limit holds for all shifts.
func wantFlat(t *testing.T, readings []reading, warmUp int) {
	half := (warmUp + len(readings)) / 2
	table := fmt.Sprintf("medians of shifts 1-%d, %d-%d and %d-%d\n", warmUp, warmUp+1, half, half+1, len(readings))
	table += fmt.Sprintf("%-20s %9s %9s %9s %9s %9s\n", "", "warm-up", "first", "second", "allowed", "highest")
	for _, g := range gauges {
		var series []float64
		for i, r := range readings {
			value, found := r[g.name]
			if series = append(series, value); !found {
				t.Errorf("shift %d has no reading of %s", i+1, g.name)
			}
		}
		warm, first, second := median(series[:warmUp]), median(series[warmUp:half]), median(series[half:])
		got, allowed := second, first*(1+g.share)+g.slack
		if g.limit > 0 {
			got, allowed = slices.Max(series), g.limit
		}
		if got > allowed {
			t.Errorf("%s: %.1f, want at most %.1f; shift by shift: %.1f", g.name, got, allowed, series)
		}
		table += fmt.Sprintf("%-20s %9.1f %9.1f %9.1f %9.1f %9.1f\n", g.name, warm, first, second, allowed, slices.Max(series))
	}
	t.Log("\n" + table)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
