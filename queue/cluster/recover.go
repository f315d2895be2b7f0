package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

// Recover makes cfg.Node, which must not be running, the only member of a new cluster. The new
// cluster starts from m's state plus the snapshot and log in the state directory, including entries
// not known to be committed. If backup is not nil, it is first restored into m, which must be empty.
//
// first is the new cluster's first entry. It is applied before the directory can be
// used, so no crash can leave it out.
//
// The other DMs join when they are started with an empty state directory. A DM that still has its old state
// is refused, and stops as soon as it contacts the new cluster. An interrupted Recover can be run again.
func Recover(cfg Config, m Machine, backup io.Reader, first []byte) (err error) {
	if cfg, err = cfg.complete(); err != nil {
		return err
	}
	s, err := openStore(context.Background(), cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	if backup != nil {
		if m.Applied() != 0 {
			return fmt.Errorf("%s holds a queue; move the directory away to recover from a backup, or recover what it holds", s.dir)
		}
		// Mark the directory as in recovery first. Otherwise, after a crash, the daemon would find a
		// database without a log, and empty it.
		if err := s.setClusterID(inRecovery); err != nil {
			return err
		}
		if err := m.Restore(backup); err != nil {
			return err
		}
	}
	return guardDamage(cfg.Dir, func() error { return newReplica(context.Background(), cfg, m, s).recover(first) })
}

func (r *replica) recover(first []byte) error {
	s := r.store
	if err := r.restoreIfBehind(); err != nil {
		return err
	}
	last, err := s.LastIndex()
	if err != nil {
		return err
	}
	if last == 0 && r.seen == 0 && r.index.Load() == 0 {
		return fmt.Errorf("nothing to recover: %s holds no queue", s.dir)
	}
	snap, err := s.snapshots.newest()
	if err != nil {
		return err
	}
	term, err := s.GetUint64(keyTerm)
	if err != nil && !errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return err
	}

	// From here on, the state machine may hold entries that the old cluster never committed.
	if err := s.setClusterID(inRecovery); err != nil {
		return err
	}
	if err := r.replay(last); err != nil {
		return err
	}
	r.seen = max(r.seen, last, r.index.Load()) + 1
	term = max(term, snap.Term) + 1
	if _, err := r.apply([]*raft.Log{{Index: r.seen, Data: first}}); err != nil {
		return fmt.Errorf("applying the new cluster's first entry: %w", err)
	}
	if err := r.snapshotAsSoleMember(term); err != nil {
		return fmt.Errorf("writing a snapshot to %s: %w", s.dir, err)
	}
	if err := errors.Join(s.dropThrough(last), s.SetUint64(keyTerm, term)); err != nil {
		return err
	}
	return s.setClusterID(newClusterID(recovered))
}

// replay applies the log up to last.
func (r *replica) replay(last uint64) error {
	const batch = 64
	for next := max(r.seen, r.index.Load()) + 1; next <= last; {
		var logs []*raft.Log
		for ; next <= last && len(logs) < batch; next++ {
			log := new(raft.Log)
			if err := r.store.GetLog(next, log); err != nil {
				return damaged(r.cfg.Dir, fmt.Errorf("entry %d: %w", next, err))
			}
			logs = append(logs, log)
		}
		if entries := r.unapplied(logs); len(entries) > 0 {
			if _, err := r.apply(entries); err != nil {
				return fmt.Errorf("applying the log: %w", err)
			}
		}
	}
	return nil
}

// snapshotAsSoleMember writes a snapshot whose only member is this DM.
func (r *replica) snapshotAsSoleMember(term uint64) error {
	state, err := r.Snapshot()
	if err != nil {
		return err
	}
	defer state.Release()
	sink, err := r.store.snapshots.Create(raft.SnapshotVersionMax, r.seen, term, r.store.soleMember(r.cfg), r.seen, &transport{})
	if err != nil {
		return err
	}
	if err := state.Persist(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}
