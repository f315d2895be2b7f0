package web

import (
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"gridms/gateway/archive"
	"gridms/queue/job"
)

// A meaning is one thing that the words in the search box can stand for.
type meaning struct {
	What string
	URL  string
	Here bool // this page shows it
}

// search leads to the first meaning of the parameter q. That page offers the other meanings.
func (p *page) search(context.Context) {
	p.redirect = "jobs"
	if len(p.Meanings) > 0 {
		p.redirect = p.Meanings[0].URL
	}
}

// findMeanings fills p.Meanings from the parameter q, the most specific first.
func (p *page) findMeanings() {
	q := strings.TrimSpace(p.query.Get("q"))
	if q == "" {
		return
	}
	add := func(exists bool, what, page, key string) {
		if exists {
			here := p.Name == page && p.query.Get(key) == q
			p.Meanings = append(p.Meanings, meaning{what, link(page, key, q) + "&q=" + url.QueryEscape(q), here})
		}
	}
	known, err := p.monitor.Recognize(q)
	p.ok(err)
	add(known.Job, "job", "job", "id")
	add(known.FES, "pool", "pool", "name")
	add(known.Name, "set", "set", "name")
	add(known.User, "user", "jobs", "user")
	add(known.Group, "group", "jobs", "group")
	add(known.Path, "path", "jobs", "path")
	add(true, "part of a path or name", "jobs", "text")
}

func (p *page) jobs(ctx context.Context) {
	p.Title = "Jobs"
	field := func(key string) string { return strings.TrimSpace(p.query.Get(key)) }
	s := archive.Search{Path: field("path"), Text: field("text"), Name: field("name"), FES: field("pool"), User: field("user"), Group: field("group")}
	p.add("filter", s)
	p.add("found", p.find(ctx, s))
}

// found is the result of a search.
type found struct {
	list[jobRow]
	ByState map[job.State]int
	Tabs    []tab

	// Older links to the search of the older jobs, unless there are none. Newest links back from there.
	Older, Newest string
	Searched      int
}

// A tab narrows a search to one state.
type tab struct {
	Label, URL string
	Jobs       int
	Here       bool
}

// Matches returns the number of jobs found, in all states.
func (f found) Matches() (n int) {
	for _, jobs := range f.ByState {
		n += jobs
	}
	return n
}

// find carries out s, narrowed by the page's parameters state and before.
func (p *page) find(ctx context.Context, s archive.Search) found {
	state := job.State(p.query.Get("state"))
	if slices.Contains(job.States(), state) {
		s.States = []job.State{state}
	} else if state != "" {
		p.ok(job.Errorf(job.ErrUsage, "%.40q is not a state of a job", state))
	}
	if p.query.Has("before") {
		s.Before = p.id("before")
	}
	if p.err != nil {
		return found{}
	}
	s.Limit = jobList
	result, err := p.monitor.Search(ctx, s)
	p.ok(err)

	f := found{ByState: result.ByState, Searched: archive.MaxSearched}
	f.Rows = p.describe(ctx, result.Jobs...)
	f.Tabs = []tab{{"all", p.With("state", ""), f.Matches(), state == ""}}
	for _, other := range job.States() {
		if n := f.ByState[other]; n > 0 || other == state {
			f.Tabs = append(f.Tabs, tab{string(other), p.With("state", string(other)), n, other == state})
		}
	}
	shown := f.Tabs[slices.IndexFunc(f.Tabs, func(t tab) bool { return t.Here })]
	f.More = max(0, shown.Jobs-len(f.Rows))
	if result.Older != 0 {
		f.Older = p.With("before", result.Older.String())
	}
	if s.Before != 0 {
		f.Newest = p.With("before", "")
	}
	return f
}

// id returns a parameter that must be a job's id.
func (p *page) id(key string) job.ID {
	id, err := strconv.ParseInt(p.query.Get(key), 10, 64)
	if err != nil || id < 1 {
		p.ok(job.Errorf(job.ErrUsage, "%.40q is not a job's id", p.query.Get(key)))
	}
	return job.ID(id)
}
