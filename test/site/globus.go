package site

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
)

// globusScript is how globus-url-copy starts ssh.
const globusScript = "/usr/share/globus/gridftp-ssh"

// Globus returns a maker of commands for which both ssh and sshftp:// use these
// options of ssh, whatever host they name. Each has a mount namespace of its own,
// in which Globus's script calls that ssh.
func Globus(t testing.TB, options []string) func(words ...string) *exec.Cmd {
	t.Helper()
	Need(t, "globus-url-copy")
	if exec.Command("unshare", "--mount", "true").Run() != nil {
		Skip(t, "giving globus-url-copy another ssh takes a mount namespace, and so root")
	}
	account, err := user.Current()
	must(t, err)
	if _, err := os.Stat(filepath.Join(account.HomeDir, ".globus/gridftp-ssh")); err == nil {
		Skip(t, "~/.globus/gridftp-ssh would lead globus-url-copy elsewhere")
	}
	script, err := os.ReadFile(globusScript)
	must(t, err)
	if !strings.Contains(string(script), "/usr/bin/ssh $port_str") {
		t.Fatalf("%s does not call ssh as expected", globusScript)
	}
	dir := t.TempDir()
	WriteProgram(t, dir+"/ssh", fmt.Sprintf("#!/bin/sh\nexec %s '%s' \"$@\"\n", Need(t, "ssh"), strings.Join(options, "' '")))
	WriteProgram(t, dir+"/gridftp-ssh", strings.ReplaceAll(string(script), "/usr/bin/ssh $port_str", dir+"/ssh"))
	return func(words ...string) *exec.Cmd {
		const enter = `mount --bind "$0"/gridftp-ssh ` + globusScript + ` && PATH=$0:$PATH exec "$@"`
		cmd := exec.Command("unshare", append([]string{"--mount", "sh", "-c", enter, dir}, words...)...)
		cmd.Env = append(os.Environ(), "GLOBUS_REMOTE_SSHFTP=")
		return cmd
	}
}

// WriteProgram leaves the writing to another process. A file that this one has
// open while a parallel test forks could be busy when it is run.
func WriteProgram(t testing.TB, path, text string) {
	t.Helper()
	cmd := exec.Command("install", "-D", "/dev/stdin", path)
	cmd.Stdin = strings.NewReader(text)
	Spawn(t, cmd).Wait().Want(0)
}
