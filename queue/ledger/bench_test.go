package ledger

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"gridms/queue/job"
)

// measure repeats a step that deals with so many jobs, and reports what a job
// costs one replica in CPU time, which other load on the machine hardly changes.
func measure(b *testing.B, jobs int, step func()) {
	cpu := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	start := cpu()
	for b.Loop() {
		step()
	}
	b.ReportMetric(float64((cpu()-start).Microseconds())/float64(b.N*jobs), "cpu-µs/job")
}

// A submitter makes submissions of new paths, whose names are a stride apart.
type submitter struct{ stride, made uint64 }

const (
	inOrder  = 1
	atRandom = 0x9E3779B97F4A7C15
)

// next returns a submission, and the IDs that its jobs will get.
func (s *submitter) next(jobs int) (c *Submit, ids []job.ID) {
	c = &Submit{Token: job.NewToken()}
	for range jobs {
		s.made++
		ids = append(ids, job.ID(s.made))
		c.Requests = append(c.Requests, store(fmt.Sprintf("/archive/lofar/raw/%036X", s.made*s.stride), 1<<20))
	}
	return c, ids
}

func BenchmarkSubmit(b *testing.B) {
	run := func(name string, stride uint64, commands, jobsEach int) {
		b.Run(name, func(b *testing.B) {
			l, s := newBench(b), submitter{stride: stride}
			measure(b, commands*jobsEach, func() {
				batch := make([]Command, commands)
				for i := range batch {
					batch[i], _ = s.next(jobsEach)
				}
				l.apply(batch...)
			})
		})
	}
	run("a list in order", inOrder, 1, Chunk)
	run("a list at random", atRandom, 1, Chunk)
	run("single requests", atRandom, 100, 1)
}

func BenchmarkSubmitAndCancel(b *testing.B) {
	l, s := newBench(b), submitter{stride: atRandom}
	measure(b, Chunk, func() {
		c, ids := s.next(Chunk)
		l.apply(c)
		l.apply(&Act{Action: job.Cancel, IDs: ids})
	})
}

// BenchmarkLife takes jobs from submission to their end, eight at a time. Like a
// DM, it asks for the running jobs after each commit.
func BenchmarkLife(b *testing.B) {
	l, s := newBench(b), submitter{stride: inOrder}
	commit := func(batch ...Command) {
		l.apply(batch...)
		read(l, func(v *View) []job.Job { return v.Active("dm1") })
	}
	measure(b, 8, func() {
		c, ids := s.next(8)
		commit(c)
		commit(l.plan(ids...))
		var publish, report []Command
		for _, id := range ids {
			a := job.Attempt{Job: id, N: 1}
			publish, report = append(publish, &Publish{Attempt: a}), append(report, &Report{Attempt: a, Result: &job.Result{}})
		}
		commit(publish...)
		commit(report...)
	})
}
