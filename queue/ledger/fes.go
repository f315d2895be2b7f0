package ledger

import (
	"maps"
	"slices"
	"time"

	"gridms/queue/job"
)

// FES is what the ledger knows of a FES node. Jobs without one share the row
// with the empty name.
type FES struct {
	Name  string `json:"name"`
	Boost int    `json:"boost,omitempty"`

	// Its files that are being recalled, or were and are still wanted.
	RecalledFiles int   `json:"recalled_files,omitempty"`
	RecalledBytes int64 `json:"recalled_bytes,omitempty"`

	Failures    int       `json:"failures,omitempty"` // to reach it, in a row
	LastSuccess time.Time `json:"last_success,omitzero"`
	LastFailure time.Time `json:"last_failure,omitzero"`
	LastError   string    `json:"last_error,omitempty"`

	Calls Calls `json:"calls,omitzero"`
}

// FES returns every node's row, by name.
func (v *View) FES() []FES { return docs[FES](v, "SELECT doc FROM fes ORDER BY name") }

func (t *tx) changeFES(name string, change func(*FES)) {
	s := t.fes[name]
	if s == nil {
		s = new(first(docs[FES](t.View, "SELECT doc FROM fes WHERE name = ?", name)))
		s.Name, t.fes[name] = name, s
	}
	change(s)
}

// noteContact records how work with a node went. An error that is not the
// node's fault says nothing about it.
func (t *tx) noteContact(name string, err *job.Error, unreachable bool) {
	switch {
	case name == "":
	case err == nil:
		t.changeFES(name, func(s *FES) { s.Failures, s.LastSuccess = 0, t.now })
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

// Calls are the latest of each sort that a FES node has made to any DM.
type Calls struct {
	Login          job.Event `json:"login,omitzero"`
	RefusedLogin   job.Event `json:"refused_login,omitzero"`
	RefusedCommand job.Event `json:"refused_command,omitzero"`
}

// Merge returns the later of each sort.
func (c Calls) Merge(d Calls) Calls {
	later := func(a, b job.Event) job.Event {
		if b.At.After(a.At) {
			return b
		}
		return a
	}
	return Calls{later(c.Login, d.Login), later(c.RefusedLogin, d.RefusedLogin), later(c.RefusedCommand, d.RefusedCommand)}
}

// Called tells of the calls that one DM has had, by FES node.
type Called struct {
	Calls map[string]Calls `json:"calls"`
}

func (*Called) kind() (string, int) { return "called", 1 }

func (c *Called) apply(t *tx) any {
	for _, name := range slices.Sorted(maps.Keys(c.Calls)) {
		calls := c.Calls[name]
		if t.site.Clock.Started() { // before that, older replicas apply this entry too
			// A call that is dated by a clock that is ahead would hide all later ones.
			t.capAtNow(&calls.Login.At, &calls.RefusedLogin.At, &calls.RefusedCommand.At)
		}
		t.changeFES(name, func(s *FES) { s.Calls = s.Calls.Merge(calls) })
	}
	return nil
}
