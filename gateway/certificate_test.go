package gateway

import (
	"crypto/rand"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"pgregory.net/rapid"

	"gridms/test/testutil"
)

// certify returns a certificate by which key logs in as alice, after change has been applied to it.
func certify(t *testing.T, key, authority ssh.Signer, change func(*ssh.Certificate)) *ssh.Certificate {
	cert := &ssh.Certificate{Key: key.PublicKey(), CertType: ssh.UserCert, ValidPrincipals: []string{"alice"}, ValidBefore: ssh.CertTimeInfinity}
	change(cert)
	testutil.Must(t, cert.SignCert(rand.Reader, authority))
	return cert
}

// startWithAuthority starts a DM on which alice needs a certificate.
func startWithAuthority(t *testing.T) (d *dm, authority ssh.Signer) {
	d = startDM(t, func(d *dm) {
		authority = newKey(t, d.path("ca"))
		d.write("ca.pub", authorized(authority))
		d.authorize("alice", "cert-authority "+authorized(authority))
		d.write("revoked", "")
		d.cfg.RevokedKeys = d.path("revoked")
	})
	return d, authority
}

// keygen runs ssh-keygen in the DM's directory.
func (d *dm) keygen(args ...string) (output string, _ error) {
	if _, err := exec.LookPath("ssh-keygen"); err != nil {
		d.t.Skip("OpenSSH's ssh-keygen is not installed")
	}
	cmd := exec.Command("ssh-keygen", args...)
	cmd.Dir = d.dir
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (d *dm) revoke(specification string) {
	d.write("spec", specification+"\n")
	if out, err := d.keygen("-k", "-f", "revoked", "-s", "ca.pub", "spec"); err != nil {
		d.t.Fatalf("ssh-keygen: %v: %s", err, out)
	}
	testutil.Must(d.t, os.Chmod(d.path("revoked"), 0o600)) // whatever the umask
}

func TestACertificateGrantsOnlyWhatItsAuthoritySigned(t *testing.T) {
	d, authority := startWithAuthority(t)
	authenticate := func(cert *ssh.Certificate) (authorizedKey, error) {
		return d.settings.Load().keys.authenticate("alice", cert, netip.MustParseAddr("192.0.2.7"))
	}
	cert := certify(t, d.key, authority, func(*ssh.Certificate) {})
	testutil.Equal(t, "noPTY without permit-pty", testutil.Value(authenticate(cert)).noPTY, true)
	cert = certify(t, d.key, authority, func(c *ssh.Certificate) { c.Extensions = map[string]string{"permit-pty": ""} })
	testutil.Equal(t, "noPTY with permit-pty", testutil.Value(authenticate(cert)).noPTY, false)

	cert.Serial++
	if _, err := authenticate(cert); !strings.Contains(fmt.Sprint(err), "signature does not verify") {
		t.Errorf("a certificate that was changed after signing gave %v", err)
	}
	cert = certify(t, d.key, authority, func(c *ssh.Certificate) { c.CertType = ssh.HostCert })
	if _, err := authenticate(cert); !strings.Contains(fmt.Sprint(err), "not a user certificate") {
		t.Errorf("a host's certificate gave %v", err)
	}
	for _, list := range []string{"", "*", "192.0.2.7,!::1", "pool01"} {
		cert = certify(t, d.key, authority, func(c *ssh.Certificate) { c.CriticalOptions = map[string]string{sourceAddress: list} })
		if _, err := authenticate(cert); !strings.Contains(fmt.Sprint(err), "not a list of addresses") {
			t.Errorf("the source-address %q gave %v", list, err)
		}
	}
}

func TestAConnectionOutlastsItsCertificateButNotItsRevocation(t *testing.T) {
	d, authority := startWithAuthority(t)
	login := func(serial uint64) *ssh.Client {
		cert := certify(t, d.key, authority, func(c *ssh.Certificate) { c.Serial = serial })
		return testutil.Value(d.login(d.dial(), "alice", testutil.Value(ssh.NewCertSigner(cert, d.key))))
	}
	revoked, spared := login(7), login(8)
	d.revoke("serial: 7")
	d.reload()
	closed := make(chan error, 1)
	go func() { closed <- revoked.Wait() }()
	_ = testutil.Receive(t, closed)
	if out, exit := run(spared, "echo"); exit != 0 {
		t.Errorf("another certificate of the same key gave %d: %s", exit, out)
	}

	expired := certify(t, d.key, authority, func(c *ssh.Certificate) { c.ValidBefore = uint64(time.Now().Unix()) })
	if _, err := d.settings.Load().keys.authorize("alice", expired, netip.MustParseAddr("192.0.2.7")); err != nil {
		t.Errorf("a connection would end with its certificate: %v", err)
	}
}

func TestARevocationListIsReadAsBySSHKeygen(t *testing.T) {
	d, authority := startWithAuthority(t)
	other := newKey(t, d.path("other"))
	keys := map[string]ssh.PublicKey{"plain.pub": d.key.PublicKey(), "other.pub": other.PublicKey()}
	for _, serial := range []uint64{0, 1, 2, 3, 8, 9, 10, 11, 999, 1000, 5000, 5001, 1 << 40, 1<<64 - 1} {
		keys[fmt.Sprint(serial, ".pub")] = certify(t, d.key, authority, func(c *ssh.Certificate) { c.Serial, c.KeyId = serial, fmt.Sprint("id", serial) })
	}
	keys["foreign.pub"] = certify(t, d.key, other, func(c *ssh.Certificate) { c.Serial, c.KeyId = 9, "id9" })
	query := []string{"-Q", "-f", "revoked"}
	for name, key := range keys {
		d.write(name, string(ssh.MarshalAuthorizedKey(key)))
		query = append(query, name)
	}
	everyKind := "serial: 1\nserial: 3\nserial: 5\nserial: 7\nserial: 9-10\nserial: 1000-5000\nserial: 1099511627776\nid: id2"
	for _, specification := range []string{
		"", "serial: 9", "id: id9", "serial: 1000-18446744073709551615",
		"key: " + authorized(d.key), "sha1: " + authorized(other), "sha256: " + authorized(authority), everyKind,
	} {
		d.revoke(specification)
		list := testutil.Value(readRevocations(d.path("revoked")))
		verdicts, _ := d.keygen(query...) // it fails if any key is revoked
		testutil.Equal(t, "verdicts", strings.Count(verdicts, "\n"), len(keys))
		for line := range strings.Lines(verdicts) {
			name := strings.TrimSuffix(strings.Fields(line)[0], ":")
			if ours := list.revokes(keys[name]); ours != strings.Contains(line, "REVOKED") {
				t.Errorf("under %q we say %v, and ssh-keygen %s", specification, ours, line)
			}
		}
	}

	whole := testutil.Value(os.ReadFile(d.path("revoked")))
	d.write("revoked", string(whole[:len(whole)-1]))
	if _, err := readRevocations(d.path("revoked")); err == nil {
		t.Error("a list that is cut short was read")
	}
	rapid.Check(t, func(t *rapid.T) {
		damaged := []byte(string(whole[len(krlMagic):]))
		damaged[rapid.IntRange(0, len(damaged)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "damage")
		list := &revocations{hashes: map[string]bool{}, byAuthority: map[string]*revokedCertificates{}}
		if list.parseKRL(damaged) && list.revokes(keys["plain.pub"]) {
			t.Fatal("a list of certificates revokes a plain key")
		}
		list.revokes(keys["18446744073709551615.pub"]) // it must not panic
	})
}

func TestRevokedKeysMayBeListedAsText(t *testing.T) {
	d, authority := startWithAuthority(t)
	cert := certify(t, d.key, authority, func(*ssh.Certificate) {})
	d.write("revoked", "# lost\n"+authorized(d.key))
	list := testutil.Value(readRevocations(d.path("revoked")))
	if !list.revokes(d.key.PublicKey()) || !list.revokes(cert) || list.revokes(authority.PublicKey()) {
		t.Error("want just the key and its certificate revoked")
	}
	d.write("revoked", "serial: 7\n")
	if _, err := LoadKeys(nil, nil, d.path("revoked")); !strings.Contains(fmt.Sprint(err), "revoked:1: not one public key") {
		t.Errorf("a line that is no key gave %v", err)
	}
}
