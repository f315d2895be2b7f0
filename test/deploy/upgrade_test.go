package deploy

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"

	"gridms/test/site"
	"gridms/test/testutil"
)

// installOlderDaemon replaces the package's daemon with one of another version. That is built from
// today's code too; test/formats upgrades from the last release.
func (m *machine) installOlderDaemon() {
	m.Helper()
	write := m.command("cat >/usr/bin/gridmsd")
	write.Stdin = bytes.NewReader(testutil.Value(os.ReadFile(site.Program(m.T, "gridmsd"))))
	site.Spawn(m.T, write).Wait().Want(0)
}

// upgradeSteps returns the commands under "Upgrade" in the manual, as they are for the machine m.
func upgradeSteps(m *machine, rpm bool) string {
	manual := string(testutil.Value(os.ReadFile(checkout + "/docs/operating.md")))
	_, section, _ := strings.Cut(manual, "\n## Upgrade\n")
	_, steps, _ := strings.Cut(section, "```sh\n")
	steps, _, _ = strings.Cut(steps, "```")
	install := "dpkg --force-unsafe-io -i gridms*.deb"
	if rpm {
		install = rpmInstall
	}
	return "cd /dist\n" + strings.NewReplacer("dm1", m.name, "dpkg -i gridms*.deb", install).Replace(steps)
}

// upgradeUnderLoad follows the manual on each DM, of which the last has the RPMs. No command may fail.
func upgradeUnderLoad(all []*machine) {
	load := startLoad(all)
	for i, m := range all {
		load.awaitProgress()
		ownLine := "gridms nodes | grep '^" + m.name + " .* up '"
		testutil.Equal(m.T, "whether "+m.name+" has the new version too early", strings.Contains(m.sh("%s", ownLine), version), false)
		m.try(upgradeSteps(m, i == len(all)-1)).Want(0, "safe to stop")
		m.await(ownLine, version)
	}
	load.awaitProgress()
	load.stopAndCheck()
	all[0].await("gridms status --json", `"verdict":"healthy"`)
	all[0].try("gridms status --json").Want(0, `"failed":0`)
}

// A load stores a file, restores it and compares it, again and again. It runs on the pool, with a
// client for each DM that tries that DM first.
type load struct {
	pool    *machine
	clients []*site.Process
}

const loadScript = `
gridms() { command gridms --dm %s --user admin -i /etc/gridms/admin_key --known-hosts /etc/gridms/client_known_hosts "$@" >&2; }
n=0
while [ ! -e /root/stop ]; do
	n=$((n + 1))
	name=load-%d-$n
	gridms store pool01:/pool/a /dmf/$name
	gridms restore /dmf/$name pool01:/pool/$name
	cmp /pool/a /pool/$name
	rm /pool/$name
	echo $n
done`

func startLoad(all []*machine) *load {
	l := &load{pool: all[0]}
	for first := range all {
		var dms []string
		for i := range all {
			dms = append(dms, all[(first+i)%len(all)].name+":2222")
		}
		l.clients = append(l.clients, site.Spawn(l.pool.T, l.pool.command(fmt.Sprintf(loadScript, strings.Join(dms, ","), first))))
	}
	return l
}

func roundsOf(client *site.Process) int { return strings.Count(client.Stdout(), "\n") }

// awaitProgress waits until each client has ended a further round.
func (l *load) awaitProgress() {
	l.pool.Helper()
	for i, client := range l.clients {
		before := roundsOf(client)
		testutil.Until(l.pool.T, "client "+strconv.Itoa(i)+" goes on", func() bool {
			if !client.Running() {
				l.pool.Fatal(client.Wait())
			}
			return roundsOf(client) > before
		})
	}
}

func (l *load) stopAndCheck() {
	l.pool.Helper()
	l.pool.sh("touch /root/stop")
	rounds := 0
	for _, client := range l.clients {
		client.Wait().Want(0)
		rounds += roundsOf(client)
	}
	l.pool.Logf("%d files went in and out during the upgrade", rounds)
}
