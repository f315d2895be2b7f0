package main

import (
	"strings"
	"testing"

	"gridms/gateway/shell"
)

func TestCheckLinesNamesWhatWouldBeRefused(t *testing.T) {
	const lines = "# from the pools\r\ndmget /archive/a\r\n\r\ngetsum /archive/a\r\ndmls -l /archive/a | sed s/a/b/\r\n"
	var out strings.Builder
	err := checkLines(shell.Config{Aliases: []shell.Alias{{Name: "getsum", Run: []string{"adler32"}}}}, strings.NewReader(lines), &out)
	if err == nil || err.Error() != "1 of 3 lines would be refused" || !strings.HasPrefix(out.String(), "line 5: dmls") || !strings.Contains(out.String(), `"sed"`) {
		t.Errorf("got %v, and %q", err, out.String())
	}
	if err := checkLines(shell.Config{}, strings.NewReader("dmget a\n"), &out); err != nil {
		t.Error(err)
	}
	if checkLines(shell.Config{}, strings.NewReader(""), &out) == nil {
		t.Error("no lines at all passed")
	}
}
