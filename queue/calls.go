package queue

import (
	"context"

	"gridms/queue/ledger"
)

// Calls are the latest login and refusals of a FES node.
type Calls = ledger.Calls

// NoteCalls tells every DM of calls from FES nodes, given by the nodes' names.
func (q *Queue) NoteCalls(ctx context.Context, byFES map[string]Calls) error {
	return q.Propose(ctx, &ledger.Called{Calls: byFES}, nil)
}
