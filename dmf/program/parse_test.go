package program

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gridms/dmf/hsm"
)

func TestAnAnswerInDMFsWords(t *testing.T) {
	for fields, want := range map[string]hsm.Status{
		`"online":true,"on_tape":false`:                  {State: hsm.DiskOnly},
		`"online":true,"on_tape":false,"migrating":true`: {State: hsm.Migrating},
		`"online":true,"on_tape":true,"other":[1]`:       {State: hsm.DiskAndTape},
		`"online":false,"on_tape":true,"recalling":true`: {State: hsm.Recalling},
		`"online":false,"on_tape":false,"error":"gone"`:  {State: hsm.Invalid, RecallError: "gone", Lost: true},

		`"online":false,"on_tape":true,"volume":"L00123","position":17,"error":"media error"`: {
			State: hsm.TapeOnly, Volume: "L00123", Position: 17, RecallError: "media error",
		},
	} {
		if got, fault := parseStates(`{"path":"/a",`+fields+"}", []string{"/a"}); got["/a"] != want || fault != nil {
			t.Errorf("%s gives %+v, %v", fields, got, fault)
		}
	}
}

func TestADoubtfulLineGivesNoStateAndSaysWhy(t *testing.T) {
	const good = `{"path":"/a","online":true,"on_tape":true}` + "\n"
	for stdout, why := range map[string]string{
		`{"path":"/a","online":true}`:                           "required",
		`{"path":"/a","online":true,"on_tape":null}`:            "required",
		`{"path":"/a","online":"false","on_tape":true}`:         "online cannot be a JSON string",
		`{"path":"/a","online":true,"on_tape":true`:             "unexpected end",
		`{"path":"/b","online":true,"on_tape":true}`:            "not asked about",
		good + `{"path":"/a","online":false,"on_tape":true}`:    "differs",
		`{"path":"/a","online":1,"on_tape":true}` + "\n" + good: "online cannot be a JSON number",
	} {
		if got, fault := parseStates(stdout, []string{"/a"}); len(got) > 0 || fault == nil || !strings.Contains(fault.Error(), why) {
			t.Errorf("%s gives %+v, %v", stdout, got, fault)
		}
	}
}

func TestNoFileGetsAStateThatItsOwnLineDoesNotProve(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", " ", `"`, `\`, "\n", "é", "\xe9", "\xff", "\uFFFD", `","online":true`})
	path := rapid.Custom(func(t *rapid.T) string { return "/" + strings.Join(rapid.SliceOfN(pieces, 0, 3).Draw(t, "pieces"), "") })
	rapid.Check(t, func(t *rapid.T) {
		paths := rapid.SliceOfNDistinct(path, 1, 8, rapid.ID).Draw(t, "paths")
		var stdout string
		truth := map[string]answer{}
		for _, p := range rapid.Permutation(paths).Draw(t, "order") {
			flip := func() bool { return rapid.Bool().Draw(t, "flip") }
			if flip() {
				truth[p] = answer{Path: p, Online: new(flip()), OnTape: new(flip()), Recalling: flip(), Migrating: flip()}
				line, _ := json.Marshal(truth[p])
				stdout += string(line) + "\n"
			}
		}
		got, fault := parseStates(stdout, paths)
		if fault == nil && len(got) != len(truth) || fault != nil && len(paths) == 1 {
			t.Fatalf("%q gives %v, %v", stdout, got, fault)
		}
		got, _ = parseStates(stdout[:len(stdout)-rapid.IntRange(0, len(stdout)).Draw(t, "cut")], paths)
		for p, s := range got {
			a, answered := truth[p]
			if !answered || s.State.Online() && (!*a.Online || a.Recalling) || s.State.OnTape() && !*a.OnTape || s.State.WholeOnTape() && a.Migrating {
				t.Fatalf("%q gives %q the state %s", stdout, p, s.State)
			}
		}
	})
}
