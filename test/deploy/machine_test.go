package deploy

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

// A lab is a network that leads nowhere, and two directories that its machines share: /dmf and /shared.
type lab struct {
	*testing.T
	archive string
	shared  string
	network *site.Process // holds the namespace, which has the bridge
}

func newLab(t *testing.T) *lab {
	t.Helper()
	t.Parallel()
	for _, program := range []string{"systemd-nspawn", "dpkg", "ip", "sshd"} {
		site.Need(t, program)
	}
	if os.Geteuid() != 0 {
		site.Skip(t, "containers take root")
	}
	packages(t)
	l := &lab{T: t, archive: filepath.Join(t.TempDir(), "archive"), shared: t.TempDir()}
	testutil.Must(t, os.Mkdir(l.archive, 0o755))
	testutil.Must(t, os.Chmod(l.shared, 0o755))
	l.network = site.Spawn(t, exec.Command("unshare", "--net", "sh", "-ec", "ip link add name lab up type bridge; echo up; exec sleep infinity"))
	testutil.Until(t, "the network is up", func() bool { return l.network.Stdout() != "" || !l.network.Running() })
	if !l.network.Running() {
		l.network.Wait().Want(0)
	}
	return l
}

// A machine is a container with systemd as its first process. Its /usr is an
// overlay on the host's, and all the rest is its own.
type machine struct {
	*testing.T
	name, root string
	init       string // the process id of its systemd, on the host
}

// launcher runs in a mount namespace of its own, where nspawn gets a /run that is
// not the host's. Machines must not share a control group.
const launcher = `
for group in $GROUPS_TO_JOIN; do echo $$ >$group/cgroup.procs; done
mount -t tmpfs run /run
exec systemd-nspawn --quiet --boot --register=no --keep-unit --console=pipe --link-journal=no \
	--resolv-conf=off --timezone=off --network-bridge=lab "$@" systemd.unit=basic.target`

// boot starts the machine dmN, at 10.0.0.N.
func (l *lab) boot(n int) *machine {
	l.Helper()
	dir := l.TempDir()
	m := &machine{T: l.T, name: fmt.Sprint("dm", n), root: filepath.Join(dir, "root")}
	m.writeBaseFiles()
	testutil.Must(l.T, os.Mkdir(dir+"/usr", 0o755))

	cmd := exec.Command("nsenter", "--net", "--target", strconv.Itoa(l.network.PID()), "unshare", "--mount", "sh", "-ec", launcher, "sh",
		"--machine", m.name, "--directory", m.root, "--overlay", "/usr:"+dir+"/usr:/usr",
		"--bind", l.archive+":/dmf", "--bind", l.shared+":/shared", "--bind-ro", dist+":/dist")
	cmd.Env = append(os.Environ(), "GROUPS_TO_JOIN="+strings.Join(controlGroups(l.T), " "))
	nspawn := site.Spawn(l.T, cmd)
	testutil.Until(l.T, m.name+" has booted", func() bool {
		if !nspawn.Running() {
			l.Fatal(nspawn.Wait())
		}
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", nspawn.PID()))
		m.init = strings.TrimSpace(string(children))
		name, _ := os.ReadFile("/proc/" + m.init + "/comm")
		return string(name) == "systemd\n" && m.try("systemctl is-active basic.target").Exit == 0
	})
	l.Cleanup(func() {
		if l.Failed() {
			l.Logf("the journal of %s:\n%s", m.name, m.try("journalctl -n 25 -u gridms.service -u gridms.socket -u pool").Stdout)
		}
	})
	m.sh("ip link set host0 up; ip address add 10.0.0.%d/24 dev host0", n)
	return m
}

// writeBaseFiles writes the least that systemd, dpkg and sshd need outside /usr.
func (m *machine) writeBaseFiles() {
	for _, dir := range []string{"usr", "root", "etc/ssh", "var/lib/dpkg/info", "var/lib/dpkg/updates", "var/log", "var/tmp"} {
		testutil.Must(m.T, os.MkdirAll(filepath.Join(m.root, dir), 0o755))
	}
	for _, link := range []string{"bin", "sbin", "lib", "lib64"} {
		testutil.Must(m.T, os.Symlink("usr/"+link, filepath.Join(m.root, link)))
	}
	installed := run(m.T, "dpkg-query", "-W", "-f", "Package: ${Package}\nStatus: install ok installed\nVersion: ${Version}\nArchitecture: all\nMaintainer: -\nDescription: -\n\n",
		"systemd").Want(0).Stdout
	for name, content := range map[string]string{
		"etc/os-release": "ID=test\n", "etc/hostname": m.name, "etc/machine-id": fmt.Sprintf("%032x\n", m.name),
		"etc/passwd": "root:x:0:0::/root:/bin/sh\nsshd:x:99:99::/:/bin/false\n", "etc/group": "root:x:0:\n",
		"etc/hosts":          "127.0.0.1 localhost\n10.0.0.1 dm1 pool01\n10.0.0.2 dm2\n10.0.0.3 dm3\n",
		"etc/nsswitch.conf":  "passwd: files systemd\nhosts: files\n",
		"etc/manpath.config": "MANDATORY_MANPATH /usr/share/man\n",
		"etc/.updated":       "", "var/.updated": "", // or the boot rebuilds caches
		"var/lib/dpkg/status": installed, "var/lib/dpkg/info/systemd.list": "",
	} {
		testutil.Must(m.T, os.WriteFile(filepath.Join(m.root, name), []byte(content), 0o644))
	}
}

// controlGroups makes one below this process's own, in each hierarchy that
// systemd uses to keep track of processes. All get one name, since nspawn copies
// it from one hierarchy to the other.
func controlGroups(t *testing.T) (groups []string) {
	own, err := os.ReadFile("/proc/self/cgroup")
	testutil.Must(t, err)
	name := "gridms-test-" + rand.Text()
	for _, h := range [][2]string{{"\n0::", ""}, {"\n0::", "unified"}, {":name=systemd:", "systemd"}} {
		_, path, _ := strings.Cut("\n"+string(own), h[0])
		path, _, _ = strings.Cut(path, "\n")
		parent := filepath.Join("/sys/fs/cgroup", h[1], path)
		if _, err := os.Stat(parent + "/cgroup.procs"); err != nil {
			continue
		}
		group := filepath.Join(parent, name)
		testutil.Must(t, os.Mkdir(group, 0o755))
		t.Cleanup(func() {
			testutil.Until(t, "the machine's processes are gone", func() bool { return removeGroup(group) })
		})
		groups = append(groups, group)
	}
	return groups
}

// removeGroup ends the processes in a control group, and removes it if it can.
func removeGroup(group string) bool {
	var dirs []string
	_ = filepath.WalkDir(group, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	for _, dir := range slices.Backward(dirs) {
		pids, _ := os.ReadFile(dir + "/cgroup.procs")
		for field := range strings.FieldsSeq(string(pids)) {
			if pid, _ := strconv.Atoi(field); pid > 0 {
				_ = syscall.Kill(pid, syscall.SIGKILL) // it may just have ended
			}
		}
		_ = os.Remove(dir)
	}
	_, err := os.Stat(group)
	return err != nil
}

func (m *machine) command(script string) *exec.Cmd {
	cmd := exec.Command("nsenter", "--all", "--root", "--wd", "--target", m.init, "sh", "-ec", script)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin", "HOME=/root"}
	return cmd
}

// try runs a script as root.
func (m *machine) try(script string) site.Result {
	m.Helper()
	return site.Spawn(m.T, m.command(script)).Wait()
}

// sh runs a script that must succeed, and returns its output.
func (m *machine) sh(format string, args ...any) string {
	m.Helper()
	return strings.TrimSpace(m.try(fmt.Sprintf(format, args...)).Want(0).Stdout)
}

// await repeats a script until it prints a phrase.
func (m *machine) await(script, phrase string) {
	m.Helper()
	var last site.Result
	defer func() {
		if m.Failed() {
			m.Log(last)
		}
	}()
	testutil.Until(m.T, fmt.Sprintf("%s says %q on %s", script, phrase, m.name), func() bool {
		last = m.try(script)
		return strings.Contains(last.Stdout+last.Stderr, phrase)
	})
}

// property returns one of the service's.
func (m *machine) property(name string) string {
	m.Helper()
	return m.sh("systemctl show gridms --value -p %s", name)
}

func (m *machine) awaitStatus(phrase string) {
	m.Helper()
	m.await("systemctl status gridms | grep Status:", phrase)
}

// awaitWatchdog waits until the daemon has fed it twice more.
func (m *machine) awaitWatchdog() {
	m.Helper()
	fed := map[string]bool{}
	testutil.Until(m.T, "the watchdog is fed", func() bool {
		fed[m.property("WatchdogTimestampMonotonic")] = true
		return len(fed) > 2
	})
}

func (m *machine) install() string {
	m.Helper()
	return m.sh("dpkg --force-unsafe-io -i /dist/*.deb")
}

// configure appends to the config.
func (m *machine) configure(text string) {
	m.Helper()
	m.sh("cat >>/etc/gridms/gridms.toml <<'END'\n%s\nEND", text)
}

// addPool makes this machine the FES node pool01 too, with stock sshd.
func (m *machine) addPool() {
	m.Helper()
	m.sh(`systemd-sysusers --inline 'u pool - - /pool /bin/sh'
		mkdir -p /run/sshd /pool; chown pool /pool; sed -i 's/^pool:!\**/pool:*/' /etc/shadow
		ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/key
		printf '%%s\n' 'HostKey /etc/ssh/key' 'Port 2200' 'AuthorizedKeysFile /etc/gridms/mover_key.pub' 'Subsystem sftp internal-sftp' >/etc/ssh/sshd_config
		systemd-run --unit pool /usr/sbin/sshd -D
		head -c 300000 /dev/urandom >/pool/a`)
	m.await("ssh-keyscan -t ed25519 -p 2200 pool01 | tee -a /etc/gridms/known_hosts", "ssh-ed25519")
	m.sh("cat >/etc/gridms/conf.d/site.toml <<'END'\n%s\nEND", "[[fes]]\nname = 'pool01'\naddress = '{name}:2200'\nlogin = 'pool'\npaths = ['/pool']")
}
