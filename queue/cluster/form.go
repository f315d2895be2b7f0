package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"gridms/etc"
)

// A cluster id reads "20260328T004412.123Z formed RANDOM", so ids sort by age.
const (
	formed     = "formed"
	recovered  = "recovered"
	inRecovery = "in recovery"
)

func newClusterID(how string) string {
	return time.Now().UTC().Format("20060102T150405.000Z") + " " + how + " " + rand.Text()[:10]
}

var errOtherCluster = unavailable("move away the state directory of the one that should join")

// checkPeerCluster returns an error if the peer name has a different cluster id. If the peer's
// id comes from a later recovery, this member also stops: the old members might still have a
// majority, and two queues must never manage one archive.
func (c *Cluster) checkPeerCluster(name, clusterID string) error {
	ours := c.store.clusterID()
	switch {
	case clusterID == "" || ours == "" || clusterID == ours:
		return nil
	case c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	case strings.Contains(clusterID, recovered) && clusterID > ours:
		err := unavailable("%s holds the state of the cluster from before its recovery; stop it, move %s away, and start it again to join %s", c.cfg.Node, c.cfg.Dir, name)
		c.log.Error("this DM has stopped taking part in the cluster", "error", err, "ours", ours, "theirs", clusterID)
		c.stop(err)
		return err
	}
	c.warnings.warn(name, "refused a DM that holds the state of another cluster; move away the state directory of the one that should join", "dm", name, "ours", ours, "theirs", clusterID)
	return fmt.Errorf("%s and %s hold the states of different clusters; %w", c.cfg.Node, name, errOtherCluster)
}

// stopIfClaimedBy handles a heartbeat from the leader of another cluster, which evidently counts this DM as
// a member. If this DM has formed a cluster of one, its config must have omitted the other DMs, so it stops.
func (c *Cluster) stopIfClaimedBy(leader string) {
	if c.ctx.Err() != nil || len(c.servers()) != 1 || strings.Contains(c.store.clusterID(), recovered) {
		return
	}
	err := unavailable("%s has started a cluster of its own, but is a member of the one that %s leads; list all DMs in its config, move %s away, and start it again", c.cfg.Node, leader, c.cfg.Dir)
	c.log.Error("this DM has stopped taking part in the cluster", "error", err)
	c.stop(err)
}

// A hello describes a member's state. It is the answer to opHello, and the request of opJoin and opAdmit.
type hello struct {
	ID        raft.ServerID
	Address   string
	ClusterID string        `codec:"Life"` // "" while its state directory is empty
	Listed    []string      // the names in its config
	Servers   []raft.Server `codec:"Seats"`
	Leads     bool
	Applied   uint64
	Logged    uint64
	Fault     string

	err error // set by helloAll if the member did not answer
}

func (c *Cluster) ownHello() hello {
	h := hello{
		ID: c.store.id, Address: c.cfg.address(c.cfg.Node), ClusterID: c.store.clusterID(), Listed: c.cfg.names(),
		Servers: c.servers(), Leads: c.view.Load().ready.Load(), Applied: c.Index(), Logged: c.raft.LastIndex(),
	}
	if err := c.fault(); err != nil {
		h.Fault = err.Error()
	}
	return h
}

func (c *Cluster) hello(ctx context.Context, to target) (h hello, err error) {
	if to.id == c.store.id {
		return c.ownHello(), nil
	}
	err = c.call(ctx, to, opHello, struct{}{}, &h)
	return h, err
}

// helloAll fetches the hello of each of ids, in parallel.
func (c *Cluster) helloAll(ctx context.Context, ids []raft.ServerID) []hello {
	hellos := make([]hello, len(ids))
	var wg sync.WaitGroup
	for i, id := range ids {
		wg.Go(func() {
			var err error
			if hellos[i], err = c.hello(ctx, c.locate(id)); err != nil {
				hellos[i] = hello{ID: id, err: err}
			}
		})
	}
	wg.Wait()
	return hellos
}

// healthy returns the hellos of those of ids that answer, have no fault, and are in this cluster.
func (c *Cluster) healthy(ctx context.Context, ids []raft.ServerID) []hello {
	return slices.DeleteFunc(c.helloAll(ctx, ids), func(h hello) bool {
		return h.err != nil || h.Fault != "" || h.ClusterID != c.store.clusterID()
	})
}

// maintainOwnMembership loops until the member stops. It joins or forms a cluster, tells the
// leader when this DM's address changes, and keeps c.whyExcluded up to date.
func (c *Cluster) maintainOwnMembership() {
	for {
		var err error
		switch {
		case c.store.clusterID() == "":
			err = c.joinOrForm(c.helloAll(c.ctx, c.others()))
		case c.Leader() == "":
			err = c.whyNoLeader(c.helloAll(c.ctx, c.others()))
		default:
			c.reportAddress()
		}
		if err == nil {
			c.whyExcluded.Store(nil)
		} else if old := c.whyExcluded.Swap(&err); c.ctx.Err() == nil && (old == nil || (*old).Error() != err.Error()) {
			c.warnings.warn(err.Error(), "this DM is not part of a cluster", "reason", err)
		}
		if !etc.Sleep(c.ctx, c.cfg.ElectionTimeout/6) {
			return
		}
	}
}

// others returns the other DMs in the config or in the cluster, as ids that match any
// state directory.
func (c *Cluster) others() []raft.ServerID {
	names := c.cfg.names()
	for _, s := range c.Members() {
		names = append(names, s.Name)
	}
	slices.Sort(names)
	var ids []raft.ServerID
	for _, name := range slices.Compact(names) {
		if name != c.cfg.Node {
			ids = append(ids, serverID(name, ""))
		}
	}
	return ids
}

// joinOrForm runs on a DM with an empty state directory. It joins the cluster of the other
// DMs, or forms a new one if none of them has a cluster.
func (c *Cluster) joinOrForm(others []hello) error {
	live := slices.DeleteFunc(slices.Clone(others), func(h hello) bool { return h.ClusterID == "" })
	if len(live) == 0 {
		return c.form(others)
	}
	for _, h := range live {
		// If this empty DM is already a voter, the cluster has just been formed with it. It then needs
		// only the cluster id.
		if slices.ContainsFunc(h.Servers, func(s raft.Server) bool { return s.ID == c.store.id && s.Suffrage == raft.Voter }) {
			return c.store.setClusterID(h.ClusterID)
		}
	}
	// Ask to join the newest cluster, through its leader if that has answered.
	best := slices.MaxFunc(live, func(a, b hello) int { return cmp.Compare(a.ClusterID, b.ClusterID) })
	if i := slices.IndexFunc(live, func(h hello) bool { return h.Leads && h.ClusterID == best.ClusterID }); i >= 0 {
		best = live[i]
	}
	var clusterID string
	if err := c.call(c.ctx, c.locate(best.ID), opJoin, c.ownHello(), &clusterID); err != nil {
		return unavailable("waiting to join the cluster: %v", err)
	}
	c.log.Info("joined the cluster, and catching up", "through", nameOf(best.ID))
	return c.store.setClusterID(clusterID)
}

// join forwards a join request, from a DM with an empty state directory, to the leader.
func (c *Cluster) join(ctx context.Context, h hello) (string, error) {
	if c.Leader() == "" {
		return "", unavailable("%s knows no leader; if half of the DMs or more have lost their state, run gridmsd recover on one that has not", c.cfg.Node)
	}
	return toLeader(ctx, c, opAdmit, c.admit, h)
}

// form creates a new cluster of the DMs in the config, once all are up and have empty state
// directories. Two clusters cannot form: only the DM whose name sorts first creates one, and
// every other DM accepts just one cluster id.
func (c *Cluster) form(others []hello) error {
	names := c.cfg.names()
	conf := c.store.soleMember(c.cfg)
	var missing []string
	for _, h := range others {
		if h.err != nil {
			missing = append(missing, h.err.Error())
		} else if !slices.Equal(h.Listed, names) {
			missing = append(missing, fmt.Sprintf("%s lists the DMs %v, not %v", nameOf(h.ID), h.Listed, names))
		}
		conf.Servers = append(conf.Servers, server(h.ID, h.Address))
	}
	if len(missing) > 0 {
		return unavailable("waiting to form the cluster, which takes every listed DM: %s", strings.Join(missing, "; "))
	}
	if names[0] != c.cfg.Node {
		return unavailable("waiting for %s to form the cluster", names[0])
	}
	if _, err := awaitFuture(c.ctx, func() raft.Future { return c.raft.BootstrapCluster(conf) }); err != nil {
		return err
	}
	for {
		// Retry here: the log now has its first entry, so BootstrapCluster would fail until a restart.
		err := c.cfg.Hook("cluster.form")
		if err == nil {
			c.log.Info("forming a new cluster", "dms", names)
			return c.store.setClusterID(newClusterID(formed))
		}
		if !etc.Sleep(c.ctx, retryPause) {
			return err
		}
	}
}

// whyNoLeader returns an error if this DM sees no leader because it was removed or is in another cluster.
func (c *Cluster) whyNoLeader(others []hello) (reason error) {
	for _, h := range others {
		if errors.Is(h.err, errOtherCluster) {
			reason = h.err
		}
		if !h.Leads {
			continue
		}
		i := slices.IndexFunc(h.Servers, func(s raft.Server) bool { return s.ID == c.store.id })
		if i < 0 {
			return unavailable("%s was removed from the cluster; to bring it back, run nodes add", c.cfg.Node)
		}
		if self := c.ownHello(); addressOf(h.Servers[i]) != self.Address {
			// The leader may be calling this DM's old address, so send it the new one.
			var clusterID string
			return c.call(c.ctx, c.locate(h.ID), opAdmit, self, &clusterID)
		}
	}
	return reason
}

// reportAddress tells the leader if this DM's address in the config has changed.
func (c *Cluster) reportAddress() {
	current, _ := c.serverNamed(c.cfg.Node)
	if current.ID != c.store.id || addressOf(current) == c.cfg.address(c.cfg.Node) {
		return
	}
	if _, err := tryLeader(c.ctx, c, opAdmit, c.admit, c.ownHello()); err != nil {
		c.log.Debug("cannot report this DM's new address yet", "error", err)
	}
}
