package web

import (
	"cmp"
	"context"
	"slices"

	"gridms/gateway/archive"
	"gridms/queue/job"
)

// A poolRow is a FES node as the pages show it.
type poolRow struct{ archive.Pool }

// ErrorStands reports whether the node's last error may still apply.
func (p poolRow) ErrorStands() bool {
	return p.LastError.What != "" && (p.State.Troubled() || p.LastError.At.After(p.LastSuccess))
}

// poolList is the first FES nodes, and the number of all that are in trouble.
type poolList struct {
	list[poolRow]
	Troubled int
}

// addPools lists the FES nodes by their states, the worst first, and then by the age of their backlogs.
func (p *page) addPools(limit int) {
	pools := p.monitor.Pools(p.Status)
	var rows []poolRow
	troubled := 0
	for _, pool := range pools {
		rows = append(rows, poolRow{pool})
		if pool.State.Troubled() {
			troubled++
		}
	}
	states := archive.PoolStates()
	slices.SortStableFunc(rows, func(a, b poolRow) int {
		return cmp.Or(
			cmp.Compare(slices.Index(states, a.State), slices.Index(states, b.State)),
			a.Backlog.Oldest.Head.Since.Compare(b.Backlog.Oldest.Head.Since),
		)
	})
	p.add("pools", poolList{cut(rows, limit, "pools"), troubled})
}

// poolDetail is all that is known of one FES node.
type poolDetail struct {
	poolRow
	Calls archive.Calls
	Boost int
}

func (p *page) pool(ctx context.Context) {
	name := p.query.Get("name")
	pools := p.monitor.Pools(p.Status)
	at := slices.IndexFunc(pools, func(pool archive.Pool) bool { return pool.Name == name })
	if at < 0 {
		p.ok(job.Errorf(job.ErrNotFound, "the config has no FES node %q", name))
		return
	}
	p.Title = "Pool " + name
	pool := poolDetail{poolRow: poolRow{pools[at]}}
	for _, f := range p.Status.FES {
		if f.Name == name {
			pool.Calls, pool.Boost = f.Calls, f.Boost
		}
	}
	p.add("pool", pool)
	p.addWaiting(ctx, name, pool.Backlog.Jobs-pool.Backlog.Running, shortList)
	p.add("found", p.find(ctx, archive.Search{FES: name}))
}
