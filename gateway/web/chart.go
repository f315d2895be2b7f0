package web

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"gridms/etc"
	"gridms/gateway/archive"
)

const (
	// A chart covers the time since this DM started, but at least shortestSpan and at most longestSpan.
	shortestSpan, longestSpan = time.Minute, time.Hour

	// columns is how many points a line has at most.
	columns = 180
)

// A trend holds one sample per second of the site's transfer rate and slots, for the last hour.
type trend struct {
	mu      sync.Mutex
	samples []sample
}

type sample struct {
	at                time.Time
	rate, used, slots float64
}

func (t *trend) follow(ctx context.Context, monitor *archive.Monitor) {
	for etc.Sleep(ctx, time.Second) {
		if summary := monitor.Summary(); summary.Leader != "" {
			t.add(sample{time.Now(), float64(summary.Rate), float64(summary.Transfers), float64(summary.Slots)})
		}
	}
}

func (t *trend) add(m sample) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.samples = append(t.samples, m)
	for m.at.Sub(t.samples[0].at) > longestSpan {
		t.samples = t.samples[1:]
	}
}

// A chart holds SVG paths in a box of 100 by 100, and the words on its axes.
type chart struct {
	Area, Line, Limit string
	Top, Half         string
	Start             string
}

func (t *trend) charts(now time.Time) (throughput, slots chart) {
	t.mu.Lock()
	span := shortestSpan
	if len(t.samples) > 0 {
		span = min(max(span, now.Sub(t.samples[0].at).Truncate(10*time.Second)), longestSpan)
	}
	runs := average(t.samples, now.Add(-span), span)
	t.mu.Unlock()

	fastest, most := 1e6, 2.0
	for _, m := range slices.Concat(runs...) {
		fastest, most = max(fastest, m.rate), max(most, m.used, m.slots)
	}
	fastest, most = roundUp(fastest), roundUp(most+1)
	throughput = chart{Start: etc.FormatDuration(span)}
	slots = throughput
	throughput.Top, throughput.Half = perSecond(int64(fastest)), perSecond(int64(fastest/2))
	slots.Top, slots.Half = strconv.Itoa(int(most)), strconv.Itoa(int(most/2))

	for _, run := range runs {
		x := func(m sample) float64 { return 100 - 100*float64(now.Sub(m.at))/float64(span) }
		line := func(value func(sample) float64) string {
			var path strings.Builder
			for _, m := range run {
				fmt.Fprintf(&path, " %.2f,%.1f", x(m), 100-100*value(m))
			}
			return "M" + path.String()
		}
		floor := fmt.Sprintf("V100H%.2fZ", x(run[0]))
		rate, used := line(func(m sample) float64 { return m.rate / fastest }), line(func(m sample) float64 { return m.used / most })
		throughput.Line, throughput.Area = throughput.Line+rate, throughput.Area+rate+floor
		slots.Line, slots.Area = slots.Line+used, slots.Area+used+floor
		slots.Limit += line(func(m sample) float64 { return m.slots / most })
	}
	return throughput, slots
}

// average reduces the samples after from to one mean per chart column. It returns them in runs, starting
// a new run after each gap in the samples (a time with no leader), so that the chart's line breaks there.
func average(samples []sample, from time.Time, span time.Duration) (runs [][]sample) {
	const gap = 2500 * time.Millisecond
	var n float64
	var last time.Time
	for _, m := range samples {
		if m.at.Before(from) {
			continue
		}
		if m.at.Sub(last) > gap {
			runs = append(runs, nil)
		}
		last = m.at
		run := &runs[len(runs)-1]
		if len(*run) == 0 || m.at.Sub((*run)[len(*run)-1].at) >= span/columns {
			*run, n = append(*run, m), 1
			continue
		}
		mean := &(*run)[len(*run)-1]
		n++
		mean.rate += (m.rate - mean.rate) / n
		mean.used += (m.used - mean.used) / n
		mean.slots += (m.slots - mean.slots) / n
	}
	return runs
}

// roundUp rounds x up to a value for the top of an axis, such that the label halfway up is a round number too.
func roundUp(x float64) float64 {
	step := 2 * math.Pow(10, math.Floor(math.Log10(x/2)))
	return math.Ceil(x/step) * step
}
