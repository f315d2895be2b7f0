package ledger

import (
	"maps"
	"slices"
	"time"

	"gridms/queue/job"
)

// FES is what the ledger knows of a FES node. Jobs without a FES node share the row with the empty name.
type FES struct {
	Name  string `json:"name"`
	Boost int    `json:"boost,omitempty"`

	// The node's files that count against its recall budget: being recalled, or recalled and still needed.
	RecalledFiles int   `json:"recalled_files,omitempty"`
	RecalledBytes int64 `json:"recalled_bytes,omitempty"`

	Failures    int       `json:"failures,omitempty"` // consecutive failures to reach the node
	LastSuccess time.Time `json:"last_success,omitzero"`
	LastFailure time.Time `json:"last_failure,omitzero"`
	LastError   string    `json:"last_error,omitempty"`

	Outage    Outage    `json:"outage,omitzero"`
	Recovered time.Time `json:"recovered,omitzero"` // when the leader's login last ended an outage

	Calls Calls `json:"calls,omitzero"`
}

// FES returns every node's row, by name.
func (v *View) FES() []FES { return docs[FES](v, "SELECT doc FROM fes ORDER BY name") }

func (t *tx) changeFES(name string, change func(*FES)) {
	if t.fes[name] == nil {
		t.fes[name] = new(t.fesRow(name))
	}
	change(t.fes[name])
}

// fesRow returns a node's row, with the changes of this transaction.
func (t *tx) fesRow(name string) FES {
	if changed := t.fes[name]; changed != nil {
		return *changed
	}
	stored := first(docs[FES](t.View, "SELECT doc FROM fes WHERE name = ?", name))
	stored.Name = name
	return stored
}

// noteContact records a success or failure to reach a FES node. It ignores err unless unreachable is set.
func (t *tx) noteContact(name string, err *job.Error, unreachable bool) {
	switch {
	case name == "":
	case err == nil:
		t.changeFES(name, func(s *FES) { s.Failures, s.LastSuccess, s.Outage = 0, t.now, Outage{} })
	case unreachable:
		t.changeFES(name, func(s *FES) {
			s.Failures++
			s.LastFailure, s.LastError = t.now, err.Message
		})
	}
}

// BoostFES sets the boost of all a node's jobs.
type BoostFES struct {
	FES   string `json:"fes"`
	Boost int    `json:"boost"`
}

func (*BoostFES) kind() (string, int) { return "boost-fes", 1 }

func (c *BoostFES) apply(t *tx) any {
	t.changeFES(c.FES, func(s *FES) { s.Boost = c.Boost })
	return nil
}

// Calls are a FES node's latest login, refused login and refused command, on any DM.
type Calls struct {
	Login          job.Event `json:"login,omitzero"`
	RefusedLogin   job.Event `json:"refused_login,omitzero"`
	RefusedCommand job.Event `json:"refused_command,omitzero"`
}

// Merge returns, for each field, the later of the events in c and d.
func (c Calls) Merge(d Calls) Calls {
	later := func(a, b job.Event) job.Event {
		if b.At.After(a.At) {
			return b
		}
		return a
	}
	return Calls{later(c.Login, d.Login), later(c.RefusedLogin, d.RefusedLogin), later(c.RefusedCommand, d.RefusedCommand)}
}

// Called records the logins and refusals that one DM has seen, by FES node.
type Called struct {
	Calls map[string]Calls `json:"calls"`
}

func (*Called) kind() (string, int) { return "called", 1 }

func (c *Called) apply(t *tx) any {
	for _, name := range slices.Sorted(maps.Keys(c.Calls)) {
		calls := c.Calls[name]
		if t.site.Clock.Started() { // until then the cluster may have older replicas, which do not cap the times
			// An event dated in the future, by a fast clock, would win every Merge and hide later events.
			t.capAtNow(&calls.Login.At, &calls.RefusedLogin.At, &calls.RefusedCommand.At)
		}
		t.changeFES(name, func(s *FES) { s.Calls = s.Calls.Merge(calls) })
	}
	return nil
}
