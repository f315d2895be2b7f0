package cluster

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"gridms/etc"
)

// An Entry is a committed proposal. Indexes rise, with gaps.
type Entry = struct {
	Index uint64
	Data  []byte
}

// A Machine is the replicated state machine. Its methods are called one at a time, but the
// reader from Snapshot is read concurrently with them.
type Machine interface {
	// Apply applies entries in one transaction, and returns a reply for each.
	// On error nothing has changed: the replica halts, and tries them again.
	Apply(entries []Entry) ([][]byte, error)
	// Applied returns the index of the last entry applied, as stored.
	Applied() uint64
	// Snapshot returns at once with a frozen view. Reading it does the work.
	Snapshot() (io.ReadCloser, error)
	// Restore replaces everything, Applied too, with a snapshot.
	Restore(io.Reader) error
	// Reset empties the machine. It is called if the machine is ahead of the log, or belongs to another log.
	Reset() error
}

const applyHangLimit = 30 * time.Second

// A replica adapts the Machine to raft.FSM, which may neither fail nor skip an entry.
type replica struct {
	ctx     context.Context
	cfg     Config
	machine Machine
	store   *store
	health  health

	index    atomic.Uint64 // the machine's Applied; raft.AppliedIndex can be ahead of it
	seen     uint64        // index of the last entry from Raft; below index during the replay after a start
	bytes    atomic.Uint64 // size of the entries since the last snapshot
	advanced signal

	restoring atomic.Bool // while a snapshot from the leader is restored
}

func newReplica(ctx context.Context, cfg Config, m Machine, s *store) *replica {
	r := &replica{
		ctx: ctx, cfg: cfg, machine: m, store: s,
		health: health{what: "update the queue in " + cfg.Dir, limit: applyHangLimit, log: cfg.Log},
	}
	r.index.Store(m.Applied())
	return r
}

// align prepares the machine for a start. It empties a machine whose last entry is not in
// the log, and then restores the newest snapshot if the machine is behind it.
func (r *replica) align() error {
	snap, err := r.store.snapshots.newest()
	if err != nil {
		return err
	}
	if applied := r.index.Load(); applied > snap.Index {
		var entry raft.Log
		if r.store.GetLog(applied, &entry) != nil || entry.Type != raft.LogCommand {
			r.cfg.Log.Warn("the queue's database does not belong to the log beside it, and is rebuilt", "directory", r.cfg.Dir, "applied", applied)
			if err := r.machine.Reset(); err != nil {
				return fmt.Errorf("emptying the queue's database: %w", err)
			}
			r.index.Store(0)
		}
	}
	return r.restoreIfBehind()
}

// trouble returns why entries are not being applied, or nil.
func (r *replica) trouble() error {
	err := r.health.trouble()
	if err != nil && r.restoring.Load() && r.health.failure() == nil { // a large queue takes longer than applyHangLimit
		return unavailable("%s is still restoring the queue from the leader's snapshot", r.cfg.Node)
	}
	return err
}

// retry repeats do until it succeeds or the member stops. No entry is applied meanwhile.
func (r *replica) retry(do func() error) error {
	for r.ctx.Err() == nil {
		if r.health.do(0, do) == nil {
			r.advanced.fire()
			return nil
		}
		etc.Sleep(r.ctx, retryPause)
	}
	return context.Cause(r.ctx)
}

func (r *replica) Apply(log *raft.Log) any { return r.ApplyBatch([]*raft.Log{log})[0] }

// ApplyBatch answers each command with its reply, or with an error if the
// member stopped first.
func (r *replica) ApplyBatch(logs []*raft.Log) []any {
	results := make([]any, 0, len(logs))
	for len(results) < len(logs) {
		results = append(results, r.applyTogether(firstBatch(logs[len(results):]))...)
	}
	return results
}

// applyTogether is ApplyBatch in one transaction.
func (r *replica) applyTogether(logs []*raft.Log) []any {
	results := make([]any, len(logs))
	entries := r.unapplied(logs)
	if len(entries) == 0 {
		return results
	}
	var replies [][]byte
	err := r.retry(func() (err error) {
		replies, err = r.apply(entries)
		return err
	})
	for i, log := range logs {
		switch {
		case err != nil:
			results[i] = err
		case len(entries) > 0 && entries[0].Index == log.Index:
			results[i] = replies[0]
			entries, replies = entries[1:], replies[1:]
		}
	}
	return results
}

// unapplied picks the commands that the machine has yet to apply.
func (r *replica) unapplied(logs []*raft.Log) []*raft.Log {
	entries := make([]*raft.Log, 0, len(logs))
	for _, log := range logs {
		r.seen = log.Index
		r.bytes.Add(dataSize(log))
		if log.Type == raft.LogCommand && log.Index > r.index.Load() {
			entries = append(entries, log)
		}
	}
	return entries
}

func (r *replica) apply(logs []*raft.Log) ([][]byte, error) {
	logs, err := r.store.withData(logs)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(logs))
	for i, log := range logs {
		entries[i] = Entry{log.Index, log.Data}
	}
	replies, err := r.machine.Apply(entries)
	if err != nil {
		return nil, err
	}
	if len(replies) != len(entries) {
		panic(fmt.Sprintf("cluster: the machine gave %d replies to %d entries", len(replies), len(entries)))
	}
	r.index.Store(entries[len(entries)-1].Index)
	return replies, nil
}
