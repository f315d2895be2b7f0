package test

import (
	"fmt"
	"strings"
	"testing"

	"gridms/test/site"
)

func TestABatchMayComeInAnyUsualForm(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	for name, form := range map[string]struct{ header, line string }{
		"tabs":       {"", "%s\t%s\t%s\t%d\n"},
		"spaces":     {"", "%s %s %s %d\n"},
		"commas":     {"source,destination,adler32,size\n", "%s,%s,%s,%d\n"},
		"semicolons": {"\ufeffsource;destination;adler32;size\r\n", "%s;%s;%s;%d\r\n"},
		"json":       {"", `{"source":%q,"destination":%q,"adler32":%q,"size":%d}` + "\n"},
	} {
		a, b, list := inPool(s, name+"/a", 10), inPool(s, name+"/b", 20), form.header
		for _, f := range []sample{a, b} {
			list += fmt.Sprintf(form.line, f.source, f.archived, site.Sum(f.data), len(f.data))
		}
		r := lofar.Input(list).Run("store", "--batch", "--json").Want(0)
		equal(t, "the number of jobs from "+name, len(site.JSON[site.Job](r)), 2)
		a.archived.Want(a.data)
		b.archived.Want(b.data)
	}
}

func TestABadLineIsNamedAndNothingIsQueued(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f := inPool(s, "a", 1)
	good := fmt.Sprintln(f.source, f.archived)
	lofar.Input(good+good+fmt.Sprintln(f.source, f.archived, "not-a-sum")).Run("store", "--batch").Want(2, "line 3")
	lofar.Input(good+fmt.Sprintln(f.source, s.Archive("atlas/a"))).Run("store", "--batch").Want(6, "line 2")
	equal(t, "the number of jobs", len(lofar.Jobs()), 0)
}

func TestABatchWithOneFailureDoesNotExitZero(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f := inPool(s, "a", 1)
	list := fmt.Sprintln(s.Pool.File("missing"), s.Archive("lofar/missing")) + fmt.Sprintln(f.source, f.archived)
	lofar.Input(list).Run("store", "--batch").Want(3, "missing")
	f.archived.Want(f.data)
}

func TestMistakesGetTheirExitCodesAndHelpRunsNothing(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true})
	f := inPool(s, "a", 1)
	lofar.Run("stroe").Want(127, "store")
	lofar.Run("store", f.source).Want(2)
	lofar.Run("store", f.source, f.archived, "--quickly").Want(2, "--quickly")
	lofar.Run("store", f.source, f.archived, "--lease", "10").Want(2, "unit")
	lofar.Run("status", 99).Want(3, "99")
	site.Spawn(t, lofar.Command(fmt.Sprintf("store %s '%s", f.source, f.archived))).Wait().Want(2)
	lofar.Run("store", f.source, f.archived, "--help").Want(0, "--adler32")
	for command := range strings.FieldsSeq("restore stage verify remove undelete trash status jobs wait cancel hold resume retry") {
		lofar.Run(command, "--help").Want(0, command, "--json")
	}
	equal(t, "the number of jobs", len(lofar.Jobs()), 0)
}

func TestOnlyATerminalShowsAProgressBar(t *testing.T) {
	s, lofar := start(t, site.Options{Plain: true, Links: true})
	f := inPool(s, "a", 4*miB)
	call := midCopy(t, s, lofar.With("-tt"), "store", f.source, f.archived)
	script := lofar.Start("wait", newest(lofar).ID)
	site.Until(t, "the bar is redrawn", func() bool { return strings.Count(call.Stdout()+call.Stderr(), "%") > 1 })
	s.Pool.Link.Thaw()
	call.Wait().Want(0, "\r")
	if r := script.Wait().Want(0); containsAny(r.Stdout+r.Stderr, "\r", "\x1b") {
		t.Errorf("a script saw a progress bar: %v", r)
	}
}
