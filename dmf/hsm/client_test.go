package hsm_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"gridms/dmf/hsm"
	"gridms/dmf/hsm/hsmtest"
)

func TestThePlainDiskPassesTheSuite(t *testing.T) {
	hsmtest.Run(t, func(t *testing.T) (*hsm.Client, string) { return hsm.PlainDisk(), t.TempDir() })
}

func TestTheFakePassesTheSuite(t *testing.T) {
	hsmtest.Run(t, func(t *testing.T) (*hsm.Client, string) {
		return new(hsmtest.Fake).Client(hsm.DefaultConfig()), t.TempDir()
	})
}

func createFiles(t *testing.T, n int) (paths []string) {
	dir := t.TempDir()
	for i := range n {
		paths = append(paths, filepath.Join(dir, fmt.Sprint(i)))
		if err := os.WriteFile(paths[i], []byte("x"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return paths
}

func TestPollsThatDoNotOverlapStillShareFreshAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fake hsmtest.Fake
		c, paths := fake.Client(hsm.DefaultConfig()), createFiles(t, 48)
		var nodes sync.WaitGroup
		for _, path := range paths {
			nodes.Go(func() {
				fake.Set(hsm.TapeOnly, path)
				if got, err := c.PollStates(t.Context(), []string{path}); got[path] != hsm.TapeOnly {
					t.Errorf("%s: got %q, %v", path, got, err)
				}
			})
			time.Sleep(101 * time.Millisecond)
		}
		nodes.Wait()
		// Four while the gap widens, and then one a second.
		if calls := len(fake.Calls("states")); calls > 4+5 {
			t.Errorf("48 polls in five seconds took %d calls", calls)
		}
	})
}

func TestAPromptQuestionDoesNotWaitForThePolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fake hsmtest.Fake
		c, paths, began := fake.Client(hsm.DefaultConfig()), createFiles(t, 2), time.Now()
		c.PollStates(t.Context(), paths[:1])
		go c.PollStates(t.Context(), paths[:1])
		synctest.Wait()
		c.States(t.Context(), paths[1:])
		if calls := fake.Calls("states"); time.Since(began) > 0 || len(calls) != 2 || len(calls[1]) != 2 {
			t.Errorf("after %v the calls are %q", time.Since(began), calls)
		}
	})
}

func TestAPrefetchedStateServesOnceAndForASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fake hsmtest.Fake
		c, paths := fake.Client(hsm.DefaultConfig()), createFiles(t, 3)
		expect := func(path string, want hsm.State, calls int) {
			t.Helper()
			got, err := c.StateForReading(t.Context(), path, func() []string { return paths[:3:3] })
			if n := len(fake.Calls("states")); got.State != want || n != calls {
				t.Fatalf("got %v, %v after %d calls; want %s after %d", got, err, n, want, calls)
			}
		}
		expect(paths[0], hsm.DiskOnly, 1)
		expect(paths[1], hsm.DiskOnly, 1)
		fake.Set(hsm.TapeOnly, paths[1])
		expect(paths[1], hsm.TapeOnly, 2)
		fake.Set(hsm.TapeOnly, paths[2])
		time.Sleep(time.Second)
		expect(paths[2], hsm.TapeOnly, 3)
	})
}

// hanging answers no state query until mended is closed.
type hanging struct {
	hsmtest.Fake
	mended chan struct{}
}

func (h *hanging) States(ctx context.Context, paths []string) (map[string]hsm.Status, error) {
	select {
	case <-h.mended:
		return h.Fake.States(ctx, paths)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func TestOnlyTheFirstTransferWaitsForAnHSMThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		driver, path := &hanging{mended: make(chan struct{})}, createFiles(t, 1)[0]
		c := hsm.New(driver, hsm.DefaultConfig(), slog.New(slog.DiscardHandler))
		for _, want := range []time.Duration{30 * time.Second, 0, 0} {
			began := time.Now()
			_, err := c.StateForReading(t.Context(), path, func() []string { return nil })
			if waited := time.Since(began); err == nil || waited != want {
				t.Fatalf("got %v after %v, want an error after %v", err, waited, want)
			}
			time.Sleep(time.Minute)
		}
		close(driver.mended)
		c.Probe(t.Context(), path)
		if got, err := c.StateForTransfer(t.Context(), path); got.State != hsm.DiskOnly {
			t.Fatalf("after the outage: got %v, %v", got, err)
		}
	})
}

type panicking struct{ hsmtest.Fake }

func (*panicking) States(context.Context, []string) (map[string]hsm.Status, error) {
	panic("on purpose")
}

func TestADriverThatPanicsGivesAnErrorAndKeepsNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg, began := hsm.DefaultConfig(), time.Now()
		c := hsm.New(new(panicking), cfg, slog.New(slog.DiscardHandler))
		for range cfg.Calls + 1 {
			if states, err := c.States(t.Context(), []string{"/a"}); len(states) > 0 || err == nil || time.Since(began) > 0 {
				t.Fatalf("got %v, %v after %v", states, err, time.Since(began))
			}
		}
	})
}

func TestANameWithANewlineGetsACallOfItsOwn(t *testing.T) {
	var fake hsmtest.Fake
	c, paths := fake.Client(hsm.DefaultConfig()), []string{"/a", "/b\n/c", "/d"}
	c.Migrate(t.Context(), paths)
	c.Offer(t.Context(), paths)
	if got := fmt.Sprintf("%q", fake.Calls("migrate")); got != `[["/a" "/d"] ["/b\n/c"] ["/a" "/d"] ["/b\n/c"]]` {
		t.Errorf("the calls were %s", got)
	}
}

func TestAnHSMThatHidesCopiesIsAskedOnceInAWhileForEachFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := hsmtest.Fake{HidesCopies: true}
		fake.Stall(true)
		c, paths := fake.Client(hsm.DefaultConfig()), createFiles(t, 2)
		expect := func(want ...string) {
			t.Helper()
			before := len(fake.Calls("migrate"))
			c.Migrate(t.Context(), paths)
			if got := slices.Concat(fake.Calls("migrate")[before:]...); !slices.Equal(got, want) {
				t.Fatalf("it was asked for %q, want %q", got, want)
			}
		}
		fake.Fail(errors.New("down"))
		expect(paths...)
		fake.Fail(nil)
		expect(paths...)
		expect()
		os.Rename(createFiles(t, 1)[0], paths[1])
		expect(paths[1])
		time.Sleep(5 * time.Minute)
		expect(paths...)
	})
}

func TestFewStatesArePrefetchedWhereEachCostsARequest(t *testing.T) {
	fake := hsmtest.Fake{StatePerFile: true}
	c, paths := fake.Client(hsm.DefaultConfig()), createFiles(t, 40)
	got, err := c.StateForReading(t.Context(), paths[39], func() []string { return paths })
	if asked := len(fake.Calls("states")[0]); got.State != hsm.DiskOnly || asked != 17 {
		t.Errorf("got %v, %v after asking about %d files", got, err, asked)
	}
}

func TestAnHSMThatGivesNoFileAStateIsInTroubleAndBlamesNoFile(t *testing.T) {
	var fake hsmtest.Fake
	c, paths := fake.Client(hsm.DefaultConfig()), createFiles(t, 2)
	c.Probe(t.Context(), paths[0])
	fake.Garble("down", paths[0])
	fake.Garble("down", paths[1])
	c.States(t.Context(), paths[1:])
	if why, _ := c.WhyNoState(paths[1]); !c.Outage() || why != "" {
		t.Errorf("outage: %v; the file is blamed with %q", c.Outage(), why)
	}
}
