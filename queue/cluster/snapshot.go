package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"gridms/etc"
)

const (
	snapshotFormat = 1

	// The range of the log's growth in bytes that calls for a snapshot.
	minLogBytes = 32 << 20
	maxLogBytes = 256 << 20

	// maxKeptBytes is how far the log may grow for a follower that is catching up. One that is stuck would fill the disk.
	maxKeptBytes = 4 * maxLogBytes
)

// A snapshotHeader precedes the machine's bytes.
type snapshotHeader struct {
	Format  uint32
	Applied uint64 // less than Raft's index if the last entries were no commands
}

// logLimit returns by how many bytes the log may grow after a snapshot of the given size. It is that size,
// or a large queue would be written out all the time. But it is at most maxLogBytes, since the log is mapped
// into memory, read at each start, and applied by a DM that catches up. A small SnapshotEvery lowers the least limit.
func (c Config) logLimit(snapshotSize uint64) uint64 {
	least := min(c.SnapshotEvery, minLogBytes>>10) << 10
	return max(least, min(snapshotSize, maxLogBytes))
}

// compact takes a snapshot whenever the log has grown by SnapshotEvery entries or by logLimit
// bytes. It waits while a follower is catching up from the last snapshot, up to maxKeptBytes.
func (c *Cluster) compact() {
	for etc.Sleep(c.ctx, etc.UntilTick(pollInterval)) {
		last, compactedIndex := c.raft.AppliedIndex(), c.store.compactedIndex.Load()
		entries, bytes := last-min(last, compactedIndex), c.replica.bytes.Load()
		if entries < c.cfg.SnapshotEvery && bytes < c.cfg.logLimit(c.store.snapshots.size.Load()) {
			continue
		}
		// Keep the last quarter of the entries, so that a follower that lags a little needs no snapshot.
		kept := entries / 4
		if bytes < maxKeptBytes && c.trans.catchingUp(last-kept) {
			continue
		}
		c.reconfigureRaft(func(conf *raft.ReloadableConfig) { conf.TrailingLogs = kept })
		if _, err := awaitFuture(c.ctx, c.raft.Snapshot); err == nil {
			c.replica.bytes.Add(-min(bytes, c.replica.bytes.Load()))
			c.store.raiseCompactedIndex(c.store.snapshots.index.Load())
		} else if c.ctx.Err() == nil {
			c.warnings.warn("", "cannot take a snapshot, so the log grows; trying again", "directory", c.cfg.Dir, "error", err)
			etc.Sleep(c.ctx, 2*c.cfg.ElectionTimeout)
		}
	}
}

// Snapshot freezes the machine. It runs between two calls of ApplyBatch.
func (r *replica) Snapshot() (raft.FSMSnapshot, error) {
	if r.ctx.Err() != nil {
		return nil, context.Cause(r.ctx) // entries may have gone unapplied
	}
	if r.seen < r.index.Load() {
		return nil, errors.New("the log is still being read after a start")
	}
	if err := r.cfg.Hook("snapshot.take"); err != nil {
		return nil, err
	}
	state, err := r.machine.Snapshot()
	if err != nil {
		return nil, err
	}
	return &fsmSnapshot{r, snapshotHeader{snapshotFormat, r.index.Load()}, state}, nil
}

type fsmSnapshot struct {
	replica *replica
	header  snapshotHeader
	state   io.ReadCloser
}

func (f *fsmSnapshot) Persist(sink raft.SnapshotSink) error {
	if err := binary.Write(sink, binary.BigEndian, f.header); err != nil {
		return err
	}
	if _, err := io.Copy(sink, contextReader{f.replica.ctx, f.state}); err != nil {
		return err
	}
	return f.replica.cfg.Hook("snapshot.persist")
}

func (f *fsmSnapshot) Release() { _ = f.state.Close() } // it was only read

// Restore installs the snapshot that Raft has just stored. It ignores Raft's reader and
// opens the file itself, because it may need more than one try.
func (r *replica) Restore(io.ReadCloser) error {
	r.bytes.Store(0)
	r.restoring.Store(true)
	defer r.restoring.Store(false)
	return r.retry(r.restoreIfBehind)
}

// restoreIfBehind restores the newest snapshot, unless the machine has applied every entry in it.
func (r *replica) restoreIfBehind() error {
	snap, err := r.store.snapshots.newest()
	if err != nil {
		return err
	}
	r.seen = snap.Index
	if r.machine.Applied() >= snap.Index {
		return nil
	}
	_, source, err := r.store.snapshots.Open(snap.ID)
	if err != nil {
		return damaged(r.cfg.Dir, fmt.Errorf("snapshot %s: %w", snap.ID, err))
	}
	defer source.Close()
	var header snapshotHeader
	switch err := binary.Read(source, binary.BigEndian, &header); {
	case err != nil:
		return damaged(r.cfg.Dir, fmt.Errorf("snapshot %s: %w", snap.ID, err))
	case header.Format != snapshotFormat:
		return fmt.Errorf("snapshot %s has format %d, and this gridmsd knows only format %d; run a newer one", snap.ID, header.Format, snapshotFormat)
	case r.machine.Applied() >= header.Applied:
		return nil
	}
	if err := r.cfg.Hook("snapshot.restore"); err != nil {
		return err
	}
	if err := r.machine.Restore(contextReader{r.ctx, source}); err != nil {
		return fmt.Errorf("restoring snapshot %s: %w", snap.ID, err)
	}
	r.index.Store(header.Applied)
	r.cfg.Log.Info("the queue was restored from a snapshot", "index", header.Applied, "bytes", snap.Size)
	return nil
}

// contextReader is a reader that fails once ctx has ended.
type contextReader struct {
	ctx context.Context
	r   io.Reader
}

func (s contextReader) Read(p []byte) (int, error) {
	if s.ctx.Err() != nil {
		return 0, context.Cause(s.ctx)
	}
	return s.r.Read(p)
}

// snapshots wraps the library's file store, which by itself leaves half a snapshot behind
// after a crash or on a full disk.
type snapshots struct {
	*raft.FileSnapshotStore
	dir         string
	index, size atomic.Uint64 // of the newest
}

func openSnapshots(cfg Config) (*snapshots, error) {
	dir := filepath.Join(cfg.Dir, snapshotsDir)
	if err := os.MkdirAll(dir, 0o700); err != nil { // the library would let everyone read it
		return nil, err
	}
	files, err := raft.NewFileSnapshotStoreWithLogger(cfg.Dir, 1, cfg.raftLogger())
	if err != nil {
		return nil, fmt.Errorf("state directory %s: %w", cfg.Dir, err)
	}
	s := &snapshots{FileSnapshotStore: files, dir: dir}
	return s, s.removeUnfinished("")
}

// removeUnfinished removes the unfinished snapshots whose names begin with prefix.
func (s *snapshots) removeUnfinished(prefix string) error {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) && filepath.Ext(entry.Name()) == ".tmp" {
			err = errors.Join(err, os.RemoveAll(filepath.Join(s.dir, entry.Name())))
		}
	}
	return err
}

// newest describes the newest snapshot. Its Index is 0 if there is none.
func (s *snapshots) newest() (raft.SnapshotMeta, error) {
	list, err := s.List()
	if err != nil || len(list) == 0 {
		return raft.SnapshotMeta{}, err
	}
	s.index.Store(list[0].Index)
	s.size.Store(uint64(list[0].Size))
	return *list[0], nil
}

func (s *snapshots) Create(v raft.SnapshotVersion, index, term uint64, conf raft.Configuration, confIndex uint64, t raft.Transport) (raft.SnapshotSink, error) {
	file, err := s.FileSnapshotStore.Create(v, index, term, conf, confIndex, t)
	if err != nil {
		return nil, errors.Join(err, s.removeUnfinished(fmt.Sprintf("%d-%d-", term, index)))
	}
	return &sink{file, s, index}, nil
}

type sink struct {
	raft.SnapshotSink
	store *snapshots
	index uint64
}

func (s *sink) Cancel() error { return s.finish(s.SnapshotSink.Cancel) }

// Close fails if a newer snapshot arrived from the leader while this one was written. The
// library has then deleted this one, but on success would still treat it as the newest.
func (s *sink) Close() error {
	if err := s.finish(s.SnapshotSink.Close); err != nil || s.store.index.Load() == s.index {
		return err
	}
	return errors.New("a newer snapshot came meanwhile")
}

func (s *sink) finish(end func() error) error {
	dir := filepath.Join(s.store.dir, s.ID()+".tmp")
	// After a failed write the library keeps the file open, so removing it would free no space.
	// Open it now, to be able to truncate it.
	state, openErr := os.OpenFile(filepath.Join(dir, "state.bin"), os.O_WRONLY, 0)
	if openErr == nil {
		defer state.Close()
	}
	if err := end(); err != nil {
		if _, gone := os.Stat(filepath.Join(s.store.dir, s.ID())); errors.Is(gone, os.ErrNotExist) && openErr == nil {
			err = errors.Join(err, state.Truncate(0), os.RemoveAll(dir))
		}
		return err
	}
	_, err := s.store.newest()
	return err
}
