package simulate

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"
	"time"

	"gridms/etc"
	"gridms/queue/job"
	"gridms/queue/sched"
)

func TestTheDiskIsTheOneDescribed(t *testing.T) {
	for streams, want := range map[int]float64{6: 450, 12: 900, 48: 400, 100_000: 200} {
		if got := diskRate(streams, siteKnee) / 1e6; math.Abs(got-want) > 2 {
			t.Errorf("%d streams give %.0f MB/s, want %.0f", streams, got, want)
		}
	}
}

func TestTheWeatherIsTheOneDescribed(t *testing.T) {
	const draws = 100_000
	w := newWeather(1, 0.15, siteKnee)
	var squares, spells float64
	for i := range draws {
		w.advance(float64(i * noiseEvery))
		squares += (w.factor - 1) * (w.factor - 1)
		spells += float64(min(1, w.streams))
	}
	if noise, busy := math.Sqrt(squares/draws), spells/draws; math.Abs(noise-0.15) > 0.005 || math.Abs(busy-1.0/3) > 0.05 {
		t.Errorf("noise %.3f; DMF busy %.2f of the time", noise, busy)
	}
}

func render(t *testing.T, o Options) (r *Report, table, svg string) {
	t.Helper()
	r, err := Run(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	var text, picture strings.Builder
	if err := errors.Join(r.WriteTable(&text), r.WriteSVG(&picture)); err != nil {
		t.Fatal(err)
	}
	for d := xml.NewDecoder(strings.NewReader(picture.String())); ; {
		if _, err := d.Token(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatalf("the SVG is malformed: %v", err)
		}
	}
	if strings.Contains(text.String()+picture.String(), "NaN") {
		t.Fatalf("NaN in the output:\n%s", &text)
	}
	return r, text.String(), picture.String()
}

func TestTheSeedDecidesEverything(t *testing.T) {
	o := DefaultOptions()
	o.Workloads, o.Knees, o.Duration = []string{"recall"}, []int{12}, 20*time.Minute
	_, table, svg := render(t, o)
	if _, again, svgAgain := render(t, o); table != again || svg != svgAgain {
		t.Errorf("one seed gave\n%s\nand\n%s", table, again)
	}
	o.Seed++
	if _, other, _ := render(t, o); other[strings.Index(other, "recall"):] == table[strings.Index(table, "recall"):] {
		t.Errorf("two seeds gave\n%s", table)
	}
	if n := strings.Count(svg, "<polyline"); n != 8 {
		t.Errorf("%d curves, want throughput and slots for four rules", n)
	}
}

func TestTheSearchFindsTheBestFixedCount(t *testing.T) {
	o := DefaultOptions()
	o.Workloads, o.Knees, o.Duration = []string{"one-node"}, []int{6}, 30*time.Minute
	r, _, _ := render(t, o)
	row := r.rows[0]
	for n := range sched.Slots(20) {
		if other, _ := row.play(t.Context(), withSlots(n+1)); other.total.rate() > row.best.total.rate() {
			t.Errorf("%d slots beat the best, %d", n+1, row.bestSlots)
		}
	}
	if n := row.onePerNode.total.meanSlots(); n != 1 {
		t.Errorf("one transfer a node ran %.2f at once", n)
	}
}

func logLine(kind, user string, size int64, minute int) string {
	at := time.Date(2024, 1, 1, 0, minute, 0, 0, time.UTC).Format(time.RFC3339Nano)
	return fmt.Sprintf(`{"id":1,"kind":%q,"state":"done","user":%q,"fes":"p","size":%d,"submitted_at":%q}`+"\r\n", kind, user, size, at)
}

func TestAJobLogIsReplayedUnderTheSitesPolicy(t *testing.T) {
	o := DefaultOptions()
	o.Config.Slots, o.Knees = 2, []int{2}
	o.Site.Users = map[string]sched.UserPolicy{"urgent": {Priority: 1}, "slow": {Limits: sched.Limits{MaxBandwidth: etc.Bytes(10e6)}}}
	o.Log = strings.NewReader("\ufeff" + strings.Repeat(logLine("store", "bulk", 4e9, 0), 20) + strings.Repeat(logLine("store", "urgent", 4e9, 0), 20) +
		"\n" + logLine("restore", `<b>`, 1e9, 90) + logLine("stage", "bulk", 0, 5) + logLine("remove", "bulk", 1, 5) +
		logLine("store", "bulk", 1e15, 5) + logLine("store", "slow", 6e9, 600))
	r, table, _ := render(t, o)

	got := r.rows[0].configured
	if moved := got.total.bytes; math.Abs(moved-167e9) > 1e3 {
		t.Errorf("moved %.0f bytes, want 167 GB", moved)
	}
	if urgent, bulk := got.groups["urgent"], got.groups["bulk"]; urgent.waited > bulk.waited/2 || bulk.jobs != 21 {
		t.Errorf("urgent: %+v; bulk: %+v", urgent, bulk)
	}
	if minutes := len(got.minutes); minutes != 611 {
		t.Errorf("the last job, ten minutes at its limit, ended in minute %d", minutes)
	}
	for _, want := range []string{"YOUR 2 SLOTS", "urgent", "never started: 1 of", "no size: 1 of"} {
		if !strings.Contains(table, want) {
			t.Errorf("no %q in\n%s", want, table)
		}
	}
}

func TestALogThatMovesNothing(t *testing.T) {
	o := DefaultOptions()
	o.Log = strings.NewReader(logLine("store", "a", 0, 0))
	if r, _, _ := render(t, o); r.rows[0].auto.groups["a"].jobs != 1 {
		t.Errorf("got %+v", r.rows[0].auto)
	}
}

func TestBadInputIsNamed(t *testing.T) {
	good := logLine("store", "a", 1, 0)
	log := func(text string) func(*Options) { return func(o *Options) { o.Log = strings.NewReader(text) } }
	for want, spoil := range map[string]func(*Options){
		"line 2: not a job":       log(good + "ID KIND STATE\n"),
		`line 1: the kind "copy"`: log(logLine("copy", "a", 1, 0)),
		"submitted_at is missing": log(`{"kind":"store","size":1}`),
		"size is negative":        log(logLine("store", "a", -1, 0)),
		"line 2: longer than":     log(good + strings.Repeat("x", maxLogLine+1)),
		"holds no store":          log(""),
		"more than a year":        log(good + logLine("store", "a", 1, 600_000)),
		`no workload "busy"`:      func(o *Options) { o.Workloads = []string{"busy"} },
		"each from 1 to":          func(o *Options) { o.Knees = []int{0} },
		"the noise":               func(o *Options) { o.Noise = math.NaN() },
		"the duration":            func(o *Options) { o.Duration = 0 },
	} {
		o := DefaultOptions()
		spoil(&o)
		if _, err := Run(t.Context(), o); !errors.Is(err, job.ErrUsage) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRunStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Run(ctx, DefaultOptions()); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
