package test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"gridms/dmf/dmsim"
	"gridms/test/site"
)

func TestAnOldFESScriptRunsUnchanged(t *testing.T) {
	t.Parallel()
	t.Run("against sshd, GridFTP and DMF's commands", func(t *testing.T) {
		t.Parallel()
		s := site.New(t, site.Options{})
		runFESScript(t, s, oldDataMover(t, s))
	})
	t.Run("against the gateway", func(t *testing.T) {
		s, lofar := start(t, site.Options{})
		runFESScript(t, s, lofar.From(globusHost))
		wantScheduled(t, lofar)
	})
	t.Run("against sshd in front of gridmsd session", func(t *testing.T) {
		s, lofar := start(t, site.Options{})
		runFESScript(t, s, sshdForcing(t, s, fmt.Sprintf("%s session --config %s --user lofar", site.Program(t, "gridmsd"), s.ConfigFile())))
		wantScheduled(t, lofar)
	})
}

func runFESScript(t *testing.T, s *site.Site, c site.Client) {
	g := newGlobus(t, c)
	f := inPool(s, "raw/2026/0000A1", 5*miB+1)
	back := s.Pool.File("back")
	script := func(verb string, local, remote site.File) site.Result {
		return site.Spawn(t, g.command("sh", "testdata/fes-script.sh", verb, local.Path, remote.Path)).Wait()
	}

	equal(t, "the output of put", script("put", f.source, f.archived).Want(0).Stdout, "stored 5242881 bytes\nreleased (OFL)\n")
	equal(t, "the output of get", script("get", back, f.archived).Want(0).Stdout, "found (OFL)\nfetched\nreleased (OFL)\n")
	back.Want(f.data)
	equal(t, "the number of recalls", s.Tape.Count(dmsim.Recalled, f.archived), 1)
	script("get", back, s.Archive("lofar/missing")).Want(1, "is not in the archive")
}

func wantScheduled(t *testing.T, c site.Client) {
	t.Helper()
	for kind, want := range map[string]int{"store": 1, "stage": 1, "restore": 1, "verify": 3} {
		equal(t, "the number of "+kind+" jobs", len(c.Jobs("--kind", kind, "--state", "done")), want)
	}
}

// oldDataMover serves the site's disk without GridMS: a login shell that finds the
// stand-in DMF on its path, and the real GridFTP server in its home.
func oldDataMover(t testing.TB, s *site.Site) site.Client {
	t.Helper()
	home := s.Path("home")
	site.WriteProgram(t, home+"/.globus/sshftp", fmt.Sprintf("#!/bin/sh\nexec %s -ssh -anonymous-user root -allow-root\n", site.Need(t, "globus-gridftp-server")))
	for _, name := range []string{"dmget", "dmput", "dmattr", "dmls"} {
		site.WriteProgram(t, home+"/bin/"+name, fmt.Sprintf("#!/bin/sh\nexec %s dmsim --dir %s %s \"$@\"\n", site.Program(t, "gridmsd"), s.Path("dmsim"), name))
	}
	return sshdForcing(t, s, fmt.Sprintf(`cd %s && PATH=$PWD/bin:$PATH && eval "$SSH_ORIGINAL_COMMAND"`, home))
}

// sshdForcing starts a stock sshd that answers lofar's key with this command, in
// the account that runs the tests.
func sshdForcing(t testing.TB, s *site.Site, command string) site.Client {
	t.Helper()
	dm, port, _ := net.SplitHostPort(s.DM.SSH)
	ip := s.IP(50)
	config := s.Path("forcing_sshd_config")
	must(t, os.WriteFile(config, fmt.Appendf(nil, `ListenAddress %s:%s
HostKey %s
AuthorizedKeysFile %s.pub
AuthenticationMethods publickey
PidFile none
StrictModes no
UsePAM no
SetEnv GORACE=atexit_sleep_ms=0 HOME=%s
Subsystem sftp internal-sftp
Subsystem gridms internal-gridms
Match Address %s,%s
	ForceCommand %s
`, ip, port, s.Path("host_key"), s.Key("lofar"), s.Dir, globusHost, s.Pool.IP, command), 0o600))
	server := site.Spawn(t, exec.Command(site.Need(t, "sshd"), "-D", "-e", "-f", config))
	site.Until(t, "sshd listens", func() bool {
		if !server.Running() {
			t.Fatalf("sshd ended: %v", server.Wait())
		}
		return strings.Contains(server.Stderr(), "Server listening")
	})
	return s.As("lofar").From(globusHost).With("-oUser="+s.Pool.Login, "-oHostName="+ip, fmt.Sprintf("-oHostKeyAlias=[%s]:%s", dm, port))
}
