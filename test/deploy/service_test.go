package deploy

import (
	"os"
	"strings"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

const admin = "ssh -F none -i /etc/gridms/admin_key -o BatchMode=yes -o UserKnownHostsFile=/etc/gridms/client_known_hosts"

// oneDM installs and sets up a machine whose archive belongs to the package's
// account. It does not start the service.
func oneDM(t *testing.T) *machine {
	t.Helper()
	m := newLab(t).boot(1)
	m.install()
	m.sh("chown gridms:gridms /dmf; gridmsd init /etc/gridms --service --root /dmf; sed -i 's/^keep_free.*/keep_free = 0/' /etc/gridms/gridms.toml")
	m.addPool()
	m.sh("systemctl enable gridms")
	return m
}

// useDMF configures the stand-in, as the given program with the given state directory.
func (m *machine) useDMF(program, dir string) {
	m.Helper()
	text := "[dmf]\npoll = '100ms'\n"
	for _, name := range []string{"dmget", "dmput", "dmattr"} {
		text += name + " = ['" + program + "', 'dmsim', '--dir', '" + dir + "', '" + name + "']\n"
	}
	m.configure(text)
}

func (m *machine) start() {
	m.Helper()
	m.sh("systemctl restart gridms")
	m.await("gridms status --json", `"leader":"dm`)
	m.await("ls -a /dmf", ".gridms")
}

func TestTheServiceFromInstallToPurge(t *testing.T) {
	m := oneDM(t)
	m.useDMF("gridmsd", "/var/lib/gridms/dmsim")
	m.try("gridmsd check").Want(0, "runs as gridms", "logged in to pool@")
	m.start()

	t.Log("it runs as its own account, in its sandbox")
	pid := m.property("MainPID")
	testutil.Equal(t, "the daemon's account", m.sh("stat -c %%U /proc/%s", pid), "gridms")
	m.try("cat /proc/"+pid+"/status").Want(0, "NoNewPrivs:\t1", "Seccomp:\t2", "CapBnd:\t0000000000000000")
	m.try("nsenter -m -t "+pid+" touch /pool/x").Want(1, "Read-only")
	testutil.Equal(t, "what other accounts can read", m.sh("find /var/lib/gridms -maxdepth 1 -type f -size +0 -perm /o+r"), "")
	m.awaitStatus("dm1 leads, 1 of 1 DMs up")

	t.Log("a file goes to tape and back, through a setgid directory")
	m.sh("install -d -o gridms -g gridms -m 2775 /dmf/run")
	m.sh(admin + " -p 2222 admin@dm1 store pool01:/pool/a run/1/a --until tape; " + admin + " -p 2222 admin@dm1 mkdir -m 2770 run/2")
	m.sh("setpriv --reuid gridms gridmsd dmsim --dir /var/lib/gridms/dmsim dmput -r -w /dmf/run/1/a")
	m.try("gridms locate --json /dmf/run/1/a").Want(0, `"state":"OFL"`, `"adler32"`)
	m.sh("gridms restore /dmf/run/1/a pool01:/pool/back; cmp /pool/a /pool/back")

	t.Log("it knows accounts that are not in /etc/passwd")
	m.sh(`mkdir -p /run/userdb; echo '{"userName":"carol","uid":4242,"gid":4242}' >/run/userdb/carol.user; ln -s carol.user /run/userdb/4242.user
		install -o 4242 /dev/null /dmf/run/carols`)
	m.try(admin+" -p 2222 admin@dm1 ls -l run/carols").Want(0, " carol ")

	t.Log("a bad file fails the reload, and changes nothing")
	m.configure("[[user]]\nname = 'alice'\nauthorized_keys = 'keys/alice'\npaths = []\nfes_paths = []")
	m.try("systemctl reload gridms").Want(1, "failed")
	m.awaitStatus("RELOAD FAILED")
	m.await("journalctl -u gridms", "keys/alice")
	m.sh(admin + " -p 2222 admin@dm1 status")

	t.Log("a good one is in force when systemctl returns")
	m.sh("cp /etc/gridms/keys/admin /etc/gridms/keys/alice; systemctl reload gridms; " + admin + " -p 2222 alice@dm1 status")
	m.awaitStatus(`"dm1 leads`)
	m.sh(`sed -i 's/^trash = "14d"/trash = "1d"/' /etc/gridms/gridms.toml; systemctl reload gridms`)
	m.awaitStatus("restart needed for [disk]")
	testutil.Equal(t, "the process after the reloads", m.property("MainPID"), pid)

	t.Log("it comes back after a kill, with its queue")
	m.sh("gridms store --hold --no-wait --name kept pool01:/pool/a /dmf/b; kill -9 %s", pid)
	m.await("systemctl show gridms -p NRestarts -p SubState | sort | xargs", "NRestarts=1 SubState=running")
	m.sh("gridms resume --name kept; gridms wait --name kept; cmp /pool/a /dmf/b")

	t.Log("an upgrade leaves it running")
	const precious = "find /etc/gridms -type f | sort | xargs cksum; stat -c '%n %U' /var/lib/gridms /var/lib/gridms/queue.db; id gridms"
	before, pid := m.try(precious).Want(0).Stdout, m.property("MainPID")
	if out := m.install(); !strings.Contains(out, "until you restart it") {
		t.Errorf("the upgrade said:\n%s", out)
	}
	testutil.Equal(t, "the process after the upgrade", m.property("MainPID"), pid)
	m.sh("systemctl is-enabled gridms")

	t.Log("a purge stops it, and destroys nothing")
	m.sh("dpkg --purge gridms gridms-client; test ! -e /proc/%s; test ! -L /etc/systemd/system/multi-user.target.wants/gridms.service", pid)
	testutil.Equal(t, "what is left", m.try(precious).Want(0).Stdout, before)
	m.install()
	m.start()
	m.try("gridms jobs --name kept").Want(0, "done")
}

func TestTheUnitsAreSoundAndTight(t *testing.T) {
	site.Need(t, "man") // with which verify looks for the documentation
	m := newLab(t).boot(1)
	m.install()
	testutil.Equal(t, "what verify says", m.sh("systemd-analyze verify gridms.service gridms.socket 2>&1"), "")
	t.Log(m.sh("systemd-analyze security --threshold=30 gridms.service >/tmp/score; tail -n 1 /tmp/score"))
	m.sh("ln -s /usr/share/gridms/setuid.conf /etc/gridms/service.d/; gridmsd init /etc/gridms --service --root '/my archive'; systemctl enable gridms")
	testutil.Equal(t, "what verify says of the drop-ins", m.sh("systemd-analyze verify gridms.service 2>&1"), "")
	t.Log("with setuid.conf: ", m.sh("systemd-analyze security gridms.service | tail -n 1"))

	t.Log("check finds an archive that the account, or the sandbox, may not write")
	m.sh("rm /etc/gridms/service.d/setuid.conf; mkdir '/my archive'")
	m.try("gridmsd check").Want(1, "daemon-reload")
	m.try("systemctl daemon-reload; gridmsd check").Want(1, "cannot write in /my archive")
	m.sh("chown gridms '/my archive' /dmf; gridmsd check")
	m.try(`sed -i 's,"/my archive",  "/dmf",' /etc/gridms/gridms.toml; gridmsd check`).Want(1, "add ReadWritePaths=-/dmf")

	t.Log("a bad config fails the start")
	m.configure("nonsense")
	m.try("systemctl start gridms").Want(1)
	m.await("journalctl -u gridms", "gridms.toml")
}

func TestTheSocketUnitGivesPort22ToAnOrdinaryAccount(t *testing.T) {
	m := oneDM(t)
	m.sh(`sed -i 's/":2222"/":22"/' /etc/gridms/gridms.toml; sed -i 's/^\[dm1\]:2222/dm1/' /etc/gridms/client_known_hosts`)
	m.try("gridmsd check").Want(1, "systemctl enable gridms.socket")
	m.try("systemctl enable gridms.socket; gridmsd check").Want(0, "gridms.socket opens the port")
	m.start()
	m.sh(admin + " admin@dm1 store pool01:/pool/a a; cmp /pool/a /dmf/a")

	m.sh("kill -9 %s", m.property("MainPID"))
	m.await(admin+" admin@dm1 jobs", "done")

	m.sh("systemctl stop gridms")
	m.try(admin+" admin@dm1 status").Want(255, "Connection refused")
	testutil.Equal(t, "the state after a client has called", m.property("ActiveState"), "inactive")
	m.start()
	m.sh(admin + " admin@dm1 status")
}

func TestSetuidCommandsNeedTheDropInAndNothingElse(t *testing.T) {
	m := oneDM(t)
	// Only a program with root's capabilities can enter this spool.
	m.sh("install -D -m 4755 /usr/bin/gridmsd /opt/dmf/sim; install -d -o pool -m 700 /var/spool/dmf")
	m.useDMF("/opt/dmf/sim", "/var/spool/dmf/state")
	m.try("gridmsd check").Want(1, "/opt/dmf/sim", "ln -s /usr/share/gridms/setuid.conf")
	m.start()
	m.awaitStatus("DMF: ")

	m.sh("ln -s /usr/share/gridms/setuid.conf /etc/gridms/service.d/; systemctl daemon-reload")
	m.start()
	m.try("gridmsd check").Want(0, "dmattr answers")
	m.sh("gridms store --until tape pool01:/pool/a /dmf/a; /opt/dmf/sim dmsim --dir /var/spool/dmf/state dmput -r -w /dmf/a")
	m.sh("gridms restore /dmf/a pool01:/pool/back; cmp /pool/a /pool/back")
	m.try("cat /proc/"+m.property("MainPID")+"/status").Want(0, "CapEff:\t0000000000000000")
}

func TestTheWatchdogEndsAFrozenDaemonButNotOneWhoseArchiveHangs(t *testing.T) {
	m := oneDM(t)
	fuse, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		site.Skip(t, "no FUSE: "+err.Error())
	}
	defer fuse.Close()
	m.start()

	// Nobody serves this file system, so every call on it hangs.
	mount := m.command("mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0,allow_other hung /dmf")
	mount.ExtraFiles = []*os.File{fuse}
	site.Spawn(t, mount).Wait().Want(0)
	m.awaitStatus("DISK: /dmf does not answer")
	m.awaitWatchdog()
	testutil.Must(t, fuse.Close())
	m.sh("umount -cl /dmf")
	m.awaitStatus(`"dm1 leads`)
	testutil.Equal(t, "the number of restarts", m.property("NRestarts"), "0")

	m.sh("printf '[Service]\nWatchdogSec=2s\n' >/etc/gridms/service.d/short.conf; systemctl daemon-reload; systemctl restart gridms")
	m.sh("kill -STOP %s", m.property("MainPID"))
	m.await("journalctl -u gridms", "Failed with result 'watchdog'")
	m.await("gridms status --json", `"leader":"dm1"`)
}
