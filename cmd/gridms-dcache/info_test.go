package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gridms/checksum"
	"gridms/queue/job"
)

const (
	pnfsid     = "0000A1B2C3D4E5F60718293A4B5C6D7E8F90"
	sampleInfo = "size=5;new=true;stored=false;sClass=lofar:raw;cClass=-;hsm=osm;flag-c=1:062c0215;store=lofar;group=raw;bfid=<Unknown>;"
	sampleURI  = "osm://sara/?store=lofar&group=raw&bfid=" + pnfsid
)

func TestStorageInfoAsDCacheWritesIt(t *testing.T) {
	for text, want := range map[string]string{
		sampleInfo: "{5 lofar raw [062c0215]}",
		"size=0;sClass=a:b;flag-c=2:d41d8cd98f00b204e9800998ecf8427e,1:A6862D0;;osm://x/?store=c&group=d;store=a;group=b;bfid=;": "{0 a b [0a6862d0]}",
		"size=7;sClass=desy:cms-sc3;hsm=osm;Host=desy;":                 "{7 desy cms-sc3 []}",
		"size=7;sClass=a:b;flag-c=2:1234;path=/x;store=c;group=d;":      "{7 a b []}",
		"size=7;sClass=a:b;path=/x;flag-c=1:zz;flag-c=1:1;flag-c=1:01;": "{7 a b [00000001]}",
		"size=7;sClass=a:b;flag-c=1:123456789;":                         "flag-c",
		"size=-1;":                                                      "not a number",
		"size=9223372036854775808;":                                     "not a number",
		"size=;size=5;":                                                 "not a number",
		"sClass=a:b;":                                                   "no size",
	} {
		si, err := parseInfo(text)
		got := fmt.Sprint(si.size, " ", si.store, " ", si.group, " ", si.sums)
		if got = "{" + got + "}"; err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}

// forgery draws a file's name that is made to look like more keys.
func forgery() *rapid.Generator[string] {
	piece := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
		";", "\n", ";size=1", ";sClass=evil:x", ";store=evil", ";group=..", ";bfid=", ";store=evil;group=x;bfid=1;", ";flag-c=1:1", ";flag-c=1:zz,",
	}))
	return rapid.Map(rapid.SliceOf(piece), func(pieces []string) string { return strings.Join(pieces, "") })
}

func TestForgedKeysMoveNoPathAndHideNoSum(t *testing.T) {
	l := testLayout(t, "")
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[a-z0-9_][a-zA-Z0-9._-]{0,12}`)
		store, group := name.Draw(t, "store"), name.Draw(t, "group")
		size, sum := rapid.Int64Min(0).Draw(t, "size"), checksum.Adler32(rapid.Uint32().Draw(t, "sum"))
		middle := rapid.Permutation([]string{
			fmt.Sprintf("flag-c=1:%x", uint32(sum)), "path=/" + forgery().Draw(t, "path"), "links=" + forgery().Draw(t, "links"), "", sampleURI,
		}).Draw(t, "order")
		si, err := parseInfo(fmt.Sprintf("size=%d;new=true;sClass=%s:%s;hsm=osm;%s;store=%[2]s;group=%[3]s;bfid=<Unknown>;", size, store, group, strings.Join(middle, ";")))
		if err != nil || si.size != size || !slices.Contains(si.sums, sum) {
			t.Fatalf("got %+v, %v", si, err)
		}
		if flags := si.expectations(); len(flags) > 1 && flags[1] != "--adler32="+sum.String() {
			t.Fatalf("the DM is told %q", flags)
		}
		path, uri, err := l.place(replica{pnfsid: pnfsid, storageInfo: si})
		if path != "/archive/"+store+"/"+group+"/"+pnfsid || uri != "osm://sara/?store="+store+"&group="+group+"&bfid="+pnfsid {
			t.Fatalf("placed at %s as %s, %v", path, uri, err)
		}
	})
}

func FuzzStorageInfo(f *testing.F) {
	f.Add(sampleInfo)
	for _, name := range []string{"..", ".", "", "a/b", ".gridms", "<Unknown>", "a&bfid=b", "a%2F", "a\n", "a b", "-a"} {
		f.Add("size=1;sClass=a:" + name)
		f.Add("size=1;store=" + name + ";group=b;bfid=;")
	}
	l := testLayout(f, "")
	f.Fuzz(func(t *testing.T, text string) {
		si, err := parseInfo(text)
		if err != nil {
			return
		}
		path, uri, err := l.place(replica{pnfsid: pnfsid, storageInfo: si})
		if err != nil {
			if exitStatus(err) != exitUnfit {
				t.Fatalf("%v gives exit %d", err, exitStatus(err))
			}
			return
		}
		clean, _ := job.CleanPath(path)
		back, _ := l.find(uri)
		if names := strings.Split(path, "/"); si.size < 0 || clean != path || back != path || len(names) != 5 || names[1] != "archive" || names[4] != pnfsid {
			t.Fatalf("%+v is placed at %q as %q", si, path, uri)
		}
	})
}

func TestAnEndingThatAnotherHSMLacksCannotBeForged(t *testing.T) {
	si, err := parseInfo("size=1;sClass=lofar:raw;hsm=enstore;path=/x;store=atlas;group=secret;bfid=;")
	if err != nil || si.store != "lofar" || si.group != "raw" {
		t.Fatalf("got %+v, %v", si, err)
	}
}
