package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gridms/queue/job"
	"gridms/test/testutil"
)

const (
	including  = "include = ['conf.d/*.toml']\n" + minimal + secret + "[mover]\nidentity = 'k'\nknown_hosts = 'h'\n"
	oneUser    = "[[user]]\nname = 'u'\nauthorized_keys = 'keys/u'\npaths = []\nfes_paths = []\n"
	manyPools  = "[[fes]]\nname = 'pool[01-48]'\naddress = '{name}.example.org:22'\nlogin = 'dcache'\npaths = ['/data/{name}', '/spare']\n"
	configName = "gridms.toml"
)

// A configDir holds the files of a config, by their relative names.
type configDir map[string]string

// write returns the path of the main file. Unless d has one, that includes conf.d/*.toml.
func (d configDir) write(t *testing.T) string {
	main := filepath.Join(t.TempDir(), configName)
	testutil.Must(t, os.WriteFile(main, []byte(including), 0o600))
	for name, text := range d {
		path := filepath.Join(filepath.Dir(main), name)
		testutil.Must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
	}
	return main
}

// faults returns the error of loading main, without the directory's name.
func faults(t *testing.T, main string) string {
	t.Helper()
	_, err := Load(main)
	if !errors.Is(err, job.ErrUsage) {
		t.Fatalf("want a usage error, got %v", err)
	}
	return strings.ReplaceAll(err.Error(), filepath.Dir(main)+"/", "")
}

func TestIncludedTablesAreAddedInOrderOfName(t *testing.T) {
	c := testutil.Value(Load(configDir{
		configName:           strings.Replace(including, "]", ", 'conf.d/b.toml', '*.toml']", 1) + onePool,
		"conf.d/b.toml":      strings.ReplaceAll(onePool, "01", "03") + oneUser,
		"conf.d/a.toml":      strings.ReplaceAll(onePool, "01", "02"),
		"conf.d/empty.toml":  "# nothing yet",
		"conf.d/.#a.toml":    "an editor's",
		"conf.d/a.toml.orig": "a copy",
	}.write(t)))
	testutil.Equal(t, "the pools", fmt.Sprint(c.tableNames()["fes"]), "[pool01 pool02 pool03]")
	testutil.Equal(t, "a relative path", c.Users[0].AuthorizedKeys, filepath.Join(filepath.Dir(c.path), "keys/u"))
}

func TestEveryArrayOfTablesCanBeIncluded(t *testing.T) {
	for field := range reflect.TypeFor[Config]().Fields() {
		if field.Type.Kind() != reflect.Slice || field.Type.Elem().Kind() != reflect.Struct {
			continue
		}
		key := field.Tag.Get("toml")
		c := testutil.Value(read(configDir{"conf.d/a.toml": "[[" + key + "]]\nname = 'added'"}.write(t)))
		if !slices.Contains(c.tableNames()[key], "added") {
			t.Errorf("[[%s]] is not added", key)
		}
	}
}

func TestFaultsNameTheIncludedFileAndLine(t *testing.T) {
	for text, want := range map[string]string{
		"\n[[fes]]\nname = pool":                       "conf.d/b.toml, line 3: expected value",
		onePool + "host = 'a'":                         `conf.d/b.toml, line 6: unknown key "host"`,
		onePool + "[queue]\nretries = 1":               "conf.d/b.toml, line 6: queue belongs in gridms.toml",
		"\nqueue.retries = 1":                          "conf.d/b.toml, line 2: queue belongs in gridms.toml",
		"include = ['x']":                              "conf.d/b.toml, line 1: include belongs in gridms.toml",
		onePool + "\n[[FES]]":                          `conf.d/b.toml, line 7: "FES" and "fes" are the same key`,
		onePool + "\n[[fes]]\n\n# a\nname = 'p'":       "conf.d/b.toml, line 7: fes p: address",
		"\nfes = [{name = 'p'}, {name = 'q'}]":         "conf.d/b.toml, line 2: fes q: address",
		onePool + "close = ['dm9']":                    "conf.d/b.toml, line 1: FES node pool01: close",
		"\n[[class]]\nname = 'c'\nmax_queued = -1":     "conf.d/b.toml, line 2: class c: max_running",
		"\n[[group]]\nname = 'g'\npaths = ['/x']":      `conf.d/b.toml, line 2: [[group]] "g": paths`,
		"\n[[alias]]\nname = 'a'":                      `conf.d/b.toml, line 2: [[alias]] "a": run`,
		"\n[[node]]\nname = 'dm2'":                     `conf.d/b.toml, line 2: [[node]] "dm2": ssh`,
		"\n" + oneUser:                                 `conf.d/a.toml, line 1 and conf.d/b.toml, line 2: [[user]] "u": the name is used twice`,
		manyPools + onePool:                            `conf.d/b.toml, line 1 and conf.d/b.toml, line 6: [[fes]] "pool01": the name is used twice`,
		strings.Replace(manyPools, "48]", "48", 1):     `conf.d/b.toml, line 1: [[fes]] "pool[01-48": name: its brackets`,
		strings.Replace(manyPools, "48", "48,07", 1):   `conf.d/b.toml, line 1: [[fes]] "pool07": the name is used twice`,
		strings.Replace(manyPools, "{name", "{nom", 1): "only {name} may stand in braces",
		strings.ReplaceAll(manyPools, "{name}", "a"):   "the same directories on one host",
	} {
		if got := faults(t, configDir{"conf.d/a.toml": oneUser, "conf.d/b.toml": text}.write(t)); !strings.Contains(got, want) {
			t.Errorf("want %q, got %s", want, got)
		}
	}
}

func TestAnIncludeThatFindsNothingToReadIsAFault(t *testing.T) {
	for pattern, want := range map[string]string{
		"gone/*.toml":   "is its file system mounted?",
		"gone.toml":     "no such file",
		"conf.*/*.toml": "only the last part",
		"conf.d/[.toml": "syntax error in pattern",
	} {
		got := faults(t, configDir{configName: "\n" + strings.Replace(including, "conf.d/*.toml", pattern, 1), "conf.d/a.toml": ""}.write(t))
		if !strings.HasPrefix(got, "gridms.toml, line 2: include") || !strings.Contains(got, want) {
			t.Errorf("want %q, got %s", want, got)
		}
	}
	if got := faults(t, configDir{configName: minimal + "include = []"}.write(t)); !strings.Contains(got, "at the top of the file") {
		t.Errorf("include in a table: %s", got)
	}
}

func TestNoFileIsIncludedThatOthersCouldWrite(t *testing.T) {
	for name, mode := range map[string]fs.FileMode{"conf.d/a.toml": 0o602, "conf.d": 0o777 | fs.ModeSticky} {
		main := configDir{"conf.d/a.toml": ""}.write(t)
		testutil.Must(t, os.Chmod(filepath.Join(filepath.Dir(main), name), mode))
		if got := faults(t, main); !strings.Contains(got, "chmod go-w") {
			t.Errorf("%s with mode %v: %s", name, mode, got)
		}
	}
	// As for authorized_keys, the directory above is not checked: a umask of 002 must not spoil a trial.
	main := configDir{"conf.d/a.toml": ""}.write(t)
	testutil.Must(t, os.Chmod(filepath.Dir(main), 0o777))
	testutil.Value(Load(main))

	main = configDir{"archive/conf/a.toml": ""}.write(t)
	testutil.Must(t, os.Symlink("archive/conf", filepath.Join(filepath.Dir(main), "conf.d")))
	if got := faults(t, main); !strings.Contains(got, "is in the archive") {
		t.Errorf("a link into the archive: %s", got)
	}

	main = configDir{"conf.d/a.toml": ""}.write(t)
	testutil.Must(t, os.Symlink("conf.d", filepath.Join(filepath.Dir(main), "archive")))
	if got := faults(t, main); !strings.Contains(got, "is in the archive") {
		t.Errorf("a disk.root that is a link: %s", got)
	}
}

func TestNoFileIsIncludedThatAnotherAccountOwns(t *testing.T) {
	const other = 4321
	main := configDir{"conf.d/a.toml": ""}.write(t)
	included := filepath.Join(filepath.Dir(main), "conf.d/a.toml")
	if err := (includeTrust{owners: []uint32{other}}).check(included); err == nil || !strings.Contains(err.Error(), "chown root") {
		t.Errorf("a file of an account that is not trusted: %v", err)
	}
	if os.Chown(included, other, -1) != nil {
		return // only root can give a file away
	}
	if got := faults(t, main); !strings.Contains(got, "account with id 4321") {
		t.Errorf("a file of another account: %s", got)
	}
	testutil.Must(t, os.Chown(main, other, -1))
	testutil.Value(Load(main))
}

func TestARangeIsANodeForEachName(t *testing.T) {
	c := testutil.Value(Load(configDir{"conf.d/a.toml": manyPools + "max_running = 3"}.write(t)))
	testutil.Equal(t, "the nodes", len(c.FES), 48)
	for i, f := range c.FES {
		want := fmt.Sprintf("pool%02d pool%02[1]d.example.org:22 dcache [/data/pool%02[1]d /spare] 3", i+1)
		testutil.Equal(t, "a node", fmt.Sprint(f.Name, " ", f.Address, " ", f.Login, " ", f.Paths, c.Site().FES[f.Name].MaxRunning), want)
	}
	got := faults(t, configDir{"conf.d/a.toml": strings.Replace(manyPools, "login", "#", 1)}.write(t))
	testutil.Equal(t, "a fault of all 48", got, "conf.d/a.toml, line 1: fes pool01: login must name the account on that node")
}

func TestTheLimitsOnFilesAndNodes(t *testing.T) {
	most := configDir{"conf.d/a.toml": strings.Replace(manyPools, "01-48", "2-10001", 1)}
	testutil.Equal(t, "the nodes", len(testutil.Value(Load(most.write(t))).FES), maxFESNodes)
	most["conf.d/b.toml"] = onePool
	if got := faults(t, most.write(t)); !strings.Contains(got, "b.toml, line 1") || !strings.Contains(got, "more than 10000 FES nodes") {
		t.Errorf("one node more: %s", got)
	}
	files := configDir{}
	for i := range maxIncludedFiles + 1 {
		files[fmt.Sprintf("conf.d/%d.toml", i)] = ""
	}
	main := files.write(t)
	if got := faults(t, main); !strings.Contains(got, "more than 1000 files") {
		t.Errorf("one file more: %s", got)
	}
	testutil.Must(t, os.Remove(filepath.Join(filepath.Dir(main), "conf.d/0.toml")))
	testutil.Value(Load(main))
}
