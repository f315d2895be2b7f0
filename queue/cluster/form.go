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
)

// A life reads "20260328T004412.123Z formed RANDOM", and so sorts by age.
const (
	formed         = "formed"
	recovered      = "recovered"
	lifeInRecovery = "in recovery"
)

func newLife(how string) string {
	return time.Now().UTC().Format("20060102T150405.000Z") + " " + how + " " + rand.Text()[:10]
}

var errForeign = unavailable("empty the state folder of the one that should join")

// meet returns an error if a peer belongs to another life. If that was made to
// replace ours, this member stops: the remains of the old cluster might still
// be a majority, and two queues must never run one archive.
func (c *Cluster) meet(name, life string) error {
	ours := c.store.life()
	switch {
	case life == "" || ours == "" || life == ours:
		return nil
	case c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	case strings.Contains(life, recovered) && life > ours:
		err := unavailable("%s holds the state of the cluster from before its recovery; stop it, empty %s, and start it again to join %s", c.cfg.Node, c.cfg.Dir, name)
		c.log.Error("this DM has stopped taking part in the cluster", "error", err, "ours", ours, "theirs", life)
		c.stop(err)
		return err
	}
	c.notices.warn(name, "refused a DM that holds the state of another cluster; empty the state folder of the one that should join", "dm", name, "ours", ours, "theirs", life)
	return fmt.Errorf("%s and %s hold the states of different clusters; %w", c.cfg.Node, name, errForeign)
}

// claimedBy stops a DM that has formed a cluster of its own, as its config lists
// no other, though the leader of a live one counts it as a member.
func (c *Cluster) claimedBy(leader string) {
	if c.ctx.Err() != nil || len(c.servers()) != 1 || strings.Contains(c.store.life(), recovered) {
		return
	}
	err := unavailable("%s has started a cluster of its own, but has a seat in the one that %s leads; list all DMs in its config, empty %s, and start it again", c.cfg.Node, leader, c.cfg.Dir)
	c.log.Error("this DM has stopped taking part in the cluster", "error", err)
	c.stop(err)
}

// A hello is what a member says of itself.
type hello struct {
	ID      raft.ServerID
	Address string
	Life    string   // "" while it is empty
	Listed  []string // the names in its config
	Seats   []raft.Server
	Leads   bool
	Applied uint64
	Logged  uint64
	Fault   string

	err error // instead of an answer
}

func (c *Cluster) introduce() hello {
	h := hello{
		ID: c.store.id, Address: c.cfg.address(c.cfg.Node), Life: c.store.life(), Listed: c.cfg.names(),
		Seats: c.servers(), Leads: c.view.Load().ready.Load(), Applied: c.Index(), Logged: c.raft.LastIndex(),
	}
	if err := c.fault(); err != nil {
		h.Fault = err.Error()
	}
	return h
}

func (c *Cluster) hello(ctx context.Context, to target) (h hello, err error) {
	if to.id == c.store.id {
		return c.introduce(), nil
	}
	err = c.call(ctx, to, opHello, struct{}{}, &h)
	return h, err
}

// greet says hello to several members at once.
func (c *Cluster) greet(ctx context.Context, ids []raft.ServerID) []hello {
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

// healthy returns those of the members that answer and can write.
func (c *Cluster) healthy(ctx context.Context, ids []raft.ServerID) []hello {
	return slices.DeleteFunc(c.greet(ctx, ids), func(h hello) bool {
		return h.err != nil || h.Fault != "" || h.Life != c.store.life()
	})
}

// belong gets this DM a seat, keeps its address current, and finds out why if
// it is left out.
func (c *Cluster) belong() {
	for {
		var err error
		switch {
		case c.store.life() == "":
			err = c.enter(c.greet(c.ctx, c.others()))
		case c.Leader() == "":
			err = c.whyAlone(c.greet(c.ctx, c.others()))
		default:
			c.reportAddress()
		}
		if err == nil {
			c.standing.Store(nil)
		} else if old := c.standing.Swap(&err); c.ctx.Err() == nil && (old == nil || (*old).Error() != err.Error()) {
			c.notices.warn(err.Error(), "this DM is not part of a cluster", "reason", err)
		}
		if !sleep(c.ctx, c.cfg.ElectionTimeout/6) {
			return
		}
	}
}

// others returns the other members, listed or seated, whatever their folders.
func (c *Cluster) others() []raft.ServerID {
	names := c.cfg.names()
	for _, s := range c.Members() {
		names = append(names, s.Name)
	}
	slices.Sort(names)
	var ids []raft.ServerID
	for _, name := range slices.Compact(names) {
		if name != c.cfg.Node {
			ids = append(ids, seatID(name, ""))
		}
	}
	return ids
}

// enter takes an empty DM into the cluster that the others have, or forms one.
func (c *Cluster) enter(others []hello) error {
	live := slices.DeleteFunc(slices.Clone(others), func(h hello) bool { return h.Life == "" })
	if len(live) == 0 {
		return c.form(others)
	}
	for _, h := range live {
		// Only forming gives a vote to a DM that is empty.
		if slices.ContainsFunc(h.Seats, func(s raft.Server) bool { return s.ID == c.store.id && s.Suffrage == raft.Voter }) {
			return c.store.setLife(h.Life)
		}
	}
	// Ask the newest cluster, and its leader if that is listed.
	best := slices.MaxFunc(live, func(a, b hello) int { return cmp.Compare(a.Life, b.Life) })
	if i := slices.IndexFunc(live, func(h hello) bool { return h.Leads && h.Life == best.Life }); i >= 0 {
		best = live[i]
	}
	var life string
	if err := c.call(c.ctx, c.locate(best.ID), opJoin, c.introduce(), &life); err != nil {
		return unavailable("waiting to join the cluster: %v", err)
	}
	c.log.Info("joined the cluster, and catching up", "through", nameOf(best.ID))
	return c.store.setLife(life)
}

// join passes an empty DM's request on to the leader.
func (c *Cluster) join(ctx context.Context, h hello) (string, error) {
	if c.Leader() == "" {
		return "", unavailable("%s knows no leader; if half of the DMs or more have lost their state, run gridmsd recover on one that has not", c.cfg.Node)
	}
	return toLeader(ctx, c, opAdmit, c.admit, h)
}

// form makes a new cluster of the listed DMs, if all are up and empty. Only the
// first by name does so, and each of the others takes on one life only.
func (c *Cluster) form(others []hello) error {
	names := c.cfg.names()
	conf := c.store.alone(c.cfg)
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
	if _, err := outcome(c.ctx, func() raft.Future { return c.raft.BootstrapCluster(conf) }); err != nil {
		return err
	}
	for {
		// The log is begun, so there is no way back but a restart.
		err := c.cfg.Hook("cluster.form")
		if err == nil {
			c.log.Info("forming a new cluster", "dms", names)
			return c.store.setLife(newLife(formed))
		}
		if !sleep(c.ctx, retryPause) {
			return err
		}
	}
}

// whyAlone explains the lack of a leader, if the reason lies with this DM.
func (c *Cluster) whyAlone(others []hello) (reason error) {
	for _, h := range others {
		if errors.Is(h.err, errForeign) {
			reason = h.err
		}
		if !h.Leads {
			continue
		}
		i := slices.IndexFunc(h.Seats, func(s raft.Server) bool { return s.ID == c.store.id })
		if i < 0 {
			return unavailable("%s was removed from the cluster; to bring it back, run nodes add", c.cfg.Node)
		}
		if self := c.introduce(); addressOf(h.Seats[i]) != self.Address {
			// The leader may be calling the old address.
			var life string
			return c.call(c.ctx, c.locate(h.ID), opAdmit, self, &life)
		}
	}
	return reason
}

// reportAddress tells the leader if this DM's address in the config has changed.
func (c *Cluster) reportAddress() {
	seat, _ := c.seatOf(c.cfg.Node)
	if seat.ID != c.store.id || addressOf(seat) == c.cfg.address(c.cfg.Node) {
		return
	}
	if _, err := tryLeader(c.ctx, c, opAdmit, c.admit, c.introduce()); err != nil {
		c.log.Debug("cannot report this DM's new address yet", "error", err)
	}
}
