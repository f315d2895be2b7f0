package daemon

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/BurntSushi/toml"

	"gridms/dmf"
	"gridms/dmf/hsm"
	"gridms/etc"
	"gridms/gateway/sshftp"
	"gridms/queue/job"
)

const (
	oneNode = "[[node]]\nname = 'dm1'\nssh = '127.0.0.1:2222'\npeer = '127.0.0.1:2223'\nstate_dir = 'state'\n"
	minimal = "[gateway]\nhost_keys = ['host_key']\n[disk]\nroot = 'archive'\n" + oneNode
	secret  = "[cluster]\nsecret_file = 'cluster.key'\n"
	onePool = "[[fes]]\nname = 'pool01'\naddress = '127.0.0.1:22'\nlogin = 'dcache'\npaths = ['/pool']\n"
)

func load(t *testing.T, text string) (*Config, error) {
	path := filepath.Join(t.TempDir(), "gridms.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func mustLoad(t *testing.T, text string) *Config {
	t.Helper()
	c, err := load(t, text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// fullSample is the sample with every key that it has commented out put in force.
func fullSample() string {
	return regexp.MustCompile(`(?m)^#([a-z\[])`).ReplaceAllString(etc.Sample, "$1")
}

// sampleFor is fullSample with the table of only one HSM.
func sampleFor(hsm string) string {
	return regexp.MustCompile(`(?m)^\[(dmf|scoutam|lustre|hsm)\].*\n(.+\n)*`).ReplaceAllStringFunc(fullSample(), func(table string) string {
		if !strings.HasPrefix(table, "["+hsm+"]") {
			return ""
		}
		return table
	})
}

func TestTheSampleShowsTheRealDefaults(t *testing.T) {
	mustLoad(t, etc.Sample)
	tables := func(c *Config) []any {
		c.Cluster.SecretFile, c.Gateway.HostKeys, c.Disk.Root, c.Mover.Identity, c.Mover.KnownHosts = "", nil, "", "", ""
		c.Web.PasswordFile = ""
		c.Gateway.Shell.Aliases, c.Gateway.Shell.Commands, c.Gateway.Shell.GridFTP = nil, nil, sshftp.Config{} // examples
		return []any{c.Cluster, c.Gateway, c.Queue, c.Disk, *c.DMF, c.Mover, c.Schedule, c.Web, c.Audit}
	}
	defaults := tables(mustLoad(t, minimal+"[dmf]\n"))
	for i, shown := range tables(mustLoad(t, sampleFor("dmf"))) {
		if !reflect.DeepEqual(shown, defaults[i]) {
			t.Errorf("the sample has %+v,\nthe defaults are %+v", shown, defaults[i])
		}
	}
}

func TestEveryKeyIsInTheSampleAndTheManual(t *testing.T) {
	documented := map[string]bool{} // the words that the manual sets as code
	for _, page := range []string{"configuration.md", "scheduling.md"} {
		text, err := os.ReadFile(filepath.Join("../../../docs", page))
		if err != nil {
			t.Fatal(err)
		}
		for _, code := range regexp.MustCompile("(?s)```.*?```|`[^`]+`").FindAll(text, -1) {
			for _, word := range bytes.FieldsFunc(code, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
				documented[string(word)] = true
			}
		}
	}
	meta, err := toml.Decode(fullSample(), new(any))
	if err != nil {
		t.Fatal(err)
	}
	// A type that several tables share need be shown in only one of them.
	shown := map[string]bool{}
	var walk func(table reflect.Type, path toml.Key)
	walk = func(table reflect.Type, path toml.Key) {
		for table.Kind() == reflect.Pointer || table.Kind() == reflect.Slice {
			table = table.Elem()
		}
		if table.Kind() != reflect.Struct {
			return
		}
		for field := range table.Fields() {
			if name := field.Tag.Get("toml"); name != "" && name != "-" {
				key, id := append(slices.Clone(path), name), table.String()+" "+name
				shown[id] = shown[id] || slices.ContainsFunc(meta.Keys(), func(k toml.Key) bool { return slices.Equal(k[:min(len(k), len(key))], key) })
				if !documented[name] {
					t.Errorf("%s is not in the manual", key)
				}
				walk(field.Type, key)
			} else if field.Anonymous {
				walk(field.Type, path)
			}
		}
	}
	walk(reflect.TypeFor[Config](), nil)
	for key, ok := range shown {
		if !ok {
			t.Errorf("%s is not in the sample", key)
		}
	}
}

func TestRelativePathsStartAtTheFile(t *testing.T) {
	c := mustLoad(t, minimal+secret+"[dmf]\ndmget = ['bin/dmget', 'a/b']\n[[user]]\nname = 'u'\nauthorized_keys = 'keys/u'\npaths = ['archive/u']\nfes_paths = []\n")
	dir := filepath.Dir(c.path) + "/"
	got := slices.Concat(c.Gateway.HostKeys, c.Users[0].Paths, c.DMF.Dmget, c.DMF.Dmput,
		[]string{c.Disk.Root, c.Nodes[0].StateDir, c.Cluster.SecretFile, c.Users[0].AuthorizedKeys})
	want := []string{dir + "host_key", dir + "archive/u", dir + "bin/dmget", "a/b", "dmput", dir + "archive", dir + "state", dir + "cluster.key", dir + "keys/u"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestEachHSMTakesTheCommonKeys(t *testing.T) {
	for _, name := range []string{"dmf", "scoutam", "lustre", "hsm"} {
		c := mustLoad(t, sampleFor(name))
		if table := c.hsmTable(); table.name != name || *table.common != hsm.DefaultConfig() {
			t.Errorf("the sample's [%s] gives [%s] with %+v", name, table.name, table.common)
		}
	}
	const scoutAM = "[scoutam]\nurl = 'https://s'\naccount = 'a'\npassword_file = 'p'\n"
	for _, table := range []string{"[dmf]\n", scoutAM, "[lustre]\n", "[HSM]\nrun = ['p']\n"} {
		c := mustLoad(t, minimal+table+"drives = 3\nhints = 'hints.json'\n")
		if hints := c.hsmTable().common.Hints; c.Site().Drives != 3 || hints != filepath.Join(filepath.Dir(c.path), "hints.json") {
			t.Errorf("%s has %d drives, and the hints %s", table, c.Site().Drives, hints)
		}
		if _, err := load(t, minimal+table+"drives = 0\n"); err == nil || !strings.Contains(err.Error(), "drives is 0") {
			t.Errorf("%s without drives: %v", table, err)
		}
	}
}

func TestASiteHasOneHSM(t *testing.T) {
	if _, err := load(t, minimal+"[dmf]\n[lustre]\n"); err == nil || !strings.Contains(err.Error(), "[dmf] and [lustre] each name an HSM") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyADMFTableMeansTape(t *testing.T) {
	if c := mustLoad(t, minimal); c.DMF != nil {
		t.Errorf("without the table: %+v", c.DMF)
	}
	if c := mustLoad(t, minimal+"[dmf]\n"); c.DMF == nil || !reflect.DeepEqual(*c.DMF, dmf.DefaultConfig()) {
		t.Errorf("with an empty table: %+v", c.DMF)
	}
}

func TestFaultsAreNamed(t *testing.T) {
	second := strings.NewReplacer("dm1", "dm2", "222", "333").Replace(oneNode)
	for text, wants := range map[string][]string{
		"":                            {"no [[node]]", "gateway.host_keys", "disk.root"},
		minimal + "[queue]\nretrys=1": {"line 11", `"retries"`},
		minimal + second:              {"cluster.secret_file"},
		minimal + oneNode + secret:    {"dm1 is listed twice"},
		minimal + secret + strings.Replace(second, "127.0.0.1:3333", ":3333", 1): {"needs a host"},
		strings.Replace(minimal, "127.0.0.1:2222", "dm1", 1):                     {"HOST:PORT"},
		strings.Replace(minimal, "2223", "2222", 1):                              {"port of their own"},
		strings.Replace(minimal, "state_dir", "#", 1):                            {"state_dir"},
		strings.Replace(minimal, "'state'", "'archive/state'", 1):                {"state_dir is in the archive"},
		minimal + onePool + onePool:                                              {"mover.identity", "used twice"},
		minimal + onePool + "close = ['dm9']\n":                                  {"dm9"},
		minimal + "[[user]]\nname = 'u'\npaths = ['/elsewhere']\n":               {"authorized_keys", "not on the shared disk"},
		minimal + "http = ':2224'\n":                                             {"not loopback", "web.password_file", "add dashboard = false"},
		minimal + "http = 'localhost:2224'\n[web]\ntls_key = 'k'\n":              {"given together"},
		minimal + "[audit]\nmax_size = '5%'\nkeep = 0\n":                         {"audit.max_size", "audit.keep"},
		minimal + "[[class]]\n":                                                  {"[[class]]"},
		minimal + "[cluster]\nlease = '0s'\n[dmf]\ncalls = 0\n":                  {"cluster.lease", "calls"},
	} {
		_, err := load(t, text)
		for _, want := range wants {
			if !errors.Is(err, job.ErrUsage) || !strings.Contains(err.Error(), want) {
				t.Errorf("want %q, got %v", want, err)
			}
		}
	}
}

func TestWhichNodeThisIs(t *testing.T) {
	if n, err := mustLoad(t, minimal).Node(""); n.Name != "dm1" {
		t.Errorf("the only node: %+v, %v", n, err)
	}
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	c := mustLoad(t, strings.Replace(minimal, "dm1", "other-dm", 1)+secret+strings.NewReplacer("dm1", host, "222", "333").Replace(oneNode))
	if n, err := c.Node(""); n.Name != host {
		t.Errorf("by host name: %+v, %v", n, err)
	}
	if _, err := c.Node("dm7"); err == nil || !strings.Contains(err.Error(), "other-dm") {
		t.Errorf("an unknown node: %v", err)
	}
}
