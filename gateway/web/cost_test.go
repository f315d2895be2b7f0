package web

import (
	"fmt"
	"math"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/sched"
	"gridms/test/testutil"
)

// Work for each job would show as allocations if it were done in Go, and as
// reads of the database if it were done in SQL.
func TestARequestCostsNoMoreWithMoreJobs(t *testing.T) {
	testutil.Slow(t)
	p := serve(t, false)
	testutil.Must(t, p.Queue.Pause(t.Context(), sched.Pause{}, true))
	const few, many = 4 * jobList, 10_000 // few fill the lists; with many, work for each job stands out from the noise
	p.fill(0, few)
	urls := []string{
		"http://@@/metrics", "http://@@/", "http://@@/healthz", "http://@@/waiting",
		"http://@@/set?name=set1", "http://@@/pool?name=pool01", "http://@@/jobs?user=lofar&state=cancelled",
	}
	var before []cost
	for _, url := range urls {
		before = append(before, p.measure(url))
	}
	lines := strings.Count(p.want(call{url: urls[0]}, http.StatusOK), "\ngridms_")

	p.fill(few, many)
	for i, url := range urls {
		// The indexes have grown deeper, by a page or two each.
		if after := p.measure(url); after.allocations > before[i].allocations+many/5 || after.read > before[i].read+100<<10 {
			t.Errorf("%s cost %+v with %d jobs, and %+v with %d", url, before[i], few, after, many)
		}
	}
	metrics := p.want(call{url: urls[0]}, http.StatusOK, fmt.Sprintf(`gridms_cluster_jobs{kind="store",state="queued"} %d`, many/2))
	if now := strings.Count(metrics, "\ngridms_"); now != lines {
		t.Errorf("%d series have become %d", lines, now)
	}
}

// fill submits stores with names of their own, and cancels every other one.
func (p *port) fill(from, to int) {
	var requests []job.Request
	for i := from; i < to; i++ {
		requests = append(requests, job.Request{
			Kind: job.Store, User: "lofar", Path: p.Path(fmt.Sprint(i)), FES: "pool01", FESPath: fmt.Sprint("/pool/", i), WantSize: new(int64(1)),
			Terms: job.Terms{Group: "lofar", Name: fmt.Sprint("set", i), Vacant: true},
		})
	}
	for part := range slices.Chunk(requests, queue.Chunk) {
		tickets, err := p.Queue.Submit(p.t.Context(), queue.Submission{Requests: part})
		testutil.Must(p.t, err)
		var ids []job.ID
		for _, ticket := range tickets[:len(tickets)/2] {
			ids = append(ids, ticket.ID)
		}
		_, err = p.Queue.Act(p.t.Context(), queue.Act{Action: job.Cancel, IDs: ids})
		testutil.Must(p.t, err)
	}
}

type cost struct{ allocations, read int64 }

// measure takes the least of several tries, since the DM works meanwhile.
func (p *port) measure(url string) cost {
	spent := func() (c cost) {
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		counters, err := os.ReadFile("/proc/self/io")
		if err != nil {
			p.t.Skip("this kernel does not count what a process reads: ", err)
		}
		_, err = fmt.Sscanf(string(counters), "rchar: %d", &c.read)
		testutil.Must(p.t, err)
		c.allocations = int64(memory.Mallocs)
		return c
	}
	least := cost{math.MaxInt64, math.MaxInt64}
	for i := range 8 {
		testutil.Must(p.t, p.Queue.BoostFES(p.t.Context(), "pool01", i)) // any change makes SQLite drop its cached pages
		before := spent()
		p.want(call{url: url, password: password}, http.StatusOK)
		after := spent()
		least = cost{min(least.allocations, after.allocations-before.allocations), min(least.read, after.read-before.read)}
	}
	p.t.Logf("%s: %+v", url, least)
	return least
}
