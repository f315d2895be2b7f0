package web

import (
	"context"
	"slices"

	"gridms/gateway/archive"
	"gridms/queue/job"
)

// jobDetail is all that is known of one job.
type jobDetail struct {
	jobRow
	Damage archive.Damage // of its file, now
}

func (p *page) job(ctx context.Context) {
	id := p.id("id")
	j, err := p.monitor.Job(id)
	if !p.ok(err) {
		return
	}
	p.Title = "Job " + id.String()
	damage, err := p.monitor.DamageOf(j.Path)
	p.ok(err)
	p.add("job", jobDetail{p.describe(ctx, j)[0], damage})
	p.add("history", j.History)
	if j.Recursive {
		p.addTreeFailures(ctx, j)
	}
	p.addSamePath(ctx, j)
}

func (p *page) addTreeFailures(ctx context.Context, tree job.Job) {
	var l list[archive.TreeFailure]
	for failure, err := range p.monitor.TreeFailures(ctx, tree) {
		if !p.ok(err) || len(l.Rows) == jobList {
			break
		}
		l.Rows = append(l.Rows, failure)
	}
	l.More = max(0, tree.Tree.Failed+tree.Tree.Problems-len(l.Rows))
	if len(l.Rows) > 0 {
		p.add("tree-failures", l)
	}
}

// addSamePath lists the other jobs on j's path, or below it.
func (p *page) addSamePath(ctx context.Context, j job.Job) {
	result, err := p.monitor.Search(ctx, archive.Search{Path: j.Path, Limit: 2 * shortList})
	if !p.ok(err) {
		return
	}
	f := found{ByState: result.ByState}
	f.More, f.All = f.Matches()-len(result.Jobs), link("jobs", "path", j.Path)
	f.Rows = p.describe(ctx, slices.DeleteFunc(result.Jobs, func(other job.Job) bool { return other.ID == j.ID })...)
	if result.Older != 0 {
		f.Older = f.All
	}
	p.add("same-path", f)
}

// A jobSet is the jobs that share a --name.
type jobSet struct {
	Name string
	found
}

func (s jobSet) Size() int64   { return int64(s.Matches()) }
func (s jobSet) Done() int64   { return int64(s.ByState[job.Done]) }
func (s jobSet) Failed() int64 { return int64(s.ByState[job.Failed] + s.ByState[job.Cancelled]) }
func (s jobSet) Ended() int64  { return s.Done() + s.Failed() }

func (p *page) set(ctx context.Context) {
	name := p.query.Get("name")
	if name == "" {
		p.ok(job.Errorf(job.ErrUsage, "the name of the set is missing"))
		return
	}
	p.Title = "Set " + name
	set := jobSet{name, p.find(ctx, archive.Search{Name: name})}
	if set.Matches() == 0 {
		p.ok(job.Errorf(job.ErrNotFound, "no job has the name %q; old jobs leave the history", name))
	}
	p.add("set", set)
	p.addTrees(ctx, name)
	p.add("found", set.found)
}
