package daemon

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"gridms/test/testutil"
)

// keyedSite returns the config of a site with every kind of SSH key file, after these changes to its files.
func keyedSite(t *testing.T, changes configDir) *Config {
	private, public := newKey(t)
	files := configDir{
		configName: strings.Replace(including, "[gateway]\n", "[gateway]\nrevoked_keys = 'revoked'\n", 1), "conf.d/a.toml": onePool + oneUser,
		"host_key": private, "k": private, "cluster.key": strings.Repeat("secret", 8),
		"keys/u": public, "h": "pool01 " + public, "revoked": "", "state/audit.jsonl": "",
	}
	maps.Copy(files, changes)
	return testutil.Value(Load(files.write(t)))
}

// wantReloadError fails the test unless a reload of c stops at its files, with this phrase.
func wantReloadError(t *testing.T, c *Config, phrase string) {
	t.Helper()
	d := &daemon{started: c, node: c.Nodes[0]}
	if _, err := d.readUpdate(); !strings.Contains(fmt.Sprint(err), phrase) {
		t.Errorf("want %q, got %v", phrase, err)
	}
}

func TestAMissingOrDamagedListOfRevokedKeysFailsTheReload(t *testing.T) {
	wantReloadError(t, keyedSite(t, configDir{"revoked": "SSHKRL\n\x00\x00\x00"}), "revoked is damaged")
	c := keyedSite(t, nil)
	testutil.Must(t, os.Remove(c.Gateway.RevokedKeys))
	wantReloadError(t, c, "gateway.revoked_keys: open")
}

func TestAnUnusableCertificateFileFailsTheReloadButNotTheStart(t *testing.T) {
	for _, file := range []string{"host_key-cert.pub", "k-cert.pub"} {
		c := keyedSite(t, configDir{file: ""})
		wantReloadError(t, c, file+" is not an OpenSSH certificate")
		_, err := c.loadKeyFiles("")
		testutil.Must(t, err)
	}
}
