package ledger

import (
	"fmt"
	"testing"

	"gridms/queue/job"
)

// BenchmarkSubmit measures one replica's cost of a job in a full chunk.
func BenchmarkSubmit(b *testing.B) {
	b.Run("in order", func(b *testing.B) { benchmarkSubmit(b, 1) })
	b.Run("at random", func(b *testing.B) { benchmarkSubmit(b, 0x9E3779B97F4A7C15) })
}

func benchmarkSubmit(b *testing.B, stride uint64) {
	s := newBench(b)
	n := 0
	for b.Loop() {
		c := &Submit{Token: fmt.Sprint(n)}
		for range Chunk {
			n++
			c.Requests = append(c.Requests, store(fmt.Sprintf("/archive/lofar/raw/%036X", uint64(n)*stride), 1<<20))
		}
		s.do(c, nil)
	}
	b.ReportMetric(float64(n)/b.Elapsed().Seconds(), "jobs/s")
}

// BenchmarkLife measures one replica's cost of a job from submission to its
// end, with eight running at a time.
func BenchmarkLife(b *testing.B) {
	s := newBench(b)
	n := 0
	for b.Loop() {
		var ids []job.ID
		c := &Submit{Token: fmt.Sprint(n)}
		for range 8 {
			n++
			ids, c.Requests = append(ids, job.ID(n)), append(c.Requests, store(fmt.Sprint("/archive/", n), 0))
		}
		s.do(c, nil)
		s.start(ids...)
		var publish, report []Command
		for _, id := range ids {
			a := job.Attempt{Job: id, N: 1}
			publish, report = append(publish, &Publish{Attempt: a}), append(report, &Report{Attempt: a, Result: &job.Result{}})
		}
		s.apply(publish...)
		s.apply(report...)
	}
	b.ReportMetric(float64(n)/b.Elapsed().Seconds(), "jobs/s")
}
