package archive

import (
	"bytes"
	"io"
	"sync/atomic"

	"gridms/etc"
	"gridms/queue/job"
)

const (
	// maxHeld is the memory for the lists of all commands on one DM. The largest
	// --batch list fits by itself.
	maxHeld = 2 << 30

	// Each command gets uncountedBytes for free, so that large lists never shut out a small command.
	uncountedBytes = 64 << 10

	// jobOverhead is what a line of a list costs beyond its text, until its job has ended.
	jobOverhead = 32
)

// A MemoryBudget counts the memory that one command holds for lists of jobs, names
// or words. Each list has a limit of its own, and the budgets bound the total on a
// DM. Take refuses and never waits, since commands that each held a part would wait
// for each other. A MemoryBudget is not safe for concurrent use.
type MemoryBudget struct {
	all  *atomic.Int64
	used int64
}

// MemoryBudget returns an empty MemoryBudget, which the caller must Free.
func (c *Caller) MemoryBudget() *MemoryBudget { return &MemoryBudget{all: &c.archive.held} }

// Take counts n more bytes, or refuses them.
func (r *MemoryBudget) Take(n int) error {
	used := r.used + int64(n)
	if used > maxHeld {
		return job.Errorf(job.ErrUsage, "it needs more than the %s of memory that a DM has for lists; split it", etc.FormatBytes(maxHeld))
	}
	if more := counted(used) - counted(r.used); more > 0 && r.all.Add(more) > maxHeld {
		r.all.Add(-more)
		return job.Errorf(job.ErrUnavailable, "other commands hold the %s of memory that this DM has for lists; repeat the command later, or on another DM", etc.FormatBytes(maxHeld))
	}
	r.used = used
	return nil
}

// Free gives back all that was taken.
func (r *MemoryBudget) Free() {
	r.all.Add(-counted(r.used))
	r.used = 0
}

func counted(used int64) int64 { return max(used-uncountedBytes, 0) }

// Reader takes room for the list of jobs that is read from list.
func (r *MemoryBudget) Reader(list io.Reader) io.Reader { return budgetReader{r, list} }

type budgetReader struct {
	budget *MemoryBudget
	list   io.Reader
}

func (r budgetReader) Read(p []byte) (int, error) {
	n, err := r.list.Read(p)
	lines := max(bytes.Count(p[:n], []byte("\n")), bytes.Count(p[:n], []byte("\r")))
	if err := r.budget.Take(n + jobOverhead*lines); err != nil {
		return 0, err
	}
	return n, err
}
