package hostkeys

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	"golang.org/x/text/encoding/unicode"

	"gridms/test/testutil"
)

func newKey() ssh.Signer {
	_, key, _ := ed25519.GenerateKey(nil)
	return testutil.Value(ssh.NewSignerFromKey(key))
}

// certify returns key with a host certificate for localhost.
func certify(t *testing.T, key, ca ssh.Signer) ssh.Signer {
	cert := &ssh.Certificate{Key: key.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{"localhost"}, ValidBefore: ssh.CertTimeInfinity}
	testutil.Must(t, cert.SignCert(rand.Reader, ca))
	return testutil.Value(ssh.NewCertSigner(cert, key))
}

func spelt(key ssh.Signer) string { return string(ssh.MarshalAuthorizedKey(key.PublicKey())) }

func save(t *testing.T, text string) string {
	path := t.TempDir() + "/known_hosts"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// serve returns the address of a server with these keys, which lets anyone in.
func serve(t *testing.T, keys ...ssh.Signer) string {
	config := &ssh.ServerConfig{NoClientAuth: true}
	for _, key := range keys {
		config.AddHostKey(key)
	}
	listener := testutil.Value(net.Listen("tcp", "127.0.0.1:0"))
	var serving sync.WaitGroup
	t.Cleanup(func() { listener.Close(); serving.Wait() })
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			ssh.NewServerConn(conn, config)
			conn.Close()
		}
	})
	return listener.Addr().String()
}

func TestAServerIsJudgedAsBySSH(t *testing.T) {
	if _, err := exec.LookPath("ssh"); err != nil {
		t.Skip("OpenSSH's ssh is not installed")
	}
	key, other, ca := newKey(), newKey(), newKey()
	second := testutil.Value(ssh.NewSignerFromKey(testutil.Value(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))))
	_, port, _ := net.SplitHostPort(serve(t, key, second, certify(t, key, ca)))
	fill := strings.NewReplacer("HERE", "[localhost]:"+port, "HASHED", knownhosts.HashHostname("[localhost]:"+port),
		"KEY", spelt(key), "SECOND", spelt(second), "OTHER", spelt(other), "CA", spelt(ca),
		"CERT(key)", spelt(certify(t, key, other)), "CERT(ca)", spelt(certify(t, ca, other)), "CERT(other)", spelt(certify(t, other, ca)))
	// For a line without the port, ssh does not ask for that kind of key. And with a
	// certificate it lets such a line outvote one with the port, where we are stricter.
	differs := map[string]bool{"localhost SECOND": true, "HERE OTHERlocalhost KEY": true}
	for text, admits := range map[string]bool{
		"": false, "HERE KEY": true, "HERE SECOND": true, "HERE OTHER": false, "HERE OTHERHERE KEY": true, "HASHED KEY": true,
		"localhost KEY": true, "localhost SECOND": true, "LocalHost KEY": true, "HERE OTHERlocalhost KEY": false, "[localhost]:1 KEY": false,
		"* KEY": true, "a,local?ost* KEY": true, "local*,!localhost* KEY": false, "nonsense\nHERE KEY": true,
		"@cert-authority local* CA": true, "@cert-authority HERE CA": true, "@cert-authority else* CA": false, "HERE CA": false,
		"@cert-authority HERE KEY": false, "@cert-authority * OTHERHERE KEY": true,
		"HERE KEY@revoked * KEY": false, "@cert-authority * CA@revoked * CA": false,
		"HERE KEY@revoked * CERT(key)": false, "@cert-authority * CA@revoked * CERT(key)": false,
		"@cert-authority * CA@revoked * CERT(ca)": false, "@cert-authority * CA@revoked * CERT(other)": true,
	} {
		file, address := save(t, fill.Replace(text)), "LOCALhost:"+port
		said, _ := exec.Command("ssh", "-4", "-v", "-F", "none", "-p", port, "-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=yes", "-o", "UpdateHostKeys=no",
			"-o", "IdentityAgent=none", "-o", "PubkeyAuthentication=no", "-o", "GlobalKnownHostsFile=/dev/null", "-o", "UserKnownHostsFile="+file, "LOCALhost", "true").CombinedOutput()
		f := testutil.Value(Read(file))
		conn, err := ssh.Dial("tcp4", address, &ssh.ClientConfig{
			HostKeyAlgorithms: f.Algorithms(address),
			HostKeyCallback:   func(address string, _ net.Addr, key ssh.PublicKey) error { return f.Check(address, key) },
		})
		if err == nil {
			conn.Close()
		}
		if theirs := !strings.Contains(string(said), "Host key verification failed"); theirs != admits && !differs[text] || (err == nil) != admits {
			t.Errorf("%q: want %v; ssh says %v, and we %v", text, admits, theirs, err)
		}
	}
}

func TestAFileFromAnyEditorIsRead(t *testing.T) {
	key := newKey()
	line := "dm1\t" + strings.TrimSpace(spelt(key))
	for _, text := range []string{
		"\ufeff" + line + "\r\n", "# DMs\r  " + line + " \r",
		testutil.Value(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(line + "\r\n")),
	} {
		if err := testutil.Value(Read(save(t, text))).Check("dm1:22", key.PublicKey()); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestALineThatCannotBeReadIsNamed(t *testing.T) {
	key := newKey()
	_, revoking := Read(save(t, "\n@revoked "+spelt(key)))
	_, misspelt := Read(save(t, "\n@revoke * "+spelt(key)))
	pinning := testutil.Value(Read(save(t, "\ndm1, dm2 "+spelt(key)))).Check("dm1:22", key.PublicKey())
	if said := fmt.Sprint(errors.Join(revoking, misspelt, pinning)); strings.Count(said, "line 2") != 3 {
		t.Error(said)
	}
}

func TestAConnectionOutlastsItsHostCertificate(t *testing.T) {
	key, ca := newKey(), newKey()
	cert := &ssh.Certificate{Key: key.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{"dm1"}, ValidBefore: ssh.CertTimeInfinity}
	testutil.Must(t, cert.SignCert(rand.Reader, ca))
	f := testutil.Value(Read(save(t, "@cert-authority * "+spelt(ca))))
	check := f.CheckOnce()
	if check("dm2:22", cert) == nil {
		t.Error("the certificate of another host was accepted")
	}
	testutil.Must(t, check("dm1:22", cert))
	f.entries = nil // so that any further check fails, as after the certificate's end
	testutil.Must(t, check("dm1:22", cert))
	if check("dm1:22", newKey().PublicKey()) == nil {
		t.Error("a later key exchange accepted another key")
	}
}
