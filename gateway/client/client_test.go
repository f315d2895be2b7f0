package client

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

// A script plays a DM from the moment it has read a command.
type script func(in *bufio.Scanner, out io.Writer)

// says returns a DM that sends lines, and hangs up.
func says(lines ...string) script {
	return func(_ *bufio.Scanner, out io.Writer) { fmt.Fprintln(out, strings.Join(lines, "\n")) }
}

// lives returns a DM that answers pings for a while, and then goes on as next.
func lives(d time.Duration, next script) script {
	return func(in *bufio.Scanner, out io.Writer) {
		for end := time.Now().Add(d); time.Now().Before(end) && in.Scan(); {
			fmt.Fprintln(out, `{"pong":true}`)
		}
		next(in, out)
	}
}

func freezes(in *bufio.Scanner, _ io.Writer) {
	for in.Scan() {
	}
}

type result struct {
	exit   int
	err    error
	took   time.Duration
	tokens []string
}

// play runs cmd with default settings, on a fake clock, against one script for
// each connection. The last script repeats.
func play(t *testing.T, cmd Command, scripts ...script) (r result) {
	synctest.Test(t, func(t *testing.T) {
		c, err := New(DefaultConfig())
		if err != nil {
			t.Fatal(err)
		}
		var dms sync.WaitGroup
		c.routes = []route{{"dm", func(ctx context.Context) (io.ReadWriter, error) {
			dms.Wait()
			ours, theirs := net.Pipe()
			context.AfterFunc(ctx, func() { ours.Close() })
			dms.Go(func() {
				defer theirs.Close()
				fmt.Fprintln(theirs, `{"version":1}`)
				in := NewScanner(theirs)
				var req Request
				if in.Scan(); json.Unmarshal(in.Bytes(), &req) == nil {
					r.tokens = append(r.tokens, req.Token)
					scripts[min(len(r.tokens), len(scripts))-1](in, theirs)
				}
			})
			return ours, nil
		}}}
		if cmd.Args == nil {
			cmd.Args = []string{"store"}
		}
		start := time.Now()
		r.exit, r.err = c.Run(t.Context(), cmd)
		r.took = time.Since(start)
		dms.Wait()
	})
	return r
}

const success, unavailable = `{"id":1,"exit":0}`, `{"id":1,"exit":75}`

func TestOnlyAnExitFrameGivesZero(t *testing.T) {
	for name, dm := range map[string]script{
		"hangs up":        says(`{"id":1,"stdout":"done\n"}`),
		"freezes":         freezes,
		"speaks nonsense": says(`exit 0`),
		"is cut short":    says(`{"id":1,"exit":0`),
		"means another":   says(`{"id":2,"exit":0}`),
		"says 256":        says(`{"id":1,"exit":256}`),
		"cannot read us":  says(`{"error":"what?"}`, success),
	} {
		if r := play(t, Command{}, dm); r.exit == 0 {
			t.Errorf("exit 0 from a DM that %s", name)
		}
	}
}

func TestAFrozenDMIsLeftWithinSeconds(t *testing.T) {
	var lost error
	r := play(t, Command{Retrying: func(why error) { lost = why }}, freezes, says(success))
	if r.exit != 0 || r.took > 7*time.Second || len(r.tokens) != 2 || r.tokens[0] != r.tokens[1] || fmt.Sprint(lost) != "dm: silent for 6s" {
		t.Errorf("got %+v, having lost %v", r, lost)
	}
}

func TestADMThatIsSlowToLetUsInGetsMoreTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := New(DefaultConfig())
		c.routes = []route{{"dm", func(ctx context.Context) (io.ReadWriter, error) {
			select {
			case <-time.After(10 * time.Second):
			case <-ctx.Done():
				return nil, ctx.Err()
			}
			return struct {
				io.Reader
				io.Writer
			}{strings.NewReader(`{"version":1}` + "\n" + success), io.Discard}, nil
		}}}
		if exit, err := c.Run(t.Context(), Command{Args: []string{"status"}}); exit != 0 {
			t.Errorf("exit %d, %v", exit, err)
		}
	})
}

func TestExit75IsRetriedForABoundedTime(t *testing.T) {
	var stderr strings.Builder
	r := play(t, Command{Stderr: &stderr}, says(`{"id":1,"stderr":"no quorum\n"}`, unavailable))
	if r.exit != 75 || r.took < 30*time.Second || r.took > 32*time.Second || stderr.String() != "no quorum\n" || len(slices.Compact(r.tokens)) != 1 {
		t.Errorf("got %+v and %q", r, stderr.String())
	}
	if r := play(t, Command{}, says(`{"id":1,"exit":4}`), says(success)); r.exit != 4 || r.err != nil {
		t.Errorf("a final status gave %+v", r)
	}
}

func TestJSONShowsOnlyTheRefusalThatStands(t *testing.T) {
	refuses := says(`{"id":1,"stdout":"{\"error\":{\"code\":\"unavailable\"}}\n"}`, unavailable)
	var failed, mended strings.Builder
	play(t, Command{Stdout: &failed}, refuses)
	play(t, Command{Stdout: &mended}, refuses, says(success))
	if failed.String() != `{"error":{"code":"unavailable"}}`+"\n" || mended.Len() > 0 {
		t.Errorf("a failure printed %q, and a success %q", failed.String(), mended.String())
	}
}

func TestLongWaitsSpendNoPatience(t *testing.T) {
	r := play(t, Command{}, lives(time.Hour, freezes), says(unavailable), lives(time.Hour, says(`{"id":1,"exit":75,"stopping":true}`)), says(success))
	if r.exit != 0 {
		t.Errorf("got %+v", r)
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestASlowReaderIsNotASilentDM(t *testing.T) {
	slow := writerFunc(func(p []byte) (int, error) { time.Sleep(time.Hour); return len(p), nil })
	if r := play(t, Command{Stdout: slow}, says(`{"id":1,"stdout":"a\n"}`, success)); r.exit != 0 || len(r.tokens) != 1 {
		t.Errorf("got %+v", r)
	}
}

func TestTheCallersOwnStreams(t *testing.T) {
	broken := errors.New("broken")
	if r := play(t, Command{Stdin: iotest.ErrReader(broken)}, says(success)); r.exit != 0 {
		t.Errorf("stdin was read unasked: %+v", r)
	}
	asks := func(in *bufio.Scanner, out io.Writer) {
		if fmt.Fprintln(out, `{"id":1,"read":true}`); in.Scan() {
			fmt.Fprintln(out, success)
		}
	}
	if r := play(t, Command{Stdin: io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken))}, asks); r.exit != 1 || !errors.Is(r.err, broken) {
		t.Errorf("a broken stdin gave %+v", r)
	}
	full := writerFunc(func([]byte) (int, error) { return 0, broken })
	if r := play(t, Command{Stdout: full}, says(`{"id":1,"stdout":"a\n"}`, success)); r.exit != 1 || !errors.Is(r.err, broken) {
		t.Errorf("a broken stdout gave %+v", r)
	}
	if r := play(t, Command{Args: []string{"remove", strings.Repeat("x", MaxLine)}}, says(success)); r.exit != 2 || r.tokens != nil {
		t.Errorf("a line that is too long gave %+v", r)
	}
}

func TestEveryLineIsPrintedOnceHoweverOftenTheDMIsLost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lines := rapid.SliceOf(rapid.StringMatching(`[ab]{0,3}\n`)).Draw(t, "lines")
		var got strings.Builder
		o := newOutput(&got, true)
		for left := rapid.IntRange(0, 3).Draw(t, "losses"); left >= 0; left-- {
			text := strings.Join(rapid.Permutation(lines).Draw(t, "order"), "")
			if left > 0 {
				text = text[:rapid.IntRange(0, len(text)).Draw(t, "lost at")]
			}
			o.rewind()
			for piece := range slices.Chunk([]byte(text), rapid.IntRange(1, 9).Draw(t, "piece")) {
				_ = o.write(piece, false)
			}
		}
		if !slices.Equal(slices.Sorted(strings.Lines(got.String())), slices.Sorted(slices.Values(lines))) {
			t.Fatalf("got %q", got.String())
		}
	})
}

func TestConfigPathsStartAtItsDirectory(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "client.toml")
	if err := os.WriteFile(file, []byte("socket = 'run/gridms.sock'\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := LoadConfig(file)
	if err != nil {
		t.Fatal(err)
	}
	c, err := New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	if exit, err := c.Run(t.Context(), Command{Args: []string{"status"}}); exit != 75 || !strings.Contains(err.Error(), "socket at "+dir+"/run/gridms.sock") {
		t.Errorf("exit %d, %v", exit, err)
	}
}

func TestAListingNamesNoFileTwiceAndIsNotRepeatedOnceItIsLong(t *testing.T) {
	var out strings.Builder
	locate := Command{Args: []string{"locate"}, Stdout: &out}
	noHSM := says(`{"id":1,"stdout":"INV a\n"}`, unavailable)
	if r := play(t, locate, noHSM, says(`{"id":1,"stdout":"DUL a\n"}`, success)); r.exit != 0 || out.String() != "DUL a\n" {
		t.Errorf("after a failover: exit %d, output %q", r.exit, out.String())
	}
	out.Reset()
	if r := play(t, locate, lives(time.Minute, noHSM)); r.exit != 75 || out.String() != "INV a\n" {
		t.Errorf("with no HSM on any DM: exit %d, output %q", r.exit, out.String())
	}

	out.Reset()
	const lines = 10_000
	piece := `{"id":1,"stdout":"` + strings.Repeat(`DUL /a/b\n`, lines) + `"}`
	pieces := 1 + maxHeldBack/(lines*len("DUL /a/b\n"))
	lost := says(append(slices.Repeat([]string{piece}, pieces), `{"id":1,"stdout":"DUL /a"}`)...)
	if r := play(t, locate, lost, says(success)); r.exit != 75 || out.String() != strings.Repeat("DUL /a/b\n", pieces*lines) {
		t.Errorf("after a lost DM: exit %d, and %d bytes of output", r.exit, out.Len())
	}
}
