package queue

import (
	"context"
	"slices"
	"time"

	"gridms/etc"
	"gridms/queue/cluster"
)

// RestartMark follows the digest of a config of which a part takes effect only after a restart.
const RestartMark = "*"

// Reloaded is the outcome of asking one DM to read its config again.
type Reloaded = cluster.Reloaded

// ReloadAll has every DM read its config again, and returns their outcomes in order of name.
//
// The DMs are asked even if ctx ends: the caller loses its connection if this DM's reload revokes its key.
func (q *Queue) ReloadAll(ctx context.Context) ([]Reloaded, error) {
	outcomes, err := q.cluster.ReloadAll(context.WithoutCancel(ctx))
	if err != nil {
		return nil, err
	}
	// Wait for the next heartbeats, so that a Status right after this shows no problem that is over.
	ctx, cancel := context.WithTimeout(ctx, downAfter)
	defer cancel()
	for q.overview.Load().lagsBehind(outcomes) && ctx.Err() == nil {
		etc.Sleep(ctx, 20*time.Millisecond)
	}
	return outcomes, nil
}

// ChangeSecrets is that of cluster.Cluster.
func (q *Queue) ChangeSecrets(next cluster.Secrets) (inForce bool, _ error) {
	return q.cluster.ChangeSecrets(next)
}

// lagsBehind reports whether o has yet to show the outcome of a DM that has answered.
func (o *overview) lagsBehind(outcomes []Reloaded) bool {
	return o.fresh() && slices.ContainsFunc(outcomes, func(r Reloaded) bool {
		p := o.Nodes[r.Node]
		return r.Digest != "" && (p.Digest != r.Digest || (p.ReloadError == "") != (r.Error == ""))
	})
}
