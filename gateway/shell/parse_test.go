package shell

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestWordsAreReadAsAShellReadsThem(t *testing.T) {
	for line, want := range map[string][]string{
		``:                              nil,
		` # nothing`:                    nil,
		`store 'a b' "c\"d" e\ f '' ;`:  {"store", "a b", `c"d`, "e f", ""},
		`store /* /etc/pass?d {a.b} a~`: {"store", "/*", "/etc/pass?d", "{a.b}", "a~"},
		`store '$HOME' \~root a#b "\a"`: {"store", "$HOME", "~root", "a#b", `\a`},
		"store a\\\nb":                  {"store", "ab"},
	} {
		if got, err := words(line); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", line, got, err)
		}
	}
}

func TestOtherSyntaxIsRefusedByName(t *testing.T) {
	for line, want := range map[string]string{
		`status; remove a`:         "second command",
		"status\nremove a":         "second command",
		`status && remove a`:       "&&",
		`status | head`:            "operator |",
		`status &`:                 "background",
		`! status`:                 "negation",
		`status > out`:             "redirection (>)",
		`< in`:                     "redirection (<)",
		"store --batch <<E\na\nE":  "redirection (<<)",
		`A=b status`:               "setting a variable",
		`remove "/archive/$dir/a"`: "$dir",
		"remove `date`":            "substitution",
		`remove $((1+1))`:          "arithmetic",
		`remove ~root/a`:           "~root/a",
		`remove a{1..999999999}`:   "brace",
		`(status)`:                 "subshell",
		`f() { status; }`:          "function",
		`if a; then b; fi`:         "compound",
		`remove 'a`:                "1:8",
		"remove a\x00b":            "NUL",
		"remove caf\xe9":           "UTF-8",
	} {
		if got, err := words(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %q, %v; want %s", line, got, err, want)
		}
	}
}

func TestQuotedWordsComeBackUnchanged(t *testing.T) {
	word := rapid.StringOf(rapid.RuneFrom([]rune("ab é*?[]{},~$`\\'\"#;&|<>()=!\t")))
	quotings := []func(string) string{
		func(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" },
		func(s string) string {
			return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(s) + `"`
		},
		func(s string) string { return `''` + strings.TrimSuffix(strings.ReplaceAll(s, "", `\`), `\`) },
	}
	rapid.Check(t, func(t *rapid.T) {
		want, line := rapid.SliceOf(word).Draw(t, "words"), "store"
		for _, w := range want {
			line += " " + quotings[rapid.IntRange(0, 2).Draw(t, "quoting")](w)
		}
		if got, err := words(line); err != nil || !slices.Equal(got[1:], want) {
			t.Fatalf("%s: got %q, %v", line, got, err)
		}
	})
}

func TestNoLinePanics(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		if got, err := words(rapid.StringOf(rapid.RuneFrom([]rune("a ~$`\\'\"#;&|<>(){}=!\n"))).Draw(t, "line")); err != nil && got != nil {
			t.Fatalf("both %q and %v", got, err)
		}
	})
}
