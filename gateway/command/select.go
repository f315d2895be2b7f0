package command

import (
	"context"
	"reflect"

	"gridms/gateway/archive"
	"gridms/queue/job"
)

// filter holds the flags that select jobs.
type filter struct {
	State []string `sep:"none" placeholder:"S,..." complete:"held,queued,recalling,running,archiving,done,failed,cancelled" help:"Jobs in these states: held, queued, recalling, running, archiving, done, failed, cancelled."`
	Kind  []string `sep:"none" placeholder:"K,..." complete:"store,restore,stage,verify,remove,undelete" help:"Jobs of these kinds: store, restore, stage, verify, remove, undelete."`
	User  string   `placeholder:"U" complete:"user" help:"Jobs of this user."`
	Group string   `placeholder:"G" complete:"group" help:"Jobs of this group."`
	Class string   `placeholder:"C" complete:"class" help:"Jobs of this class."`
	FES   string   `name:"fes" placeholder:"FES" complete:"fes" help:"Jobs to or from this FES node."`
	Name  string   `placeholder:"N" help:"Jobs of this name."`
	Path  string   `placeholder:"P" complete:"path" help:"Jobs on this path in the archive, or below it."`
}

func (f filter) empty() bool { return reflect.ValueOf(f).IsZero() }

func (f filter) parse(limit number) (_ job.Filter, err error) {
	p := job.Filter{User: f.User, Group: f.Group, Class: f.Class, FES: f.FES, Name: f.Name, Path: f.Path, Limit: int(limit)}
	if limit < 0 {
		return p, usage("--limit must be 0, for all, or more")
	}
	if p.States, err = parseNames("--state", f.State, job.States()); err != nil {
		return p, err
	}
	p.Kinds, err = parseNames("--kind", f.Kind, job.Kinds())
	return p, err
}

// A selection names jobs by id or by filter.
type selection struct {
	IDs    []string `arg:"" optional:"" name:"id" help:"Job ids. Without any, give a filter."`
	Filter filter   `embed:""`
	Limit  number   `placeholder:"N" help:"Only the newest N jobs that match."`
}

// parse returns either the job ids or the filter. Giving neither is an error: a script does that
// when its list of ids is empty, and it must not be read as "all jobs" or as "no jobs".
func (c *selection) parse() (ids []job.ID, f job.Filter, err error) {
	switch {
	case len(c.IDs) == 0 && c.Filter.empty():
		return nil, f, usage("give job ids, or a filter such as --name or --state")
	case len(c.IDs) > 0 && (!c.Filter.empty() || c.Limit != 0):
		return nil, f, usage("give job ids or a filter, not both")
	case len(c.IDs) > 0:
		ids, err = parseIDs(c.IDs)
		return ids, f, err
	}
	f, err = c.Filter.parse(c.Limit)
	return nil, f, err
}

var errNoMatch = job.Errorf(job.ErrNotFound, "no job matches the filter")

// selectSome is View.Select, except that an empty set is an error.
func (s *session) selectSome(ctx context.Context, v *archive.View, f job.Filter) (archive.Set, error) {
	set, err := v.Select(ctx, f, s.budget)
	if err == nil && set.Len() == 0 {
		err = errNoMatch
	}
	return set, err
}
