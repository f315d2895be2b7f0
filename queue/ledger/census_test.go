package ledger

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"pgregory.net/rapid"

	"gridms/queue/job"
	"gridms/queue/sched"
)

// checkCensus compares the Census, which has followed each change, with what the file holds.
func (m *model) checkCensus(t *rapid.T, jobs []job.Job) {
	c := m.Census()
	lanes, totals, byFES := map[job.Lane]sched.Queue{}, map[Step]Total{}, map[string]int{}
	for _, j := range slices.Backward(jobs) {
		l := j.Lane()
		totals[stepOf(l)] = totals[stepOf(l)].plus(&Tally{Lane: l, Jobs: 1, Bytes: j.Bytes()}, +1)
		if isLive(l) {
			lanes[l] = sched.Queue{Lane: l, Jobs: lanes[l].Jobs + 1, Bytes: lanes[l].Bytes + j.Bytes(), Head: waiting(&j)}
		}
		if !j.State.Finished() && j.FES != "" {
			byFES[j.FES]++
		}
	}
	use := map[useKey]sched.Use{}
	for _, u := range read(m.bench, (*View).Recent) {
		use[keyOfUse(u)] = u
	}

	m.hear(c.News())
	sameHead := func(a, b sched.Queue) bool {
		a.Head.Since, b.Head.Since = a.Head.Since.UTC(), b.Head.Since.UTC()
		return a == b
	}
	if !maps.EqualFunc(m.heardLanes, lanes, sameHead) || !maps.Equal(m.heardUse, use) {
		t.Fatalf("the news add up to %+v and %v, want %+v and %v", m.heardLanes, m.heardUse, lanes, use)
	}
	if got := c.Totals(); len(got) != len(totals) || slices.ContainsFunc(got, func(total Total) bool { return total != totals[total.Step] }) {
		t.Fatalf("the totals are %v, want %v", got, totals)
	}
	if got := c.UnfinishedByFES(); !maps.Equal(got, byFES) {
		t.Fatalf("the FES nodes have %v jobs, want %v", got, byFES)
	}
	if got, want := c.FES(), read(m.bench, (*View).FES); len(got)+len(want) > 0 && !reflect.DeepEqual(got, want) {
		t.Fatalf("the FES nodes are %+v, want %+v", got, want)
	}
	m.checkBacklogs(t, jobs)
	if got, want := c.traffic, read(m.bench, (*View).readTraffic); !maps.Equal(got, want) {
		t.Fatalf("the traffic is %+v, want %+v", got, want)
	}
	waiting := slices.DeleteFunc(read(m.bench, (*View).Lanes), func(l Tally) bool { return !isWaiting(l.Lane) })
	slices.SortStableFunc(waiting, func(a, b Tally) int { return cmp.Compare(b.Jobs, a.Jobs) })
	if got := c.Fullest(3); !slices.EqualFunc(got, waiting[:min(3, len(waiting))], func(a, b Tally) bool { return a.Lane == b.Lane }) {
		t.Fatalf("the fullest lanes are %v, of %v", got, waiting)
	}
}

// checkBacklogs compares the Backlog of each scope with its jobs.
func (m *model) checkBacklogs(t *rapid.T, jobs []job.Job) {
	want := map[Scope]Load{}
	for _, j := range jobs {
		for _, scope := range scopesOf(j.Lane()) {
			load := want[scope]
			if !j.State.Finished() {
				load = load.plus(loadOf(&Tally{Lane: j.Lane(), Jobs: 1, Bytes: j.Bytes()}), +1)
			}
			want[scope] = load
		}
	}
	delete(want, Scope{})
	for scope, load := range want {
		got, lanes := m.Census().Backlog(scope), m.Census().FullestOf(scope, len(jobs))
		inLanes := 0
		for i, l := range lanes {
			inLanes += l.Jobs
			if l.Head.Since.Before(got.Oldest.Head.Since) || i > 0 && l.Jobs > lanes[i-1].Jobs {
				t.Fatalf("%+v has the oldest lane %+v and the fullest %+v", scope, got.Oldest, lanes)
			}
		}
		if got.Load != load || inLanes != load.Jobs {
			t.Fatalf("%+v has the backlog %+v and %d jobs in its lanes, want %+v", scope, got.Load, inLanes, load)
		}
	}
}

// hear adds news to what the model has heard so far.
func (m *model) hear(news News) {
	if news.Afresh {
		m.heardLanes, m.heardUse = map[job.Lane]sched.Queue{}, map[useKey]sched.Use{}
	}
	for _, q := range news.Lanes {
		if m.heardLanes[q.Lane] = q; q.Jobs == 0 {
			delete(m.heardLanes, q.Lane)
		}
	}
	for _, u := range news.Use {
		if m.heardUse[keyOfUse(u)] = u; u.Jobs == 0 {
			delete(m.heardUse, keyOfUse(u))
		}
	}
}
