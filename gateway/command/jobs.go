package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/gateway/client"
	"gridms/queue/job"
)

type jobs struct {
	Filter  filter  `embed:""`
	Limit   *number `placeholder:"N" help:"Only the newest N jobs that match; 0 for all. Default: 100, or all with --summary."`
	Summary bool    `help:"In place of the jobs, a line for each cause of failure, the most frequent first."`
	DryRun  bool    `hidden:""` // so that a filter can be tried here just as it is given to other commands
}

const (
	defaultLimit = 100
	jobLine      = "%8v  %-11s  %-9s  %-10s  %8s  %7s  %s"
)

func (c *jobs) run(ctx context.Context, s *session) error {
	f, err := c.Filter.parse(*cmp.Or(c.Limit, new(number)))
	if err != nil {
		return err
	}
	if c.Summary && len(f.States)+len(f.Errors) == 0 {
		f.States = []job.State{job.Failed}
	}
	if c.Summary && !onlyFailures(f) {
		return usage("--summary is of failed and cancelled jobs only")
	}
	v, err := s.view(ctx)
	if err != nil {
		return err
	}
	if c.Summary {
		return s.showCauses(ctx, v, f)
	}
	listed := f
	if c.Limit == nil {
		listed.Limit = defaultLimit
	}
	list, describe := &jobList{session: s}, describer(ctx, v)
	for j, err := range v.List(ctx, listed) {
		if err = cmp.Or(err, s.broken); err != nil {
			return err
		}
		if s.json {
			list.add(describe(j))
		} else {
			list.add(public(j)) // the text has no use for the reasons of waiting jobs, which cost more
		}
	}
	if list.length == 0 {
		return s.checkNames(f)
	}
	if c.Limit == nil && list.length == defaultLimit {
		s.warnf("these are the newest %d jobs; --limit 0 lists all", list.length)
	}
	if !s.json && list.length > 1 && onlyFailures(f) {
		return s.mentionCauses(ctx, v, f)
	}
	return nil
}

// onlyFailures reports whether f can match only jobs that have failed or were cancelled.
func onlyFailures(f job.Filter) bool {
	other := func(s job.State) bool { return s != job.Failed && s != job.Cancelled }
	return len(f.Errors) > 0 || len(f.States) > 0 && !slices.ContainsFunc(f.States, other)
}

// A jobList prints jobs, a line for each.
type jobList struct {
	*session
	length int
}

func (l *jobList) add(j client.Job) {
	l.length++
	if l.json {
		l.emit(j)
		return
	}
	if l.length == 1 {
		l.printf(jobLine, "ID", "KIND", "STATE", "USER", "SIZE", "AGE", "FILE")
	}
	file := route(j)
	if j.Error != nil {
		file += fmt.Sprintf("  (%s: %s)", string(j.Error.Code), withoutRoute(j))
	}
	l.printf(jobLine, j.ID, kindOf(j), j.State, j.User, sizeOf(j), etc.FormatAge(j.SubmittedAt), file)
}

// withoutRoute returns the message of j's error, less a path of j's at its start.
func withoutRoute(j client.Job) string {
	return strings.TrimPrefix(strings.TrimPrefix(j.Error.Message, j.FES+":"+j.FESPath+": "), j.Path+": ")
}

// view returns a view of the queue. If no leader answers, it warns on stderr that the view may be stale.
func (s *session) view(ctx context.Context) (*archive.View, error) {
	v, err := s.caller.View(ctx)
	if err == nil && v.Stale() != nil {
		s.warnf("no leader answers, so this may be stale")
	}
	return v, err
}

func sizeOf(j client.Job) string {
	if j.Size == nil {
		return "-"
	}
	return etc.FormatBytes(*j.Size)
}
