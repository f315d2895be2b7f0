package command

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/queue/job"
)

type boost struct {
	Selection selection `embed:""`
	DryRun    bool      `help:"List the jobs that the command would take, and do nothing."`
	Points    number    `default:"10000" placeholder:"N" help:"Counts like a priority in the config. 0 ends the boost, and --points=-N demotes. Default: 10000."`
}

// Help adds to what --help prints.
func (*boost) Help() string {
	return "With --fes alone it boosts that node's jobs, present and future, until --points 0."
}

func (c *boost) run(ctx context.Context, s *session) error {
	fes := c.Selection.Filter.FES
	if fes == "" || !reflect.DeepEqual(c.Selection, selection{Filter: filter{FES: fes}}) {
		return (&act{c.Selection, c.DryRun, job.Boost, int(c.Points)}).run(ctx, s)
	}
	if c.DryRun {
		return c.previewFES(ctx, s, fes)
	}
	if err := s.caller.Administration().BoostFES(ctx, fes, int(c.Points)); err != nil {
		return err
	}
	result := map[string]any{"fes": fes, "boost": c.Points}
	if c.Points == 0 {
		s.report(result, "%s has no boost", fes)
	} else {
		s.report(result, `%s has boost %d, until "boost --fes %[1]s --points 0"`, fes, c.Points)
	}
	return nil
}

func (c *boost) previewFES(ctx context.Context, s *session, fes string) error {
	v, err := s.caller.Current(ctx)
	if err = cmp.Or(s.caller.Jobs().MayAct(job.Boost), err); err != nil {
		return err
	}
	f, err := v.FESStatus(ctx, fes)
	if err == nil {
		s.report(map[string]any{"fes": fes, "boost": c.Points},
			"%s would have boost %d in place of %d, for its %s and all later ones", fes, c.Points, f.Boost, count(f.Backlog.Jobs, "job"))
	}
	return err
}

type priority struct {
	ID string `arg:"" name:"id" help:"A job that is not finished."`
}

type priorityJSON struct {
	ID       job.ID         `json:"id"`
	Priority float64        `json:"priority"`
	Terms    []archive.Term `json:"terms"`
	Reason   string         `json:"reason,omitempty"`
}

func (c *priority) run(ctx context.Context, s *session) error {
	ids, err := parseIDs([]string{c.ID})
	if err != nil || len(ids) != 1 {
		return cmp.Or(err, usage("give one job id"))
	}
	v, err := s.view(ctx)
	if err != nil {
		return err
	}
	j, terms, err := v.Priority(ctx, ids[0])
	if err != nil {
		return err
	}
	described := describer(ctx, v)(j)
	p := priorityJSON{ID: j.ID, Terms: terms, Reason: described.Reason}
	rows := [][]string{{"TERM", "VALUE", "WEIGHT", "POINTS", ""}}
	for _, t := range terms {
		p.Priority += t.Points
		rows = append(rows, []string{t.Component + "." + t.Name, decimal(t.Value), decimal(t.Weight), decimal(t.Points), t.Detail})
	}
	if s.json {
		s.emit(p)
		return nil
	}
	s.columns(append(rows, []string{"priority", "", "", decimal(p.Priority), ""}))
	s.printf("%s", stateLine(described))
	return nil
}

func decimal(f float64) string {
	text := strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(f, 'f', 3, 64), "0"), ".")
	if text == "-0" {
		return "0"
	}
	return text
}

type shares struct{}

func (*shares) run(ctx context.Context, s *session) error {
	v, err := s.view(ctx)
	if err != nil {
		return err
	}
	all, err := v.Shares(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"GROUP", "USER", "SHARE", "TARGET", "USED", "BYTES", "RUNNING", "WAITING"}}
	for _, sh := range all {
		if s.json {
			s.emit(sh)
		}
		rows = append(rows, []string{
			sh.Group, cmp.Or(sh.User, "-"), sh.Share, fmt.Sprintf("%.1f%%", sh.Target), fmt.Sprintf("%.1f%%", sh.Used),
			etc.FormatBytes(sh.Bytes), strconv.Itoa(sh.Running), strconv.Itoa(sh.Waiting),
		})
	}
	if !s.json {
		s.columns(rows)
	}
	return nil
}

// pause implements the commands pause (on is true) and unpause.
type pause struct {
	Kind  string `placeholder:"K" complete:"store,restore,stage,verify,remove,undelete" help:"Only jobs of this kind."`
	FES   string `name:"fes" placeholder:"FES" complete:"fes" help:"Only jobs to or from this FES node."`
	Group string `placeholder:"G" complete:"group" help:"Only jobs of this group."`

	on bool
}

func (c *pause) run(ctx context.Context, s *session) error {
	scope := archive.Pause{Kind: job.Kind(c.Kind), FES: c.FES, Group: c.Group}
	if c.Kind != "" && !slices.Contains(job.Kinds(), scope.Kind) {
		return usage("--kind: %.40q is none of %s", c.Kind, join(job.Kinds()))
	}
	err := s.caller.Administration().Pause(ctx, scope, c.on)
	s.caller.Acted(s.name, err, "scope", scopeOf(scope))
	if err != nil {
		return err
	}
	// Print all pauses now in force. They can overlap, so ending one may leave the same jobs paused.
	st, err := s.status(ctx)
	if err != nil {
		return err
	}
	switch {
	case s.json:
		s.emit(map[string]any{"pauses": append([]archive.Pause{}, st.Pauses...)})
	case len(st.Pauses) == 0:
		s.printf("nothing is paused now")
	default:
		for _, p := range st.Pauses {
			s.printf("paused: %s", scopeOf(p))
		}
	}
	return nil
}

// scopeOf returns "all jobs", or "store jobs of pool01 in group lofar".
func scopeOf(p archive.Pause) string {
	text := cmp.Or(string(p.Kind), "all") + " jobs"
	if p.FES != "" {
		text += " of " + p.FES
	}
	if p.Group != "" {
		text += " in group " + p.Group
	}
	return text
}
