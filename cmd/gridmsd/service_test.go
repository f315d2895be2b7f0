package main

import (
	"errors"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"syscall"
	"testing"

	"gridms/test/testutil"
)

func TestCheckSaysWhichDMFCommandsNeedTheSetuidDropIn(t *testing.T) {
	t.Parallel()
	for name, bit := range map[string]os.FileMode{"dmget": os.ModeSetuid, "dmput": os.ModeSetgid, "dmattr": os.ModeSetuid, "dmusrcmd": os.ModeSetuid} {
		s := newTrial(t)
		for _, command := range []string{"dmget", "dmput", "dmattr", "dmusrcmd"} {
			testutil.Must(t, os.WriteFile(s.path(command), []byte("#!/bin/sh\n"), 0o700))
		}
		testutil.Must(t, os.Chmod(s.path(name), 0o750|bit))
		s.edit("#[dmf]", "[dmf]\ndmget = ['./dmget']\ndmput = ['nice', '"+s.path("dmput")+"']\ndmattr = ['./dmattr']")
		expect(t, s.tool("check"), 0, `gridms.service, [^ ]*/`+name+` would need .*setuid.conf`)
	}
}

func TestCheckTriesTheDashboardsPasswordAndTheAuditLog(t *testing.T) {
	t.Parallel()
	s := newTrial(t)
	s.edit(`#http = "127.0.0.1:2224"`, `http = "localhost:0"`)
	s.edit(`"web_password"`, `"password"`)
	s.edit("#[dmf]", "[audit]\nfile = 'logs/audit'")
	expect(t, s.tool("check"), 1, `FAULT +web .*password`, `FAULT +audit .*logs/audit`)
	testutil.Must(t, errors.Join(os.WriteFile(s.path("password"), []byte("long enough to be a password\n"), 0o600), os.Mkdir(s.path("logs"), 0o700)))
	expect(t, s.tool("check"), 0, `ok +web`, `ok +audit`)
}

func TestRootReadsAStoppedQueueWithItsOwnersRightsOnly(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("takes root")
	}
	s := newTrial(t)
	s.serve()
	s.stop()
	const nobody = 65534
	testutil.Must(t, os.Chown(s.path("state"), nobody, 0)) // and not the queue in it
	testutil.Must(t, exec.Command("chmod", "-R", "g+rX", filepath.Dir(s.dir)).Run())
	backup := s.tool("backup", s.path("copy"))
	backup.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Groups: []uint32{0}}} // as after a login
	expect(t, backup, 1, "permission denied")
}

func TestAnAuditLogInTheArchiveIsRefused(t *testing.T) {
	t.Parallel()
	s := newTrial(t)
	s.edit("#[dmf]", "[audit]\nfile = 'archive/audit'")
	expect(t, s.tool("check"), 2, "audit.file .* local disk")
}

func TestInitForTheServiceRefusesWhatCouldNotWork(t *testing.T) {
	t.Parallel()
	dir, me := filepath.Join(t.TempDir(), "etc"), testutil.Value(user.Current()).Username
	for complaint, args := range map[string][]string{
		"needs --service":    {"--account", me},
		"needs --root":       {"--service"},
		"control characters": {"--service", "--root", "/a\nUser=root"},
		"without a port":     {"--service", "--root", "/a", "--dm", "dm1:22"},
		"give a host name":   {"--service", "--root", "/a", "--dm", "10.0.0.1"},
		"two DMs are named":  {"--service", "--root", "/a", "--dm", "dm1.a,dm1.b"},
		"no account":         {"--service", "--root", "/a", "--dm", "dm1", "--account", "no such"},
	} {
		expect(t, gridmsd(t, append([]string{"init", dir}, args...)...), 2, complaint)
	}
	if _, err := os.Stat(dir); err == nil {
		t.Error("a refused init has written something")
	}
	expect(t, gridmsd(t, "init", dir, "--service", "--root", "/a", "--dm", "dm1.example.org", "--account", me), 0, "runs the service as "+me)
}

func TestInitAndCheckSayWhenNothingWouldGoToTape(t *testing.T) {
	t.Parallel()
	s := newTrial(t)
	onPath := func(cmd *exec.Cmd) *exec.Cmd {
		cmd.Env = append(cmd.Env, "PATH="+s.dir)
		return cmd
	}
	expect(t, onPath(gridmsd(t, "init", s.path("other"), "--root", s.path("archive"))), 0, `no \[dmf\] table`)
	expect(t, onPath(s.tool("check")), 0, `ok +dmf`)
	testutil.Must(t, os.WriteFile(s.path("dmattr"), nil, 0o700))
	expect(t, onPath(s.tool("check")), 0, `warn +dmf .*nothing goes to tape`)
}

func TestCheckWarnsOfAMarkerThatIsOffline(t *testing.T) {
	t.Parallel()
	s := newTrial(t)
	testutil.Must(t, os.WriteFile(s.path("archive/.gridms-disk"), []byte(`{"format":1,"cluster":"gridms"}`), 0o600))
	s.edit("#[dmf]", `[dmf]
dmget = ["true"]
dmput = ["true"]
dmattr = ["sh", "-c", "read path; echo $path DUL"]`)
	expect(t, s.tool("check"), 0, `ok +dmf`)
	s.edit("DUL", "OFL")
	expect(t, s.tool("check"), 0, `warn +dmf .*\.gridms-disk is OFL.*dmget`)
}
