package admin

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

// A keyDir is a directory in which a test makes keys and certificates with OpenSSH's programs.
// Its methods take names within the directory.
type keyDir struct {
	t   *testing.T
	dir string
}

func (d keyDir) path(name string) string { return filepath.Join(d.dir, name) }

func (d keyDir) read(name string) string { return string(testutil.Value(os.ReadFile(d.path(name)))) }

// write replaces a file in one step, since a program may be reading it.
func (d keyDir) write(name, text string) {
	testutil.Must(d.t, os.WriteFile(d.path(name+".tmp"), []byte(text), 0o600))
	testutil.Must(d.t, os.Rename(d.path(name+".tmp"), d.path(name)))
}

func (d keyDir) run(program string, args ...string) site.Result {
	d.t.Helper()
	cmd := exec.Command(site.Need(d.t, program), args...)
	cmd.Dir = d.dir
	return site.Spawn(d.t, cmd).Wait()
}

// keygen runs ssh-keygen with the words of line.
func (d keyDir) keygen(line string) string {
	d.t.Helper()
	return d.run("ssh-keygen", strings.Fields(line)...).Want(0).Stdout
}

// newKey makes a key, and returns the line of its .pub file.
func (d keyDir) newKey(name, kind string) string {
	d.t.Helper()
	args := []string{"-q", "-t", kind, "-N", "", "-f", name}
	if kind == "rsa" {
		args = append(args, "-b", "2048")
	}
	d.run("ssh-keygen", args...).Want(0)
	return d.read(name + ".pub")
}

func (d keyDir) fingerprint(name string) string { return strings.Fields(d.keygen("-l -f " + name))[1] }

// ssh runs a command with the real ssh, which offers the named key and its certificate.
func (d keyDir) ssh(key, user, address string, flagsAndCommand ...string) site.Result {
	d.t.Helper()
	return d.run("ssh", append([]string{"-F", "ssh_config", "-i", key, "ssh://" + user + "@" + address}, flagsAndCommand...)...)
}

// An sshd is a stock sshd whose host key is sshd_key, and whose authorized_keys is sshd_authorized.
type sshd struct {
	*site.Process
	t       *testing.T
	address string
}

// startSSHD starts an sshd on one of the site's addresses, with a new ECDSA host key.
func (d keyDir) startSSHD(s *site.Site, settings string) sshd {
	address := s.IP(60) + ":24022"
	d.newKey("sshd_key", "ecdsa")
	d.write("sshd_config", fmt.Sprintf(`ListenAddress %s
HostKey %s
AuthorizedKeysFile %s
AuthenticationMethods publickey
PidFile none
StrictModes no
UsePAM no
Subsystem sftp internal-sftp
`, address, d.path("sshd_key"), d.path("sshd_authorized"))+settings)
	server := sshd{site.Spawn(d.t, exec.Command(site.Need(d.t, "sshd"), "-D", "-e", "-f", d.path("sshd_config"))), d.t, address}
	server.awaitStart(1)
	return server
}

func (s sshd) starts() int { return strings.Count(s.Stderr(), "Server listening") }

func (s sshd) awaitStart(n int) {
	testutil.Until(s.t, "sshd listens", func() bool {
		if !s.Running() {
			s.t.Fatalf("sshd ended: %v", s.Wait())
		}
		return s.starts() >= n
	})
}

func (s sshd) reload() {
	next := s.starts() + 1
	s.Signal(syscall.SIGHUP)
	s.awaitStart(next)
}

// pin returns the line of known_hosts for a server at HOST:PORT.
func pin(address, publicKey string) string {
	return "[" + strings.Replace(address, ":", "]:", 1) + " " + publicKey
}
