package command

import (
	"cmp"
	"context"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/gateway/client"
)

type jobs struct {
	Filter filter  `embed:""`
	Limit  *number `placeholder:"N" help:"Only the newest N jobs that match; 0 for all. Default: 100."`
}

const (
	defaultLimit = 100
	jobLine      = "%8v  %-11s  %-9s  %-10s  %8s  %7s  %s"
)

func (c *jobs) run(ctx context.Context, s *session) error {
	f, err := c.Filter.parse(*cmp.Or(c.Limit, new(number(defaultLimit))))
	if err != nil {
		return err
	}
	v, err := s.view(ctx)
	if err != nil {
		return err
	}
	describe := describer(ctx, v)
	n := 0
	for j, err := range v.List(ctx, f) {
		if err = cmp.Or(err, s.broken); err != nil {
			return err
		}
		n++
		if s.json {
			s.emit(describe(j))
			continue
		}
		if n == 1 {
			s.printf(jobLine, "ID", "KIND", "STATE", "USER", "SIZE", "AGE", "FILE")
		}
		p := public(j)
		s.printf(jobLine, p.ID, kindOf(p), p.State, p.User, sizeOf(p), etc.FormatAge(j.Submitted), route(p))
	}
	if c.Limit == nil && n == defaultLimit {
		s.warnf("these are the newest %d jobs; --limit 0 lists all", n)
	}
	return nil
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
