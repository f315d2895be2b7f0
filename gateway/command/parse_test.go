package command

import (
	"io"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/alecthomas/kong"
)

func TestHelpNeitherExitsNorRunsTheCommand(t *testing.T) {
	s := newSite(t)
	file := s.write("lofar/a", "hello")
	for _, name := range Names() {
		for _, flag := range []string{"--help", "-h"} {
			r := s.run("admin", name, file, flag).want(0, "Usage: "+name, "--json")
			r.wantWidth()
		}
	}
	s.run("admin", "remove", file, "--help=true").want(0, "Usage: remove")
	s.run("admin", "help", "store").want(0, "--delete-source")
	s.run("admin").want(0, Names()...).wantWidth()
	if _, err := os.Stat(file); err != nil || len(s.jobs()) > 0 {
		t.Errorf("help did something: %v, %v", err, s.jobs())
	}
}

func TestNoFlagReadsTheDaemonsFilesOrEnvironment(t *testing.T) {
	for _, e := range table() {
		parser := e.parser(&common{}, io.Discard)
		for _, v := range parser.Model.Values() {
			_, opensFile := v.Target.Addr().Interface().(kong.MapperValue)
			if len(v.Tag.Envs) > 0 || v.Tag.Type != "" || opensFile || v.Target.Type() == reflect.TypeFor[*os.File]() {
				t.Errorf("%s %s reaches outside the command line", e.name, v.Name)
			}
		}
	}
}

func TestCallsAtOnceShareNoFlags(t *testing.T) {
	s := newSite(t)
	var wg sync.WaitGroup
	for name := range strings.FieldsSeq("a b c d e f g h") {
		wg.Go(func() { s.run("lofar", "stage", name, "--hold", "--no-wait", "--name", name).want(0) })
	}
	wg.Wait()
	s.run("lofar", "stage", "last", "--hold", "--no-wait").want(0)
	for _, j := range s.jobs() {
		if want := strings.TrimSuffix(strings.TrimPrefix(j.Path, s.path("lofar")+"/"), "last"); j.Name != want {
			t.Errorf("%s has the name %q", j.Path, j.Name)
		}
	}
}

func TestBadCommandLinesQueueNothing(t *testing.T) {
	s := newSite(t)
	for want, args := range map[string][]string{
		"not valid UTF-8":          {"remove", "caf\xe9"},
		"after --adler32 is empty": {"verify", "a", "--adler32", ""},
		"value of --after is":      {"verify", "a", "--after="},
		`"" is not a job id`:       {"verify", "a", "--after", ","},
		"after --name is empty":    {"cancel", "--user", "lofar", "--name", ""},
		"argument 1 is empty":      {"wait", ""},
		"give job ids, or a":       {"wait"},
		"or a filter such":         {"cancel", "--limit", "1"},
		"not both":                 {"cancel", "1", "--name", "n"},
		`"0x10" is not a whole`:    {"jobs", "--limit", "0x10"},
		"--limit must be":          {"jobs", "--limit=-1"},
		"none of held":             {"jobs", "--state", "done,finished"},
		"--quickly":                {"store", "/pool/a", "a", "--quickly"},
		"--no-wait and --poll":     {"stage", "a", "--no-wait", "--poll"},
		"more than zero":           {"stage", "a", "--lease", "0"},
		"--until":                  {"store", "/pool/a", "a", "--until", "cloud"},
		"give a source and a":      {"store", "/pool/a"},
		"names a directory":        {"store", "/pool/dir/", "a"},
		"-r takes a whole":         {"verify", "dir/."},
		"not go with --batch":      {"stage", "-r", "--batch"},
		"do not go with -r":        {"store", "-r", "/pool/d", "d", "--adler32", "1"},
		"--size are about one":     {"verify", "-r", "d", "--size", "5"},
		"--entry is about one":     {"undelete", "-r", "d", "--entry", "1"},
		"--accept does not go":     {"verify", "-r", "d", "--accept"},
		"--since needs -r":         {"undelete", "a", "--since", "2h"},
		`"soon" is not a time`:     {"undelete", "-r", "d", "--since", "soon"},
		"between 1970 and now":     {"undelete", "-r", "d", "--since", "2999-01-01"},
		"give a path":              {"remove", "-r"},
		"names a FES node":         {"restore", "pool01:/pool/a", "/pool/b"},
		"did you mean pool01":      {"store", "pol01:/pool/a", "a"},
		"come on stdin":            {"verify", "--batch", "--size", "5"},
		"holds no job":             {"remove", "--batch"},
		"control characters":       {"stage", "a", "--name", "\x1b[2J"},
	} {
		r := s.run("lofar", args...).want(2, want)
		if r.stdout != "" || strings.Count(r.stderr, "\n") != 1 || strings.Contains(r.stderr, "\x1b") {
			t.Errorf("not one plain line on stderr: %v", r)
		}
	}
	s.run("lofar", "stroe").want(127, "did you mean store?")
	if jobs := s.jobs(); len(jobs) > 0 {
		t.Errorf("queued %v", jobs)
	}
}

func TestRefusalsAreJSONToo(t *testing.T) {
	s := newSite(t)
	for code, args := range map[string][]string{
		"usage":     {"store", "--quickly", "--json"},
		"denied":    {"stage", s.path("atlas/a"), "--json"},
		"not_found": {"status", "7", "--json"},
	} {
		r := s.run("lofar", args...)
		if !strings.HasPrefix(r.stdout, `{"error":{"code":"`+code+`","message":"`) || r.stderr == "" {
			t.Error(r)
		}
	}
}
