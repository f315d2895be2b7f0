package deploy

import (
	"strings"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

// These tests type what docs/install.md and docs/operating.md say.

const rpmInstall = "rpm --quiet -U --force --nodeps /dist/*.rpm"

// copyConfig is tar through ssh, without the ssh.
func copyConfig(from, to *machine) {
	from.Helper()
	unpack := to.command("tar -C /etc -xp")
	unpack.Stdin = strings.NewReader(from.try("tar -C /etc -c gridms").Want(0).Stdout)
	site.Spawn(to.T, unpack).Wait().Want(0)
}

func TestAClusterIsInstalledUpgradedMendedAndRecovered(t *testing.T) {
	l := newLab(t)
	site.Need(t, "rpm")
	dm1, dm2, dm3 := l.boot(1), l.boot(2), l.boot(3)
	all := []*machine{dm1, dm2, dm3}
	whole := func() {
		t.Helper()
		for _, m := range all {
			m.await("gridms status --json", `"can_lose":1`)
		}
	}

	t.Log("Install, with an archive that belongs to the site's own account")
	for _, m := range all {
		m.sh("systemd-sysusers --inline 'u dcache 500'; chown dcache:dcache /dmf")
		if m == dm3 {
			m.sh(rpmInstall)
		} else {
			m.install()
		}
		m.installOlderDaemon()
	}
	dm1.sh("gridmsd init /etc/gridms --service --root /dmf --dm dm1 --dm dm2 --dm dm3 --shared /shared/gridms")
	dm1.sh("sed -i 's/^keep_free.*/keep_free = 0/' /etc/gridms/gridms.toml")
	copyConfig(dm1, dm2)
	copyConfig(dm1, dm3)
	for _, m := range all {
		m.try("systemctl enable gridms; gridmsd check; systemctl start gridms").Want(0, "runs as dcache")
	}
	whole()
	dm1.addPool()
	dm2.try("gridmsd check; gridms reload").Want(0, "logged in to pool@", "dm1 has reloaded", "dm2 has reloaded", "dm3 has reloaded")
	dm3.await("gridms store pool01:/pool/a /dmf/a && echo stored", "stored")
	testutil.Equal(t, "the file's owner", dm2.sh("stat -c %%U /dmf/a"), "dcache")
	dm1.sh("gridms verify --hold --no-wait --name kept /dmf/a")

	t.Log("Upgrade")
	upgradeUnderLoad(all)

	t.Log("Replace a DM")
	dm2.sh("systemctl stop gridms; mv /var/lib/gridms /var/lib/gridms.old; systemctl start gridms")
	whole()
	dm2.try("gridms jobs --name kept").Want(0, "held")

	t.Log("A lost quorum that comes back")
	dm2.sh("systemctl stop gridms")
	dm3.sh("systemctl stop gridms")
	dm1.awaitStatus("NO QUORUM")
	dm1.awaitWatchdog()
	dm3.sh("systemctl start gridms")
	dm1.awaitStatus("2 of 3 DMs up")

	for i, recover := range []string{"gridmsd recover", "mv /var/lib/gridms /var/lib/gridms.old; gridmsd recover --from /root/queue.db"} {
		t.Log("One that does not: ", recover)
		for _, m := range all {
			m.sh("systemctl stop gridms")
		}
		dm1.sh("%s; systemctl start gridms", recover)
		for _, m := range all[1:] {
			m.sh("mv /var/lib/gridms /var/lib/gridms.lost%d; systemctl start gridms", i)
		}
		whole()
		dm3.try("gridms jobs --name kept").Want(0, "held")
	}
	dm2.sh("gridms resume --name kept; gridms wait --name kept")

	t.Log("Remove")
	dm3.sh("rpm -e gridms gridms-client; test -s /etc/gridms/cluster.key; test -s /etc/gridms/service.d/site.conf; test -s /var/lib/gridms/queue.db")
	testutil.Equal(t, "the state after the removal", dm3.property("ActiveState"), "inactive")
}

func TestADMFOutageAMismatchAndFullDisks(t *testing.T) {
	m := oneDM(t)
	const dmsim = "setpriv --reuid gridms gridmsd dmsim --dir /var/log/gridms/dmsim "
	m.sh("mount -t tmpfs -o size=64m,mode=711 state /var/lib/gridms")
	m.useDMF("gridmsd", "/var/log/gridms/dmsim")
	m.start()
	m.sh("gridms store --until tape pool01:/pool/a /dmf/a; " + dmsim + "dmput -r -w /dmf/a")

	t.Log("A DMF outage")
	m.sh(dmsim + "set fail=dmget,dmput,dmattr")
	m.awaitStatus("DMF: ")
	m.try("gridms status").Want(0, "DMF")
	m.try("gridmsd check").Want(1, "is DMF's daemon running")
	m.sh("gridms restore --no-wait --name back /dmf/a pool01:/pool/back; gridms store pool01:/pool/a /dmf/b")
	m.sh("gridms pause --kind restore; " + dmsim + "set fail=; gridms unpause --kind restore; gridms wait --name back; cmp /pool/a /pool/back")
	m.awaitStatus(`"dm1 leads`)

	t.Log("A checksum mismatch")
	m.sh(dmsim + "dmput -r -w /dmf/a; " + dmsim + "rot /dmf/a")
	m.try("gridms restore /dmf/a pool01:/pool/bad").Want(4, "/dmf/a is damaged")
	m.await("journalctl -u gridms --grep 'CHECKSUM MISMATCH'", "/dmf/a")
	m.try("gridms jobs --state failed --path /dmf/a").Want(0, "restore")
	m.try("gridms verify /dmf/a").Want(4)
	m.try("gridms damaged").Want(0, "/dmf/a")
	m.sh("gridms store --until tape pool01:/pool/a /dmf/a; gridms verify /dmf/a")
	testutil.Equal(t, "the damaged files", m.sh("gridms damaged"), "")
	m.sh("gridms retry --state failed --kind restore --path /dmf/a; gridms wait --kind restore --path /dmf/a; cmp /pool/a /pool/bad")
	m.try("gridms trash /dmf/a").Want(0, "/dmf/a")

	t.Log("A full state disk")
	m.try("cat /dev/zero >/var/lib/gridms/filler").Want(1)
	m.await("gridms --retry-for 0 store pool01:/pool/a /dmf/$(date +%N) || echo exit $?", "exit 75")
	m.await("journalctl -u gridms", "takes no changes")
	m.sh("rm /var/lib/gridms/filler")
	m.await("gridms store pool01:/pool/a /dmf/c && echo stored", "stored")
	testutil.Equal(t, "the number of restarts", m.property("NRestarts"), "0")
}

func TestAFullArchiveIsRelievedOfItsTrash(t *testing.T) {
	m := oneDM(t)
	m.sh("mount -t tmpfs -o size=500k,uid=$(id -u gridms) small /dmf")
	m.start()
	m.sh("gridms store pool01:/pool/a /dmf/a; gridms remove /dmf/a")
	id := m.sh("gridms store --no-wait pool01:/pool/a /dmf/b")
	m.await("gridms status "+id, "space")
	m.try("gridms trash").Want(0, "/dmf/a")
	m.sh(`sed -i 's/^trash = "14d"/trash = "1s"/' /etc/gridms/gridms.toml; systemctl restart gridms`)
	m.sh("gridms wait %s; cmp /pool/a /dmf/b", id)
}
