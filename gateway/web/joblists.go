package web

import (
	"cmp"
	"context"
	"slices"

	"gridms/queue/job"
)

// A jobRow is a job as the pages show it.
type jobRow struct {
	*job.Job
	Reason string // why it waits or has failed, or a remark on its outcome
	Done   int64  // bytes, while it runs
	Others int    // the jobs of its user and FES node that wait at the same step
}

// Doubtful reports whether the job is done, but does not vouch for every byte.
func (j jobRow) Doubtful() bool {
	return j.Result != nil && j.Result.Caveat() != "" || j.Tree.Unverified > 0
}

// SizeKnown reports whether Bytes is the file's size. An upload by SFTP has none until it ends.
func (j jobRow) SizeKnown() bool {
	return j.Size != nil && (!j.Attached || j.Kind != job.Store || j.WantSize != nil || j.State == job.Done)
}

// describe adds the reasons and the progress to jobs.
func (p *page) describe(ctx context.Context, jobs ...job.Job) (rows []jobRow) {
	why, done := p.monitor.Explainer(ctx), p.monitor.Progress(ctx)
	for _, j := range jobs {
		row := jobRow{Job: &j, Reason: why(j), Done: done[j.ID]}
		switch {
		case j.Error != nil && j.State.Finished():
			row.Reason = j.Error.Message
		case j.Result != nil && j.State == job.Done:
			row.Reason = cmp.Or(j.Result.Caveat(), row.Reason)
		}
		rows = append(rows, row)
	}
	return rows
}

// addWaiting lists the jobs that have waited longest, of one FES node or of all. total is how many wait.
func (p *page) addWaiting(ctx context.Context, fes string, total, limit int) {
	heads, err := p.monitor.LongestWaits(fes, limit)
	if !p.ok(err) {
		return
	}
	jobs := make([]job.Job, len(heads))
	for i, head := range heads {
		jobs[i] = head.Job
	}
	l := list[jobRow]{Rows: p.describe(ctx, jobs...), More: total}
	for i, head := range heads {
		l.Rows[i].Others = head.Lane.Jobs - 1
		l.More = max(0, l.More-head.Lane.Jobs)
	}
	if limit < jobList {
		l.All = "waiting"
	}
	p.add("waiting", l)
}

func (p *page) addRunning(ctx context.Context) {
	active, err := p.monitor.Active()
	if !p.ok(err) {
		return
	}
	slices.SortStableFunc(active, func(a, b job.Job) int { return a.Started.Compare(b.Started) })
	p.add("running", cut(p.describe(ctx, active...), 2*shortList, "jobs?state=running"))
}

func (p *page) addFailures(ctx context.Context) {
	rows := p.describe(ctx, p.server.opts.Outcomes.recentFailures()...)
	p.add("failures", list[jobRow]{Rows: rows, More: max(0, p.Count(job.Failed)-len(rows)), All: "jobs?state=failed"})
}

// addTrees lists the tree jobs that are under way, if there are any: all of them, or those with a name.
// Those with failed files come first, and then the oldest.
func (p *page) addTrees(ctx context.Context, name string) {
	trees, err := p.monitor.Trees()
	trees = slices.DeleteFunc(trees, func(j job.Job) bool { return name != "" && j.Name != name })
	if !p.ok(err) || len(trees) == 0 {
		return
	}
	failing := func(j job.Job) bool { return j.Tree.Failed+j.Tree.Problems > 0 }
	slices.SortStableFunc(trees, func(a, b job.Job) int { return trueFirst(failing(a), failing(b)) })
	first := cut(trees, shortList, "jobs?state=queued")
	p.add("trees", list[jobRow]{p.describe(ctx, first.Rows...), first.More, first.All})
}
