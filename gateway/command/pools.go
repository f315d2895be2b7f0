package command

import (
	"context"
	"strconv"
	"strings"
	"time"

	"gridms/etc"
	"gridms/gateway/archive"
	"gridms/queue/job"
)

type pools struct{}

// Help adds to what --help prints.
func (*pools) Help() string {
	return `JOBS and BYTES are the backlog: the unfinished jobs, and the size of those whose size is known. "status --fes" shows one node in full.`
}

type poolJSON struct {
	FES      string            `json:"fes"`
	Host     string            `json:"host,omitempty"`
	State    archive.PoolState `json:"state"`
	Troubled bool              `json:"troubled"`
	Stale    bool              `json:"stale,omitempty"`

	UnreachableSince time.Time `json:"unreachable_since,omitzero"`
	Failures         int       `json:"failures,omitempty"`

	Jobs    int       `json:"jobs"`
	Running int       `json:"running"`
	Bytes   int64     `json:"bytes"`
	Oldest  time.Time `json:"oldest,omitzero"`
	Rate    int64     `json:"bytes_per_second"`

	LastSuccess time.Time `json:"last_success,omitzero"`
	LastError   job.Event `json:"last_error,omitzero"`
}

func publicPool(p archive.Pool) poolJSON {
	return poolJSON{
		FES: p.Name, Host: p.Host, State: p.State, Troubled: p.State.Troubled(), UnreachableSince: p.UnreachableSince, Failures: p.Failures,
		Jobs: p.Backlog.Jobs, Running: p.Backlog.Running, Bytes: p.Backlog.Bytes, Oldest: p.Backlog.Oldest.Head.Since, Rate: p.Rate,
		LastSuccess: p.LastSuccess, LastError: p.LastError,
	}
}

func (*pools) run(ctx context.Context, s *session) error {
	v, err := s.view(ctx)
	if err != nil {
		return err
	}
	all, err := v.Pools(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"FES", "STATE", "JOBS", "RUNNING", "BYTES", "OLDEST", "RATE", "LAST SUCCESS", "LAST ERROR"}}
	for _, p := range all {
		out := publicPool(p)
		out.Stale = v.Stale() != nil
		if s.json {
			s.emit(out)
		} else {
			rows = append(rows, out.row())
		}
	}
	if len(rows) > 1 {
		s.columns(rows, 2, 3, 4, 5, 6)
	}
	return nil
}

func (p poolJSON) row() []string {
	state, oldest, success, failure := string(p.State), "-", "-", ""
	if !p.UnreachableSince.IsZero() {
		state += " for " + etc.FormatAge(p.UnreachableSince)
	}
	if !p.Oldest.IsZero() {
		oldest = etc.FormatAge(p.Oldest)
	}
	if !p.LastSuccess.IsZero() {
		success = archive.Ago(p.LastSuccess)
	}
	if e := p.LastError; !e.At.IsZero() {
		failure = archive.Ago(e.At)
		// An error that a success has followed is over, and its text would only hide those that are not.
		if e.What != "" && (p.Troubled || e.At.After(p.LastSuccess)) {
			failure += ": " + strings.TrimPrefix(e.What, p.FES+": ")
		}
	}
	return []string{
		p.FES, state, strconv.Itoa(p.Jobs), strconv.Itoa(p.Running), etc.FormatBytes(p.Bytes), oldest, rate(float64(p.Rate)), success, failure,
	}
}
