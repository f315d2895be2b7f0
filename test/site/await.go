package site

import (
	"fmt"
	"slices"
	"strings"

	"gridms/test/testutil"
)

// AwaitReason waits until a job says that it waits for one of these reasons.
func (c Client) AwaitReason(id int64, reasons ...string) {
	t := c.site.t
	t.Helper()
	testutil.Until(t, "the job's reason is "+strings.Join(reasons, " or "), func() bool {
		j := c.Job(id)
		if !j.FinishedAt.IsZero() {
			t.Fatalf("the job should wait, but is %+v", j)
		}
		return testutil.ContainsAny(j.Reason, reasons...)
	})
}

// NeverHung is config for a test that freezes a copy for long. Without it, a busy machine makes the pool
// count as hung, and that becomes the reason of every job that waits.
const NeverHung = "schedule.backoff.silence = '1h'\nmover.stall_timeout = '1h'\n"

// AwaitReasons waits until just n queued jobs give a reason with this phrase.
func (c Client) AwaitReasons(n int, phrase string) {
	t := c.site.t
	t.Helper()
	var queued []Job
	defer func() {
		if t.Failed() {
			t.Logf("the queued jobs are %+v", queued)
		}
	}()
	testutil.Until(t, fmt.Sprintf("%d jobs give the reason %q", n, phrase), func() bool {
		queued = c.Jobs("--state", "queued")
		found := 0
		for _, j := range queued {
			if j.Reason == "" {
				t.Fatalf("job %d waits for no reason", j.ID)
			}
			found += strings.Count(j.Reason, phrase)
		}
		return found == n
	})
}

// AwaitJobs waits until n jobs are in this state, and returns them.
func (c Client) AwaitJobs(n int, state string) (jobs []Job) {
	t := c.site.t
	t.Helper()
	testutil.Until(t, fmt.Sprintf("%d jobs are %s", n, state), func() bool {
		jobs = c.Jobs("--state", state)
		return len(jobs) == n
	})
	return jobs
}

// UnpauseWhenQueued ends a pause once n jobs wait for nothing else.
func (c Client) UnpauseWhenQueued(n int) {
	t := c.site.t
	t.Helper()
	c.AwaitReasons(n, "paused")
	c.Run("unpause").Want(0)
}

// WaitInStartOrder waits for the jobs that match, and returns them as they started.
func (c Client) WaitInStartOrder(filter ...any) []Job {
	jobs := JSON[Job](c.Run(append([]any{"wait", "--json"}, filter...)...).Want(0))
	slices.SortFunc(jobs, func(a, b Job) int { return a.StartedAt.Compare(b.StartedAt) })
	return jobs
}

// StartMidCopy starts a command and returns once its transfer is stuck part of the way.
func (c Client) StartMidCopy(words ...any) *Process {
	t := c.site.t
	t.Helper()
	c.site.Pool.Link.FreezeAfter(1 << 20)
	call := c.Start(words...)
	testutil.Until(t, "the copy is under way", func() bool {
		if !call.Running() {
			t.Fatalf("the copy ended early: %v", call.Wait())
		}
		return c.site.Pool.Link.Frozen() && len(c.site.Temporaries()) > 0
	})
	return call
}

// Newest returns the job that was submitted last.
func (c Client) Newest() Job {
	jobs := c.Jobs()
	return jobs[len(jobs)-1]
}
