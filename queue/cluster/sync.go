package cluster

import (
	"context"
	"errors"
	"sync"

	"github.com/hashicorp/raft"
)

// A syncBatch asks the leader how far the log is committed, for all who called Sync
// before it began.
type syncBatch struct {
	done  chan struct{}
	index uint64
	err   error
}

type syncBatches struct {
	mu     sync.Mutex
	next   *syncBatch
	wanted signal
}

func (r *syncBatches) join() *syncBatch {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next == nil {
		r.next = &syncBatch{done: make(chan struct{})}
		r.wanted.fire()
	}
	return r.next
}

func (r *syncBatches) take() *syncBatch {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := r.next
	r.next = nil
	return next
}

// Sync returns once this replica holds every entry that was committed before
// the call. It writes nothing, and concurrent callers share the work.
func (c *Cluster) Sync(ctx context.Context) error {
	r := c.syncBatches.join()
	select {
	case <-r.done:
		if r.err != nil {
			return r.err
		}
		return c.awaitApplied(ctx, r.index)
	case <-ctx.Done():
		return c.noQuorumError(ctx)
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
}

func (c *Cluster) runSyncBatches() {
	for c.ctx.Err() == nil {
		wanted := c.syncBatches.wanted.next()
		if r := c.syncBatches.take(); r != nil {
			r.index, r.err = toLeader(c.ctx, c, opSync, c.readIndex, struct{}{})
			close(r.done)
			continue
		}
		select {
		case <-wanted:
		case <-c.ctx.Done():
		}
	}
}

// readIndex returns the index of the last committed command.
func (c *Cluster) readIndex(ctx context.Context, _ struct{}) (uint64, error) {
	v, err := c.leading(ctx)
	if err != nil {
		return 0, err
	}
	index := c.raft.CommitIndex()
	if !c.confirmLeadership(ctx, v.term) {
		return 0, errNotLeader
	}
	// No machine ever sees a barrier or a change of members.
	for ; index > c.Index(); index-- {
		var entry raft.Log
		switch err := c.store.GetLog(index, &entry); {
		case errors.Is(err, raft.ErrLogNotFound): // compacted, and so applied
			return c.Index(), nil
		case err != nil:
			return 0, unavailable("cannot read the log in %s: %v", c.cfg.Dir, err)
		case entry.Type == raft.LogCommand:
			return index, nil
		}
	}
	return index, nil
}

// confirmLeadership reports whether a majority knows no term after this one. Raft's
// VerifyLeader will not do: it counts members without a vote, and answers that
// were on their way before it was called.
func (c *Cluster) confirmLeadership(ctx context.Context, term uint64) bool {
	voters := c.voters()
	votes := make(chan bool, len(voters))
	for _, id := range voters {
		if id == c.store.id {
			votes <- c.raft.CurrentTerm() == term
			continue
		}
		c.tasks.start(func() {
			var theirs uint64
			err := c.call(c.ctx, c.locate(id), opTerm, struct{}{}, &theirs)
			votes <- err == nil && theirs <= term
		})
	}
	missing := len(voters)/2 + 1
	for range voters {
		select {
		case yes := <-votes:
			if yes {
				missing--
			}
			if missing == 0 {
				return true
			}
		case <-ctx.Done():
			return false
		}
	}
	return false
}
