package daemon

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"gridms/cmd/internal/keyfile"
	"gridms/etc"
	"gridms/test/testutil"
)

// newKey returns the content of a private key's file, and of its .pub file.
func newKey(t *testing.T) (private, public string) {
	path := filepath.Join(t.TempDir(), "key")
	key, _, err := keyfile.Key(path)
	testutil.Must(t, err)
	return string(testutil.Value(etc.ReadText(path))), string(ssh.MarshalAuthorizedKey(key.PublicKey()))
}

func TestTheDigestFollowsValuesAndKeysButNotLayout(t *testing.T) {
	private, first := newKey(t)
	otherPrivate, second := newKey(t)
	site := configDir{
		configName: including + "[queue]\nretries = 3\nhistory = '1d'\n", "conf.d/a.toml": onePool + oneUser,
		"host_key": private, "k": private, "cluster.key": strings.Repeat("secret", 8),
		"keys/u": first + second, "h": "pool01 " + first + "pool02 " + second,
	}
	digest := func(changes configDir) string {
		files := maps.Clone(site)
		maps.Copy(files, changes)
		c := testutil.Value(Load(files.write(t)))
		return c.digest(testutil.Value(c.loadKeyFiles("")))
	}
	base := digest(nil)
	for what, changes := range map[string]configDir{
		"layout":             {configName: "# a remark\r\n" + including + "[queue]\nhistory=\"1d\"\n  retries=3\n", "conf.d/a.toml": oneUser + "\n" + onePool},
		"a file of comments": {"conf.d/b.toml": "# nothing"},
		"the order of keys":  {"keys/u": "# a remark\n" + second + "\n" + first, "h": "pool02 " + second + "# a remark\npool01 " + first},
		"a DM's own key":     {"host_key": otherPrivate},
	} {
		if digest(changes) != base {
			t.Errorf("%s changed the digest", what)
		}
	}
	for what, changes := range map[string]configDir{
		"a value":           {configName: including + "[queue]\nretries = 4\nhistory = '1d'\n"},
		"an included value": {"conf.d/a.toml": onePool + oneUser + "priority = 1"},
		"an included file":  {"conf.d/b.toml": "[[class]]\nname = 'c'"},
		"a revoked key":     {"keys/u": first},
		"a key's option":    {"keys/u": first + `from="192.0.2.1" ` + second},
		"a pool's host key": {"h": "pool01 " + second + "pool02 " + first},
		"a key's marker":    {"h": "pool01 " + first + "@revoked pool02 " + second},
		"the mover's key":   {"k": otherPrivate},
	} {
		if digest(changes) == base {
			t.Errorf("%s did not change the digest", what)
		}
	}
}

func TestTheDigestShowsAWrongCopyOfTheSecondSecret(t *testing.T) {
	private, _ := newKey(t)
	digest := func(second string) string {
		c := testutil.Value(Load(configDir{configName: minimal, "host_key": private, "second": strings.Repeat(second, 32)}.write(t)))
		c.Cluster.SecondSecretFile = c.resolve("second")
		return c.digest(testutil.Value(c.loadKeyFiles("")))
	}
	if first, again := digest("a"), digest("a"); first != again || first == digest("b") {
		t.Error("want the same digest for the same second secret, and only for that")
	}
}

func TestTheDigestFollowsTheRevokedKeys(t *testing.T) {
	_, lost := newKey(t)
	c := keyedSite(t, nil)
	before := c.digest(testutil.Value(c.loadKeyFiles("")))
	testutil.Must(t, os.WriteFile(c.Gateway.RevokedKeys, []byte(lost), 0o600))
	if c.digest(testutil.Value(c.loadKeyFiles(""))) == before {
		t.Error("a revoked key did not change the digest")
	}
}

func TestCheckShowsEveryWarningAboutKeys(t *testing.T) {
	c := keyedSite(t, configDir{"keys/u": "nonsense\n", "host_key-cert.pub": ""})
	testutil.Must(t, os.Chmod(c.Mover.Identity, 0o604))
	for _, text := range []string{"keys/u:1: not a public key", "u cannot log in", "host_key-cert.pub", "k is open to every account"} {
		expectFinding(t, check{"keys", checker{Config: c}.keys}, "warn", text)
	}
}
