package command

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/gateway/client"
	"gridms/queue/job"
)

// A fesReport is what "status --fes" prints.
type fesReport struct {
	FES      string            `json:"fes"`
	Host     string            `json:"host"`
	State    archive.PoolState `json:"state"`
	Stale    bool              `json:"stale,omitempty"`
	Problems []string          `json:"problems,omitempty"`
	Pauses   []archive.Pause   `json:"pauses,omitempty"`
	Boost    int               `json:"boost,omitempty"`

	UnreachableSince time.Time `json:"unreachable_since,omitzero"`
	LastContact      time.Time `json:"last_contact,omitzero"`
	LastLogin        job.Event `json:"last_login,omitzero"`
	LastSuccess      time.Time `json:"last_success,omitzero"`
	LastError        job.Event `json:"last_error,omitzero"`
	Failures         int       `json:"failures,omitempty"`
	RefusedLogin     job.Event `json:"last_refused_login,omitzero"`
	RefusedCommand   job.Event `json:"last_refused_command,omitzero"`

	Backlog []backlogJSON `json:"backlog"`
	Oldest  *client.Job   `json:"oldest,omitempty"`
	Waiting []waitJSON    `json:"waiting,omitempty"`
}

type backlogJSON struct {
	Kind    job.Kind `json:"kind"`
	Jobs    int      `json:"jobs"`
	Running int      `json:"running"`
	Bytes   int64    `json:"bytes"` // total of the jobs whose size is known
}

func (s *session) showFES(ctx context.Context, name string, all bool) error {
	v, err := s.caller.View(ctx)
	if err != nil {
		return err
	}
	f, err := v.FESStatus(ctx, name)
	if err != nil {
		return err
	}
	r := newFESReport(f)
	r.Stale = v.Stale() != nil
	if f.Oldest != nil {
		r.Oldest = new(describer(ctx, v)(*f.Oldest))
	}
	if s.json {
		s.emit(r)
	} else {
		s.show(r.page(), all)
	}
	return nil
}

func newFESReport(f archive.FESStatus) fesReport {
	r := fesReport{
		FES: f.Name, Host: f.Host, Problems: f.Problems, Pauses: f.Pauses, Boost: f.Boost, Backlog: []backlogJSON{},
		LastLogin: f.Calls.Login, RefusedLogin: f.Calls.RefusedLogin, RefusedCommand: f.Calls.RefusedCommand,
		LastSuccess: f.LastSuccess, LastError: f.LastError, Failures: f.Failures,
		State: f.State, UnreachableSince: f.UnreachableSince,
	}
	r.LastContact = slices.MaxFunc([]time.Time{f.LastSuccess, r.LastLogin.At, r.RefusedLogin.At, r.RefusedCommand.At}, time.Time.Compare)
	for _, kind := range job.Kinds() {
		if l, ok := f.Backlog.ByKind[kind]; ok {
			r.Backlog = append(r.Backlog, backlogJSON{Kind: kind, Jobs: l.Jobs, Running: l.Running, Bytes: l.Bytes})
		}
	}
	r.Waiting = sumWaits(f.Lanes)
	return r
}

func (r fesReport) page() page {
	p := alarms(r.Problems, r.Pauses)
	node := p.addf("FES node", "%s at %s", r.FES, r.Host)
	if r.Boost != 0 {
		node.items[0] += fmt.Sprintf(", boosted by %d", r.Boost)
	}
	contact := moment(r.LastContact, "none: it has never called, and no job has reached it")
	if !r.LastLogin.At.IsZero() {
		contact += strings.TrimSpace("; logged in " + archive.Ago(r.LastLogin.At) + " " + r.LastLogin.What)
	}
	p.add("contact", contact)
	p.add("success", moment(r.LastSuccess, "none yet"))
	p.add("error", r.event("", r.LastError))
	refusals := p.add("refused")
	if !r.RefusedLogin.At.IsZero() {
		refusals.items = append(refusals.items, r.event("a login, ", r.RefusedLogin))
	}
	if !r.RefusedCommand.At.IsZero() {
		refusals.items = append(refusals.items, r.event("a command, ", r.RefusedCommand))
	}
	backlog := p.add("backlog")
	for _, b := range r.Backlog {
		line := count(b.Jobs, string(b.Kind)+" job")
		if b.Bytes > 0 {
			line += ", " + etc.FormatBytes(b.Bytes)
		}
		backlog.items = append(backlog.items, fmt.Sprintf("%s, %d running", line, b.Running))
	}
	if j := r.Oldest; j == nil {
		backlog.items = []string{"none: nothing that it has asked for waits here"}
	} else {
		p.addf("oldest", "job %d, from %s, %s: %s %s", j.ID, archive.Ago(j.SubmittedAt), j.State, j.Kind, route(*j))
	}
	p.add("waiting", waitLines(r.Waiting)...)
	return p
}

func moment(t time.Time, never string) string {
	if t.IsZero() {
		return never
	}
	return fmt.Sprintf("%s (%s)", when(t), archive.Ago(t))
}

// event formats e after the prefix what. If r.Problems already quotes e's text, it says "see above" instead.
func (r fesReport) event(what string, e job.Event) string {
	switch text := what + moment(e.At, "none"); {
	case e.What == "":
		return text
	case slices.ContainsFunc(r.Problems, func(p string) bool { return strings.Contains(p, e.What[strings.IndexByte(e.What, ':')+1:]+"; ") }):
		return text + "; see above"
	default:
		return text + ": " + e.What
	}
}
