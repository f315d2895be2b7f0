package bench

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"gridms/test/site"
	"gridms/test/testutil"
)

var (
	laneUsers = flag.Int("lane-users", 500, "the users in BenchmarkLanes; each has 200 jobs in 60 lanes")
	laneLimit = flag.Duration("lane-limit", 10*time.Minute, "how long BenchmarkLanes lets each site run its jobs")
)

// daemonCPU returns the processor time that dm's daemon uses while work runs.
func daemonCPU(b *testing.B, dm *site.DM, work func()) time.Duration {
	used := func() time.Duration {
		const tick = 10 * time.Millisecond
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", dm.PID()))
		testutil.Must(b, err)
		var user, system int64
		_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system)
		testutil.Must(b, err)
		return time.Duration(user+system) * tick
	}
	before := used()
	work()
	return used() - before
}

// laneCosts are a daemon's processor times for one job, one second at rest, and one request.
type laneCosts struct {
	submit, rest, status, metrics, run time.Duration
	memory                             string // its peak
}

// BenchmarkLanes compares the daemon's processor time for the same number of small stores: in one
// lane, and spread over many users, 200 pools and five size buckets. One sshd serves all the pools.
func BenchmarkLanes(b *testing.B) {
	const jobsPerUser, pools, poolsPerUser, buckets = 200, 200, 12, 5
	users := *laneUsers
	one := measureLanes(b, 1, users*jobsPerUser, 1, func(_, _ int) (pool, bucket int) { return 0, buckets / 2 })
	many := measureLanes(b, users, jobsPerUser, pools, func(user, n int) (pool, bucket int) {
		return (user*poolsPerUser + n%poolsPerUser) % pools, n / poolsPerUser % buckets
	})
	heading(b, fmt.Sprint("CPU of the daemon, ", users*jobsPerUser, " jobs"), "1 lane", fmt.Sprint(users*poolsPerUser*buckets, " lanes"), "ratio")
	show := func(name string, one, many time.Duration) {
		row(name, one.Round(time.Microsecond), many.Round(time.Microsecond), times(one, many))
	}
	show("a job, submitted and run", one.submit+one.run, many.submit+many.run)
	show("the same, only run", one.run, many.run)
	show("a second at rest, all jobs paused", one.rest, many.rest)
	show("`status`", one.status, many.status)
	show("`/metrics`", one.metrics, many.metrics)
	row("peak memory", one.memory, many.memory, "")
}

// measureLanes starts a site and runs its jobs. place gives the pool and size bucket of a user's nth job.
func measureLanes(b *testing.B, users, jobsPerUser, pools int, place func(user, n int) (pool, bucket int)) (c laneCosts) {
	s := site.New(b, site.Options{Plain: true, Parent: memory, Transport: "direct-clear", Config: fmt.Sprint("[schedule]\nslots = ", slots)})
	var config strings.Builder
	for pool := range pools {
		fmt.Fprintf(&config, "[[fes]]\nname = 'pool-%d'\naddress = %q\nlogin = %q\npaths = [%q]\ntransport = 'direct-clear'\nagent = %q\n",
			pool, s.Pool.Address, s.Pool.Login, s.Pool.Dir, site.Program(b, "gridms"))
	}
	for user := range users {
		fmt.Fprintf(&config, "[[user]]\nname = 'user%d'\nrole = 'client'\npaths = ['$ROOT/lofar']\nfes = ['pool*']\nfes_paths = ['/']\n", user)
	}
	s.Configure(config.String())
	s.DM.LaunchShipped()
	s.DM.Ready()
	defer s.DM.Kill()
	ops, jobs := s.As("ops"), users*jobsPerUser
	ops.Run("pause").Want(0)

	size := func(bucket int) int { return 1 << (2 * bucket) }
	sources := map[int]string{}
	c.submit = daemonCPU(b, s.DM, func() {
		for user := range users {
			var list strings.Builder
			for n := range jobsPerUser {
				pool, bucket := place(user, n)
				if sources[bucket] == "" {
					sources[bucket] = s.Pool.File(fmt.Sprint(bucket)).Write(make([]byte, size(bucket))).Path
				}
				// The Adler-32 of n zeros is n in the upper half and 1 in the lower.
				fmt.Fprintf(&list, "pool-%d:%s\t%s\t%04x0001\t%[4]d\n", pool, sources[bucket], inOrder(user*jobsPerUser+n), size(bucket))
			}
			s.As(fmt.Sprint("user", user)).Input(list.String()).Run("store", "--batch", "--no-wait").Want(0)
		}
	}) / time.Duration(jobs)

	const seconds, requests, scrapes = 15, 10_000, 500 // enough to include many garbage collections
	time.Sleep(seconds * time.Second)                  // until the index of paths and a snapshot are written
	c.rest = daemonCPU(b, s.DM, func() { time.Sleep(seconds * time.Second) }) / seconds
	open := connect(b, s.DM, login(b, s, "ops")) // a login for each request would hide the rest
	c.status = daemonCPU(b, s.DM, func() {
		testutil.Must(b, open.run(requests, 1, func(int) []string { return []string{"status"} }))
	}) / requests
	c.metrics = daemonCPU(b, s.DM, func() {
		for range scrapes {
			scrape(b, s.DM)
		}
	}) / scrapes

	done := 0
	c.run = daemonCPU(b, s.DM, func() {
		ops.Run("unpause").Want(0)
		for began := time.Now(); done < jobs && time.Since(began) < *laneLimit; time.Sleep(time.Second) {
			states := ops.Status().Jobs
			if done = states["done"]; states["failed"] > 0 {
				b.Fatalf("jobs have failed: %v", states)
			}
		}
	})
	c.run /= time.Duration(max(1, done))
	c.memory = mostMemory(s.DM)
	return c
}

func scrape(b *testing.B, dm *site.DM) {
	reply, err := http.Get("http://" + dm.HTTP + "/metrics") //nolint:noctx // the daemon ends with the benchmark
	testutil.Must(b, err)
	defer reply.Body.Close()
	if _, err := io.Copy(io.Discard, reply.Body); err != nil || reply.StatusCode != http.StatusOK {
		b.Fatal(reply.Status, err)
	}
}
