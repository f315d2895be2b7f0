package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

const maxRound = 512 // entries

// An outbox holds the proposals for one leader, which may be this member. One goroutine
// sends them in batches, called rounds. A round costs a call, two fsyncs and a transaction
// on every member, however many entries it has.
type outbox struct {
	mu      sync.Mutex
	waiting []*proposal
	busy    bool   // sendRounds is running
	emptied signal // fires when sendRounds ends
}

type proposal struct {
	ctx      context.Context
	entries  [][]byte
	done     chan struct{}
	receipts []receipt
	err      error
}

// enqueue asks the leader of v to commit entries, and waits for the result. After an
// error, some of them may still have been committed.
func (c *Cluster) enqueue(ctx context.Context, v *view, entries [][]byte) ([]receipt, error) {
	p := &proposal{ctx: ctx, entries: entries, done: make(chan struct{})}
	if v.outbox.put(p) {
		c.tasks.start(func() { c.sendRounds(v) })
	}
	select {
	case <-p.done:
		return p.receipts, p.err
	case <-v.ctx.Done():
	case <-ctx.Done():
		v.outbox.withdraw(p)
	}
	return nil, errUnanswered
}

func (c *Cluster) sendRounds(v *view) {
	for round := v.outbox.take(); len(round) > 0 && v.ctx.Err() == nil; round = v.outbox.take() {
		var entries [][]byte
		for _, p := range round {
			entries = append(entries, p.entries...)
		}
		receipts, err := c.sendRound(v, entries)
		for _, p := range round {
			p.err = err
			if err == nil {
				p.receipts, receipts = receipts[:len(p.entries)], receipts[len(p.entries):]
			}
			close(p.done)
		}
	}
}

func (c *Cluster) sendRound(v *view, entries [][]byte) (receipts []receipt, err error) {
	if v.leader == c.store.id {
		return c.apply(v.ctx, entries)
	}
	err = c.call(v.ctx, c.locate(v.leader), opPropose, entries, &receipts)
	if err == nil && len(receipts) != len(entries) {
		err = fmt.Errorf("%s answered %d of %d proposals", nameOf(v.leader), len(receipts), len(entries))
	}
	return receipts, err
}

// put adds p, and reports whether the caller must start sendRounds.
func (o *outbox) put(p *proposal) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	first := !o.busy
	o.waiting, o.busy = append(o.waiting, p), true
	return first
}

// withdraw removes a proposal whose caller has given up, so that none pile up behind a
// round that hangs.
func (o *outbox) withdraw(p *proposal) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if i := slices.Index(o.waiting, p); i >= 0 {
		o.waiting = slices.Delete(o.waiting, i, i+1)
	}
}

// take returns the next round. If that is empty, sendRounds must return.
func (o *outbox) take() (round []*proposal) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for n, size := 0, 0; len(o.waiting) > 0 && n < maxRound && size < maxBatch; {
		if p := o.waiting[0]; p.ctx.Err() == nil {
			round = append(round, p)
			n += len(p.entries)
			for _, data := range p.entries {
				size += len(data)
			}
		}
		o.waiting[0], o.waiting = nil, o.waiting[1:]
	}
	o.busy = len(round) > 0
	if !o.busy {
		o.emptied.fire()
	}
	return round
}

func (o *outbox) sending() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.busy
}
