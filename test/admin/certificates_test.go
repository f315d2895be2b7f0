package admin

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"gridms/test/site"
	"gridms/test/testutil"
)

// The gateway and a stock sshd read the same authorized_keys and the same list of revoked keys.
func TestAUserCertificateIsJudgedAsBySSHD(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Plain: true})
	d, user := keyDir{t, s.Dir}, s.Pool.Login
	fill := strings.NewReplacer("USER", user, "CA", d.newKey("ca", "ecdsa"), "RSA", d.newKey("rsa_ca", "rsa"), "KEY", d.newKey("key", "ed25519")).Replace
	d.write("sshd_authorized", "")
	d.write("revoked", "")
	stock := d.startSSHD(s, "RevokedKeys "+d.path("revoked"))
	d.write("known_hosts", d.read("known_hosts")+pin(stock.address, d.read("sshd_key.pub")))
	s.Configure(fmt.Sprintf("gateway.revoked_keys = 'revoked'\n[[user]]\nname = %q\nrole = 'viewer'\nauthorized_keys = 'sshd_authorized'", user))
	s.DM.Restart()

	for i, c := range []struct {
		line, sign, revoke string
		refusal            string // part of the reason in the audit log; empty if the login succeeds
		stricter           bool   // sshd may let it in
	}{
		{line: "cert-authority CA", sign: "-n other,USER -V -5m:+5m"},
		{line: `cert-authority,principals="a,b" CA`, sign: "-n b"},
		{line: "cert-authority RSA", sign: "-n USER -s rsa_ca"},
		{line: "cert-authority CA", sign: "-n USER -O source-address=192.0.2.1,127.0.0.0/8"},
		{line: "cert-authority CA", sign: "-n USER", revoke: "serial: 1000"},
		{line: "KEY", sign: "-n other"},
		{line: "CA", sign: "-n USER", refusal: "no key offered"},
		{line: "cert-authority KEY", sign: "-n USER", refusal: "no key offered"},
		{line: "cert-authority RSA", sign: "-n USER", refusal: "no key offered"},
		{line: "cert-authority CA", sign: "-n other", refusal: "none of the principals"},
		{line: `cert-authority,principals="a" CA`, sign: "-n USER", refusal: "none of the principals"},
		{line: `cert-authority,from="192.0.2.1" CA`, sign: "-n USER", refusal: "from= does not admit"},
		{line: "cert-authority CA", sign: "-n USER -V -10m:-5m", refusal: "it expired at"},
		{line: "cert-authority CA", sign: "-n USER -V +5m:+10m", refusal: "not valid before"},
		{line: "cert-authority CA", sign: "-n USER -O source-address=192.0.2.0/24", refusal: "source-address does not admit"},
		{line: "cert-authority CA", sign: "-n USER -O critical:odd@example.org", refusal: "odd@example.org"},
		{line: "cert-authority RSA", sign: "-n USER -s rsa_ca -t ssh-rsa", refusal: "SHA-1 is off"},
		{line: "cert-authority CA", sign: "-n USER -z 1000", revoke: "serial: 1000", refusal: "revoked_keys"},
		{line: "cert-authority CA", sign: "-n USER -O force-command=true", refusal: "force-command", stricter: true},
		{line: "cert-authority CA", refusal: "none of the principals", stricter: true},
	} {
		d.write("sshd_authorized", fill(c.line))
		d.write("spec", c.revoke+"\n")
		d.keygen("-k -f revoked -s ca.pub spec")
		d.keygen(fill(fmt.Sprintf("-s ca -I case-%d -z %d %s key.pub", i, i, c.sign)))
		s.As("ops").Run("reload").Want(0)
		refusals := len(site.Audited(t, s.DM.AuditLog(), "event", "refusal"))

		ours, theirs := d.ssh("key", user, s.DM.SSH, "true"), d.ssh("key", user, stock.address, "true")
		if admitted := c.refusal == ""; (ours.Exit == 0) != admitted || (theirs.Exit == 0) != admitted && !c.stricter {
			t.Fatalf("%+v: the gateway gave %v\nand sshd %v", c, ours, theirs)
		}
		if c.refusal != "" {
			var lines []map[string]any
			testutil.Until(t, "the refusal is audited", func() bool {
				lines = site.Audited(t, s.DM.AuditLog(), "event", "refusal")
				return len(lines) > refusals
			})
			if reason := fmt.Sprint(lines[refusals]["reason"]); !strings.Contains(reason, c.refusal) {
				t.Errorf("%+v: the reason is %q", c, reason)
			}
		}
	}
	site.AwaitAudit(t, s.DM.AuditLog(), "event", "login", "user", user, "key", d.fingerprint("key.pub"),
		"cert_id", "case-1", "cert_serial", "1", "cert_authority", d.fingerprint("ca.pub"))
	site.AwaitAudit(t, s.DM.AuditLog(), "event", "refusal", "cert_id", "case-17", "cert_serial", "1000")
}

// No public key is listed anywhere but the authority's.
func TestASiteRunsOnCertificatesAndRenewsThemWithoutAReload(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Plain: true})
	d := keyDir{t, s.Dir}
	authority := d.newKey("ca", "ecdsa")
	d.write("sshd_authorized", "cert-authority "+authority)
	pool := d.startSSHD(s, "HostCertificate "+d.path("sshd_key-cert.pub"))
	testutil.Must(t, os.Remove(d.path("mover_key")))
	testutil.Must(t, os.Remove(d.path("mover_key.pub")))
	d.newKey("mover_key", "rsa") // whose certificates have names of their own for SHA-2

	dmHost, _, _ := net.SplitHostPort(s.DM.SSH)
	principals := map[string]string{"host_key": dmHost + " -h", "sshd_key": "127.* -h", "mover_key": s.Pool.Login, "keys/lofar": "lofar"}
	sign := func(key, validity string) {
		d.keygen(fmt.Sprintf("-s ca -I %s -V %s -n %s %[1]s.pub", key, validity, principals[key]))
	}
	const valid, expired = "-5m:+1h", "-10m:-5m"
	for key := range principals {
		sign(key, valid)
	}
	pool.reload()
	d.write("known_hosts", "@cert-authority * "+authority)
	d.write("lofar_authorized", "cert-authority "+authority)
	s.Configure(fmt.Sprintf("[[user]]\nname = 'lofar'\nauthorized_keys = 'lofar_authorized'\n[[fes]]\nname = 'pool01'\naddress = %q", pool.address))
	sign("mover_key", expired)
	s.DM.Restart()
	lofar, gridms := s.As("lofar"), s.Failover("lofar", testutil.Timeout, s.DM)
	check := func() site.Result { return site.Gridmsd(t, "check", "--config", s.ConfigFile(), "--node", "dm1") }

	t.Log("the mover's certificate")
	check().Want(1, "refused the login", "mover_key-cert.pub does not hold: it expired at")
	sign("mover_key", valid)
	data := []byte("certified")
	lofar.Run("store", s.Pool.File("a").Write(data), s.Archive("lofar/a")).Want(0)
	s.Archive("lofar/a").Want(data)

	t.Log("the client's certificate")
	sign("keys/lofar", expired)
	gridms.Run(t.Context(), "jobs").Want(-1, "lofar-cert.pub does not hold: it expired at")
	sign("keys/lofar", valid)
	gridms.Run(t.Context(), "jobs").Want(0)

	t.Log("the DM's certificate")
	sign("host_key", expired)
	gridms.Run(t.Context(), "jobs").Want(-1, "has a certificate that does not hold: it expired at")
	lofar.Run("jobs").Want(255, "expired")
	check().Want(0, "host_key-cert.pub does not hold: it expired at")
	sign("mover_key", "-1d:+1h")
	testutil.Until(t, "both certificates are a problem", func() bool {
		_, page := s.DM.Get("/problems", site.WebPassword)
		return strings.Contains(page, "host_key-cert.pub does not hold") && strings.Contains(page, "mover_key-cert.pub is about to expire")
	})
	sign("host_key", valid)
	sign("mover_key", valid)
	gridms.Run(t.Context(), "jobs").Want(0)
	site.AwaitHealth("healthy", s.DM)

	t.Log("a reload names a certificate that is gone")
	testutil.Must(t, os.Remove(d.path("mover_key-cert.pub")))
	s.As("ops").Run("reload").Want(0, "mover_key-cert.pub is gone")

	t.Log("a file that is being rewritten leaves the last certificate in use")
	d.write("host_key-cert.pub", "")
	lofar.Run("jobs").Want(0)
	s.DM.AwaitLog("host_key-cert.pub is not an OpenSSH certificate")
	s.As("ops").Run("reload").Want(1, "host_key-cert.pub is not an OpenSSH certificate")
	lofar.Run("jobs").Want(0)
}
