package dmf

import (
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gridms/dmf/hsm"
)

func asIs(path string) string { return path }

func TestDoubtfulLinesAnswerNothing(t *testing.T) {
	for _, c := range []struct {
		name, stdout string
		paths        []string
		want         map[string]hsm.State
	}{
		{"any order and padding", "  /b \t OFL \r\n/a DUL\n", []string{"/a", "/gone", "/b"}, map[string]hsm.State{"/a": hsm.DiskAndTape, "/b": hsm.TapeOnly}},
		{"a name ends in a state", "/a DUL REG\n", []string{"/a", "/a DUL"}, map[string]hsm.State{"/a DUL": hsm.DiskOnly}},
		{"such a line lacks its state", "/a DUL\n", []string{"/a", "/a DUL"}, nil},
		{"names differ in spaces only", "/a  DUL\n", []string{"/a", "/a "}, nil},
		{"two answers disagree", "/a DUL\n/a REG\n", []string{"/a"}, nil},
		{"the last line is cut off", "/a REG\n/b DUL", []string{"/a", "/b"}, map[string]hsm.State{"/a": hsm.DiskOnly}},
		{"prose and headings", "PATH STATE\n/a not found\n/a error\n", []string{"/a"}, nil},
		{"a state that is new to us", "/a XYZ\n", []string{"/a"}, map[string]hsm.State{"/a": "XYZ"}},
	} {
		if got := parseBatch(c.stdout, c.paths, asIs); !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}

func TestParsedStatesAreNeverAnotherFiles(t *testing.T) {
	piece := rapid.SampledFrom([]string{"a", "é", " ", "  ", "\u00a0", " DUL", " REG", "/d"})
	name := rapid.Map(rapid.SliceOfN(piece, 1, 4), func(s []string) string { return "/link/" + strings.Join(s, "") })
	padding := rapid.SampledFrom([]string{"", " ", "    ", "\t"})
	resolve := func(p string) string { return strings.Replace(strings.ReplaceAll(p, "//", "/"), "/link/", "/real/", 1) }

	rapid.Check(t, func(t *rapid.T) {
		paths := rapid.SliceOfNDistinct(name, 1, 20, resolve).Draw(t, "paths")
		echo := rapid.SampledFrom([]func(string) string{asIs, resolve, squeeze}).Draw(t, "echo")
		truth, stdout := map[string]hsm.State{}, ""
		for _, p := range rapid.Permutation(paths).Draw(t, "order") {
			truth[p] = rapid.SampledFrom([]hsm.State{"", hsm.DiskOnly, hsm.DiskAndTape, hsm.TapeOnly, hsm.Unmanaged}).Draw(t, "state")
			if truth[p] != "" {
				stdout += padding.Draw(t, "left") + echo(p) + " " + padding.Draw(t, "middle") + string(truth[p]) + padding.Draw(t, "right") + "\n"
			}
		}
		got := parseBatch(stdout, paths, resolve)
		for _, p := range paths {
			state, answered := got[p]
			confusable := false
			for _, other := range paths {
				a, b := squeeze(resolve(p)), squeeze(resolve(other))
				confusable = confusable || other != p && (a == b || a+" "+string(truth[p]) == b)
			}
			if state != truth[p] && (answered || !confusable) {
				t.Fatalf("%q is %q, but was read as %q from\n%s", p, truth[p], state, stdout)
			}
		}
	})
}

func FuzzParseBatch(f *testing.F) {
	f.Add("/a DUL\n/a  b   OFL\n", "/a", "/a  b")
	f.Add("/a DUL REG\n/a DUL", "/a", "/a DUL")
	f.Fuzz(func(t *testing.T, stdout, a, b string) {
		paths := []string{a, b}
		for p, state := range parseBatch(stdout, paths, asIs) {
			if p != a && p != b || !isStateWord(string(state)) || !strings.Contains(stdout, string(state)) {
				t.Fatalf("made up %q for %q", state, p)
			}
		}
	})
}
