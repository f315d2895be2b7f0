package cluster

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"gridms/etc"
)

// Keys of the stable store. The directory id and cluster id are in the same file as the log,
// so that a DM which loses its log also loses its identity.
var (
	keyDirID     = []byte("gridms.folder")
	keyClusterID = []byte("gridms.life")
	keyProbe     = []byte("gridms.probe")
	keyTerm      = []byte("CurrentTerm") // private to the library; Recover and prepare must set it
)

const (
	logHangLimit = 5 * time.Second
	deleteChunk  = 2048 // entries dropped in one transaction, during which appends wait
)

// A store is Raft's log and stable store. It survives a full disk.
type store struct {
	*logCache
	ctx       context.Context
	dir       string
	hook      func(string) error
	lock      *os.File
	bolt      *raftboltdb.BoltStore
	snapshots *snapshots
	health    health

	id              raft.ServerID
	cachedClusterID atomic.Value  // string
	compactedIndex  atomic.Uint64 // entries up to here are in a snapshot, and applied
	retryWrites     atomic.Bool   // makes retry repeat failed writes; false during Open, which must fail instead
	truncated       atomic.Bool   // the end of the log was just cut off
}

func openStore(ctx context.Context, cfg Config) (*store, error) {
	lock, err := lockStateDir(cfg)
	if err != nil {
		return nil, err
	}
	s := &store{
		ctx: ctx, dir: cfg.Dir, hook: cfg.Hook, lock: lock,
		health: health{what: "write to the state directory " + cfg.Dir, limit: logHangLimit, log: cfg.Log},
	}
	if err := guardDamage(cfg.Dir, func() error { return s.open(cfg) }); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *store) open(cfg Config) (err error) {
	path := filepath.Join(s.dir, logFile)
	s.bolt, err = raftboltdb.New(raftboltdb.Options{
		Path: path, MsgpackUseNewTimeFormat: true,
		BoltOptions: &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
	if errors.Is(err, bolterrors.ErrInvalid) || errors.Is(err, bolterrors.ErrChecksum) {
		return damaged(s.dir, fmt.Errorf("%s: %w", logFile, err))
	} else if err != nil {
		return fmt.Errorf("cannot open %s: %w", path, err)
	}
	s.logCache = newLogCache(s.bolt)
	if s.snapshots, err = openSnapshots(cfg); err != nil {
		return err
	}
	clusterID, err := s.text(keyClusterID)
	if err != nil {
		return err
	}
	s.cachedClusterID.Store(clusterID)
	dirID, err := s.text(keyDirID)
	if err == nil && dirID == "" {
		dirID = rand.Text()
		err = errors.Join(s.Set(keyDirID, []byte(dirID)), etc.SyncDir(s.dir))
	}
	s.id = serverID(cfg.Node, dirID)
	return err
}

func (s *store) close() error {
	var err error
	if s.bolt != nil {
		err = s.bolt.Close()
	}
	return errors.Join(err, unlockStateDir(s.lock))
}

// prepare tidies up after a crash, before Raft reads the log.
func (s *store) prepare() error {
	snap, err := s.snapshots.newest()
	switch {
	case err != nil:
		return err
	case s.clusterID() == inRecovery:
		return fmt.Errorf("the recovery of %s failed or was interrupted; run gridmsd recover again", s.dir)
	case s.clusterID() == "" && snap.Index > 0:
		return damaged(s.dir, "it has a snapshot, but "+logFile+" was lost")
	case s.clusterID() == "":
		// The directory is new, or forming was interrupted. Without a cluster id no peer
		// has seen this log, so it can be dropped.
		return errors.Join(s.dropThrough(1), s.SetUint64(keyTerm, 0))
	}
	first, err := s.FirstIndex()
	if err != nil {
		return err
	}
	s.compactedIndex.Store(snap.Index)
	if !s.holds(snap.Index, snap.Term) {
		if err := s.installed(snap.Index); err != nil {
			return err
		}
	}
	if first > snap.Index+1 {
		return damaged(s.dir, fmt.Sprintf("entries %d to %d are in neither log nor snapshot", snap.Index+1, first-1))
	}
	return nil
}

// holds reports whether the log has an entry with this index and term. If so, all earlier
// entries match too.
func (s *store) holds(index, term uint64) bool {
	var entry raft.Log
	return s.GetLog(index, &entry) == nil && entry.Term == term
}

// installed drops the log entries up to index, after a snapshot from the leader was installed.
// Raft would keep them, though they may never have been committed, and would replicate them if
// this member became the leader.
func (s *store) installed(index uint64) error {
	s.raiseCompactedIndex(index)
	return s.dropThrough(index)
}

func (s *store) raiseCompactedIndex(index uint64) {
	for old := s.compactedIndex.Load(); old < index && !s.compactedIndex.CompareAndSwap(old, index); {
		old = s.compactedIndex.Load()
	}
}

func (s *store) dropThrough(index uint64) error {
	first, err := s.FirstIndex()
	if err != nil || first == 0 || first > index {
		return err
	}
	return s.retry(0, func() error { return s.logCache.DeleteRange(first, index) })
}

// soleMember returns the configuration in which this DM is the only member.
func (s *store) soleMember(cfg Config) raft.Configuration {
	return raft.Configuration{Servers: []raft.Server{server(s.id, cfg.address(cfg.Node))}}
}

// clusterID returns the id of the cluster that this directory is part of, or "".
func (s *store) clusterID() string {
	clusterID, _ := s.cachedClusterID.Load().(string)
	return clusterID
}

func (s *store) setClusterID(clusterID string) error {
	err := s.Set(keyClusterID, []byte(clusterID))
	if err == nil {
		s.cachedClusterID.Store(clusterID)
	}
	return err
}

func (s *store) text(key []byte) (string, error) {
	value, err := s.Get(key)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		err = nil
	}
	return string(value), err
}

func (s *store) write(size int, do func() error) error {
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	return s.health.do(size, func() error {
		if err := s.hook("log.write"); err != nil {
			return err
		}
		return do()
	})
}

// retry repeats a write until it succeeds or the member stops. While the member is
// starting, it tries only once.
func (s *store) retry(size int, do func() error) error {
	for {
		if err := s.write(size, do); err == nil || !s.retryWrites.Load() || !etc.Sleep(s.ctx, retryPause) {
			return err
		}
	}
}

// probeDisk makes test writes while the disk is failing, to notice when it recovers. Nothing
// else would write, since a DM with a failing disk neither proposes nor stands for election.
func (s *store) probeDisk() {
	for etc.Sleep(s.ctx, etc.UntilTick(pollInterval)) {
		if s.health.trouble() != nil {
			size := s.health.needed()
			_ = s.write(size, func() error { // health keeps the error
				if err := s.bolt.Set(keyProbe, make([]byte, size)); err != nil {
					return err
				}
				return s.bolt.Set(keyProbe, nil)
			})
		}
	}
}

func (s *store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *store) StoreLogs(entries []*raft.Log) error {
	write := s.write
	// Raft cannot recover if the log's first write fails, or the first write after it has
	// cut off the log's end.
	if s.truncated.Swap(false) || s.clusterID() == "" {
		write = s.retry
	}
	size := 0
	for _, e := range entries {
		size += len(e.Data)
	}
	return write(size, func() error { return s.logCache.StoreLogs(entries) })
}

// DeleteRange deletes entries. It deletes those that a snapshot covers in chunks, so that appends can go on.
func (s *store) DeleteRange(from, to uint64) error {
	for to <= s.snapshots.index.Load() && to-from > deleteChunk {
		if err := s.logCache.DeleteRange(from, from+deleteChunk-1); err != nil {
			return err
		}
		from += deleteChunk
	}
	if to > s.snapshots.index.Load() {
		s.truncated.Store(true)
	}
	return s.logCache.DeleteRange(from, to)
}

func (s *store) Get(key []byte) ([]byte, error)       { return s.bolt.Get(key) }
func (s *store) GetUint64(key []byte) (uint64, error) { return s.bolt.GetUint64(key) }

func (s *store) Set(key, value []byte) error {
	if old, err := s.Get(key); err == nil && bytes.Equal(old, value) {
		return nil // Raft saves its term at every start, full disk or not
	}
	return s.retry(0, func() error { return s.bolt.Set(key, value) })
}

func (s *store) SetUint64(key []byte, value uint64) error {
	err := s.Set(key, binary.BigEndian.AppendUint64(nil, value))
	if s.ctx.Err() != nil && bytes.Equal(key, keyTerm) {
		// Hide the error, on which Raft would panic. The unsaved term does no harm: a member that has
		// stopped saves no vote or entry, and sends nothing.
		return nil
	}
	return err
}
