package command

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"gridms/etc"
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
	Since pastTime `placeholder:"WHEN" help:"Jobs that have finished since then, and unfinished ones that were submitted, retried or resumed since: 12h, 18:00, 'yesterday 18:00', friday or 2026-03-28. wait takes unfinished jobs of any age."`
	Error []string `sep:"none" placeholder:"CODE,..." complete:"failed,usage,not_found,mismatch,conflict,denied,impossible,cancelled,unavailable" help:"Jobs that ended with these errors: failed, usage, not_found, mismatch, conflict, denied, impossible, cancelled, unavailable; or their exit codes."`
}

func (f filter) empty() bool { return reflect.ValueOf(f).IsZero() }

func (f filter) parse(limit number) (_ job.Filter, err error) {
	p := job.Filter{User: f.User, Group: f.Group, Class: f.Class, FES: f.FES, Name: f.Name, Path: f.Path, Since: f.Since.Time, Limit: int(limit)}
	if limit < 0 {
		return p, usage("--limit must be 0, for all, or more")
	}
	if p.States, err = parseNames("--state", f.State, job.States()); err != nil {
		return p, err
	}
	if p.Errors, err = parseCodes(f.Error); err != nil {
		return p, err
	}
	p.Kinds, err = parseNames("--kind", f.Kind, job.Kinds())
	return p, err
}

// parseCodes parses the values of --error: error codes, or their exit statuses.
func parseCodes(words []string) ([]job.Code, error) {
	var names []string
	for _, word := range words {
		for name := range strings.SplitSeq(word, ",") {
			if i := slices.IndexFunc(job.Codes(), func(c job.Code) bool { return strconv.Itoa(c.Exit()) == name }); i >= 0 {
				name = string(job.Codes()[i])
			}
			names = append(names, name)
		}
	}
	return parseNames("--error", names, job.Codes())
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

// checkNames fails if f names a FES node, user or group that the caller does not know of. Call it
// when no job matches: a typo must not read as "nothing has failed", but the jobs of a name
// that has left the config can still be listed. The scrub and a local caller have jobs, but no place in the config.
func (s *session) checkNames(f job.Filter) error {
	for _, named := range []struct{ flag, name string }{{"fes", f.FES}, {"user", f.User}, {"group", f.Group}} {
		known := s.caller.Files().Names(named.flag)
		if named.name == "" || named.name == job.ScrubUser || named.name == s.caller.Name() || slices.Contains(known, named.name) {
			continue
		}
		hint := ", or not yours to see"
		if near := etc.Nearest(named.name, slices.Sorted(slices.Values(known))); near != "" {
			hint = "; did you mean " + near + "?"
		}
		return job.Errorf(job.ErrNotFound, "no job matches, and --%s %q is not in the config%s", named.flag, named.name, hint)
	}
	return nil
}

// selectSome is View.Select, except that an empty set is an error.
func (s *session) selectSome(ctx context.Context, v *archive.View, f job.Filter) (archive.Set, error) {
	set, err := v.Select(ctx, f, s.budget)
	if err == nil && set.Len() == 0 {
		err = cmp.Or[error](s.checkNames(f), errNoMatch)
	}
	return set, err
}
