package hostkeys

import (
	"os"
	"strings"
	"testing"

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
