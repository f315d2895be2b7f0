package shell

import (
	"strings"
	"testing"

	"gridms/gateway/archive"
	"gridms/gateway/command"
)

func TestOnlyACommandThatRanGivesZero(t *testing.T) {
	a, err := archive.New(archive.Config{Root: "/archive"}, nil, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		line, stdout, stderr string
		exit                 int
	}{
		{line: "'he'lp", stdout: "restore"},
		{line: "", stderr: "restore", exit: 2},
		{line: "help; help", stderr: "nothing was run", exit: 2},
		{line: strings.Repeat("$(", 64<<10), stderr: "nested too deeply", exit: 2},
		{line: "/bin/sh", stderr: "no command", exit: 127},
	} {
		var stdout, stderr strings.Builder
		exit := Run(t.Context(), a.Local("me", archive.Viewer), c.line, command.IO{Stdout: &stdout, Stderr: &stderr})
		if exit != c.exit || !strings.Contains(stdout.String(), c.stdout) || !strings.Contains(stderr.String(), c.stderr) || exit != 0 && stdout.Len() > 0 {
			t.Errorf("%.20q: exit %d, %q, %q", c.line, exit, stdout.String(), stderr.String())
		}
	}
}
