package web

import (
	"fmt"
	"math"
	"net/http"
	"runtime"
	"testing"

	"gridms/gateway/archive"
	"gridms/mover/fes"
	"gridms/queue"
	"gridms/queue/job"
	"gridms/queue/sched"
	"gridms/test/testutil"
)

// Any part of the DM that went through all lanes would allocate at least once for each.
func TestAJobOrARequestCostsNoMoreWithMoreLanes(t *testing.T) {
	testutil.Slow(t)
	p := serve(t, false)
	testutil.Must(t, p.Queue.Pause(t.Context(), sched.Pause{Kind: job.Store}, true))
	const users, pools, buckets = 20, 20, 10
	p.ChangeRights(func(c *archive.Config) { c.FES = []fes.Node{{Name: "pool0", Address: "127.0.0.1:22"}} })
	removed := 0
	work := map[string]func(){
		"/metrics":      func() { p.want(call{url: "http://@@/metrics"}, http.StatusOK) },
		"the dashboard": func() { p.want(call{url: "http://@@/", password: password}, http.StatusOK) },
		"status":        func() { testutil.Value(p.Queue.Status(t.Context())) },
		"pools":         func() { testutil.Value(testutil.Value(p.Caller("ops").LocalView()).Pools(t.Context())) },
		"status --fes": func() {
			testutil.Value(testutil.Value(p.Caller("ops").LocalView()).FESStatus(t.Context(), "pool0"))
		},
		"a search by name": func() {
			for _, err := range p.Queue.List(t.Context(), job.Filter{Name: "0", Kinds: []job.Kind{job.Store}}) {
				testutil.Must(t, err)
			}
		},
		"a job": func() {
			removed++
			remove := job.Request{Kind: job.Remove, User: "lofar", Path: p.Write(fmt.Sprint("old", removed), "data")}
			testutil.Must(t, p.Queue.Admit(map[job.Lane]int{{Kind: job.Remove, User: "lofar"}: 1}))
			id := testutil.Value(p.Queue.Submit(t.Context(), queue.Submission{Requests: []job.Request{remove}}))[0].ID
			for changed := p.Queue.Changed(); !testutil.Value(p.Queue.Job(id)).State.Finished(); changed = p.Queue.Changed() {
				<-changed
			}
			testutil.Equal(t, "the job's state", testutil.Value(p.Queue.Job(id)).State, job.Done)
		},
	}
	// Each user and FES node gets its first lane before the first measurement, since each adds to the output.
	fill := func(wanted func(user, pool, bucket int) bool) {
		var stores []job.Request
		for i := range users * pools * buckets {
			if user, pool, bucket := i%users, i/users%pools, i/users/pools; wanted(user, pool, bucket) {
				stores = append(stores, job.Request{
					Kind: job.Store, User: fmt.Sprint("user", user), Path: p.Path(fmt.Sprint(i)), FES: fmt.Sprint("pool", pool), FESPath: "/pool/file",
					WantSize: new(int64(1) << (2 * bucket)), Terms: job.Terms{Group: fmt.Sprint("user", user), Name: fmt.Sprint(i), Vacant: true},
				})
			}
		}
		testutil.Value(p.Queue.Submit(t.Context(), queue.Submission{Requests: stores}))
	}
	fill(func(user, pool, bucket int) bool { return user == pool && bucket == 0 })
	// These give "status --fes" all the lanes that it explains.
	fill(func(user, pool, bucket int) bool { return user != pool && pool == 0 && bucket < 4 })
	before := map[string]uint64{}
	for name, do := range work {
		before[name] = fewestAllocations(do)
	}
	fill(func(user, pool, bucket int) bool {
		return user != pool && (pool > 0 || bucket >= 4) || user == pool && bucket > 0
	})
	const lanes = users * pools * buckets
	for name, do := range work {
		if after := fewestAllocations(do); after > before[name]+lanes/2 {
			t.Errorf("%s cost %d allocations with %d lanes, and %d with %d", name, before[name], users, after, lanes)
		}
	}
}

// fewestAllocations takes the least of several tries, since the DM works meanwhile.
func fewestAllocations(do func()) uint64 {
	fewest := uint64(math.MaxUint64)
	for range 8 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		do()
		runtime.ReadMemStats(&after)
		fewest = min(fewest, after.Mallocs-before.Mallocs)
	}
	return fewest
}
