package archive

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"gridms/queue"
	"gridms/queue/job"
)

// A PoolState is the state of a FES node in a word. Sites' scripts depend on the words.
type PoolState string

// The states of a FES node. It has the first that applies.
const (
	PoolUnreachable PoolState = "unreachable" // a login to it has failed, and none has succeeded since
	PoolFailing     PoolState = "failing"     // its last transfer broke off, or its last job ran out of retries
	PoolFull        PoolState = "full"        // restores find no room on it
	PoolRefused     PoolState = "refused"     // its own last login to a DM was refused
	PoolRemoved     PoolState = "removed"     // it has left the config, but still has jobs
	PoolPaused      PoolState = "paused"
	PoolBusy        PoolState = "busy" // it has unfinished jobs
	PoolIdle        PoolState = "idle"
)

// PoolStates returns all states, the worst first.
func PoolStates() []PoolState {
	return []PoolState{PoolUnreachable, PoolFailing, PoolFull, PoolRefused, PoolRemoved, PoolPaused, PoolBusy, PoolIdle}
}

// Troubled reports whether a node in this state needs an operator.
func (s PoolState) Troubled() bool { return s.rank() < PoolPaused.rank() }

func (s PoolState) rank() int { return slices.Index(PoolStates(), s) }

// A Pool is one FES node at a glance.
type Pool struct {
	Name  string
	Host  string // empty if the node has left the config
	State PoolState

	UnreachableSince time.Time // zero unless State is PoolUnreachable
	Failures         int       // failures in a row to reach it

	Backlog queue.Backlog
	Rate    int64 // bytes a second

	LastSuccess time.Time // of a store or restore
	LastError   job.Event // What may quote users' text. It is empty if the caller may not see it.

	facts poolFacts // without the texts that the caller may not see
}

// Pools returns the FES nodes, the troubled ones first. Its cost grows only with their number. A client gets the nodes
// that it may use, with its own jobs as their backlog, and without the errors' texts, which may name other users' files.
func (v *View) Pools(ctx context.Context) ([]Pool, error) {
	st, err := v.archive.status(ctx)
	if err != nil {
		return nil, err
	}
	return v.archive.pools(st, v.rights), nil
}

// Pools returns all FES nodes, the troubled ones first. st is what Status has returned.
func (m *Monitor) Pools(st Status) []Pool {
	return m.archive.pools(st, rights{User: User{Role: Viewer}, site: m.archive.site.Load()})
}

func (a *Archive) pools(st Status, r rights) (pools []Pool) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(r.site.fes)), maps.Keys(st.UnfinishedByFES))
	slices.Sort(names)
	rates := a.queue.FESRates()
	for _, name := range slices.Compact(names) {
		if r.Role == Client && !r.mayUseFES(name) {
			continue
		}
		p := a.pool(st, r, name)
		p.Rate = rates[name]
		pools = append(pools, p)
	}
	// Busy and idle nodes stay together in the order of their names, so that a node's line does not jump about.
	rank := func(p Pool) int { return min(p.State.rank(), PoolBusy.rank()) }
	slices.SortStableFunc(pools, func(a, b Pool) int { return cmp.Compare(rank(a), rank(b)) })
	return pools
}

// pool describes one FES node, all but its Rate.
func (a *Archive) pool(st Status, r rights, name string) Pool {
	facts := factsOf(st, name)
	if r.Role == Client {
		calls := &facts.Calls
		facts.LastError, calls.Login.What, calls.RefusedLogin.What, calls.RefusedCommand.What = "", "", "", ""
		if failed := &facts.outcome.LastFailed; !r.sees(failed.User) {
			failed.What = ""
		}
	}
	p := Pool{
		Name: name, Backlog: a.queue.Census().Backlog(r.scope(name)), facts: facts,
		Failures: facts.Failures, UnreachableSince: facts.Outage.Since, LastSuccess: facts.lastSuccess(),
	}
	if node := r.site.fes[name]; node != nil {
		p.Host = node.host
	}
	p.State, p.LastError = p.state(st), p.lastJobError()
	if p.State == PoolRefused {
		p.LastError = facts.Calls.RefusedLogin
	}
	return p
}

// scope returns the unfinished jobs of a FES node that the caller may see.
func (r rights) scope(fes string) queue.Scope {
	if r.Role == Client {
		return queue.Scope{FES: fes, User: r.Name}
	}
	return queue.Scope{FES: fes}
}

func (p *Pool) state(st Status) PoolState {
	switch problems := p.facts.problems(st.Now); {
	case len(problems) > 0:
		return poolKinds[problems[0].Kind].state
	case slices.ContainsFunc(st.Pauses, func(pause Pause) bool { return pause.FES == p.Name || pause == Pause{} }):
		return PoolPaused
	case p.Backlog.Jobs > 0:
		return PoolBusy
	}
	return PoolIdle
}

// lastJobError returns the latest failure to reach the node, or of one of its jobs.
func (p *Pool) lastJobError() job.Event {
	contact := job.Event{At: later(p.facts.LastFailure, p.facts.Outage.LastTry), What: p.facts.LastError}
	if failed := p.facts.outcome.LastFailed; !failed.At.IsZero() && !p.facts.Down() && !failed.At.Before(contact.At) {
		return failed.Event
	}
	return contact
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
