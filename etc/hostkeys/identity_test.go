package hostkeys

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"gridms/test/testutil"
)

func TestTheLastGoodCertificateStandsInUntilItsFileIsRemoved(t *testing.T) {
	key, ca, path := newKey(), newKey(), t.TempDir()+"/key"
	good, file := certify(t, key, ca), path+"-cert.pub"
	testutil.Must(t, os.WriteFile(file, []byte(spelt(good)), 0o600))
	id := NewIdentity(path, key, Host)
	// want makes two logins, which must offer this first, and warn once.
	want := func(first, warning string) {
		t.Helper()
		var warnings []string
		for range 2 {
			signers := id.Signers(func(err error) { warnings = append(warnings, err.Error()) })
			testutil.Equal(t, "the first offer", spelt(signers[0]), first)
		}
		if len(warnings) != 1 || !strings.Contains(warnings[0], warning) {
			t.Errorf("want one warning with %q, got %q", warning, warnings)
		}
	}

	testutil.Must(t, os.WriteFile(file, []byte(spelt(certify(t, newKey(), ca))), 0o600))
	want(spelt(good), "the certificate of another key")
	testutil.Must(t, os.Remove(file))
	want(spelt(key), "key-cert.pub is gone")
}

func TestACertificateIsReportedBeforeItExpires(t *testing.T) {
	const day = 24 * time.Hour
	key, ca, path := newKey(), newKey(), t.TempDir()+"/key"
	for _, c := range []struct {
		age, left time.Duration
		reported  bool
	}{
		{20 * time.Hour, 4 * time.Hour, false},
		{22 * time.Hour, 2 * time.Hour, true},
		{26 * day, 4 * day, false},
		{28 * day, 2 * day, true},
		{357 * day, 8 * day, false},
		{359 * day, 6 * day, true},
	} {
		cert := &ssh.Certificate{
			Key: key.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{"dm1"},
			ValidAfter: uint64(time.Now().Add(-c.age).Unix()), ValidBefore: uint64(time.Now().Add(c.left).Unix()),
		}
		testutil.Must(t, cert.SignCert(rand.Reader, ca))
		testutil.Must(t, os.WriteFile(path+"-cert.pub", ssh.MarshalAuthorizedKey(cert), 0o600))
		id := NewIdentity(path, key, Host)
		if err := id.CheckCertificate(); (err != nil) != c.reported {
			t.Errorf("%s old with %s left: got %v", c.age, c.left, err)
		}
		if why := id.ExplainRefusal(); strings.Contains(why, "expire") {
			t.Errorf("a refusal is blamed on a certificate that still holds: %s", why)
		}
	}
}
