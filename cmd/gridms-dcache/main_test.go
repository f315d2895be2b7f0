package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"gridms/gateway/client"
)

func TestABadCommandLineIsRetriedAndPrintsNoURI(t *testing.T) {
	// Were a check to pass, the script would find no socket.
	config := "-config=" + configFile(t, "socket = 'none'\nretry_for = '0s'")
	const site = " -hsmBase=/archive -hsmInstance=sara "
	const put = "put " + pnfsid + " /pool/a -si=" + sampleInfo
	for line, want := range map[string]string{
		"flush":                           "no such operation",
		"put":                             "give PNFSID FILE",
		"put -help":                       "give PNFSID FILE",
		"put ../x /pool/a -si=size=1":     "not a pnfsid",
		"put " + pnfsid + " a -si=size=1": "absolute",
		"put " + pnfsid + " /a -si=new":   "no size",
		put + " -hsmBase=/archive":        "give -hsmInstance",
		put + " -hsmInstance=sara":        "give -hsmBase",
		put + site + "-until=tpae":        "disk or tape",
		put + site + "-until":             "needs a value",
		put + site + "-poll=perhaps":      "-poll=perhaps",
		put + site + "-lease=0s":          "1s or more",
		put + site + "-fes=a:b":           "[[fes]]",
		put + site + "-config=/no/such":   "/no/such",
		"get" + put[3:] + site:            "no -uri",
		"remove" + site:                   "one -uri",
		"remove -uri=a -uri=b" + site:     "one -uri",
		"remove -uri=" + sampleURI:        "give -hsmBase",
		"locate " + sampleURI:             "stdin",
	} {
		var stdout, stderr strings.Builder
		exit := run(t.Context(), slices.Insert(strings.Fields(line), 1, config), nil, &stdout, &stderr)
		if exit != 2 || stdout.Len() > 0 || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s: exit %d, %q, %q; want 2 and %s", line, exit, &stdout, &stderr, want)
		}
	}
}

func TestTheCommandLineOverridesTheConfig(t *testing.T) {
	file := configFile(t, "dm = ['a']\nuser = 'u'\n[dcache]\npoll = true\nuntil = 'tape'\nfes = 'f'")
	o, err := parseOptions([]string{"-dm=b,c", "-poll=false", "-replace", "-command=/x", "-c:puts=9", "-", "-config=" + file, "-fes=g"})
	d := o.DCache
	if got := fmt.Sprintln(o.DMs, o.User, d.Poll, d.Replace, d.Until, d.FES, o.operands, err); got != "[b c] u false true tape g [] <nil>\n" {
		t.Error(got)
	}
}

// A parrot is a DM that gives the same answer to every command that is about an outcome.
type parrot struct {
	exit int
	line string
}

func (p parrot) Run(_ context.Context, cmd client.Command) (int, error) {
	if slices.Contains(cmd.Args, "--no-wait") {
		p = parrot{0, `{"id":1,"state":"queued"}`}
	}
	_, err := io.WriteString(cmd.Stdout, p.line)
	return p.exit, err
}

const done = `{"id":1,"state":"done","size":5,"adler32":"062c0215"}`

// ask runs an operation on file against a parrot.
func (p parrot) ask(t *testing.T, operation, file string, stdout io.Writer, more ...string) int {
	args := []string{"-config=" + os.DevNull, "-hsmBase=/archive", "-hsmInstance=sara", "-uri=" + sampleURI}
	if operation != "remove" {
		args = append(args, pnfsid, file, "-si="+sampleInfo)
	}
	o, errOptions := parseOptions(append(args, more...))
	l, errLayout := newLayout(o.DCache)
	if err := errors.Join(errOptions, errLayout); err != nil {
		t.Fatal(err)
	}
	s := &script{options: o, layout: l, dms: p, stdout: stdout, stderr: io.Discard}
	return s.finish(operation, operations[operation](s, t.Context()))
}

func TestNoAnswerOfADMButSuccessGivesZeroOrHarmsThePool(t *testing.T) {
	file := t.TempDir() + "/a"
	lines := []string{"", "{", "{}", done, `{"id":1,"state":"running"}`, `{"id":1,"state":"failed"}`,
		`{"error":{"code":"not_found"}}`, `{"id":1,"state":"failed","error":{"code":"new"}}`, `{"id":1,"state":"cancelled","error":{"code":"cancelled"}}`}
	for _, exit := range []int{0, 1, 3, 10, 30, 41, 42, 43, 71, 72, 127, 204, 210} {
		for _, line := range lines {
			for operation := range strings.FieldsSeq("put get remove") {
				for _, poll := range []bool{false, true} {
					os.WriteFile(file, []byte("hello"), 0o600)
					var stdout strings.Builder
					got := parrot{exit, line}.ask(t, operation, file, &stdout, fmt.Sprint("-poll=", poll))
					allowed := []int{1, 3, 8}
					if exit == 0 && line == done {
						allowed = []int{0}
					} else if poll && operation != "remove" && (exit == 0 && strings.Contains(line, "running") || exit == 10 && strings.Contains(line, `"id"`)) {
						allowed = []int{72}
					}
					if !slices.Contains(allowed, got) || (stdout.Len() > 0) != (got == 0 && operation == "put") {
						t.Errorf("%s, poll %t: exit %d and %s give exit %d and %q", operation, poll, exit, line, got, &stdout)
					}
				}
			}
		}
	}
}

func TestGetBelievesOnlyTheFileInThePool(t *testing.T) {
	file := t.TempDir() + "/a"
	get := func(what string, want int) {
		t.Helper()
		got := parrot{0, done}.ask(t, "get", file, io.Discard)
		if sum, _ := os.ReadFile(file + ".crcval"); got != want || (string(sum) == "062c0215\n") != (want == 0) {
			t.Errorf("%s gives exit %d and the checksum %q", what, got, sum)
		}
	}
	get("no file", 1)
	os.WriteFile(file, []byte("hell"), 0o600)
	get("a short file", 1)
	os.WriteFile(file, []byte("hello"), 0o600)
	os.Mkdir(file+".crcval", 0o700)
	get("a checksum that cannot be written", 1)
	get("the file", 0)
}

func TestPutFailsUnlessDCacheLearnsOfTheRightFile(t *testing.T) {
	_, closed := io.Pipe()
	closed.Close()
	if exit := (parrot{0, done}).ask(t, "put", "/pool/a", closed); exit != 1 {
		t.Errorf("a closed stdout gives exit %d", exit)
	}
	if exit := (parrot{0, done}).ask(t, "put", "/pool/a", io.Discard, "-si=size=5;sClass=a:b;flag-c=1:1;flag-c=1:2;"); exit != 32 {
		t.Errorf("a file with neither of two checksums gives exit %d", exit)
	}
}
