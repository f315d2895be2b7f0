package job

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestCleanPath(t *testing.T) {
	for _, odd := range []string{"/a\nb", "/a\u0085", "/a\xff"} {
		_, notPlain := CleanPlainPath(odd)
		if p, err := CleanPath(odd); p != odd || !errors.Is(notPlain, ErrUsage) {
			t.Errorf("%q gives %v, and as a plain path %v", odd, err, notPlain)
		}
	}
	for p, want := range map[string]error{
		"/a//b/./c/": nil, "/a/..b/ c ": nil, "/é/x.gridms": nil,
		"": ErrUsage, "a": ErrUsage, "/a\x00b": ErrUsage,
		"/" + strings.Repeat("n", 256): ErrUsage, strings.Repeat("/n", 2048): ErrUsage,
		"/a/../a": ErrDenied, "/a/.gridms-1-1.tmp": ErrDenied, "/.gridms/trash": ErrDenied,
	} {
		if _, err := CleanPath(p); !errors.Is(err, want) {
			t.Errorf("CleanPath(%.40q) gives %v, want %v", p, err, want)
		}
	}
}

func TestACleanPathStaysBelowItsPrefix(t *testing.T) {
	piece := rapid.SampledFrom([]string{"/", "/", ".", "..", "a", "ab", " ", "\n", "\xff", HiddenPrefix})
	rapid.Check(t, func(t *rapid.T) {
		p, err := CleanPlainPath("/a/" + strings.Join(rapid.SliceOf(piece).Draw(t, "pieces"), ""))
		if err != nil {
			return
		}
		again, _ := CleanPath(p)
		if again != p || !Within(p, "/a") || !Within(p, "/") || Within("/ab"+p, "/a") ||
			!utf8.ValidString(p) || strings.ContainsFunc(p, unicode.IsControl) || strings.Contains(p, "/"+HiddenPrefix) {
			t.Fatalf("got %q", p)
		}
	})
}

func TestAnErrorKeepsItsCodeAndNeverExitsZero(t *testing.T) {
	for err, exit := range map[error]int{
		fmt.Errorf("line 3: %w", Errorf(ErrMismatch, "wrong")): 4,
		Errorf(ErrUnavailable, "later"):                        75,
		Errorf("from_a_newer_version", "odd"):                  1,
		errors.New("plain"):                                    1,
	} {
		if e := AsError(err); e.Code.Exit() != exit || e.Message != err.Error() || e.Code.Final() != (exit == 4) {
			t.Errorf("%v gives %+v", err, *e)
		}
	}
}

func TestTheCodesThatSitesScriptAgainstStayAsTheyAre(t *testing.T) {
	for _, c := range []struct {
		code Code
		name string
		exit int
	}{
		{ErrFailed, "failed", 1}, {ErrUsage, "usage", 2}, {ErrNotFound, "not_found", 3},
		{ErrMismatch, "mismatch", 4}, {ErrConflict, "conflict", 5}, {ErrDenied, "denied", 6},
		{ErrImpossible, "impossible", 7}, {ErrCancelled, "cancelled", 8}, {ErrUnavailable, "unavailable", 75},
	} {
		if string(c.code) != c.name || c.code.Exit() != c.exit || c.code.Final() != (c.exit >= 2 && c.exit <= 8) {
			t.Errorf("%s is %q, exits %d, and is final: %v", c.name, string(c.code), c.code.Exit(), c.code.Final())
		}
	}
}
