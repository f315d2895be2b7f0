package jobs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gridms/test/site"
	"gridms/test/testutil"
)

type poolLine struct {
	FES, State       string
	Jobs, Failures   int
	Rate             int64     `json:"bytes_per_second"`
	UnreachableSince time.Time `json:"unreachable_since"`
	LastSuccess      time.Time `json:"last_success"`
}

// awaitPool waits until the line of a pool meets a condition, and returns all lines.
func awaitPool(t *testing.T, c site.Client, name, what string, met func(poolLine) bool) (lines []poolLine) {
	t.Helper()
	testutil.Until(t, name+" "+what, func() bool {
		lines = site.JSON[poolLine](c.Run("pools", "--json").Want(0))
		for _, line := range lines {
			if line.FES == name {
				return met(line)
			}
		}
		return false
	})
	return lines
}

// With no retries at all, a job would fail if the outage cost it even one.
func TestAPoolThatRebootsLosesNoJobAndIsShownOnEveryDM(t *testing.T) {
	s, leader, followers := site.StartCluster(t, site.Options{Plain: true, DMs: 3, FES: 2, Links: true, Config: `
queue.retries = 0
schedule.backoff = {first = "100ms", longest = "200ms"}`})
	lofar, ops, link := s.As("lofar").On(followers[0]), s.As("ops").On(followers[0]), s.Pool.Link
	old, large := s.OnDisk("old", kiB), s.InPool("large", 4*miB)
	s.Pool.File("tree/a").Write([]byte("a"))

	link.Throttle(256 * kiB)
	lofar.Submit("store", "--name", "night", large.Source, large.Archived)
	awaitPool(t, ops, "pool01", "moves data", func(p poolLine) bool { return p.State == "busy" && p.Rate > 0 })
	link.SetDown(true)
	link.Throttle(0)
	awaitPool(t, ops, "pool01", "is found to be down", func(p poolLine) bool { return p.State == "unreachable" })

	const stores = 50
	var list strings.Builder
	for i := range stores {
		f := s.InPool(fmt.Sprint("file", i), kiB)
		fmt.Fprintf(&list, "%s\t%s\n", f.Source, f.Archived)
	}
	var backlog []any
	for _, j := range site.JSON[site.Job](lofar.Input(list.String()).Run("store", "--batch", "--no-wait", "--json", "--name", "night").Want(0)) {
		backlog = append(backlog, j.ID)
	}
	lofar.Submit("restore", "--name", "night", old.Archived, old.Back)
	lofar.Submit("store", "-r", "--name", "night", s.Pool.File("tree"), "tree")
	awaitPool(t, ops, "pool01", "is tried again and again", func(p poolLine) bool { return p.Failures > 20 })
	ops.AwaitReason(backlog[0].(int64), "pool01 has been unreachable for")
	if r := ops.Run(append([]any{"status"}, backlog...)...).Want(0); r.Says("will try again") {
		t.Errorf("the backlog is used to probe the pool: %v", r)
	}
	lofar.From(s.FES[1].IP).Do("store", s.FES[1].File("b").Write([]byte("b")), "b")

	var since time.Time
	for _, dm := range s.DMs {
		lines := awaitPool(t, s.As("ops").On(dm), "pool02", "has had a success", func(p poolLine) bool { return !p.LastSuccess.IsZero() })
		if since.IsZero() {
			since = lines[0].UnreachableSince
		}
		got := fmt.Sprint(lines[0].FES, lines[0].State, lines[0].Jobs, lines[0].UnreachableSince.Equal(since), lines[1].State)
		testutil.Equal(t, "the pools on "+dm.Name, got, fmt.Sprint("pool01", "unreachable", stores+3, true, "idle"))
		s.As("ops").On(dm).Run("status").Want(0, "pool01 has been unreachable")
		if metrics := dm.Metrics(); metrics[`gridms_cluster_fes_unreachable_seconds{fes="pool01"}`] <= 0 {
			t.Errorf("%s raises no alert: %v", dm.Name, metrics)
		}
	}

	leader.Stop() // the next leader takes over the probing
	site.Leader(followers...)
	link.SetDown(false)
	lofar.Run("wait", "--name", "night").Want(0)
	large.Archived.Want(large.Data)
	old.Back.Want(old.Data)
	for _, dm := range followers {
		awaitPool(t, s.As("ops").On(dm), "pool01", "is well", func(p poolLine) bool { return p.State == "idle" })
		metrics := dm.Metrics()
		for series, want := range map[string]float64{
			`gridms_cluster_fes_unreachable_seconds{fes="pool01"}`:                           0,
			`gridms_cluster_fes_finished_bytes_total{fes="pool01",kind="store"}`:             4*miB + (stores+1)*kiB + 1,
			`gridms_cluster_fes_finished_bytes_total{fes="pool01",kind="restore"}`:           kiB,
			`gridms_cluster_fes_finished_jobs_total{fes="pool02",kind="store",state="done"}`: 1,
			`gridms_cluster_group_finished_bytes_total{group="lofar",kind="store"}`:          4*miB + (stores+1)*kiB + 2,
		} {
			testutil.Equal(t, series, metrics[series], want)
		}
	}
}

func TestABacklogFailsAfterThePoolTimeoutAndThePoolRecoversWithoutJobs(t *testing.T) {
	s, lofar := site.StartParallel(t, site.Options{Plain: true, Links: true, Config: `
queue.pool_timeout = "1s"
schedule.backoff = {first = "100ms", longest = "200ms"}`})
	ops := s.As("ops")
	s.Pool.Link.SetDown(true)
	s.Backlog("lofar", s.Pool, "late", 5, kiB)
	lofar.Run("store", "-r", s.Pool.File("tree"), "tree").Want(1, "gave up on pool01 after 1s (queue.pool_timeout)", "(tried from dm1)")
	ops.AwaitJobs(6, "failed")
	ops.Run("pools").Want(0, "unreachable for", "SSH handshake", "(tried from dm1)")

	s.Pool.Link.SetDown(false)
	awaitPool(t, ops, "pool01", "is back", func(p poolLine) bool { return p.State == "idle" })
	testutil.Equal(t, "the problem stays", ops.Run("status").Want(0).Says("PROBLEM"), false)
}
