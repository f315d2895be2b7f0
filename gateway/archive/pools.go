package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

	row    FES      // without the texts that the caller may not see
	failed *job.Job // the store or restore that failed last, if the caller may see it and it is still failed
}

// Pools returns the FES nodes, the troubled ones first. Its cost grows only with their number. A client gets the nodes
// that it may use, with its own jobs as their backlog, and without the errors' texts, which may name other users' files.
func (v *View) Pools(ctx context.Context) ([]Pool, error) {
	st, err := v.archive.status(ctx)
	if err != nil {
		return nil, err
	}
	return v.archive.pools(st, v.rights)
}

// Pools returns all FES nodes, the troubled ones first. st is what Status has returned.
func (m *Monitor) Pools(st Status) ([]Pool, error) {
	return m.archive.pools(st, rights{User: User{Role: Viewer}, site: m.archive.site.Load()})
}

func (a *Archive) pools(st Status, r rights) (pools []Pool, _ error) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(r.site.fes)), maps.Keys(st.UnfinishedByFES))
	slices.Sort(names)
	rates := a.queue.FESRates()
	for _, name := range slices.Compact(names) {
		if r.Role == Client && !r.mayUseFES(name) {
			continue
		}
		p, err := a.pool(st, r, name)
		if err != nil {
			return nil, err
		}
		p.Rate = rates[name]
		pools = append(pools, p)
	}
	// Busy and idle nodes stay together in the order of their names, so that a node's line does not jump about.
	rank := func(p Pool) int { return min(p.State.rank(), PoolBusy.rank()) }
	slices.SortStableFunc(pools, func(a, b Pool) int { return cmp.Compare(rank(a), rank(b)) })
	return pools, nil
}

// pool describes one FES node, all but its Rate.
func (a *Archive) pool(st Status, r rights, name string) (_ Pool, err error) {
	work := a.workload(r.scope(name))
	p := Pool{Name: name, Backlog: work.Backlog, row: FES{Name: name}}
	if i, found := slices.BinarySearchFunc(st.FES, name, func(f FES, name string) int { return cmp.Compare(f.Name, name) }); found {
		p.row = st.FES[i]
	}
	p.Failures, p.UnreachableSince, p.LastSuccess = p.row.Failures, p.row.Outage.Since, p.row.LastSuccess
	for _, traffic := range work.Traffic {
		p.LastSuccess = later(p.LastSuccess, traffic.LastSuccess)
		if err := p.noteFailed(a.queue, traffic.LastFailed); err != nil {
			return p, err
		}
	}
	if node := r.site.fes[name]; node == nil {
		p.State, p.UnreachableSince = PoolRemoved, time.Time{}
	} else {
		p.Host, p.State = node.host, p.state(st)
	}
	if r.Role == Client {
		calls := &p.row.Calls
		p.row.LastError, calls.Login.What, calls.RefusedLogin.What, calls.RefusedCommand.What = "", "", "", ""
		if p.failed != nil && !r.sees(p.failed.User) {
			p.failed = nil
		}
	}
	p.LastError = p.lastJobError()
	if p.State == PoolRefused {
		p.LastError = p.row.Calls.RefusedLogin
	}
	return p, nil
}

// scope returns the unfinished jobs of a FES node that the caller may see.
func (r rights) scope(fes string) queue.Scope {
	if r.Role == Client {
		return queue.Scope{FES: fes, User: r.Name}
	}
	return queue.Scope{FES: fes}
}

// noteFailed makes the job id p.failed, if it is still failed and has failed later.
func (p *Pool) noteFailed(q *queue.Queue, id job.ID) error {
	if id == 0 {
		return nil
	}
	j, err := q.Job(id)
	if err != nil && !errors.Is(err, job.ErrNotFound) {
		return err
	}
	if j.State == job.Failed && (p.failed == nil || cmp.Or(j.Finished.Compare(p.failed.Finished), cmp.Compare(j.ID, p.failed.ID)) > 0) {
		p.failed = &j
	}
	return nil
}

func (p *Pool) state(st Status) PoolState {
	recent := func(t time.Time) bool { return st.Now.Sub(t) < fesMemory }
	switch j := p.failed; {
	case p.row.Down():
		return PoolUnreachable
	case isFailing(st, p.row):
		return PoolFailing
	case slices.ContainsFunc(st.FullFES, func(full queue.FullFES) bool { return full.Name == p.Name }):
		return PoolFull
	case j != nil && errors.Is(failure(*j), job.ErrFailed) && j.Finished.After(p.LastSuccess) && recent(j.Finished):
		return PoolFailing
	case lockedOut(p.row) && recent(p.row.Calls.RefusedLogin.At):
		return PoolRefused
	case slices.ContainsFunc(st.Pauses, func(pause Pause) bool { return pause.FES == p.Name || pause == Pause{} }):
		return PoolPaused
	case p.Backlog.Jobs > 0:
		return PoolBusy
	}
	return PoolIdle
}

// lastJobError returns the latest failure to reach the node, or of one of its jobs.
func (p *Pool) lastJobError() job.Event {
	contact := job.Event{At: later(p.row.LastFailure, p.row.Outage.LastTry), What: p.row.LastError}
	if j := p.failed; j != nil && !p.row.Down() && !j.Finished.Before(contact.At) {
		return job.Event{At: j.Finished, What: fmt.Sprintf("job %d: %v", j.ID, failure(*j))}
	}
	return contact
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
