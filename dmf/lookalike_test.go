package dmf_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gridms/dmf"
	"gridms/dmf/hsm"
	"gridms/etc"
)

// script is a shell program as an argv prefix. $0 is dir, for its notes.
func script(dir, text string) []string { return []string{"sh", "-c", text, dir} }

// eachPath is a dmattr whose files hold their own state. answer prints the line
// for path $p and state $s.
func eachPath(answer string) string {
	return `echo >>"$0/calls"; while IFS= read -r p; do
		s=$(cat "$p") || continue
		if [ "$2" = state ]; then echo " $s "; else ` + answer + `; fi
	done`
}

func lines(path string) int {
	text, _ := os.ReadFile(path)
	return strings.Count(string(text), "\n")
}

func pidIn(t *testing.T, path string) int {
	eventually(t, "the script has noted its child", func() bool { return lines(path) > 0 })
	text, _ := os.ReadFile(path)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	must(t, err)
	return pid
}

func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func TestOtherHabitsOfDmattr(t *testing.T) {
	t.Parallel()
	plain := eachPath(`printf '%s %s\n' "$p" "$s"`)
	for name, habit := range map[string]struct {
		script string
		calls  int
	}{
		"pads its columns":     {eachPath(`printf '  %-200s %5s \n' "$p" "$s"`), 1},
		"uses tabs and CRLF":   {eachPath(`printf '%s\t%s\r\n' "$p" "$s"`), 1},
		"squeezes spaces":      {eachPath(`echo $p $s`), 1},
		"resolves links":       {eachPath(`printf '%s %s\n' "$(realpath "$p")" "$s"`), 1},
		"sorts and exits 3":    {plain + " | sort -r; exit 3", 1},
		"prints only names":    {eachPath(`echo "${p##*/} $s"`), 5},
		"puts the state first": {eachPath(`echo "$s $p"`), 5},
		"knows only -a state":  {eachPath(`exit 2`), 5},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.Symlink(t.TempDir(), dir+"/link"))
			paths, want := []string{dir + "/link/missing"}, map[string]hsm.State{}
			for name, state := range map[string]hsm.State{" a  b": hsm.TapeOnly, "c DUL": hsm.DiskOnly, "é ": hsm.RecallQueued, "d": hsm.Unmanaged} {
				p := dir + "/link/" + name
				must(t, os.WriteFile(p, []byte(state), 0o600))
				paths, want[p] = append(paths, p), state
			}
			cfg := dmf.DefaultConfig()
			cfg.Dmattr = script(dir, habit.script)
			c := quiet(cfg)
			got, err := c.States(t.Context(), paths)
			if err != nil || !maps.Equal(got, want) || troubled(c) || lines(dir+"/calls") != habit.calls {
				t.Errorf("got %q, %v in %d calls; want %q in %d", got, err, lines(dir+"/calls"), want, habit.calls)
			}
		})
	}
}

func TestAskingSinglyIsBounded(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		script         string
		calls, answers int
	}{
		{`[ "$2" = state ] && echo DUL`, 33, 32},
		{`exit 0`, 3, 0},
		{`yes | head -c 5000000; yes | head -c 5000000 >&2`, 3, 0},
	} {
		dir, cfg := t.TempDir(), dmf.DefaultConfig()
		cfg.Dmattr = script(dir, `echo >>"$0/calls"; `+c.script)
		client := quiet(cfg)
		got, err := client.States(t.Context(), create(t, dir, numbered(40)...))
		if err == nil || len(got) != c.answers || lines(dir+"/calls") != c.calls || troubled(client) != (c.answers == 0) {
			t.Errorf("%s: %d answers from %d calls, %v", c.script, len(got), lines(dir+"/calls"), err)
		}
	}
}

func TestNoCallerGetsAnAnswerOlderThanItsCall(t *testing.T) {
	t.Parallel()
	dir, cfg := t.TempDir(), dmf.DefaultConfig()
	path := filepath.Join(dir, "f")
	must(t, os.WriteFile(path, []byte("DUL"), 0o600))
	// The first process reads DUL, and is slow to say so.
	cfg.Dmattr = script(dir, eachPath(`echo >>"$0/read"; while [ $s = DUL -a ! -e "$0/go" ]; do sleep 0.01; done; echo "$p $s"`))
	c, first := quiet(cfg), make(chan hsm.State, 1)
	go func() {
		got, _ := c.States(t.Context(), []string{path})
		first <- got[path]
	}()
	eventually(t, "the first dmattr has looked", func() bool { return lines(dir+"/read") == 1 })
	must(t, os.WriteFile(path, []byte("REG"), 0o600))
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	second, err := c.States(ctx, []string{path})
	create(t, dir, "go")
	if old := <-first; old != hsm.DiskAndTape || second[path] != hsm.DiskOnly {
		t.Errorf("got %q and then %q, %v", old, second[path], err)
	}
}

func TestAComplaintIsJudgedByTheFilesState(t *testing.T) {
	t.Parallel()
	for text, works := range map[string]bool{
		`read p; echo UNM >"$p"; echo odd >&2; exit 9`: true,
		`echo daemon is down >&2; exit 0`:              false,
		`exit 1`:                                       false,
		`kill -KILL $$`:                                false,
	} {
		dir, cfg := t.TempDir(), dmf.DefaultConfig()
		cfg.Dmget, cfg.Dmattr = script(dir, text), script(dir, eachPath(`echo "$p $s"`))
		c := quiet(cfg)
		if err := c.Recall(t.Context(), create(t, dir, "OFL")); (err == nil) != works || troubled(c) == works {
			t.Errorf("%s: got %v; trouble: %v", text, err, troubled(c))
		}
	}
}

func TestAHungCommandIsKilledWithItsChildren(t *testing.T) {
	t.Parallel()
	dir, cfg := t.TempDir(), dmf.DefaultConfig()
	cfg.Dmget = script(dir, `trap '' TERM; sleep 100 & echo $! >"$0/pid"; wait`)
	cfg.Timeout = etc.Duration(2 * time.Second)
	c := quiet(cfg)
	if err := c.Recall(t.Context(), []string{"/a"}); err == nil || errors.Is(err, context.DeadlineExceeded) || !troubled(c) {
		t.Fatalf("got %v; trouble: %v", err, troubled(c))
	}
	child := pidIn(t, dir+"/pid")
	eventually(t, "the child is dead", func() bool { return !alive(child) })
	eventually(t, "trouble ends when there is no more work", func() bool { return !troubled(c) })
}

func TestAHungDmattrFailsEveryCallerAndGivesBackItsSlot(t *testing.T) {
	t.Parallel()
	dir, cfg := t.TempDir(), dmf.DefaultConfig()
	cfg.Dmattr = script(dir, eachPath(`echo "$p $s"`)+`; [ -e "$0/mended" ] || { sleep 100 & echo $! >>"$0/pids"; wait; }`)
	cfg.Timeout, cfg.Calls = etc.Duration(2*time.Second), 2 // which leaves dmattr one slot
	c, paths := quiet(cfg), create(t, dir, "DUL", "REG")

	var callers sync.WaitGroup
	for _, p := range paths {
		callers.Go(func() {
			// What it printed before it hung may be old by now.
			if got, err := c.States(t.Context(), []string{p}); len(got) > 0 || !strings.Contains(fmt.Sprint(err), "dmattr hangs") {
				t.Errorf("%s: got %v, %v", p, got, err)
			}
		})
	}
	callers.Wait()
	if !troubled(c) {
		t.Error("it is not reported as trouble")
	}
	pids, err := os.ReadFile(dir + "/pids")
	must(t, err)
	for text := range strings.FieldsSeq(string(pids)) {
		child, _ := strconv.Atoi(text)
		eventually(t, "its child is dead", func() bool { return !alive(child) })
	}

	create(t, dir, "mended")
	eventually(t, "a probe ends the trouble", func() bool { return c.Probe(t.Context(), paths[0]) == nil && !troubled(c) })
}

// Outside the file systems that DMF manages, dmattr answers all the same.
func TestAProbeFailsOnADiskThatDMFDoesNotManage(t *testing.T) {
	t.Parallel()
	for answer, want := range map[string]string{
		`echo "$p INV"`:                        "INV",
		`echo "$p: information not available"`: "information not available",
	} {
		dir, cfg := t.TempDir(), dmf.DefaultConfig()
		cfg.Dmattr = script(dir, "read p; "+answer)
		if err := quiet(cfg).Probe(t.Context(), create(t, dir, "marker")[0]); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want an error with %q", answer, err, want)
		}
	}
}

func TestAChildThatHoldsThePipeIsLeftToItsWork(t *testing.T) {
	t.Parallel()
	dir, cfg := t.TempDir(), dmf.DefaultConfig()
	cfg.Dmget = script(dir, `sleep 30 & echo $! >"$0/pid"`)
	must(t, quiet(cfg).Recall(t.Context(), []string{"/a"}))
	child := pidIn(t, dir+"/pid")
	if !alive(child) {
		t.Fatal("the background recall was killed, or waited for")
	}
	syscall.Kill(child, syscall.SIGKILL)
}

func TestAMissingProgramNamesItsKey(t *testing.T) {
	cfg := dmf.DefaultConfig()
	cfg.Dmattr = []string{t.TempDir() + "/nothing"}
	c := quiet(cfg)
	if _, err := c.States(t.Context(), []string{"/a"}); !errors.Is(err, os.ErrNotExist) || !strings.Contains(err.Error(), "[dmf]") || !troubled(c) {
		t.Errorf("got %v; trouble: %v", err, troubled(c))
	}
}
