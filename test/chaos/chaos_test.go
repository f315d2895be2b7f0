package chaos

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gridms/dmf/dmsim"
	"gridms/test/site"
	"gridms/test/testutil"
)

var (
	seed   = flag.Uint64("seed", 1, "chooses the chaos test's requests and faults, though not their timing")
	faults = flag.Int("faults", 30, "the least number of faults in the chaos test, besides the steps of a clock")
)

func TestMain(m *testing.M) { site.MainWithRace(m) }

// The limits are low enough for the load to run into each.
const (
	slots      = 5
	lofarSlots = 3
	dmSlots    = 2

	workers      = 8
	lease        = 1500 * time.Millisecond
	stallTimeout = 4 * time.Second

	// A client leaves a DM that is silent for this long.
	clientTimeout = 1500 * time.Millisecond
)

var config = fmt.Sprintf(`
cluster.lease = %q
cluster.election_timeout = "400ms"
cluster.snapshot_every = 400
queue.checkpoint = "200ms"
queue.retries = 1000
queue.retry_backoff = "5ms"
mover.stall_timeout = %q
schedule.slots = %d
schedule.limits.node.max_running = %d
schedule.backoff.longest = "1s"

[[user]]
name = "lofar"
max_running = %d
`, lease, stallTimeout, slots, dmSlots, lofarSlots)

// A world is the site and all that is known to have happened on it.
type world struct {
	*site.Site
	t    *testing.T
	mesh *site.Mesh
	tape *dmsim.Sim

	clients map[string][]site.Failover // by user; each tries another DM first

	played atomic.Int64 // rounds that have ended

	// These are for the soak.
	shift    string   // begins the names of workers, and so of their files
	survivor *site.DM // is never killed or restarted

	mu            sync.Mutex
	began         map[string]time.Time // when each story did, by its path in the archive
	stories       []*story
	damageStories []*damageStory
	errands       []*errand
	trespass      []trespass
	snapshots     []snapshot
	censuses      []census
	cappedExits   tally // of the stores into the group capped
}

func TestTheGuaranteesHoldUnderChaos(t *testing.T) {
	w := newWorld(t, quotaConfig)
	w.launch()
	began := time.Now()
	struck := w.runUnderFaults((*worker).crowd)
	took := time.Since(began)

	e := w.gather(0)
	w.takeLastCensus()
	for _, dm := range w.DMs {
		dm.Stop()
	}
	e.readDisks()
	t.Logf("seed %d, %v\nfaults: %v\n%s", *seed, took.Round(time.Second), struck, e.figures())
	for _, g := range append(guarantees, guarantee{"no quota is passed, and holdings equal the disk", (*verdict).quotas}) {
		t.Run(g.name, func(t *testing.T) { g.check(&verdict{evidence: e, t: t}) })
	}
}

// runUnderFaults runs the usual load and these other workers for as long as the faults
// last, which it returns. What is under way then must still finish.
func (w *world) runUnderFaults(others ...func(*worker, context.Context)) tally {
	busy, calm := context.WithCancel(w.t.Context())
	ctx, giveUp := context.WithCancel(w.t.Context())
	var load, watchers sync.WaitGroup
	defer func() { calm(); giveUp(); load.Wait(); watchers.Wait() }()
	work := func(name string, rest time.Duration, once func(*worker, context.Context)) {
		k := w.newWorker(w.shift + name)
		load.Go(func() {
			for once(k, ctx); sleep(busy, rest); {
				once(k, ctx)
			}
		})
	}
	for i := range workers {
		work(fmt.Sprint("w", i), 0, (*worker).tell)
	}
	work("ssh", time.Second/2, (*worker).plain)
	work("large", 25*time.Second, (*worker).large)
	work("slow", 0, (*worker).slow)
	work("stalled", 0, (*worker).stalled)
	work("stray", 5*time.Second, (*worker).tryForbidden)
	for i, h := range harms {
		work(fmt.Sprint("damage", i), time.Second/2, damage(h))
	}
	for i, once := range others {
		work(fmt.Sprint("other", i), time.Second/2, once)
	}
	watchers.Go(func() { w.watchNames(ctx) })
	watchers.Go(func() { w.watchStatus(ctx) })

	struck := newNemesis(w).run(*faults)
	calm()
	// A job that has met many faults may have just begun the queue's longest backoff.
	const longestBackoff = 10 * time.Minute
	defer time.AfterFunc(longestBackoff+testutil.Timeout, giveUp).Stop()
	load.Wait()
	return struck
}

// newWorld builds a site, with more laid over its configuration.
func newWorld(t *testing.T, more string) *world {
	s := site.New(t, site.Options{DMs: 4, FES: 4, Links: true, Config: config})
	// Only SFTP's data crosses a link, and these pools' links make the slow and the stalled copies.
	for _, pool := range s.FES[1:3] {
		s.Configure(fmt.Sprintf("[[fes]]\nname = %q\ntransport = 'sftp'", pool.Name))
	}
	s.Configure(more)
	s.MixHSMs()
	tape, err := dmsim.Open(s.Path("dmsim"))
	if err != nil {
		t.Fatal(err)
	}
	w := &world{Site: s, t: t, mesh: s.NewMesh(), tape: tape, clients: map[string][]site.Failover{}, began: map[string]time.Time{}, cappedExits: tally{}}
	for _, user := range []string{"lofar", "atlas", "ops"} {
		for i := range s.DMs {
			w.clients[user] = append(w.clients[user], s.Failover(user, clientTimeout, slices.Concat(s.DMs[i:], s.DMs[:i])...))
		}
	}
	w.plantBait()
	return w
}

func (w *world) launch() {
	w.mesh.Launch(w.DMs...)
	site.Leader(w.DMs...)
}

// dice make one goroutine's choices, from the seed and that goroutine's name.
type dice struct{ *rand.Rand }

func newDice(name string) dice {
	return dice{rand.New(rand.NewChaCha8([32]byte(testutil.Data(fmt.Sprint(*seed, name), 32))))}
}

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Int64N(int64(most-least)))
}

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

// sleep reports whether ctx outlasts d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// A tally counts things by name.
type tally map[string]int

func (t tally) total() (n int) {
	for _, count := range t {
		n += count
	}
	return n
}

func (t tally) String() string {
	var text strings.Builder
	fmt.Fprint(&text, t.total())
	for _, name := range slices.Sorted(maps.Keys(t)) {
		fmt.Fprintf(&text, "\n%8d  %s", t[name], name)
	}
	return text.String()
}
