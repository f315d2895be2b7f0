package ledger

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gridms/queue/job"
)

func listed(t fataler, jobs iter.Seq2[job.Job, error]) (ids []job.ID) {
	for j, err := range jobs {
		if err != nil {
			t.Fatalf("%v", err)
		}
		ids = append(ids, j.ID)
	}
	return ids
}

// submitMany adds n stores named "big" below /big.
func (b *bench) submitMany(n int) {
	from := int(b.site().LastID)
	requests := make([]job.Request, n)
	for i := range requests {
		requests[i] = store(fmt.Sprint("/big/", from+i), 1)
		requests[i].Name = "big"
	}
	b.do(&Submit{Token: fmt.Sprint("many ", from), Requests: requests}, nil)
}

func TestAListingFindsWhatFindDoesWithAnyWindow(t *testing.T) {
	b := newBench(t)
	names, users, dirs := []string{"", "x", "y"}, []string{"u", "v"}, []string{"/a", "/a/b", "/ab", "/c", "/a.d"}
	for i := range 90 {
		r := store(fmt.Sprint(dirs[i%5], "/", i), 1)
		r.Name, r.User = names[i/4%3], users[i/7%2]
		switch id := b.submit(r); {
		case i >= 20 && i < 45 || i%11 == 0:
			b.act(job.Cancel, id)
		case i%3 == 0:
			b.act(job.Hold, id)
		}
		b.now = b.now.Add(time.Minute)
		if i%13 == 0 && i > 60 {
			b.fail(job.ID(i), job.ErrDenied)
			b.act(job.Resume, job.ID(i-57))
		}
		if i == 60 {
			b.pass(2000 * time.Hour) // the cancelled jobs leave the history, and their ids become gaps
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		f := job.Filter{
			Name:   rapid.SampledFrom([]string{"", "", "x", "none"}).Draw(t, "name"),
			User:   rapid.SampledFrom([]string{"", "u", "v"}).Draw(t, "user"),
			Path:   rapid.SampledFrom([]string{"", "/", "/a", "/a/b/", "/c/3"}).Draw(t, "path"),
			States: rapid.SliceOfN(rapid.SampledFrom([]job.State{job.Queued, job.Held, job.Cancelled}), 0, 2).Draw(t, "states"),
		}
		all := read(b, func(v *View) []job.Job { return v.Jobs(v.Find(f)) })
		f.Errors = rapid.SliceOfN(rapid.SampledFrom([]job.Code{job.ErrDenied, job.ErrCancelled}), 0, 1).Draw(t, "errors")
		if ago := rapid.IntRange(-30, 30).Draw(t, "minutes ago"); ago > 0 {
			f.Since = b.now.Add(-time.Duration(ago) * time.Minute)
		}
		all = slices.DeleteFunc(all, func(j job.Job) bool { return !f.StillMatches(&j) })
		for _, f.Limit = range []int{0, rapid.IntRange(1, 70).Draw(t, "limit")} {
			want := read(b, func(v *View) []job.ID { return v.Find(f) })
			if f.Limit > 0 {
				all = all[max(0, len(all)-f.Limit):]
			}
			if !slices.EqualFunc(want, all, func(id job.ID, j job.Job) bool { return id == j.ID }) {
				t.Fatalf("%+v finds %v, want %+v", f, want, all)
			}
			for window := 1; window < 100; window *= 3 {
				if got := listed(t, listing{b.Read, f, window}.jobs); !slices.Equal(got, want) {
					t.Fatalf("%+v with a window of %d: got %v, want %v", f, window, got, want)
				}
			}
		}
	})
}

func TestAListingFollowsJobsToOtherLanesAndKeepsToItsLimit(t *testing.T) {
	b := newBench(t)
	b.submitMany(10)
	b.act(job.Hold, 8)
	for _, c := range []struct {
		filter    job.Filter
		meanwhile func()
		want      string
	}{
		{job.Filter{States: []job.State{job.Queued}, Limit: 5}, func() { b.act(job.Resume, 8) }, "[5 6 7 8 9]"},
		{job.Filter{User: "u"}, func() { b.act(job.Cancel, 9); b.submitMany(3) }, "[1 2 3 4 5 6 7 8 9 10]"},
	} {
		var got []job.ID
		for j, err := range (listing{b.Read, c.filter, 2}).jobs {
			b.must(err)
			if got = append(got, j.ID); len(got) == 1 {
				c.meanwhile()
			}
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%+v: got %v, want %s", c.filter, got, c.want)
		}
	}
}

func TestAListingThatCannotBeReadToItsEndFails(t *testing.T) {
	b := newBench(t)
	b.submitMany(10)
	broken := errors.New("broken")
	for failAt, reads := 1, 1; reads >= failAt-1; failAt++ {
		reads = 0
		flaky := func(f func(*View)) error {
			if reads++; reads == failAt {
				return broken
			}
			return b.Read(f)
		}
		var last error
		for _, last = range (listing{flaky, job.Filter{Limit: 7}, 2}).jobs {
		}
		if errors.Is(last, broken) != (reads >= failAt) {
			t.Errorf("read %d of %d failed, and the listing ended with %v", failAt, reads, last)
		}
	}
}

func TestAStalledListingCostsNoMoreWithMoreJobsAndHoldsNoTransaction(t *testing.T) {
	b := newBench(t)
	allocationsForOneJob := func(f job.Filter) int64 {
		next, stop := iter.Pull2(b.List(t.Context(), f))
		defer stop()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err, _ := next()
		runtime.ReadMemStats(&after)
		b.must(err)
		if open := b.readers.listings.Stats().InUse + b.readers.general.Stats().InUse; open > 0 {
			t.Errorf("%+v: a listing that is not read holds %d connections", f, open)
		}
		return int64(after.Mallocs - before.Mallocs)
	}
	measure := func() (costs []int64) {
		b.submitMany(listingWindow + 1000)
		b.pass(time.Minute)
		b.submitMany(1) // the earlier jobs enter the table path
		for _, f := range []job.Filter{{}, {User: "u"}, {Name: "big", User: "u"}, {Path: "/big"}} {
			costs = append(costs, allocationsForOneJob(f))
		}
		return costs
	}
	few, many := measure(), measure()
	for i := range few {
		if many[i] > few[i]+listingWindow/2 {
			t.Errorf("filter %d: the first job cost %d allocations, and %d with twice the jobs", i, few[i], many[i])
		}
	}
}

func TestNoReaderTakesTheTurnOfTheScheduler(t *testing.T) {
	b := newBench(t)
	b.submitMany(1)
	var inside, done sync.WaitGroup
	release := make(chan struct{})
	defer done.Wait()
	defer close(release)
	occupy := func(n int, read func(func(*View)) error) {
		inside.Add(n)
		for range n {
			done.Go(func() { _ = read(func(*View) { inside.Done(); <-release }) })
		}
		inside.Wait()
	}

	occupy(cap(b.readers.listingTurns), func(f func(*View)) error { return b.ReadForListing(t.Context(), f) })
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	for _, err := range b.List(gone, job.Filter{}) {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("a listing did not wait for its turn: %v", err)
		}
	}
	if used := b.readers.general.Stats().InUse; used > 0 {
		t.Fatalf("listings hold %d of the other readers' connections", used)
	}

	occupy(b.readers.general.Stats().MaxOpenConnections, b.Read)
	b.must(b.ReadForScheduler(func(v *View) { v.Site() }))
}
