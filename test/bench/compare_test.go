package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// A side is one way to do a piece of work.
type side struct {
	name string
	run  func()

	// then, unless nil, is the rest of the work. The side is timed with and without it.
	then func()

	// check, unless nil, makes sure that the work was done, and undoes it. It is not timed.
	check func()

	// daemons are the processes whose memory counts although they ran before.
	daemons []int
}

// An outcome holds a side's medians.
type outcome struct {
	name        string
	took, alone time.Duration // with and without then
	first       time.Duration // of run in the round that warms up
	cpu         time.Duration // of the whole machine
	peak        int64         // bytes of memory
}

// compare lets the sides take turns, so that none has the cold or the quiet minutes
// to itself. A first round is timed apart: it warms up, and is watched for memory.
func compare(b *testing.B, sides ...side) []outcome {
	took, alone, cpu := make([][]time.Duration, len(sides)), make([][]time.Duration, len(sides)), make([][]time.Duration, len(sides))
	outcomes := make([]outcome, len(sides))
	for round := range 1 + *rounds {
		if round == 0 && !*warmUp {
			continue
		}
		for i, s := range sides {
			if round == 0 {
				outcomes[i].peak = watchMemory(func() { outcomes[i].first = timed(s.run) }, s.daemons)
			} else {
				busy, began := machineCPU(b), time.Now()
				s.run()
				alone[i] = append(alone[i], time.Since(began))
				if s.then != nil {
					s.then()
				}
				took[i], cpu[i] = append(took[i], time.Since(began)), append(cpu[i], machineCPU(b)-busy)
			}
			if s.check != nil {
				s.check()
			}
		}
	}
	for i, s := range sides {
		outcomes[i] = outcome{s.name, median(took[i]), median(alone[i]), outcomes[i].first, median(cpu[i]), outcomes[i].peak}
	}
	return outcomes
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func timed(run func()) time.Duration {
	began := time.Now()
	run()
	return time.Since(began)
}

// heading begins a table in Markdown, in place of the benchmark's usual figure.
func heading(b *testing.B, columns ...any) {
	b.ReportMetric(0, "ns/op")
	fmt.Println()
	row(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func row(cells ...any) {
	for _, cell := range cells {
		fmt.Print("| ", cell, " ")
	}
	fmt.Println("|")
}

// times says how many times faster ours is than theirs.
func times(ours, theirs time.Duration) string {
	ratio := theirs.Seconds() / ours.Seconds()
	if ratio >= 10 {
		return fmt.Sprintf("%.1f", ratio)
	}
	return fmt.Sprintf("%.2f", ratio)
}
