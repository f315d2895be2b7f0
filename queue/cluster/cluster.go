// Package cluster replicates one state machine to every Data Mover (DM). It runs Raft over opaque
// bytes, connects the peers, and forwards calls to the leader. A single DM is a cluster of one.
//
// Two random ids keep the cluster safe when a DM loses its state. The directory id identifies a DM's
// state directory, and is part of its Raft server id. So a DM that returns with an empty directory is
// a new member, and cannot vote as the member whose log it has lost. The cluster id is created when a
// cluster is formed or recovered. Members with different cluster ids refuse each other's calls.
//
// "The machine" is always the state machine (Machine), never a host.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// closeTimeout is how long Close waits for a disk or a machine that hangs.
const closeTimeout = 5 * time.Second

// A Cluster is this DM's member of the Raft cluster. It is safe for concurrent use.
type Cluster struct {
	cfg      Config
	log      *slog.Logger
	warnings *warnings
	store    *store
	replica  *replica
	trans    *transport
	raft     *raft.Raft
	peers    atomic.Pointer[peers] // nil without a secret
	server   *http.Server          // nil unless listening

	ctx      context.Context // ends with Close, or when a recovered cluster replaces this one
	stop     context.CancelCauseFunc
	tasks    tasks
	close    func() error
	stopRaft func() error
	started  chan struct{} // closed once raft is set

	view           atomic.Pointer[view]
	whyExcluded    atomic.Pointer[error] // why this DM is not part of a cluster, or nil
	changed        signal                // fires when the view or the members may have changed
	membersLock    chan struct{}         // held while the leader changes the members
	raftConfigLock sync.Mutex            // held while Raft's settings are changed
	syncBatches    syncBatches
}

// Open starts this member, and returns without waiting for the others. It creates the
// state directory if need be, and first makes m consistent with the log and snapshot
// there.
func Open(cfg Config, m Machine) (_ *Cluster, err error) {
	if cfg, err = cfg.complete(); err != nil {
		return nil, err
	}
	c := &Cluster{
		cfg: cfg, log: cfg.Log, warnings: &warnings{log: cfg.Log, seen: map[string]time.Time{}},
		membersLock: make(chan struct{}, 1), started: make(chan struct{}),
	}
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	c.close = sync.OnceValue(c.shutDown)
	// Only the first call of Shutdown returns a future that waits.
	c.stopRaft = sync.OnceValue(func() error { return c.raft.Shutdown().Error() })
	c.view.Store(newView(c.ctx, "", 0))
	defer func() {
		if err != nil {
			err = errors.Join(err, c.Close())
		}
	}()
	if c.store, err = openStore(c.ctx, cfg); err != nil {
		return nil, err
	}
	c.replica = newReplica(c.ctx, cfg, m, c.store)
	c.trans = newTransport(c)
	if len(cfg.Secret) > 0 {
		peers, err := newPeers(c.ctx, cfg, c.warnings)
		if err != nil {
			return nil, err
		}
		c.peers.Store(peers)
	}
	if err := guardDamage(cfg.Dir, c.startRaft); err != nil {
		return nil, err
	}
	close(c.started)
	if c.peers.Load() == nil && len(c.Members()) > 1 {
		return nil, fmt.Errorf("%s belongs to a cluster of %d DMs, which needs the cluster secret", cfg.Dir, len(c.Members()))
	}
	if c.store.clusterID() == "" {
		looking := unavailable("looking for the other DMs")
		c.whyExcluded.Store(&looking)
	}
	c.store.retryWrites.Store(true)
	if err := c.listen(); err != nil {
		return nil, err
	}
	for _, task := range []func(){c.watchLeader, c.maintainOwnMembership, c.runSyncBatches, c.compact, c.store.probeDisk} {
		c.tasks.start(task)
	}
	return c, nil
}

func (c *Cluster) startRaft() (err error) {
	if err := c.store.prepare(); err != nil {
		return err
	}
	if err := c.replica.align(); err != nil {
		return err
	}
	conf := c.cfg.raft(c.store.id)
	if c.store.clusterID() == "" && len(c.cfg.Members) == 1 {
		err := raft.BootstrapCluster(conf, c.store, c.store, c.store.snapshots, c.trans, c.store.soleMember(c.cfg))
		if err != nil {
			return fmt.Errorf("starting a new log: %w", err)
		}
		if err := c.store.setClusterID(newClusterID(formed)); err != nil {
			return err
		}
	}
	c.raft, err = raft.NewRaft(conf, c.replica, c.store, c.store, c.store.snapshots, c.trans)
	return err
}

// Close stops this member, without handing over leadership. If a disk hangs, it returns an
// error after five seconds, and the state directory stays locked.
func (c *Cluster) Close() error { return c.close() }

func (c *Cluster) shutDown() error {
	c.stop(errClosed)
	done := make(chan error, 1)
	go func() {
		var errs []error
		if c.server != nil {
			errs = append(errs, c.server.Close())
		}
		if c.raft != nil {
			errs = append(errs, c.stopRaft())
		}
		c.tasks.wait()
		if c.store != nil {
			errs = append(errs, c.store.close())
		}
		done <- errors.Join(errs...)
	}()
	select {
	case err := <-done:
		return err
	case <-time.After(closeTimeout):
		return fmt.Errorf("gave up waiting for writes to %s after %v", c.cfg.Dir, closeTimeout)
	}
}

// Leader returns the leader's name, or "" while none is known.
func (c *Cluster) Leader() string { return nameOf(c.view.Load().leader) }

// Index returns the index of the last entry that this replica has applied. It
// is the same on all members that have caught up.
func (c *Cluster) Index() uint64 { return c.replica.index.Load() }

// Trouble returns why this DM cannot write or apply entries, or why it is not part of a
// cluster. It returns nil if all that is missing is a leader.
func (c *Cluster) Trouble() error {
	if err := c.fault(); err != nil {
		return err
	}
	if err := c.whyExcluded.Load(); err != nil && c.Leader() == "" {
		return *err
	}
	return nil
}

// fault returns a local failure that no election can fix, such as a full disk or a shutdown, or nil.
func (c *Cluster) fault() error {
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	if err := c.store.health.trouble(); err != nil {
		return err
	}
	return c.replica.trouble()
}

// reconfigureRaft changes settings of the running Raft.
func (c *Cluster) reconfigureRaft(change func(*raft.ReloadableConfig)) {
	c.raftConfigLock.Lock()
	defer c.raftConfigLock.Unlock()
	conf := c.raft.ReloadableConfig()
	change(&conf)
	if err := c.raft.ReloadConfig(conf); err != nil {
		c.log.Error("Raft refused a setting", "error", err)
	}
}
