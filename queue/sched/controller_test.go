package sched

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// A bench feeds a Controller one Sample a second.
type bench struct {
	*Controller
	t    *testing.T
	now  time.Time
	rand *rand.Rand
}

func newBench(t *testing.T, config string, seed uint64) *bench {
	w := newWorld(t, 0, config)
	return &bench{NewController(w.policy.Config()), t, w.now, rand.New(rand.NewPCG(seed, 0))}
}

// run returns how many seconds each count was in force.
func (b *bench) run(d time.Duration, sample func(slots int) Sample) map[int]int {
	seconds := map[int]int{}
	for range d / time.Second {
		slots, reason := b.Slots(), b.Reason()
		seconds[slots]++
		b.now = b.now.Add(time.Second)
		s := sample(slots)
		s.At, s.Bytes = b.now, int64(float64(s.Bytes)*(1+0.05*b.rand.NormFloat64()))
		if b.Observe(s); b.Slots() != slots && b.Reason() == reason {
			b.t.Fatalf("went from %d to %d slots with no new reason", slots, b.Slots())
		}
	}
	return seconds
}

func kneeAt(knee int) func(int) Sample {
	return func(n int) Sample {
		return Sample{Running: n, Bytes: int64(1e9 * min(float64(n)/float64(knee), float64(knee)/float64(n)))}
	}
}

func (b *bench) wantHome(least, most int) {
	b.t.Helper()
	if b.home < least || b.home > most {
		b.t.Fatalf("holds %d slots, want %d to %d; %s", b.home, least, most, b.Reason())
	}
}

func TestASearchResumesWithinItsBounds(t *testing.T) {
	for config, want := range map[string]int{``: 40, `auto.max = 30`: 30, `auto.min = 50`: 50, `slots = 3`: 3} {
		b := newBench(t, config, 1)
		if b.Resume(40); b.Slots() != want {
			t.Errorf("with %q it resumes at %d slots, want %d", config, b.Slots(), want)
		}
	}
}

func TestAShortPeriodFindsTheKneeInAMinute(t *testing.T) {
	for seed := range uint64(20) {
		for _, knee := range []int{3, 4, 16, 24} {
			b := newBench(t, `auto.period = "2s"`, seed)
			b.run(70*time.Second, kneeAt(knee))
			b.wantHome(knee*3/4, knee*4/3)
		}
	}
}

func TestItKeepsProbingAndFollowsTheKnee(t *testing.T) {
	b := newBench(t, "", 1)
	b.run(24*time.Hour, kneeAt(12))
	if seconds := b.run(3*time.Hour, kneeAt(12)); seconds[11] == 0 || seconds[13] == 0 || len(seconds) > 3 || seconds[12] < 4*(seconds[11]+seconds[13]) {
		t.Errorf("seconds at each count: %v; want trials on both sides of 12, for under a fifth of the time", seconds)
	}
	for _, knee := range []int{14, 40, 5} {
		b.run(2*time.Hour, kneeAt(knee))
		b.wantHome(knee-knee/10, knee+knee/10)
	}
}

func TestItStaysWithinItsBounds(t *testing.T) {
	for _, c := range []struct {
		config            string
		knee, least, most int
	}{
		{"auto = {min = 5, max = 20}", 100, 5, 20},
		{"auto = {min = 5, max = 20}", 1, 5, 20},
		{"auto = {min = 6, max = 6}", 100, 6, 6},
		{"slots = 3", 100, 3, 3},
	} {
		b := newBench(t, c.config, 1)
		seconds := b.run(2*time.Hour, kneeAt(c.knee))
		for n := range seconds {
			if n < c.least || n > c.most || seconds[min(max(c.knee, c.least), c.most)] < 3600 {
				t.Fatalf("%s, knee at %d: seconds at each count: %v", c.config, c.knee, seconds)
			}
		}
	}
}

func TestItMovesOnlyWhenTheSlotsAreInUse(t *testing.T) {
	b := newBench(t, "", 1)
	if seconds := b.run(time.Hour, func(int) Sample { return kneeAt(40)(6) }); len(seconds) != 1 {
		t.Errorf("with 6 jobs, seconds at each count: %v", seconds)
	}
	b.run(5*time.Hour, func(n int) Sample { return kneeAt(40)(min(n, 20)) })
	b.wantHome(18, 21)
}

func TestItWaitsForSurplusTransfersToEnd(t *testing.T) {
	b := newBench(t, "", 1)
	if seconds := b.run(time.Hour, func(int) Sample { return kneeAt(4)(30) }); len(seconds) != 1 || !strings.Contains(b.Reason(), "starting value") {
		t.Errorf("seconds at each count: %v", seconds)
	}
}

func TestUnseenLoadDoesNotFoolIt(t *testing.T) {
	for name, factor := range map[string]func(second int) float64{
		"coming and going": func(s int) float64 { return 1 - 0.7*float64(s/200%2) },
		"ever rising":      func(s int) float64 { return 1 / (1 + float64(s)/600) },
		"ever falling":     func(s int) float64 { return 1 + float64(s)/600 },
	} {
		b, second := newBench(t, "", 1), 0
		seconds := b.run(6*time.Hour, func(n int) Sample {
			second++
			return Sample{Running: n, Bytes: int64(float64(kneeAt(8)(n).Bytes) * factor(second))}
		})
		if seconds[8] < second*2/3 {
			t.Errorf("%s: seconds at each count: %v", name, seconds)
		}
	}
}

func TestItDoesNotPileUpSlotsOnALevelDisk(t *testing.T) {
	b := newBench(t, "", 1)
	b.run(48*time.Hour, func(n int) Sample { return Sample{Running: n, Bytes: kneeAt(6)(min(n, 6)).Bytes} })
	b.wantHome(6, 9)
}

func TestRecallsDoNotKeepItFromAnIdleDisk(t *testing.T) {
	b := newBench(t, "", 1)
	campaign := func(n int) Sample {
		s := kneeAt(30)(n)
		s.Recalling = 10_000
		return s
	}
	b.run(6*time.Hour, campaign)
	b.wantHome(26, 32)
	var moved float64
	for n, seconds := range b.run(6*time.Hour, campaign) {
		moved += float64(campaign(n).Bytes) * float64(seconds)
	}
	if part := moved / (1e9 * 6 * 3600); part < 0.85 {
		t.Errorf("moved %.0f%% of what the disk can", 100*part)
	}
}
