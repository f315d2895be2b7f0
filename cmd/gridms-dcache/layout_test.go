package main

import (
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gridms/queue/job"
)

func configFile(t testing.TB, text string) string {
	t.Helper()
	file := t.TempDir() + "/client.toml"
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func loadLayout(t testing.TB, table string) (*layout, error) {
	t.Helper()
	o, err := parseOptions([]string{"-config=" + configFile(t, "[dcache]\n"+table), "-hsmBase=/archive/", "-hsmInstance=sara"})
	if err != nil {
		return nil, err
	}
	return newLayout(o.DCache)
}

func testLayout(t testing.TB, table string) *layout {
	t.Helper()
	l, err := loadLayout(t, table)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

const oldRules = `rule = [
	{uri = "osm://sara/?store=cms&group={group}&bfid={id}", path = "/cms/{id[:2]}/{id[-3:-1]}/{id}.dat"},
	{uri = "dmf://{host}/old/{rest*}", path = "old/{rest*}"},
	{uri = "osm://twice/{a}/{a[1:]}", path = "{a}"},
]`

func TestTheFirstRuleThatMatchesGivesThePath(t *testing.T) {
	l := testLayout(t, oldRules)
	for uri, want := range map[string]string{
		sampleURI: "/archive/lofar/raw/" + pnfsid,
		"osm://sara/?store=cms&group=mc&bfid=12345": "/cms/12/34/12345.dat",
		"dmf://any/old/a/b%20c+d":                   "/archive/old/a/b c+d",
		"osm://twice/abc/bc":                        "/archive/abc",

		"osm://twice/abc/xx":                         "no rule",
		"osm://other/?store=a&group=b&bfid=c":        "no rule",
		"hpss://sara/?store=a&group=b&bfid=c":        "no rule",
		"osm://sara/?store=a&group=b&bfid=c&extra=d": "no rule",
		"osm://sara/?store=a&group=b&bfid=":          "no rule",
		"osm://sara/?store=a&group=b&bfid=%zz":       "no rule",
		"osm://sara/?store=cms&group=mc&bfid=1":      "cannot be",
		"osm://sara/?store=cms&group=mc&bfid=..abc":  "cannot be",
		"osm://sara/?store=a&group=%2E%2E&bfid=c":    "cannot be",
		"osm://sara/?store=a&group=b%2Fc&bfid=c":     "cannot be",
		"dmf://any/old/a//b":                         "cannot be",
		"dmf://any/old/a%0Ab":                        "control character",
	} {
		got, err := l.find(uri)
		if err != nil && (want[0] == '/' || !strings.Contains(err.Error(), want) || exitStatus(err) != exitUsage) || err == nil && got != want {
			t.Errorf("%s gives %q, %v; want %s", uri, got, err, want)
		}
	}
}

func TestNoURILeadsOutOfItsRulesDirectory(t *testing.T) {
	l := testLayout(t, oldRules)
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOf(rapid.SampledFrom([]string{"a", ".", "..", "/", "%2F", "%2e", "%00", "%ff", "%", ".gridms"})).Draw(t, "pieces")
		path, err := l.find("dmf://x/old/" + strings.Join(pieces, ""))
		if clean, _ := job.CleanPath(path); err == nil && (clean != path || !strings.HasPrefix(path, "/archive/old/")) {
			t.Fatalf("it leads to %q", path)
		}
	})
}

func TestALayoutThatWouldLoseFilesStoresNone(t *testing.T) {
	for table, want := range map[string]string{
		`path = "{store}/{pnfsid[0:8]}"`:                  "lacks {pnfsid}",
		`uri = "osm://sara/{pnfsid}"`:                     "{store}, which the uri does not hold",
		`path = "{stor}/{pnfsid}"`:                        "{stor}",
		`path = "{store/{pnfsid}"`:                        "brace",
		`path = "../{pnfsid}"`:                            "may not hold ..",
		`rule = [{uri = "osm://sara/{a}"}]`:               "number 1",
		`uri = "osm://osm/{store}/{group}/{pnfsid}"`:      "would never pass it to a get",
		`uri = "osm://sara/{store}|{group}|{pnfsid}"`:     "not a URI",
		`uri = "osm://sara/{x}/{store}/{group}/{pnfsid}"`: "{x}",
		`hsm_type = ""`:                                   "{type}",
		`rule = [{uri = "osm://sara/?store={s}&group={g}&bfid={id}", path = "old/{id}"}]`: "make the rules and the templates agree",
	} {
		l, err := loadLayout(t, table)
		if err == nil {
			_, _, err = l.place(replica{pnfsid: pnfsid, storageInfo: storageInfo{store: "lofar", group: "raw"}})
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", table, err, want)
		}
	}
}

// dCache puts the type of "hsm create" in lower case, accepts a URI with any
// scheme after a put, and hands a get only those whose scheme is exactly that.
func TestANewURIBeginsWithTheTypeInLowerCase(t *testing.T) {
	f := replica{pnfsid: pnfsid, storageInfo: storageInfo{store: "lofar", group: "raw"}}
	if _, uri, err := testLayout(t, `hsm_type = "OSM"`).place(f); err != nil || uri != sampleURI {
		t.Errorf("got %q, %v; want %s", uri, err, sampleURI)
	}
	l := testLayout(t, `hsm_type = "OSM"
		uri = "OSM://sara/{store}/{group}/{pnfsid}"`)
	for _, l.hsm["instance"] = range []string{"sara", ""} {
		if _, uri, err := l.place(f); err == nil {
			t.Errorf("with the instance %q, a file would be stored as %s", l.hsm["instance"], uri)
		}
	}
}

func TestHSMTypeIsTheSchemeOfTheURIs(t *testing.T) {
	o, err := parseOptions([]string{"-config=" + os.DevNull, "-hsmBase=/archive", "-hsmInstance=sara", "-hsmType=DMF"})
	if err != nil {
		t.Fatal(err)
	}
	l, err := newLayout(o.DCache)
	if err != nil {
		t.Fatal(err)
	}
	if path, err := l.find("dmf://sara/?store=a&group=b&bfid=c"); path != "/archive/a/b/c" {
		t.Errorf("its own URI leads to %q: %v", path, err)
	}
	if path, err := l.find(sampleURI); err == nil {
		t.Errorf("a URI of the default type leads to %s", path)
	}
}
