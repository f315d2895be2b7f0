package chaos

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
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
	{name: "goroutines", metric: "go_goroutines", unit: 1, slack: 15}, // idle connections to pools and peers come and go
	{name: "descriptors", metric: "process_open_fds", unit: 1, slack: 5},
	{name: "heap goal, MB", metric: "go_memstats_next_gc_bytes", unit: mB, share: 0.1, slack: 1},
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
		parts = append(parts, fmt.Sprintf("%s %.0f", g.name, r[g.name]))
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

// watchSurvivor keeps the lowest value of each metric until it is asked for them.
// The load makes the peaks, but only a leak raises the floor.
func (w *world) watchSurvivor() (lows func() reading) {
	r := reading{}
	look := func() {
		metrics := w.scrape()
		for _, g := range gauges {
			value, found := metrics[g.metric]
			if low, seen := r[g.name]; found && (!seen || value/g.unit < low) {
				r[g.name] = value / g.unit
			}
		}
	}
	ctx, stop := context.WithCancel(w.t.Context())
	var watching sync.WaitGroup
	watching.Go(func() {
		for sleep(ctx, time.Second/2) {
			look()
		}
	})
	return sync.OnceValue(func() reading {
		sleep(ctx, time.Second) // for two more looks
		stop()
		watching.Wait()
		return r
	})
}

// measureFolders returns the size of the survivor's state, and for the rest the
// most that any DM has: those that are killed are the ones to leave files behind.
func (w *world) measureFolders() reading {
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
	return r
}

// wantFlat compares the medians of the last two thirds of a soak. In the first,
// the history and the caches fill, which takes some five minutes.
func wantFlat(t *testing.T, readings []reading) {
	n := len(readings)
	table := fmt.Sprintf("%-20s %9s %9s %9s %9s %9s\n", "median of each third", "first", "second", "last", "allowed", "highest")
	for _, g := range gauges {
		var series []float64
		for i, r := range readings {
			value, found := r[g.name]
			if series = append(series, value); !found {
				t.Errorf("shift %d has no reading of %s", i+1, g.name)
			}
		}
		first, second, last := median(series[:n/3]), median(series[n/3:2*n/3]), median(series[2*n/3:])
		got, allowed := last, second*(1+g.share)+g.slack
		if g.limit > 0 {
			got, allowed = slices.Max(series), g.limit
		}
		if got > allowed {
			t.Errorf("%s: %.1f, want at most %.1f; shift by shift: %.0f", g.name, got, allowed, series)
		}
		table += fmt.Sprintf("%-20s %9.1f %9.1f %9.1f %9.1f %9.1f\n", g.name, first, second, last, allowed, slices.Max(series))
	}
	t.Log("\n" + table)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
