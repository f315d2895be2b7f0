package admin

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

// fipsOnly restricts ssh or sshd to algorithms that FIPS 140 approves.
const fipsOnly = `KexAlgorithms ecdh-sha2-nistp256,ecdh-sha2-nistp384,diffie-hellman-group16-sha512
Ciphers aes256-gcm@openssh.com,aes256-ctr,aes128-gcm@openssh.com,aes128-ctr
MACs hmac-sha2-256-etm@openssh.com,hmac-sha2-512-etm@openssh.com,hmac-sha2-256,hmac-sha2-512
HostKeyAlgorithms ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,rsa-sha2-256,rsa-sha2-512
PubkeyAcceptedKeyTypes ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,rsa-sha2-256,rsa-sha2-512
`

func TestFIPSHostsTakeTheKeysOfInitAndOlderKeysGetAdvice(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Plain: true}) // whose keys are Ed25519
	d := keyDir{t, s.Dir}
	site.Gridmsd(t, "init", d.path("new")).Want(0)
	d.write("sshd_authorized", d.read("mover_key.pub")+d.read("new/mover_key.pub"))
	pool := d.startSSHD(s, fipsOnly)
	d.write("ssh_config", d.read("ssh_config")+fipsOnly)
	d.write("known_hosts", pin(pool.address, d.read("sshd_key.pub"))+pin(s.DM.SSH, d.read("new/host_key.pub")))
	s.Configure(fmt.Sprintf(`[[fes]]
name = "pool01"
address = %q
[[user]]
name = "lofar"
authorized_keys = "new/admin_key.pub"`, pool.address))
	s.DM.Restart()
	check := func() site.Result { return site.Gridmsd(t, "check", "--config", s.ConfigFile(), "--node", "dm1") }
	data := []byte("approved")
	source := s.Pool.File("a").Write(data)
	store := func() site.Result { return d.ssh("new/admin_key", "lofar", s.DM.SSH, "store", source.String(), "a") }

	check().Want(1, "may refuse Ed25519 keys, as in FIPS mode; then make mover.identity a key from ssh-keygen -t ecdsa",
		"for clients in FIPS mode, add an ECDSA key to gateway.host_keys")
	store().Want(255)
	s.DM.AwaitLog("the client refuses Ed25519, as in FIPS mode")

	testutil.Must(t, os.Rename(d.path("new/mover_key"), d.path("mover_key")))
	s.Configure(`gateway.host_keys = ["host_key", "new/host_key"]`)
	if said := check().Want(0); strings.Contains(said.Stdout, "FIPS mode") {
		t.Errorf("advice that is no longer needed: %v", said)
	}
	d.run(site.Program(t, "gridms"), "--config", os.DevNull, "--socket", s.DM.StateDir+"/gridms.sock", "reload").Want(0)
	store().Want(0)
	s.Archive("lofar/a").Want(data)
}
