package jobs

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gridms/test/site"
	"gridms/test/testutil"
)

// reconfigure lays TOML over the configuration, and has every DM read it.
func reconfigure(t *testing.T, s *site.Site, config string) {
	t.Helper()
	s.Configure(config)
	for _, dm := range s.DMs {
		before := len(dm.Logged("msg=reloaded"))
		dm.Signal(syscall.SIGHUP)
		testutil.Until(t, dm.Name+" has reloaded", func() bool { return len(dm.Logged("msg=reloaded")) > before })
	}
}

// holdStores keeps every store in its slot, until release is called.
func holdStores(s *site.Site) (release func()) {
	for _, dm := range s.DMs {
		dm.Arm("store.start", site.Pause)
	}
	return func() {
		for _, dm := range s.DMs {
			dm.Release("store.start")
		}
	}
}

// awaitRunning waits until at least n jobs run, and returns a word for each, sorted.
func awaitRunning(t *testing.T, c site.Client, n int, word func(site.Job) string) string {
	t.Helper()
	var jobs []site.Job
	testutil.Until(t, fmt.Sprint(n, " jobs run"), func() bool { jobs = c.Jobs("--state", "running"); return len(jobs) >= n })
	return strings.Join(slices.Sorted(strings.FieldsSeq(each(jobs, word))), " ")
}

func TestAClassStartsJobsOnlyInItsWindows(t *testing.T) {
	window := func(from, to time.Duration) string {
		now := time.Now().UTC().Add(9 * time.Hour)
		return fmt.Sprintf("[[class]]\nname = 'night'\nwindows = ['%s-%s']\n", now.Add(from).Format("15:04"), now.Add(to).Format("15:04"))
	}
	s, lofar := site.StartParallel(t, site.Options{Config: "schedule.timezone = 'Asia/Tokyo'\n" + window(time.Hour, 2*time.Hour)})
	a, b := s.InPool("a", 1), s.OnTape("b", 1)
	store := lofar.Submit("store", a.Source, a.Archived, "--class", "night")
	restore := lofar.Submit("restore", b.Archived, b.Back, "--class", "night")
	lofar.AwaitReasons(2, "class night starts jobs only during")
	s.OnDisk("by day", 1)
	testutil.Equal(t, "the calls to dmget", s.Tape.Calls("dmget"), 0)
	lofar.Run("verify", b.Archived, "--class", "nihgt").Want(2, "nihgt")

	reconfigure(t, s, window(-time.Hour, time.Hour))
	lofar.Run("wait", store, restore).Want(0)
}

func TestAHardLimitHoldsThoughSlotsAreFree(t *testing.T) {
	t.Parallel()
	for scope, config := range map[string]string{
		"user lofar":      "[[user]]\nname = 'lofar'\nmax_running = 2",
		"group lofar":     "schedule.limits.group.max_running = 2",
		"class default":   "[[class]]\nname = 'default'\nmax_running = 2",
		"kind store":      "schedule.limits.store.max_running = 2",
		"FES node pool01": "[[fes]]\nname = 'pool01'\nmax_running = 2",
		"DM dm1":          "[[node]]\nname = 'dm1'\nmax_running = 2",
	} {
		t.Run(scope, func(t *testing.T) {
			s, lofar := site.StartParallel(t, site.Options{Plain: true, Config: config})
			release := holdStores(s)
			s.Backlog("lofar", s.Pool, "files", 5, 1)
			lofar.AwaitReasons(3, scope+" is at its limit of 2 running jobs")
			testutil.Equal(t, "the running jobs", lofar.Status().Jobs["running"], 2)
			release()
			lofar.WaitInStartOrder("--kind", "store")
		})
	}
}

func TestASoftLimitHoldsOnlyWhileOthersCanUseTheSlots(t *testing.T) {
	s, ops := site.StartPaused(t, site.Options{Plain: true, Config: "schedule.slots = 5\n" +
		"[[user]]\nname = 'lofar'\npriority = 100\nsoft_running = 1"})
	holdStores(s)
	s.Backlog("lofar", s.Pool, "files", 6, 1)
	s.Backlog("atlas", s.Pool, "files", 3, 1)
	ops.UnpauseWhenQueued(9)
	testutil.Equal(t, "who runs", awaitRunning(t, ops, 5, jobUser), "atlas atlas atlas lofar lofar")
	ops.AwaitReasons(4, "user lofar is at its soft limit")
}

// wantNoFaster ends the test if jobs, sorted by their start, moved more than so
// many bytes a second. A tenth is allowed for the limiter's bursts.
func wantNoFaster(t *testing.T, jobs []site.Job, rate float64) {
	t.Helper()
	var bytes int64
	var took time.Duration
	for _, j := range jobs {
		bytes, took = bytes+j.Size, max(took, j.FinishedAt.Sub(jobs[0].StartedAt))
	}
	if got := float64(bytes) / took.Seconds(); got > 1.1*rate {
		t.Fatalf("%d bytes took %v, which is %.0f a second; the limit is %.0f", bytes, took, got, rate)
	}
}

func TestABandwidthLimitIsSharedByAllDMs(t *testing.T) {
	s, ops := site.StartPaused(t, site.Options{Plain: true, DMs: 2, Config: "[[user]]\nname = 'lofar'\nmax_bandwidth = '1MB'"})
	s.Backlog("lofar", s.Pool, "files", 12, 250_000)
	ops.UnpauseWhenQueued(12)
	stores := ops.WaitInStartOrder("--kind", "store")
	wantNoFaster(t, stores, 1e6)
	if nodes := each(stores, jobNode); !strings.Contains(nodes, "dm1") || !strings.Contains(nodes, "dm2") {
		t.Errorf("the jobs ran on %s, want both DMs", nodes)
	}
	wantNoFaster(t, []site.Job{s.As("lofar").Do("restore", stores[0].Path, s.Pool.File("back"))}, 1e6)
}

func TestASoftBandwidthHoldsOnlyWhileAnotherTransferRuns(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true, Config: "[[user]]\nname = 'lofar'\nsoft_bandwidth = '10kB'"})
	f := s.OnDisk("alone", 8*miB) // a quarter of an hour, under the limit
	holdStores(s)
	other := s.Backlog("atlas", s.Pool, "files", 1, 1)[0]
	s.DM.Reach("store.start")
	s.DM.Spare("store.start")
	small := s.InPool("small", 20_000)
	wantNoFaster(t, []site.Job{lofar.Do("store", small.Source, small.Archived)}, 10e3)

	slowed := lofar.Submit("restore", f.Archived, f.Back)
	lofar.Await(slowed, "running")
	s.DM.Release("store.start")
	s.As("ops").Run("wait", other.ID, slowed).Want(0)
}

func TestAFullQueueRefusesNewJobsButNotRepeats(t *testing.T) {
	s, ops := site.StartPaused(t, site.Options{Plain: true, Config: "schedule.max_queued = 4\nschedule.limits.user.max_queued = 3"})
	lofar, f, extra := s.As("lofar"), s.InPool("a", 1), s.InPool("extra", 1)
	lofar.Input("a\nb\nc\nd\n").Run("verify", "--batch").Want(7, "max_queued")
	id := lofar.Submit("store", f.Source, f.Archived)
	s.Backlog("lofar", s.Pool, "files", 2, 1)
	lofar.Run("store", extra.Source, extra.Archived).Want(75, "user lofar has 3 unfinished jobs", "max_queued")
	testutil.Equal(t, "the job of a repeat", lofar.Submit("store", f.Source, f.Archived), id)
	s.Backlog("atlas", s.Pool, "files", 1, 1)
	s.As("atlas").Run("store", extra.Source, s.Archive("atlas/extra")).Want(75, "the queue has 4")

	ops.UnpauseWhenQueued(4)
	ops.WaitInStartOrder("--kind", "store")
	lofar.Do("store", extra.Source, extra.Archived)
}

func TestJobsAreSpreadOverTheDMsOrPlacedByExpressions(t *testing.T) {
	s, ops := site.StartPaused(t, site.Options{Plain: true, DMs: 3, Config: `
[[fes]]
name = "pool01"
close = ["dm2"]
[[node]]
name = "dm3"
labels = ["100g"]`})
	ops.Run("unpause").Want(0)
	for i, c := range []struct{ require, rank, nodes string }{
		{"", "", "dm1 dm1 dm2 dm2 dm3 dm3"}, // a lone FES node keeps every DM busy
		{"close or fes == ''", "", "dm2 dm2 dm2 dm2 dm2 dm2"},
		{"", "(close ? 3 : 0) - running", "dm1 dm2 dm2 dm2 dm2 dm3"},
		{"size < 1000 or '100g' in labels", "", "dm3 dm3 dm3 dm3 dm3 dm3"},
	} {
		reconfigure(t, s, fmt.Sprintf("[schedule]\nrequire = %q\nrank = %q", c.require, c.rank))
		site.Leader(s.DMs...)
		release := holdStores(s)
		s.Backlog("lofar", s.Pool, fmt.Sprint(i), 6, 2000)
		testutil.Equal(t, fmt.Sprintf("where jobs run under %+v", c), awaitRunning(t, ops, 6, jobNode), c.nodes)
		release()
		ops.WaitInStartOrder("--kind", "store")
	}

	// A job that moves no data keeps to require too.
	for i, node := range []string{"dm2", "dm3"} {
		reconfigure(t, s, fmt.Sprintf(`schedule.require = "node == '%s'"`, node))
		file := s.Archive(fmt.Sprint("lofar/0/", i))
		for _, command := range []string{"remove", "undelete"} {
			testutil.Equal(t, "the DM of "+command, s.As("lofar").Do(command, file).Node, node)
		}
	}

	ops.Run("drain", "dm3").Want(0)
	later := s.Backlog("lofar", s.Pool, "later", 1, 2000)[0]
	ops.AwaitReasons(1, "no DM that takes jobs meets require")
	reconfigure(t, s, `schedule.require = "'400g' in labels"`)
	ops.Run("wait", later.ID).Want(7, "no DM can ever meet require")
}

func TestAFrozenFESNodeHoldsFewSlotsAndTheOthersFlow(t *testing.T) {
	t.Parallel()
	const slots = 4
	for name, moving := range map[string]int{"in mid-copy": slots, "before its first byte": 0} {
		t.Run(name, func(t *testing.T) {
			s, ops := site.StartPaused(t, site.Options{Plain: true, FES: 2, Links: true, Config: fmt.Sprint(`
				mover.stall_timeout = "1h"
				queue.retry_backoff = "1s"
				schedule.backoff.silence = "2s"
				schedule.slots = `, slots)})
			frozen, sound := s.FES[0], s.FES[1]
			s.Backlog("lofar", frozen, "stuck", slots+2, 4*miB)
			ops.AwaitReasons(slots+2, "paused")
			if frozen.Link.Throttle(256 * kiB); moving == 0 {
				frozen.Link.FreezeAfter(0)
			}
			ops.Run("unpause").Want(0)
			testutil.Until(t, "the node has every slot", func() bool {
				running := ops.Jobs("--state", "running")
				return len(running) == slots && len(slices.DeleteFunc(running, func(j site.Job) bool { return j.BytesDone == 0 })) >= moving
			})
			frozen.Link.FreezeAfter(0)
			frozen.Link.Throttle(0)

			s.Backlog("lofar", sound, "flowing", 30, kiB)
			ops.WaitInStartOrder("--fes", sound.Name)
			s.DM.AwaitLog(frozen.Name, "other jobs need the slot") // and so they waited for no timeout
			if held := ops.Jobs("--state", "running"); len(held) > 2 {
				t.Errorf("the frozen node holds %d slots", len(held))
			}
			for _, j := range ops.Jobs("--state", "queued") {
				if !strings.Contains(j.Reason, frozen.Name) {
					t.Errorf("job %d does not blame the node: %s", j.ID, j.Reason)
				}
			}
			frozen.Link.Thaw()
			ops.WaitInStartOrder("--fes", frozen.Name)
			s.Settle()
		})
	}
}
