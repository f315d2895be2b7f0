package lustre

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gridms/dmf/hsm"
)

func TestLustresAnswersInDMFsWords(t *testing.T) {
	for _, c := range []struct {
		flags, action string
		want          hsm.State
	}{
		{"(0x00000000)", "NOOP", hsm.DiskOnly},
		{"(0x00000000)", "ARCHIVE waiting (from 0 to EOF)", hsm.Migrating},
		{"(0x00000001) exists, archive_id:1", "ARCHIVE running (4096 bytes moved)", hsm.Migrating},
		{"(0x00000001) exists, archive_id:1", "NOOP", hsm.DiskOnly},
		{"(0x00000009) exists archived, archive_id:1", "NOOP", hsm.DiskAndTape},
		{"(0x00000019) exists archived never_release, archive_id:12", "NOOP", hsm.DiskAndTape},
		{"(0x0000000b) exists dirty archived, archive_id:1", "NOOP", hsm.DiskOnly},
		{"(0x00000049) exists archived lost_from_hsm, archive_id:1", "NOOP", hsm.DiskOnly},
		{"(0x00000020) never_archive", "NOOP", hsm.NeverMigrated},
		{"(0x0000000d) released exists archived, archive_id:1", "NOOP", hsm.TapeOnly},
		{"(0x0000000d) released exists archived, archive_id:1", "RESTORE waiting (from 0 to EOF)", hsm.Recalling},
		{"(0x0000004d) released exists archived lost_from_hsm, archive_id:1", "NOOP", hsm.Invalid},
		{"(0x0000008d) released exists archived, archive_id:1", "NOOP", hsm.Invalid},
	} {
		f, flagsOK := parseFlags(c.flags)
		a, actionOK := parseAction(c.action)
		if got := statusOf(f, a); !flagsOK || !actionOK || got.State != c.want {
			t.Errorf("%s, %s: got %v (%t, %t), want %s", c.flags, c.action, got, flagsOK, actionOK, c.want)
		}
	}
}

func TestNoFlagsClaimMoreThanTheyProve(t *testing.T) {
	for f := range flags(0x200) {
		for _, a := range []action{"", "NOOP", archiving, restoring, "CANCEL"} {
			s := statusOf(f, a)
			if s.State.Online() && f&4 != 0 || s.State.OnTape() && f&^0x35 != 8 || (s.State == hsm.Invalid) != (s.RecallError != "") ||
				s.Lost && (f&4 == 0 || f&^0x7f != 0) {
				t.Errorf("%#x with %q gives %+v", uint32(f), a, s)
			}
		}
	}
}

// trickyPath draws names that look like the answers about other names.
var trickyPath = rapid.Custom(func(t *rapid.T) string {
	pieces := rapid.SampledFrom([]string{"a", "b", " ", ":", ": ", "(0x0000000d)", " archived", "NOOP", ", archive_id:1", "\r", "\xff"})
	return "/" + strings.Join(rapid.SliceOfN(pieces, 0, 4).Draw(t, "pieces"), "")
})

func TestEachFileGetsItsOwnFlagsOrNone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		paths := rapid.SliceOfNDistinct(trickyPath, 1, 8, rapid.ID).Draw(t, "paths")
		if rapid.Bool().Draw(t, "newline") { // such a path comes alone
			paths = []string{strings.Join(paths, ": (0x00000009)\n") + "\n"}
		}
		var stdout string
		truth := map[string]flags{}
		for _, p := range paths {
			if rapid.Bool().Draw(t, "answered") {
				truth[p] = flags(rapid.Uint32Range(0, 0x7f).Draw(t, "flags"))
				stdout += fmt.Sprintf("%s: (0x%08x)%s\n", p, uint32(truth[p]), rapid.SampledFrom([]string{"", " exists, archive_id:3"}).Draw(t, "words"))
			}
		}
		if got := parseLines(stdout, paths, parseFlags); !maps.Equal(got, truth) {
			t.Fatalf("%q gives %v, want %v", stdout, got, truth)
		}
		cut := stdout[:rapid.IntRange(0, len(stdout)).Draw(t, "cut")]
		for p, got := range parseLines(cut, paths, parseFlags) {
			if want, ok := truth[p]; !ok || got != want {
				t.Fatalf("%q gives %q the flags %#x", cut, p, uint32(got))
			}
		}
	})
}

func TestADoubtfulLineGivesNoFlags(t *testing.T) {
	for _, stdout := range []string{
		"/a: (0x00000009) exists archived",
		"/a: (0x00000009)\n/a: (0x00000000)\n/a: (0x00000009)\n",
		"/a: (0x00000009)\n/a: Input/output error\n",
		"/a: (0x9)\n", "/a: \n", "/a (0x00000009)\n", "/b: (0x00000009)\n",
	} {
		if got := parseLines(stdout, []string{"/a"}, parseFlags); len(got) > 0 {
			t.Errorf("%q gives %v", stdout, got)
		}
	}
}
