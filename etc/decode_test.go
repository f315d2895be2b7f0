package etc

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type limits struct {
	MaxRunning int `toml:"max_running"`
}

type config struct {
	Disk struct {
		Root     string   `toml:"root"`
		KeepFree Size     `toml:"keep_free"`
		Trash    Duration `toml:"trash"`
	} `toml:"disk"`
	Users []struct {
		limits
		Name   string            `toml:"name"`
		Paths  []string          `toml:"paths"`
		Soft   *limits           `toml:"soft"`
		ByKind map[string]limits `toml:"kind"`
	} `toml:"user"`
}

func TestAFileFromAnyEditorIsDecodedOverTheDefaults(t *testing.T) {
	for name, saved := range encodings("[disk]\r\nroot = '/é'\r\nkeep_free = 4096\r\n[[user]]\r\nmax_running = 2\r\n") {
		var c config
		c.Disk.Trash = Duration(time.Hour)
		if _, err := DecodeFile(file(t, saved), &c); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if c.Disk.Root != "/é" || c.Disk.KeepFree != Bytes(4096) || c.Disk.Trash.D() != time.Hour || c.Users[0].MaxRunning != 2 {
			t.Errorf("%s: got %+v", name, c)
		}
	}
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"[disk]\nkeep-free = 1":                    `site.toml, line 2: unknown key "keep-free" in [disk]: did you mean "keep_free"?`,
		"# c\n[disc]\nroot = 'a'":                  `line 2: unknown key "disc": did you mean "disk"?`,
		"disk.rot = 'a'":                           `line 1: unknown key "rot" in [disk]: did you mean "root"?`,
		"[disk]\nmax_running = 1":                  `line 2: unknown key "max_running" in [disk]: it belongs in [user]`,
		"[disk]\nbanana = 1":                       `the keys here are root, keep_free, trash`,
		"[[user]]\n[user.soft]\nmax_runnig = 1":    `line 3: unknown key "max_runnig" in [user.soft]: did you mean "max_running"?`,
		"[[user]]\nkind.store = {max_runnig = 1}":  `line 2: unknown key "max_runnig" in [user.kind.store]: did you mean`,
		"[[user]]\nname = 1\n[[user]]\nname = 'b'": `line 2: user.name: incompatible types`,
		"[disk]\n\ntrash = 14":                     `line 3: disk.trash: "14" is not a length of time: 14 has no unit`,
		"[disk]\nkeep_free = -1":                   `line 2: disk.keep_free: "-1" is not a size: it is negative`,
		"[disk]\nroot = /archive":                  `line 2: expected value`,
		"[disk]\nroot = 'a'\nroot = 'b'":           `line 3: Key 'disk.root' has already been defined`,
		"[user]\nname = 'a'":                       `line 1: user: write [[user]]`,
		"[[user]]\nname = 'a'\n[[User]]":           `line 3: "User" and "user" are the same key`,
		"[disk]\rroot = 'a'\r\ufeffrot = 1":        `line 3: unknown key "rot"`,
		"[\x00d\x00":                               `not plain text`,
		"[[disk]]\nroot = 'a'":                     `line 1: disk: write [disk]`,
		"[disk]\n\"\\u001b[2J\" = 1":               `line 2: unknown key "\x1b[2J"`,
	} {
		_, err := DecodeFile(file(t, text), new(config))
		wantError(t, text, err, want)
	}
}

func TestAnUnknownKeyIsFoundAmongLookAlikes(t *testing.T) {
	tables := rapid.SampledFrom([]string{
		"[[user]]\n",
		"  [[user]] # max_runnig = 1\nmax_running = 1\n\n",
		"[[user]]\nname = '''\n[disk]\nmax_runnig = 1\n'''\n",
		"[[user]]\npaths = [\n  'max_runnig',\n]\n",
		"[[user]]\n[user.soft]\n",
	})
	rapid.Check(t, func(r *rapid.T) {
		parts := rapid.SliceOfN(tables, 1, 8).Draw(r, "tables")
		at := rapid.IntRange(1, len(parts)).Draw(r, "at")
		want := fmt.Sprintf("line %d: unknown key", 1+strings.Count(strings.Join(parts[:at], ""), "\n"))
		_, err := DecodeFile(file(t, strings.Join(slices.Insert(parts, at, "max_runnig = 1\n"), "")), new(config))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), `"max_running"?`) {
			r.Errorf("got %v, want %s", err, want)
		}
	})
}
