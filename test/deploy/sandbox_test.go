package deploy

import "testing"

func TestCheckTriesDmattrInTheSandbox(t *testing.T) {
	m := oneDM(t)
	m.sh("systemd-sysusers --inline 'u messagebus -'; systemctl reset-failed; systemctl restart dbus.socket dbus") // for systemd-run
	// This dmattr needs a device, as DMF's own may.
	m.sh(`mknod -m 666 /dev/dmapi c 1 3
		printf '#!/bin/sh\nset -e\ntrue </dev/dmapi\nexec gridmsd "$@"\n' >/usr/bin/site-dmf; chmod 755 /usr/bin/site-dmf`)
	m.useDMF("site-dmf", "/var/lib/gridms/$tape")
	m.try("gridmsd check").Want(0, "was not tried in the sandbox")
	m.start()
	m.awaitStatus("DMF: ")
	m.try("gridmsd check").Want(1, "dmattr answers;", "/dev/dmapi", "ln -s /usr/share/gridms/setuid.conf", "not ready: see sandbox")

	m.sh("ln -s /usr/share/gridms/setuid.conf /etc/gridms/service.d/; systemctl daemon-reload")
	m.start()
	m.try("gridmsd check").Want(0, "dmattr answers in the sandbox")
	m.sh("gridms store --until tape pool01:/pool/a /dmf/a; systemctl reload gridms")
	m.try("setpriv --reuid gridms --regid gridms --clear-groups gridmsd check").Want(0, "dmattr answers;")
}
