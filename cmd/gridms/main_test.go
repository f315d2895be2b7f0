package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestFlagsOverrideTheFileAndStopAtTheCommand(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "client.toml")
	if err := os.WriteFile(file, []byte("dm = ['dm1']\nuser = 'lofar'\nidentity = 'key'\ntimeout = '9s'\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("GRIDMS_CLIENT_CONFIG", file)

	o, err := parse([]string{"--dm", "a:1,b:2", "--user=admin", "jobs", "--user", "atlas"})
	if err != nil || !slices.Equal(o.DMs, []string{"a:1", "b:2"}) || o.User != "admin" || o.Identity != filepath.Join(dir, "key") ||
		o.Timeout.D() != 9*time.Second || !slices.Equal(o.command, []string{"jobs", "--user", "atlas"}) {
		t.Errorf("got %+v, %v", o, err)
	}
	if o, err := parse([]string{"--socket", "here.sock", "status"}); err != nil || o.DMs != nil || o.Socket != "here.sock" {
		t.Errorf("--socket gave %+v, %v", o, err)
	}
	for _, args := range [][]string{
		{},
		{"--dms", "a", "status"},
		{"--dm", "a", "--socket", "b", "status"},
		{"--config", filepath.Join(dir, "missing"), "status"},
		{"status"}, // the key is missing
	} {
		if exit := run(args); exit != 2 {
			t.Errorf("%q gave exit %d", args, exit)
		}
	}
}
