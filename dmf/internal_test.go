package dmf

import (
	"log/slog"
	"os"
	"strings"
	"testing"

	"gridms/dmf/hsm"
)

// DMF lets only a file's owner, or root, migrate or release it.
func TestDmputsRefusalOfAnotherAccountsFileIsNoOutage(t *testing.T) {
	paths := []string{t.TempDir() + "/a"}
	if err := os.WriteFile(paths[0], []byte("a"), 0o644); err != nil {
		t.Fatal(err)
	}
	owner := os.Geteuid()
	if owner == 0 {
		owner = 1000
		if err := os.Chown(paths[0], owner, -1); err != nil {
			t.Fatal(err)
		}
	}
	cfg := DefaultConfig()
	cfg.Dmattr, cfg.Dmput = []string{"sh", "-c", `read p; echo "$p DUL"`}, []string{"sh", "-c", "echo refused >&2; exit 1"}
	for account, outage := range map[int]bool{owner: true, 0: true, owner + 1: false} {
		var log strings.Builder
		c := hsm.New(driver{cfg, account}, cfg.Config, slog.New(slog.NewTextHandler(&log, nil)))
		err := c.Release(t.Context(), paths)
		if _, trouble := c.Trouble(); (err != nil) != outage || (trouble != nil) != outage || !strings.Contains(log.String(), paths[0]) {
			t.Errorf("as uid %d: got %v, trouble %v, and the log %q", account, err, trouble, &log)
		}
	}
}
