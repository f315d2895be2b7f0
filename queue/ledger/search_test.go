package ledger

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gridms/queue/job"
)

func TestASearchFindsEachMatchOnceAndTheWorstFirst(t *testing.T) {
	b := newBench(t)
	names, users, dirs := []string{"", "x", "b1"}, []string{"u", "v"}, []string{"/a", "/a/b", "/ab", "/c", "/a.d"}
	var all []job.Job
	for i := range 60 {
		r := store(fmt.Sprint(dirs[i%5], "/", i), 1)
		r.Name, r.User, r.FES = names[i/4%3], users[i/7%2], fmt.Sprint("pool", i%2)
		id := b.submit(r)
		switch {
		case i%4 == 0:
			b.act(job.Cancel, id)
		case i%3 == 0:
			b.start(id)
			b.fail(id, job.ErrMismatch)
		case i%5 == 0:
			b.act(job.Hold, id)
		}
		all = append(all, b.job(id))
	}
	rapid.Check(t, func(t *rapid.T) {
		s := Search{
			Name:   rapid.SampledFrom([]string{"", "", "x", "none"}).Draw(t, "name"),
			User:   rapid.SampledFrom([]string{"", "u"}).Draw(t, "user"),
			FES:    rapid.SampledFrom([]string{"", "pool1"}).Draw(t, "fes"),
			Path:   rapid.SampledFrom([]string{"", "", "/", "/a", "/a/b/", "/c/3", "/none"}).Draw(t, "path"),
			Text:   rapid.SampledFrom([]string{"", "", "b", "1", "%"}).Draw(t, "text"),
			States: rapid.SliceOfN(rapid.SampledFrom([]job.State{job.Queued, job.Held, job.Failed}), 0, 2).Draw(t, "states"),
			Limit:  rapid.IntRange(1, 70).Draw(t, "limit"),
		}
		step := rapid.SampledFrom([]int{1, 4, 100}).Draw(t, "step")
		for {
			reads := 0
			counted := func(f func(*View)) error { reads++; return b.Read(f) }
			found, err := searcher{Search: s, read: counted, census: b.Census(), step: step}.run()
			if err != nil || reads > searchSteps+1 || s.Before != 0 && found.Older >= s.Before {
				t.Fatalf("%+v took %d reads to reach job %d: %v", s, reads, found.Older, err)
			}
			var got []job.ID
			for _, j := range found.Jobs {
				got = append(got, j.ID)
			}
			if want, byState := searchByHand(all, s, found.Older); !slices.Equal(got, want) || !maps.Equal(found.ByState, byState) {
				t.Fatalf("%+v: got %v and %v, want %v and %v", s, got, found.ByState, want, byState)
			}
			if s.Before = found.Older; s.Before == 0 {
				return
			}
		}
	})
}

// searchByHand returns what s should find among the jobs with ids from older on.
func searchByHand(all []job.Job, s Search, older job.ID) (ids []job.ID, byState map[job.State]int) {
	var unfinished, failed, others []job.ID
	byState = map[job.State]int{}
	is := func(want, got string) bool { return want == "" || want == got }
	for _, j := range all {
		inRange := j.ID >= older && (s.Before == 0 || j.ID < s.Before)
		onPath := strings.HasPrefix(j.Path+"/", strings.TrimSuffix(s.Path, "/")+"/")
		hasText := strings.Contains(j.Path, s.Text) || strings.Contains(j.Name, s.Text)
		if !inRange || !onPath || !hasText || !is(s.Name, j.Name) || !is(s.User, j.User) || !is(s.FES, j.FES) {
			continue
		}
		byState[j.State]++
		switch {
		case len(s.States) > 0 && !slices.Contains(s.States, j.State):
		case !j.State.Finished():
			unfinished = append(unfinished, j.ID)
		case j.State == job.Failed:
			failed = slices.Insert(failed, 0, j.ID)
		default:
			others = slices.Insert(others, 0, j.ID)
		}
	}
	ids = slices.Concat(unfinished, failed, others)
	return ids[:min(len(ids), s.Limit)], byState
}

func TestAnOldJobIsFoundByItsPathOrNameWithoutGoingThroughNewerOnes(t *testing.T) {
	b := newBench(t)
	old := store("/old/file", 1)
	old.Name = "old"
	id := b.submit(old)
	b.submitMany(100)
	for _, s := range []Search{{Path: "/old", Limit: 1}, {Name: "old", Limit: 1}, {User: "u", Limit: 1}} {
		found, err := searcher{Search: s, read: b.Read, census: b.Census(), step: 2}.run()
		if err != nil || len(found.Jobs) != 1 || found.Jobs[0].ID != id || found.Older != 0 {
			t.Errorf("%+v: got %+v, %v", s, found, err)
		}
	}
}

func TestTheLongestWaitComesFirstHoweverFewItsJobs(t *testing.T) {
	b := newBench(t)
	submit := func(user, fes string, sizes ...int64) (id job.ID) {
		for _, size := range sizes {
			r := store(fmt.Sprint("/", b.site().LastID), size)
			r.User, r.FES = user, fes
			id = b.submit(r)
		}
		return id
	}
	b.act(job.Hold, submit("u", "a", 1))
	b.start(submit("u", "a", 1))
	submit("stuck", "b", 1)
	submit("u", "a", 1, 100, 10_000, 1) // in three lanes
	submit("u", "b", 5, 5)
	for _, c := range []struct {
		fes  string
		n    int
		want []string
	}{
		{"", 9, []string{"3: 1 of 1", "4: 4 of 10102", "8: 2 of 10", "1: 1 of 1"}},
		{"", 2, []string{"3: 1 of 1", "4: 4 of 10102"}},
		{"a", 9, []string{"4: 4 of 10102", "1: 1 of 1"}},
	} {
		var got []string
		for _, w := range b.Census().LongestWaits(c.fes, c.n) {
			got = append(got, fmt.Sprintf("%d: %d of %d", w.Head.ID, w.Jobs, w.Bytes))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("the first %d on %q: got %q, want %q", c.n, c.fes, got, c.want)
		}
	}
}
