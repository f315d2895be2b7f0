package cluster

import (
	"context"
	"fmt"
	"sync"
)

// Proposals that arrive while maxCouriers calls to the leader are under way go
// together in the next one: a call costs several times as much as an entry.
const (
	maxCouriers  = 3
	maxForwarded = 512
)

// An outbox holds a follower's proposals for one leader.
type outbox struct {
	mu       sync.Mutex
	waiting  []*proposal
	couriers int
}

type proposal struct {
	ctx     context.Context
	data    []byte
	done    chan struct{}
	receipt receipt
	err     error
}

// forward has the leader of v commit data.
func (c *Cluster) forward(ctx context.Context, v *view, data []byte) (receipt, error) {
	p := &proposal{ctx: ctx, data: data, done: make(chan struct{})}
	if v.outbox.put(p) {
		c.tasks.start(func() { c.courier(v) })
	}
	select {
	case <-p.done:
		return p.receipt, p.err
	case <-v.ctx.Done():
	case <-ctx.Done():
	}
	return receipt{}, errUnanswered
}

func (c *Cluster) courier(v *view) {
	for batch := v.outbox.take(); len(batch) > 0; batch = v.outbox.take() {
		entries := make([][]byte, len(batch))
		for i, p := range batch {
			entries[i] = p.data
		}
		var receipts []receipt
		err := c.call(v.ctx, c.locate(v.leader), opPropose, entries, &receipts)
		if err == nil && len(receipts) != len(batch) {
			err = fmt.Errorf("%s answered %d of %d proposals", nameOf(v.leader), len(receipts), len(batch))
		}
		for i, p := range batch {
			if p.err = err; err == nil {
				p.receipt = receipts[i]
			}
			close(p.done)
		}
	}
}

// put reports whether the caller must start a courier.
func (o *outbox) put(p *proposal) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.waiting = append(o.waiting, p)
	if o.couriers == maxCouriers {
		return false
	}
	o.couriers++
	return true
}

// take returns the next batch. If that is empty, the courier must stop.
func (o *outbox) take() (batch []*proposal) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for size := 0; len(o.waiting) > 0 && len(batch) < maxForwarded && size < maxBatch; {
		if p := o.waiting[0]; p.ctx.Err() == nil {
			batch, size = append(batch, p), size+len(p.data)
		}
		o.waiting[0], o.waiting = nil, o.waiting[1:]
	}
	if len(batch) == 0 {
		o.couriers--
	}
	return batch
}
