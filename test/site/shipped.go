package site

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Shipped returns the path of cmd/name as sites get it: without fault injection
// or the race detector, and static unless it is the daemon.
func Shipped(t testing.TB, name string) string {
	t.Helper()
	programs.Lock()
	defer programs.Unlock()
	key := filepath.Join("shipped", name)
	path := filepath.Join(programs.dir, key)
	err, tried := programs.built[key]
	if !tried {
		cmd := exec.Command("go", "build", "-o", path, "gridms/cmd/"+name)
		if name != "gridmsd" {
			cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		}
		if out, failure := cmd.CombinedOutput(); failure != nil {
			err = fmt.Errorf("%w\n%s", failure, out)
		}
		programs.built[key] = err
	}
	if err != nil {
		t.Fatalf("building %s: %v", name, err)
	}
	return path
}

// StartShipped is Start with the Shipped daemon, for loads that would take
// minutes under the race detector.
func StartShipped(t testing.TB, o Options) *Site {
	t.Helper()
	s := New(t, o)
	for _, dm := range s.DMs {
		dm.LaunchShipped()
	}
	for _, dm := range s.DMs {
		dm.Ready()
	}
	return s
}

// LaunchShipped is Launch with the Shipped daemon.
func (dm *DM) LaunchShipped() {
	s := dm.site
	s.t.Helper()
	dm.Process = Spawn(s.t, exec.Command(Shipped(s.t, "gridmsd"), "serve", "--config", s.ConfigFile(), "--node", dm.Name))
	dm.runs = append(dm.runs, dm.Process)
}
